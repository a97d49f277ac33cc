from pathlib import Path
from typing import Annotated

import typer

from rubricate.cli.options import Data, DataFlags, Limit, WriterFlags


def compile(
    data: Data,
    out: Annotated[Path, typer.Option(help="The file to write: the rows, with `dimensions`.")],
    flags: WriterFlags,
    reading: DataFlags,
    dimensions: Annotated[
        int | None, typer.Option(min=1, metavar="K", help="Make exactly K. Default: 2 to 5.")
    ] = None,
    verbatim: Annotated[
        bool, typer.Option("--verbatim", help="Only group: no rewriting and no clauses.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Also compile rows that already have dimensions.")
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
    counts = compiler.counts
    terminal.out.print(
        f"Wrote {total:,} rows to {out}: {counts['compiled']:,} compiled, {counts['repaired']:,} "
        f"repaired and flagged, {counts['kept']:,} kept as they were, {counts['failed']:,} failed.",
        soft_wrap=True,
    )
    if compiler.first_error:
        advice = (
            "Failed rows keep any dimensions that they had. Run the same command to try again."
            if overwrite
            else f"Compile {out} to try the failed rows again."
        )
        terminal.out.print(
            terminal.plain(f"{compiler.first_error}\n{advice}"),
            style="red",
            soft_wrap=True,
        )
    if compiler.writer:
        terminal.out.print(terminal.usage_line(scorer.judge.name, scorer.usage), soft_wrap=True)
    raise typer.Exit(1 if counts["failed"] else 0)
