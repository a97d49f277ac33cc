"""The command line. The commands are in one module for each stage of the workflow.

A command imports what it needs when it runs, so that --help is quick.
"""

import signal
import sys
from typing import Annotated

import typer

from rubricate import __version__
from rubricate.cli import evaluation, examples, judges, rubrics, scoring, training
from rubricate.cli.command import Command, spread
from rubricate.errors import RubricateError

COMMANDS = (
    scoring.score,
    rubrics.generate,
    rubrics.compile,
    scoring.audit,
    training.train,
    training.export,
    training.serve,
    evaluation.eval,
    evaluation.diagnose,
    evaluation.report,
    judges.agree,
    judges.distill,
    examples.examples,
)

# Tracebacks are plain, because the pretty ones print local variables, which may hold a key.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in COMMANDS:
    app.command(cls=Command)(spread(command))


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Rubric rewards that do not pay for padding.

    Example: rubricate examples && rubricate score patterns.jsonl --judge rules

    Exit status: 0 all is well, 1 something is unscored or an audit failed, 2 bad input or usage.
    """


def main() -> None:
    # A scheduler's SIGTERM then cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except RubricateError as error:
        from rubricate.report.terminal import err, plain

        err.print(f"Error: {plain(error)}", style="red")
        sys.exit(2)
