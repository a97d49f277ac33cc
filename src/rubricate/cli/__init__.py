"""Assemble the command line. The commands are in one module for each stage of the workflow.

A command imports what it needs when it runs, so that --help is quick.
"""

import functools
import gc
import inspect
import signal
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from rubricate import __version__
from rubricate.cli import evaluation, examples, judges, rubrics, scoring, training
from rubricate.cli.options import REWARD_NAMES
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


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer would keep the last value of a repeated flag, and say nothing."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter(given).items():
            if count > 1 and isinstance(flag, TyperOption) and not (flag.multiple or flag.is_flag):
                ctx.fail(f"{self.name} takes one {flag.opts[0]}: keep one, or run it once for each")
        return super().parse_args(ctx, args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for flag in self.params:
            if isinstance(flag, TyperOption) and flag.help and REWARD_NAMES in flag.help:
                from rubricate.rewards import REWARDS

                flag.help = flag.help.replace(REWARD_NAMES, ", ".join(k.name for k in REWARDS))
        super().format_help(ctx, formatter)


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """The command with each dataclass parameter replaced by that class's fields."""
    parameters: list[inspect.Parameter] = []
    bundles: dict[str, Any] = {}
    for parameter in inspect.signature(command).parameters.values():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            bundles[parameter.name] = parameter.annotation
            parameters += inspect.signature(parameter.annotation).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, bundle in bundles.items():
            given[name] = bundle(**{f.name: given.pop(f.name) for f in fields(bundle) if f.init})
        command(**given)

    flat = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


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
    # Collecting at the usual pace takes a third of a large run. A trainer's garbage holds tensors.
    if sys.argv[1:2] != ["train"]:
        gc.set_threshold(50_000)
    try:
        app()
    except RubricateError as error:
        from rubricate.report.terminal import err, plain

        err.print(f"Error: {plain(error)}", style="red")
        sys.exit(2)
