from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rubricate.cli.options import Data, DataFlags, Limit
from rubricate.errors import InputError


class Trainer(StrEnum):
    verl = "verl"
    verl_validation = "verl-validation"
    trl = "trl"
    openrlhf = "openrlhf"
    slime = "slime"
    sft = "sft"
    dpo = "dpo"


def export(
    data: Data,
    out: Annotated[Path, typer.Option(help="The file to write: .parquet or .jsonl.")],
    reading: DataFlags,
    trainer: Annotated[Trainer, typer.Option("--for", help="Who will read it.")] = Trainer.verl,
    floor: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="For sft and dpo: the least reward of a group's best."),
    ] = None,
    margin: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="For sft and dpo: its least lead over the group's worst."),
    ] = None,
    limit: Limit = None,
) -> None:
    """Write rows of any format as a trainer loads them, or pick from scores for SFT or DPO.

    Example: rubricate export compiled.jsonl --out train.parquet
    """
    from rubricate.io import refuse_to_overwrite, write_rows
    from rubricate.report import terminal
    from rubricate.trainers import export as shapes
    from rubricate.trainers.selection import Selection, dpo_rows, sft_rows

    refuse_to_overwrite(out, data, reading.rubric)
    layout = reading.layout()
    selection = None if floor is margin is None else Selection(floor or 0, margin or 0)
    if trainer == Trainer.sft:
        rows = list(sft_rows(data, layout, limit, selection))
    elif trainer == Trainer.dpo:
        rows = list(dpo_rows(data, layout, limit, selection or Selection()))
    elif selection:
        raise InputError("--floor and --margin pick responses: pass --for sft or --for dpo")
    else:
        rows = shapes.rows_for(trainer, data, layout, limit)
    rows = shapes.loadable(trainer, rows, out)
    write_rows(out, rows, data, strict=True)
    terminal.out.print(f"Wrote {len(rows):,} rows for {trainer} to {out}.", soft_wrap=True)
