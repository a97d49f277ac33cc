"""Means and paired differences, with 95% intervals.

The prompt is what gets resampled: responses to one prompt are not independent of each other.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rubricate.evaluate.result import Estimate
from rubricate.stats import bootstrap, students_margin, wilson

FEWEST_PROMPTS = 10
"""Under this, a bootstrap interval is too narrow too often to be shown."""

Table = NDArray[np.float64]
"""A column for each prompt. The rows are a sum and its weight, then those of a baseline."""


class ByPrompt(dict[str, tuple[float, float]]):
    """For each prompt, the weighted sum of its values and their weight."""

    def add(self, prompt: str, value: float, weight: float = 1.0) -> None:
        total, so_far = self.get(prompt, (0.0, 0.0))
        self[prompt] = (total + value * weight, so_far + weight)

    def on(self, prompts: Collection[str]) -> "ByPrompt":
        return ByPrompt({prompt: sums for prompt, sums in self.items() if prompt in prompts})


def estimate(*samples: ByPrompt, clip: bool = False) -> Estimate:
    """A sample's mean. Of several, such as one a benchmark, the mean of their means.

    `clip` raises a sample's mean to zero.
    """
    tables = [_table(list(sample.values())) for sample in samples]
    return _with_interval(tables, 0.0 if clip else -np.inf)


def difference(ours: Sequence[ByPrompt], theirs: Sequence[ByPrompt]) -> Estimate | None:
    """Our `estimate` less theirs, on the prompts that both have. None if they share none."""
    shared = [
        [(*sums, *other[prompt]) for prompt, sums in sample.items() if prompt in other]
        for sample, other in zip(ours, theirs, strict=True)
    ]
    return _with_interval([_table(columns) for columns in shared], -np.inf) if all(shared) else None


def over_seeds(values: Sequence[float]) -> Estimate:
    """Student's interval, as seeds are too few to resample."""
    mean, n = float(np.mean(values)), len(values)
    if n < 2:
        return Estimate(mean=mean, n=n)
    reach = students_margin(values)
    return Estimate(mean=mean, low=mean - reach, high=mean + reach, n=n)


def _table(columns: Sequence[Sequence[float]]) -> Table:
    return np.ascontiguousarray(np.array(columns, dtype=float).T)


def _value(sums: Table, floor: float) -> Any:
    mean = np.maximum(floor, sums[0] / sums[1])
    return mean - sums[2] / sums[3] if len(sums) == 4 else mean


def _with_interval(tables: list[Table], floor: float) -> Estimate:
    sizes = [table.shape[1] for table in tables]
    mean = float(np.mean([_value(table.sum(axis=1), floor) for table in tables]))
    if min(sizes) < FEWEST_PROMPTS:
        return Estimate(mean=mean, n=sum(sizes))

    def statistic(*draws: NDArray[np.intp], axis: int) -> Any:
        drawn = (table.take(draw, axis=1) for table, draw in zip(tables, draws, strict=True))
        return np.mean([_value(table.sum(axis=axis), floor) for table in drawn], axis=0)

    if _is_a_count(tables):
        low, high = wilson(int(tables[0][0].sum()), sizes[0])
    else:
        low, high = bootstrap(statistic, sizes)
    return Estimate(mean=mean, low=min(low, mean), high=max(high, mean), n=sum(sizes))


def _is_a_count(tables: list[Table]) -> bool:
    [table, *others] = tables
    return not others and len(table) == 2 and bool(np.isin(table, (0, 1)).all())
