"""Hold a run's verdicts in arrays, and compute each criterion's figures from them."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from math import isfinite, log1p, nan
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rubricate.errors import InputError, input_at
from rubricate.io import Row, read_rows, runs, shards, to_score, to_task
from rubricate.io.scores import saved_fields
from rubricate.types import Score

Column = NDArray[np.float64]

PERIOD = 0.1
"""Early and late are this share of the steps, at either end."""


class Support(NamedTuple):
    """How much a criterion's figures rest on."""

    early_groups: float
    late_groups: float
    comparisons: float
    """The degrees of freedom of the correlations."""


class Verdicts:
    """Every verdict of a run, without the responses, which `scores` reads again where needed.

    A cell is one criterion in one group. `met` has a row for each rollout and a column for each
    cell. It holds 1 or, for a criterion with levels or a check, the share that was earned.
    """

    def __init__(self, path: Path) -> None:
        # The files are listed once, since a run that is still going adds more.
        self._files = runs.rollout_files(path)
        if not self._files and runs.is_run(path):
            raise InputError(f"{path}: the run kept no rollouts: set the option `rollouts`")
        self._files = self._files or shards(path)
        self.skipped = 0
        """The number of rows that are unscored or have no verdicts."""
        self.criteria: dict[tuple[str, bool], int] = {}
        """A number for each criterion, by its text and whether it is a penalty."""
        self.tagged: dict[tuple[str, bool], array[int]] = defaultdict(lambda: array("i"))
        """The cells of each tag, with penalties apart."""
        groups: dict[int, int] = {}
        named = {file: runs.step_of(file) for file in self._files}
        cells, rollouts, met = array("d"), array("d"), array("d")
        starts, steps, graded = list[int](), list[float](), set[tuple[int, str]]()
        for number, (file, where, row) in enumerate(self._rows()):
            with input_at(where):  # Reading each sample too would triple the time.
                score = saved_fields(row)
            if score.reward is None or not score.verdicts:
                self.skipped += 1
                continue
            asked = [(verdict.criterion, verdict.weight) for verdict in score.verdicts]
            if not isfinite(score.reward + sum(weight for _, weight in asked)):
                raise InputError(f"{where}: the reward and the weights must be finite")
            step, name = _step(named[file], row), str(row.get("group") or row.get("id"))
            group = groups.setdefault(hash((step, name, *asked)), len(groups))
            if group == len(starts):
                rubric = {c.criterion: c for c in to_task(row, number, where).rubric}
                graded |= {(group, text) for text, c in rubric.items() if c.levels or c.is_outcome}
                starts.append(len(cells) // 3)
                steps.append(nan if step is None else step)
                for cell, (text, weight) in enumerate(asked, starts[group]):
                    key = self.criteria.setdefault((text, weight < 0), len(self.criteria))
                    cells.extend((group, key, weight))
                    for tag in set(rubric[text].tags if text in rubric else ()):
                        self.tagged[tag, weight < 0].append(cell)
            for cell, verdict in enumerate(score.verdicts, starts[group]):
                is_graded = (group, verdict.criterion) in graded
                if share := verdict.probability if is_graded else verdict.met:
                    met.extend((len(rollouts) // 5, cell, share))
            length = log1p(len(str(row.get("response") or "")))
            filler = score.filler / max(1, sum(len(unit.text) for unit in score.units))
            rollouts.extend((number, group, score.reward, length, filler))

        self.start, self.step = np.array(starts), np.array(steps)
        """For each group, its first cell and its step, which is NaN if it is unknown."""
        self.group_of_cell, self.key, self.weight = _columns(cells, 3, whole=2)
        """For each cell, its group, its criterion's number and its weight."""
        self.row, self.group, self.reward, self.log_length, self.filler = _columns(rollouts, 5, 2)
        """These describe each rollout. `row` is its place among all the rows of the files."""
        *places, shares = _columns(met, 3, whole=2)
        self.met = sparse.csr_array((shares, places), shape=(len(self.row), len(self.key)))
        known = np.unique(self.step[~np.isnan(self.step)])
        count = max(1, round(PERIOD * len(known))) if len(known) > 1 else 0
        self.early, self.late = (np.isin(self.step, own[:count]) for own in (known, known[::-1]))
        """Which groups are early and which are late. None is, unless there are several steps."""

    def _rows(self) -> Iterator[tuple[Path, str, Row]]:
        return ((file, where, row) for file in self._files for where, row in read_rows(file))

    def scores(self, rollouts: Iterable[int]) -> Iterator[tuple[int, str, Score]]:
        """Read the scores of these rollouts again, each with its place in the files."""
        wanted = {int(self.row[rollout]): rollout for rollout in rollouts}
        for number, (_, where, row) in enumerate(islice(self._rows(), max(wanted, default=-1) + 1)):
            if number in wanted:
                yield wanted[number], where, to_score(where, row)

    def measure(self, pools: list[NDArray[Any]]) -> Iterator[tuple[dict[str, Any], Support]]:
        """The numbers in `Figures` for each pool of cells. They are ratios of sums over a pool."""
        pooled, ends = np.concatenate(pools), np.cumsum([0, *map(len, pools)])
        shape = len(pools), len(self.key)
        members = sparse.csr_array((np.ones(len(pooled)), pooled, ends), shape)
        group, of_cell, weight = self.group, self.group_of_cell, self.weight
        sizes = np.bincount(group)
        judged, met = sizes[of_cell].astype(float), self.met.sum(axis=0)
        spread = (self.met.power(2).sum(axis=0) - met**2 / judged).round(12)
        separated = spread > 0

        def ratio(above: Any, below: Any) -> Column:
            return _divided(members @ above, members @ below)

        def moments(values: Column) -> tuple[Column, Column]:
            """Each cell's sum of products with being met, and of squares, about its mean."""
            centred = values - (np.bincount(group, values) / sizes)[group]
            squares = np.bincount(group, centred**2)[of_cell]
            return separated * (self.met.T @ centred), separated * squares

        def correlation(products: Column, squares: Column) -> Column:
            both = (members @ spread) * (members @ squares).round(12)
            return _divided(members @ products, np.sqrt(np.maximum(both, 0))).clip(-1, 1)

        early, late = self.early[of_cell], self.late[of_cell]
        # The rest of the rubric is all of its points, less the criterion's own.
        products, squares = moments(self.met @ weight)
        rest = products - weight * spread, squares - 2 * weight * products + weight**2 * spread
        columns = {
            "met": ratio(met, judged),
            "early": ratio(met * early, judged * early),
            "late": ratio(met * late, judged * late),
            "separates": ratio(separated, judged > 1),
            "length": correlation(*moments(self.log_length)),
            "filler": correlation(*moments(self.filler)),
            "reward": correlation(*moments(self.reward)),
            "rest": correlation(*rest),
        }
        counts = (members @ values for values in (judged, early, late, separated * (judged - 1)))
        for row, (cells, count, *support) in enumerate(zip(pools, *counts, strict=True)):
            figures = {name: _number(column[row]) for name, column in columns.items()}
            figures |= {"verdicts": int(count), "groups": len(set(of_cell[cells].tolist()))}
            yield figures, Support(*support)


def _step(named: int | None, row: Row) -> int | None:
    """A run names its files by their steps. A column called `step` may hold anything."""
    text = str(row.get("step") if named is None else named).removesuffix(".0")
    return int(text) if text.isdecimal() else None


def _columns(flat: "array[float]", count: int, whole: int) -> list[NDArray[Any]]:
    """Split records of `count` numbers into columns, of which the first `whole` are integers."""
    columns = np.asarray(flat).reshape(-1, count).T
    return [*columns[:whole].astype(np.int32), *columns[whole:].copy()]


def _divided(above: Column, below: Column) -> Column:
    return above / np.where(below > 0, below, np.nan)


def _number(value: float) -> float | None:
    return round(float(value), 4) if isfinite(value) else None
