from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rubricate.cli.options import Data, Limit


class Trainer(StrEnum):
    verl = "verl"
    verl_validation = "verl-validation"
    trl = "trl"
    openrlhf = "openrlhf"
    slime = "slime"
    sft = "sft"


def export(
    data: Data,
    out: Annotated[Path, typer.Option(help="The file to write: .parquet or .jsonl.")],
    trainer: Annotated[Trainer, typer.Option("--for", help="Who will read it.")] = Trainer.verl,
    limit: Limit = None,
) -> None:
    """Write rows of any format as a trainer loads them.

    Example: rubricate export compiled.jsonl --out train.parquet
    """
    from rubricate.data import refuse_to_overwrite, write_rows
    from rubricate.report import terminal
    from rubricate.trainers import export as shapes

    refuse_to_overwrite(out, data)
    found = shapes.read(data, limit, sft=trainer == Trainer.sft)
    rows = [shapes.exported(trainer, row, group, n) for n, row, group in found]
    write_rows(out, rows, data, strict=True)
    terminal.out.print(f"Wrote {len(rows):,} rows for {trainer} to {out}.", soft_wrap=True)
