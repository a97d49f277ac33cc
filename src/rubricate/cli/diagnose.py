from pathlib import Path
from typing import Annotated

import typer

from rubricate.cli.options import DataFlags, Json
from rubricate.errors import InputError


def diagnose(
    scores: Annotated[
        Path,
        typer.Argument(metavar="SCORES_OR_RUN", help="What --out wrote, or a training folder."),
    ],
    reading: DataFlags,
    out: Annotated[
        Path | None, typer.Option(help="Write the rows here, without the flagged criteria.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="The rows for --out. Default: those that were scored.")
    ] = None,
    drop: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FLAG_OR_TEXT",
            help="Drop only what has this flag, such as gamed, or this criterion. Repeat it.",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Find the criteria that look gamed, reversed, impossible or saturated. It asks no judge.

    Example: rubricate diagnose runs/small --data rows.jsonl --out pruned.jsonl
    """
    import orjson

    from rubricate import diagnose as diagnosing
    from rubricate.io import refuse_to_overwrite, write_rows
    from rubricate.report import terminal
    from rubricate.report.diagnosis import print_diagnosis

    layout = reading.layout()
    if (data or drop) and not out:
        raise InputError("--data and --drop say what --out writes: pass --out too")
    if layout and not data:
        raise InputError("--rubric and --field say how to read --data: pass --data too")
    if out and not data and scores.is_dir():
        raise InputError("pass the training rows as --data: rollouts may lack some of the rubric")
    refuse_to_overwrite(out, scores, data, reading.rubric)
    with terminal.err.status("Reading"):
        diagnosis = diagnosing.diagnose(scores)
    pruner = diagnosing.Pruner(diagnosis, drop or diagnosing.FLAGS) if out else None
    if json:
        print(orjson.dumps(diagnosis).decode())
    else:
        print_diagnosis(diagnosis)
    if out and pruner:
        write_rows(out, pruner.prune(data or scores, layout))
        line = f"Wrote {pruner.rows:,} rows to {out}, without {pruner.dropped:,} criteria."
        if pruner.spared:
            line += f" {pruner.spared:,} stay, as the last of a rubric or under a failure clause."
        terminal.err.print(terminal.plain(line))
