"""Make the data of the reweighted control: each rubric's important criteria count three times.

Important are the members of a critical dimension, or else the criteria of the greatest weight.
These weights are our own.

    python recipes/reweight.py data/compiled.parquet data/reweighted.parquet
"""

from pathlib import Path

import typer

from rubricate.io import refuse_to_overwrite, write_rows
from rubricate.rubric import Rubric
from rubricate.trainers import export
from rubricate.types import Group

FACTOR = 3


def reweighted(group: Group) -> Group:
    greatest = max(map(abs, group.rubric.weights))
    important = {i for d in group.rubric.dimensions if d.critical for i in d.criteria} or {
        i for i, weight in enumerate(group.rubric.weights) if abs(weight) == greatest
    }
    rubric = (
        c.model_copy(update={"weight": FACTOR * c.weight}) if i in important else c
        for i, c in enumerate(group.rubric)
    )
    return group.replace(rubric=Rubric(tuple(rubric), group.rubric.dimensions))


def main(data: Path, out: Path) -> None:
    refuse_to_overwrite(out, data)
    write_rows(out, (export.for_trl(row, reweighted(e), n) for n, row, e in export.read(data)))


if __name__ == "__main__":
    typer.run(main)
