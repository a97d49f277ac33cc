from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from rubricate.cli.options import DataFlags, Limit, ReasoningFlag, Responses, WriterFlags
from rubricate.errors import InputError


def generate(
    data: Annotated[
        Path, typer.Argument(help="Rows with prompts, and any reference answers and responses.")
    ],
    out: Annotated[Path, typer.Option(help="The file to write: the rows, with a `rubric`.")],
    flags: WriterFlags,
    reading: DataFlags,
    responses: Responses = None,
    reasoning: Annotated[
        ReasoningFlag | None,
        typer.Option(help="What of a response is not shown. Default: tags, such as <think>."),
    ] = None,
    limit: Limit = None,
) -> None:
    """Write a rubric for each prompt that has none.

    Example: rubricate generate prompts.jsonl --judge URL --model NAME --out rows.jsonl
    """
    from rubricate.generate import RubricWriter
    from rubricate.io import Layout, refuse_to_overwrite, write_rows
    from rubricate.io.extending import can_write_in_place
    from rubricate.report import terminal

    in_place = can_write_in_place(data, limit)
    refuse_to_overwrite(out, None if in_place else data, responses, reading.rubric)
    layout = reading.layout()
    if layout.shared and layout.shared.ids:
        raise InputError("generate takes a --rubric with no `id`: pass this one to compile")
    own = Layout(fields=(layout.without_response() if responses else layout).fields)
    scorer = flags.writer("generate", quiet=True)
    writer = RubricWriter(scorer.judge, reasoning=reasoning.value if reasoning else None)
    total = writer.collect(
        own.located(data), layout.responses(responses) if responses else (), limit
    )
    rows = writer.stream(islice(own.located(data), limit))
    if layout.shared:  # Afterwards, or every row would seem to have its rubric.
        rows = (row if row.get("rubric") == [] else layout.with_shared(row, 0) for row in rows)
    flags.end_dry_run(rows)
    write_rows(out, terminal.progress(rows, total, "Writing rubrics"), data)
    counts = writer.counts
    terminal.out.print(
        f"Wrote {total:,} rows to {out}: {counts['generated']:,} with a new rubric, "
        f"{counts['kept']:,} kept as they were, {counts['failed']:,} failed.",
        soft_wrap=True,
    )
    if writer.first_error:
        advice = "Failed rows have an empty rubric. Run the same command to try them again."
        terminal.out.print(
            terminal.plain(f"{writer.first_error}\n{advice}"), style="red", soft_wrap=True
        )
    terminal.out.print(terminal.usage_line(scorer.judge.name, scorer.usage), soft_wrap=True)
    raise typer.Exit(1 if counts["failed"] else 0)
