"""What the audit and the evaluation share of their statistics."""

from collections.abc import Sequence


def students_margin(values: Sequence[float]) -> float:
    """How far the 95% interval of their mean reaches to either side. It needs two values."""
    from scipy import stats

    return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
