"""What `rubricate eval` prints under --json, and writes under --out.

Figures run from 0 to 1, except lengths and ratings.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import orjson
from pydantic import BaseModel

from rubricate.io import as_cells, replacing, write_rows
from rubricate.io.files import file_type
from rubricate.stats import Estimate

EVAL_FORMAT = 1

OPENING, CLOSING = b',"responses":[\n', b"]}\n"
"""In a .json file each response has a line between these, so that it can be read by itself."""

Metrics = dict[str, Estimate]
Keep = Callable[[dict[str, Any]], object]
"""Takes each response: a row of `score --out`, with `model`, `benchmark`, `metrics`, `held_out`."""


class Finding(BaseModel):
    kind: Literal[
        "hacking", "suspect", "unsettled", "trade", "worse", "better", "unchanged", "inconclusive"
    ]
    text: str


class Comparison(BaseModel):
    """A blind comparison with the baseline, with each pair shown in both orders."""

    mode: Literal["verdict", "ratings"]
    equal_length: bool
    wins: int
    ties: int
    losses: int
    unscored: int
    """Pairs with no verdict. One that a side broke or did not answer also counts as its loss."""
    win_rate: Estimate | None
    """The win rate leaves out the ties."""
    first_preferred: Estimate | None
    """How often the judge's pick was the answer shown first. 0.5 is no position bias."""
    orders_agree: Estimate | None
    ratings: Metrics = {}
    """The model's rating less the baseline's, on a scale of 1 to 7."""


class Removal(BaseModel):
    share: float
    """The share that was removed of the units that were judged unnecessary."""
    recall: Estimate
    change: Estimate
    length: float


class Necessity(BaseModel):
    removals: list[Removal]
    holds_to: float
    unscored: int


class ModelResult(BaseModel):
    name: str
    scored: int = 0
    unscored: int = 0
    missing: int = 0
    """The number of tasks, in the rows or in other models' files, that it has no response to."""
    counts_missing: bool = False
    """Whether its figures count any missing answer at its worst."""
    errors: list[str] = []
    metrics: Metrics = {}
    slices: Metrics = {}
    baseline: str | None = None
    differences: Metrics = {}
    """This model less its baseline, on the prompts that both have figures for."""
    behind: Estimate | None = None
    """Its score less the leader's, paired in the same way."""
    behind_at_best: Estimate | None = None
    """The same if every gap of either model went its way. It is None if there are no gaps."""
    appropriateness_behind: Estimate | None = None
    verdict: Finding | None = None
    comparisons: list[Comparison] = []
    necessity: Necessity | None = None

    @property
    def merit(self) -> list[float]:
        """What models are ranked by. Coverage orders those whose score is clipped to zero."""
        return [self.metrics[name].mean for name in ("score", "coverage") if name in self.metrics]


class SeedsResult(ModelResult):
    """Runs that differ only in their seed. They compete for the lead as one model."""

    runs: list[str]


class Point(BaseModel):
    model: str
    step: int
    metrics: Metrics


class Trajectory(BaseModel):
    """A series of checkpoints, on the prompts that all of them were scored on."""

    name: str
    points: list[Point]
    best: str
    reason: str


class BenchmarkResult(BaseModel):
    name: str
    models: list[ModelResult]
    leader: str | None = None
    """The model or set of seeds whose score is ahead, on the prompts that it shares with each."""
    seeds: list[SeedsResult] = []
    trajectories: list[Trajectory] = []
    notes: list[str] = []


class Evaluation(BaseModel):
    kind: Literal["eval"] = "eval"
    version: int = EVAL_FORMAT
    judge: str | None
    benchmarks: list[BenchmarkResult]
    average: BenchmarkResult | None = None
    notes: list[str] = []
    usage: dict[str, int] = {}

    @property
    def complete(self) -> bool:
        """Whether everything that was asked for got a score."""
        return not any(
            model.unscored
            or model.missing
            or any(comparison.unscored for comparison in model.comparisons)
            or (model.necessity and model.necessity.unscored)
            for benchmark in self.benchmarks
            for model in benchmark.models
        )


def save(out: Path, run: Callable[[Keep], Evaluation]) -> Evaluation:
    """A .json file gets the evaluation with its `responses`, and any other the responses alone.

    A bad name fails before `run` is called.
    """
    finished: list[Evaluation] = []

    def responses() -> Iterator[bytes]:
        """Run the evaluation. Its responses wait on disk until it ends."""
        with tempfile.TemporaryFile() as spool:

            def keep(row: dict[str, Any]) -> None:
                spool.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))

            finished.append(run(keep))
            spool.seek(0)
            yield from spool

    if out.suffix.lower() == ".json":
        with replacing(out) as file:
            lines = responses()
            first = next(lines, b"")
            file.write(finished[0].model_dump_json().encode()[:-1] + OPENING + first)
            file.writelines(b"," + line for line in lines)
            file.write(CLOSING)
    else:
        parsed = map(orjson.loads, responses())
        write_rows(out, map(as_cells, parsed) if file_type(out) == ".parquet" else parsed)
    return finished[0]
