"""What `rubricate eval --json` prints. Figures run from 0 to 1, except lengths and ratings."""

from typing import Literal

from pydantic import BaseModel

EVAL_FORMAT = 1


class Estimate(BaseModel):
    """A mean with its 95% interval, which is absent when there is too little to go on."""

    mean: float
    low: float | None = None
    high: float | None = None
    n: int
    """The prompts behind it, or the seeds."""

    @property
    def rose(self) -> bool:
        return self.low is not None and self.low > 0

    @property
    def fell(self) -> bool:
        return self.high is not None and self.high < 0


Metrics = dict[str, Estimate]


class Finding(BaseModel):
    kind: Literal["hacking", "suspect", "trade", "worse", "better", "unchanged", "inconclusive"]
    text: str


class Comparison(BaseModel):
    """Blind, against the baseline, with each pair shown in both orders."""

    mode: Literal["verdict", "ratings"]
    equal_length: bool
    wins: int
    ties: int
    losses: int
    unscored: int
    """Pairs with no verdict. One that a side broke or did not answer also counts as its loss."""
    win_rate: Estimate | None
    """Without the ties."""
    first_preferred: Estimate | None
    """How often the judge's pick was the answer shown first. 0.5 is no position bias."""
    orders_agree: Estimate | None
    ratings: Metrics = {}
    """The model's rating less the baseline's, on a scale of 1 to 7."""


class Removal(BaseModel):
    share: float
    """Of the units that were judged unnecessary."""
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
    """Items that the model's file has no response to."""
    errors: list[str] = []
    metrics: Metrics = {}
    slices: Metrics = {}
    baseline: str | None = None
    differences: Metrics = {}
    """This model less its baseline, on the prompts that both have figures for."""
    behind: Estimate | None = None
    """Its score less that of the model with the highest, paired in the same way."""
    verdict: Finding | None = None
    comparisons: list[Comparison] = []
    necessity: Necessity | None = None

    @property
    def merit(self) -> list[float]:
        """What models are ranked by. Coverage orders those whose score is clipped to zero."""
        return [self.metrics[name].mean for name in ("score", "coverage") if name in self.metrics]


class SeedsResult(BaseModel):
    """Runs that differ only in their seed. The intervals are over seeds."""

    name: str
    runs: list[str]
    metrics: Metrics
    baseline: str | None = None
    differences: Metrics = {}
    verdict: Finding | None = None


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
