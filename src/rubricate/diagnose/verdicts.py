"""Hold a run's verdicts in arrays, and compute each criterion's figures from them."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from math import isfinite, log1p, nan
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rubricate.errors import InputError, input_at
from rubricate.io import Row, read_rows, runs, shards, to_score
from rubricate.io.scores import saved_criteria, saved_fields
from rubricate.types import Score

Column = NDArray[np.float64]

PERIOD = 0.1
"""Early and late are this share of the steps, at either end."""
_GRADED = {"levels", "check", "column"}
"""A saved criterion with one of these fields can be met in part."""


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
        self._sizes: Counter[Path] = Counter()
        """The number of rows in each file."""
        self.skipped = 0
        """The number of rows that are unscored or have no verdicts."""
        self.criteria: dict[tuple[str, bool], int] = {}
        """A number for each criterion, by its text and whether it is a penalty."""
        self.tagged: dict[tuple[str, bool], array[int]] = defaultdict(lambda: array("i"))
        """The cells of each tag, with penalties apart."""
        groups: dict[int, int] = {}
        cells, rollouts, shares = array("d"), array("d"), array("d")
        starts, steps, graded = list[int](), list[float](), dict[int, set[str]]()
        for number, (step, where, row) in enumerate(self._rows()):
            # Parsing each sample and its rubric too would triple the time.
            with input_at(where):
                score = saved_fields({**row, "evidence": None})
                if score.reward is None or not score.verdicts:
                    self.skipped += 1
                    continue
                asked = [(verdict.criterion, verdict.weight) for verdict in score.verdicts]
                if not isfinite(score.reward + sum(weight for _, weight in asked)):
                    raise ValueError("the reward and the weights must be finite")
                name = str(row.get("group") or row.get("id"))
                group = groups.setdefault(hash((step, name, *asked)), len(groups))
                if group == len(starts):
                    rubric = saved_criteria(row)
                    if texts := {text for text, c in rubric.items() if c.keys() & _GRADED}:
                        graded[group] = texts
                    starts.append(len(cells) // 3)
                    steps.append(nan if step is None else step)
                    for cell, (text, weight) in enumerate(asked, starts[group]):
                        key = self.criteria.setdefault((text, weight < 0), len(self.criteria))
                        cells.extend((group, key, weight))
                        for tag in set(rubric[text]["tags"] if text in rubric else ()):
                            self.tagged[tag, weight < 0].append(cell)
            partly = graded.get(group, ())
            shares.extend(
                [v.probability if v.criterion in partly else v.met for v in score.verdicts]
            )
            length = log1p(len(str(row.get("response") or "")))
            filler = score.filler / max(1, sum(len(unit.text) for unit in score.units))
            rollouts.extend((number, group, score.reward, length, filler))

        self.start, self.step = np.array(starts, dtype=int), np.array(steps)
        """For each group, its first cell and its step, which is NaN if it is unknown."""
        self.group_of_cell, self.key, self.weight = _columns(cells, 3)
        """For each cell, its group, its criterion's number and its weight."""
        self.row, self.group, self.reward, self.log_length, self.filler = _columns(rollouts, 5)
        """These describe each rollout. `row` is its place among all the rows of the files."""
        # A rollout's shares belong to its group's cells, in their order.
        sizes = np.diff(self.start, append=len(self.key))[self.group]
        ends = np.cumsum([0, *sizes])
        places = np.arange(len(shares)) + np.repeat(self.start[self.group] - ends[:-1], sizes)
        self.met = sparse.csr_array((shares, places, ends), shape=(len(self.row), len(self.key)))
        self.met.eliminate_zeros()
        known = np.unique(self.step[~np.isnan(self.step)])
        count = max(1, round(PERIOD * len(known))) if len(known) > 1 else 0
        self.early, self.late = (np.isin(self.step, own[:count]) for own in (known, known[::-1]))
        """Which groups are early and which are late. None is, unless there are several steps."""

    def _rows(self) -> Iterator[tuple[int | None, str, Row]]:
        """Each row with its step. A run's files are named by step. A column may hold anything."""
        for file in self._files:
            named = runs.step_of(file)
            for where, row in read_rows(file):
                self._sizes[file] += 1
                step = str(row.get("step") if named is None else named).removesuffix(".0")
                yield int(step) if step.isdecimal() else None, where, row

    def scores(self, rollouts: Iterable[int]) -> Iterator[tuple[int, str, Score]]:
        """Read the scores of these rollouts again, each with its place in the files."""
        wanted = {int(self.row[rollout]): rollout for rollout in rollouts}
        first = 0
        for file, size in self._sizes.items():
            # A file is read only as far as the last row that is wanted from it.
            count = max((n + 1 - first for n in wanted if first <= n < first + size), default=0)
            for number, (where, row) in enumerate(islice(read_rows(file), count), first):
                if number in wanted:
                    yield wanted[number], where, to_score(where, row)
            first += size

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


def _columns(flat: "array[float]", count: int) -> list[NDArray[Any]]:
    """Split records of `count` numbers into columns, of which the first two are integers."""
    columns = np.asarray(flat).reshape(-1, count).T
    return [*columns[:2].astype(np.int32), *columns[2:].copy()]


def _divided(above: Column, below: Column) -> Column:
    return above / np.where(below > 0, below, np.nan)


def _number(value: float) -> float | None:
    return round(float(value), 4) if isfinite(value) else None
