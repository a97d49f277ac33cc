"""The commands that write rubrics."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rubricate.cli import options
from rubricate.cli.options import Data, DataFlags, Limit, Responses, WriterFlags, option
from rubricate.errors import InputError

if TYPE_CHECKING:
    from rubricate.io.extending import RowExtender
    from rubricate.scorer import Scorer


def generate(
    data: Annotated[
        Path, typer.Argument(help="Rows with prompts, and any reference answers and responses.")
    ],
    out: Annotated[Path, option("The file to write: the rows, with a `rubric`.")],
    flags: WriterFlags,
    reading: DataFlags,
    responses: Responses = None,
    tools: Annotated[
        Path | None, option("An agent's functions, for the rows that list no `tools`.", "FILE.py")
    ] = None,
    reasoning: Annotated[
        options.ReasoningFlag | None,
        option("What of a response is not shown. Default: tags, such as <think>."),
    ] = None,
    limit: Limit = None,
) -> None:
    """Write a rubric for each prompt that has none, or has only checks and columns.

    Example: rubricate generate prompts.jsonl --judge URL --model NAME --out rows.jsonl
    """
    from rubricate.checks.tools import read_tools
    from rubricate.generate import RubricWriter
    from rubricate.io import Layout, refuse_to_overwrite, write_rows
    from rubricate.io.extending import Located, can_write_in_place
    from rubricate.report import terminal

    in_place = can_write_in_place(data, limit)
    refuse_to_overwrite(out, None if in_place else data, responses, reading.rubric)
    layout = reading.layout()
    if layout.shared and layout.shared.ids:
        raise InputError("generate takes a --rubric with no `id`: pass this one to compile")
    own = Layout(
        fields=(layout.without_response() if responses else layout).fields, turns=layout.turns
    )
    scorer = flags.writer("generate", quiet=True)
    writer = RubricWriter(scorer.judge, reasoning=reasoning)
    answers = layout.responses(responses) if responses else ()
    schemas = [tool.schema for tool in read_tools(tools).values()]

    def located() -> Located:
        for where, row in own.located(data):
            yield where, (row | {"tools": schemas} if schemas and not row.get("tools") else row)

    total = writer.collect(located(), answers, limit)
    rows = writer.stream(islice(located(), limit))
    if layout.shared:  # It is added afterwards, or every row would seem to have its rubric.
        rows = (row if row.get("rubric") == [] else layout.with_shared(row, 0) for row in rows)
    flags.end_dry_run(rows)
    write_rows(out, terminal.progress(rows, total, "Writing rubrics"), data)
    advice = "Failed rows cannot be scored. Run the same command to try them again."
    _finish(writer, scorer, out, advice, generated="with a new rubric")


def compile(
    data: Data,
    out: Annotated[Path, option("The file to write: the rows, with `dimensions`.")],
    flags: WriterFlags,
    reading: DataFlags,
    dimensions: Annotated[
        int | None, option("Make exactly K. Default: 2 to 5.", "K", min=1)
    ] = None,
    verbatim: Annotated[
        bool, option("Only group: no rewriting and no clauses.", flag="--verbatim")
    ] = False,
    overwrite: Annotated[
        bool, option("Also compile rows that already have dimensions.", flag="--overwrite")
    ] = False,
    limit: Limit = None,
) -> None:
    """Turn checklists into dimensions with failure clauses.

    Example: rubricate compile rows.parquet --judge URL --model NAME --out compiled.parquet
    """
    from rubricate.compile import Compiler
    from rubricate.io import refuse_to_overwrite, write_rows
    from rubricate.io.extending import can_write_in_place
    from rubricate.report import terminal

    refuse_to_overwrite(out, None if can_write_in_place(data, limit) else data, reading.rubric)
    layout = reading.layout()
    scorer = flags.writer("compile")
    compiler = Compiler(scorer.judge, count=dimensions, verbatim=verbatim, overwrite=overwrite)
    total = compiler.check(layout.located(data, limit))
    if not compiler.writer:
        terminal.err.print(
            "With no model that writes, criteria are grouped verbatim by the words that they "
            "share, and get no clauses. For those, pass --judge URL --model NAME.",
            style="yellow",
        )
    rows = compiler.stream(layout.located(data, limit))
    flags.end_dry_run(rows)
    write_rows(out, terminal.progress(rows, total, "Compiling"), data)
    advice = f"Compile {out} to try the failed rows again."
    if overwrite:
        advice = "Failed rows keep any dimensions that they had. Run the same command to try again."
    _finish(compiler, scorer, out, advice, compiled="compiled", repaired="repaired and flagged")


def _finish(writer: "RowExtender", scorer: "Scorer", out: Path, advice: str, **words: str) -> None:
    """Say what became of the rows, and exit. `words` has the words for each kind of success."""
    from rubricate.report import terminal

    words |= {"kept": "kept as they were", "failed": "failed"}
    counts = ", ".join(f"{writer.counts[outcome]:,} {words[outcome]}" for outcome in words)
    terminal.say(f"Wrote {writer.counts.total():,} rows to {out}: {counts}.")
    if writer.first_error:
        terminal.say(f"{writer.first_error}\n{advice}", "bad")
    if scorer.judge.writes:
        terminal.print_usage(scorer.judge.name, scorer.usage)
    raise typer.Exit(1 if writer.first_error else 0)
