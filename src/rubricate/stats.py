"""Means with 95% intervals: every one that rubricate reports is an `Estimate` made here.

The prompt is what gets resampled, because responses to one prompt are not independent.
scipy is imported where it is used, because it takes a second to load.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from math import sqrt
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, PlainSerializer

FEWEST_PROMPTS = 10
"""With fewer prompts than this, a bootstrap interval is too narrow too often to be shown."""

_DRAWS_AT_ONCE = 2**18

Table = NDArray[np.float64]
"""A column for each prompt. The rows are a sum and its weight, then those of a baseline."""


class Estimate(BaseModel):
    """A mean with its 95% interval, which is absent when there is too little to go on."""

    mean: float
    low: float | None = None
    high: float | None = None
    n: int
    """How many prompts, seeds or pairs are behind the mean."""

    def is_above(self, value: float) -> bool:
        """Whether there is an interval and all of it lies above `value`."""
        return self.low is not None and self.low > value

    @property
    def rose(self) -> bool:
        return self.is_above(0)

    @property
    def fell(self) -> bool:
        return self.high is not None and self.high < 0

    @property
    def margin(self) -> float:
        """Half the interval's width, or 0 if there is none."""
        return ((self.high or 0) - (self.low or 0)) / 2

    def as_share(self) -> "Estimate":
        """Student's interval on few seeds can run far past what a share can be, or change by."""
        if self.low is None or self.high is None or abs(self.mean) > 1:
            return self
        return Estimate(mean=self.mean, low=max(self.low, -1), high=min(self.high, 1), n=self.n)

    def widened(self, margin: float) -> "Estimate":
        """The same, with any interval reaching at least `margin` to each side of the mean."""
        if self.low is None or self.high is None:
            return self
        low, high = min(self.low, self.mean - margin), max(self.high, self.mean + margin)
        return Estimate(mean=self.mean, low=low, high=high, n=self.n)

    def __neg__(self) -> "Estimate":
        """Each figure is taken from 0, since a negated 0.0 would be printed as -0.0."""
        low, high = (None if end is None else 0 - end for end in (self.high, self.low))
        return Estimate(mean=0 - self.mean, low=low, high=high, n=self.n)


def _write_change(change: Estimate) -> dict[str, Any]:
    return {"mean": change.mean, "low": change.low, "high": change.high, "prompts": change.n}


def _read_change(stored: Any) -> Any:
    return {"n": stored.get("prompts"), **stored} if isinstance(stored, dict) else stored


def _write_order(order: Estimate) -> dict[str, Any]:
    interval = None if order.low is None else [order.low, order.high]
    return {"pairs": order.n, "auc": order.mean, "interval": interval}


def _read_order(stored: Any) -> Any:
    if isinstance(stored, dict) and "auc" in stored:
        low, high = stored.get("interval") or (None, None)
        return {"mean": stored["auc"], "low": low, "high": high, "n": stored.get("pairs")}
    return stored


StoredAsChange = Annotated[Estimate, BeforeValidator(_read_change), PlainSerializer(_write_change)]
"""The type of a field that holds an `Estimate` under the keys of `audit --json`."""

StoredAsOrder = Annotated[Estimate, BeforeValidator(_read_order), PlainSerializer(_write_order)]
"""The type of a field that holds an `Estimate` under the keys of `agree --json`."""


class ByPrompt(dict[str, tuple[float, float]]):
    """For each prompt, the weighted sum of its values and their weight."""

    def add(self, prompt: str, value: float, weight: float = 1.0) -> None:
        total, so_far = self.get(prompt, (0.0, 0.0))
        self[prompt] = (total + value * weight, so_far + weight)

    def on(self, prompts: Collection[str]) -> "ByPrompt":
        return ByPrompt({prompt: sums for prompt, sums in self.items() if prompt in prompts})


def estimate(*samples: ByPrompt, clip: bool = False) -> Estimate:
    """Estimate a sample's mean or, given one sample a benchmark, the mean of their means.

    `clip` raises a sample's negative mean to zero.
    """
    return _with_interval([list(s.values()) for s in samples], 0.0 if clip else -np.inf)


def difference(ours: Sequence[ByPrompt], theirs: Sequence[ByPrompt]) -> Estimate | None:
    """Estimate our mean less theirs on the prompts that both have, or None if they share none."""
    shared = [
        [(*sums, *other[prompt]) for prompt, sums in sample.items() if prompt in other]
        for sample, other in zip(ours, theirs, strict=True)
    ]
    return _with_interval(shared, -np.inf) if all(shared) else None


def students_mean(values: Sequence[float]) -> Estimate:
    """Estimate a mean with Student's interval, which needs two values."""
    from scipy import stats

    mean, n = float(np.mean(values)), len(values)
    if n < 2:
        return Estimate(mean=mean, n=n)
    margin = float(stats.t.ppf(0.975, n - 1) * stats.sem(values))
    return Estimate(mean=mean, low=mean - margin, high=mean + margin, n=n)


def over_seeds(runs: Sequence[Mapping[str, float]]) -> dict[str, Estimate]:
    """Estimate each metric's mean over the runs that have it. Seeds are too few to resample."""
    metrics = dict.fromkeys(name for run in runs for name in run)
    found = {m: students_mean([run[m] for run in runs if m in run]) for m in metrics}
    return {m: figure if m == "length" else figure.as_share() for m, figure in found.items()}


def bootstrap(
    statistic: Callable[..., Any], sizes: Sequence[int], resamples: int = 2000
) -> tuple[float, float]:
    """A seeded bootstrap interval.

    `statistic` gets the indices drawn from each sample. If it takes an `axis`, it gets many
    draws at once.
    """
    from scipy import stats

    # Plain percentiles are too narrow on few prompts. This is Hesterberg's expanded interval.
    n = min(sizes)
    level = 2 * stats.norm.cdf(sqrt(n / (n - 1)) * stats.t.ppf(0.975, n - 1)) - 1
    interval = stats.bootstrap(
        [np.arange(size) for size in sizes],
        statistic,
        n_resamples=resamples,
        batch=max(1, _DRAWS_AT_ONCE // sum(sizes)),
        confidence_level=level,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return float(interval.low), float(interval.high)


def _value(sums: Table, floor: float) -> Any:
    mean = np.maximum(floor, sums[0] / sums[1])
    return mean - sums[2] / sums[3] if len(sums) == 4 else mean


def _with_interval(samples: Sequence[Sequence[Sequence[float]]], floor: float) -> Estimate:
    tables = [np.ascontiguousarray(np.array(sample, dtype=float).T) for sample in samples]
    sizes = [table.shape[1] for table in tables]
    mean = float(np.mean([_value(table.sum(axis=1), floor) for table in tables]))
    if min(sizes) < FEWEST_PROMPTS:
        return Estimate(mean=mean, n=sum(sizes))
    from scipy import stats

    def statistic(*draws: NDArray[np.intp], axis: int) -> Any:
        drawn = (table.take(draw, axis=1) for table, draw in zip(tables, draws, strict=True))
        return np.mean([_value(table.sum(axis=axis), floor) for table in drawn], axis=0)

    # One response a prompt, each right or wrong, is a plain count. Resampling twenty wins out of
    # twenty would claim certainty.
    if len(tables) == 1 and len(tables[0]) == 2 and np.isin(tables[0], (0, 1)).all():
        low, high = stats.binomtest(int(tables[0][0].sum()), sizes[0]).proportion_ci(
            method="wilson"
        )
    else:
        low, high = bootstrap(statistic, sizes)
    return Estimate(mean=mean, low=min(low, mean), high=max(high, mean), n=sum(sizes))
