"""Make the data of the reweighted control: each rubric's important criteria count three times.

Important are the members of a critical dimension, or else the criteria of the greatest weight.
These weights are our own.

    python recipes/reweight.py data/compiled.parquet data/reweighted.parquet
"""

from dataclasses import replace
from pathlib import Path

import typer

from rubricate.io import Layout, refuse_to_overwrite, write_rows
from rubricate.trainers import export
from rubricate.types import Task

FACTOR = 3


def reweighted(task: Task) -> Task:
    greatest = max(map(abs, task.rubric.weights), default=0)
    important = {i for d in task.rubric.dimensions if d.critical for i in d.criteria} or {
        i for i, weight in enumerate(task.rubric.weights) if abs(weight) == greatest
    }
    rubric = (
        c.model_copy(update={"weight": FACTOR * c.weight}) if i in important else c
        for i, c in enumerate(task.rubric)
    )
    return task.replace(rubric=replace(task.rubric, criteria=tuple(rubric)))


def main(data: Path, out: Path) -> None:
    refuse_to_overwrite(out, data)
    write_rows(out, (export.for_trl(reweighted(task)) for _, task in export.read(data, Layout())))


if __name__ == "__main__":
    typer.run(main)
