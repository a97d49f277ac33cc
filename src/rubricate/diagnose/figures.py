"""From verdicts to each criterion's figures. All of them are ratios of sums over its cells."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rubricate.diagnose.verdicts import Verdicts

Column = NDArray[np.float64]

PERIOD = 0.1
"""Early and late are this share of the steps, at either end."""


class Support(NamedTuple):
    """How much the figures rest on."""

    early_groups: float
    late_groups: float
    comparisons: float
    """The degrees of freedom of the correlations."""


def periods(verdicts: Verdicts) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which groups are early, and which late. None is either, unless there are several steps."""
    steps = np.unique(verdicts.step[~np.isnan(verdicts.step)])
    count = max(1, round(PERIOD * len(steps))) if len(steps) > 1 else 0
    return np.isin(verdicts.step, steps[:count]), np.isin(verdicts.step, steps[::-1][:count])


def measure(
    verdicts: Verdicts, members: sparse.csr_array
) -> Iterator[tuple[dict[str, Any], Support]]:
    """The numbers in `Figures`, for each row of `members`, which marks the cells that it pools."""
    group, of_cell, weight = verdicts.group, verdicts.group_of_cell, verdicts.weight
    sizes = np.bincount(group)
    judged = sizes[of_cell].astype(float)
    met = verdicts.met.T @ np.ones(len(group))
    spread = (verdicts.met.power(2).T @ np.ones(len(group)) - met**2 / judged).round(12)
    separated = spread > 0

    def ratio(above: Any, below: Any) -> Column:
        return _divided(members @ above, members @ below)

    def moments(values: Column) -> tuple[Column, Column]:
        """Each cell's sum of products with being met, and of squares, about its group's mean."""
        centred = values - (np.bincount(group, values) / sizes)[group]
        squares = np.bincount(group, centred**2)[of_cell]
        return separated * (verdicts.met.T @ centred), separated * squares

    def correlation(products: Column, squares: Column) -> Column:
        both = (members @ spread) * (members @ squares).round(12)
        return _divided(members @ products, np.sqrt(np.maximum(both, 0))).clip(-1, 1)

    early, late = (period[of_cell] for period in periods(verdicts))
    products, squares = moments(verdicts.met @ weight)
    columns = {
        "met": ratio(met, judged),
        "early": ratio(met * early, judged * early),
        "late": ratio(met * late, judged * late),
        "separates": ratio(separated, judged > 1),
        "length": correlation(*moments(verdicts.log_length)),
        "filler": correlation(*moments(verdicts.filler)),
        "reward": correlation(*moments(verdicts.reward)),
        # All of the rubric's points, less its own.
        "rest": correlation(
            products - weight * spread, squares - 2 * weight * products + weight**2 * spread
        ),
    }
    counts = (members @ values for values in (judged, early, late, separated * (judged - 1)))
    for row, (count, *support) in enumerate(zip(*counts, strict=True)):
        cells = members.indices[members.indptr[row] : members.indptr[row + 1]]
        figures = {name: _number(column[row]) for name, column in columns.items()}
        figures |= {"verdicts": int(count), "groups": len(set(of_cell[cells].tolist()))}
        yield figures, Support(*support)


def _divided(above: Column, below: Column) -> Column:
    return above / np.where(below > 0, below, np.nan)


def _number(value: float) -> float | None:
    return round(float(value), 4) if value == value else None
