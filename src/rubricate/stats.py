"""Every 95% interval that rubricate reports."""

from collections.abc import Callable, Sequence
from math import sqrt
from typing import Any

_DRAWS_AT_ONCE = 2**18


def students_margin(values: Sequence[float]) -> float:
    """How far the interval of their mean reaches to either side. It needs two values."""
    from scipy import stats

    return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


def wilson(successes: int, trials: int) -> tuple[float, float]:
    """For a plain count, where resampling twenty wins out of twenty would claim certainty."""
    from scipy import stats

    interval = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)


def bootstrap(
    statistic: Callable[..., Any], sizes: Sequence[int], resamples: int = 2000
) -> tuple[float, float]:
    """Seeded. `statistic` gets the indices drawn from each sample; with an `axis`, many at once."""
    import numpy as np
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
