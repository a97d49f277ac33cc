"""Every verdict of a run, in arrays: some 200 bytes a rollout, and none of its text."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, count
from math import isfinite, log1p, nan
from operator import itemgetter
from typing import Any, get_args

import numpy as np
from scipy import sparse

from rubricate.diagnose.source import Source
from rubricate.errors import InputError
from rubricate.io import to_score
from rubricate.io.scores import SCORE_FORMAT
from rubricate.types import FILLER_SHARE, UnitLabel

_FILLER_SHARE = {label: FILLER_SHARE.get(label, 0.0) for label in get_args(UnitLabel)}
_CRITERION, _MET = itemgetter("criterion", "weight"), itemgetter("met")


class Verdicts:
    """A cell is one criterion in one group. `met` has a row a rollout, and a column a cell.

    It holds 1, or for a criterion with levels or a check the share that was earned.
    """

    def __init__(self, source: Source) -> None:
        self.skipped = 0
        """Rows that are unscored, or have no verdicts."""
        self.tagged: dict[tuple[str, bool], array[int]] = defaultdict(lambda: array("i"))
        """The cells of each tag, with penalties apart."""
        self._groups: dict[int, int] = {}
        self._starts, self._steps = array("i"), array("d")
        self._keys, self._weights = array("q"), array("d")
        self._rollouts, self._met, self._ends = array("d"), array("i"), array("i", [0])
        self._graded: dict[int, list[int]] = {}
        self._shares = array("d")
        for number, (where, step, row) in enumerate(source):
            try:
                self._add(number, step, row)
            except (AttributeError, KeyError, TypeError, ValueError):
                # Checking every row would take most of the time. A table's rows all come here.
                self._add(number, step, _checked(where, row))

        self.key, self.weight = np.asarray(self._keys), np.asarray(self._weights)
        """Of each cell. The key is a hash of the criterion's text and sign."""
        self.start, self.step = np.asarray(self._starts), np.asarray(self._steps)
        """Of each group: its first cell, and its step or NaN."""
        sizes = np.diff(self.start, append=len(self.key))
        self.group_of_cell = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        columns = np.asarray(self._rollouts).reshape(-1, 5).T
        self.row, self.group = columns[:2].astype(np.int32)
        self.reward, self.log_length, self.filler = columns[2:]
        parts = tuple(map(np.asarray, (self._shares, self._met, self._ends)))
        self.met = sparse.csr_array(parts, shape=(len(self.row), len(self.key)))

    def _add(self, number: int, step: Any, row: Mapping[str, Any]) -> None:
        """A row that raises has not been counted."""
        if row["version"] > SCORE_FORMAT or row["status"] not in ("ok", "unscored"):
            raise ValueError
        verdicts = row["verdicts"]
        if row["status"] != "ok" or not verdicts or row["reward"] is None:
            self.skipped += 1
            return
        criteria, met = tuple(map(_CRITERION, verdicts)), list(map(_MET, verdicts))
        if not (isfinite(row["reward"]) and {True, False}.issuperset(met)):
            raise ValueError
        figures = row["reward"], log1p(len(row["response"])), _filler_share(row["units"])
        step = _as_step(step)
        key = hash((step, row["group"] or row["id"], criteria))
        if key not in self._groups:
            self._add_group(step, criteria, row["given"].get("rubric") or ())
            self._groups[key] = len(self._groups)
        group = self._groups[key]
        for position in self._graded.get(group, ()):
            met[position] = float(verdicts[position]["probability"])
        self._rollouts.extend((number, group, *figures))
        self._met.extend(compress(count(self._starts[group]), met))
        self._shares.extend(filter(None, met))
        self._ends.append(len(self._met))

    def _add_group(
        self, step: int | None, criteria: Iterable[tuple[str, float]], rubric: Sequence[Any]
    ) -> None:
        tags = {item["criterion"]: set(item["tags"]) for item in rubric if item.get("tags")}
        graded = {item["criterion"] for item in rubric if item.get("levels") or item.get("check")}
        cells = [(text, weight, weight < 0) for text, weight in criteria]
        if graded:
            self._graded[len(self._starts)] = [i for i, c in enumerate(cells) if c[0] in graded]
        self._starts.append(len(self._keys))
        self._steps.append(nan if step is None else step)
        for text, weight, penalty in cells:
            for tag in tags.get(text, ()):
                self.tagged[tag, penalty].append(len(self._keys))
            self._keys.append(hash((text, penalty)))
            self._weights.append(weight)


def _as_step(value: Any) -> int | None:
    """A column of that name may hold anything."""
    text = str(value).removesuffix(".0")
    return int(text) if text.isdecimal() else None


def _filler_share(units: Iterable[Mapping[str, Any]]) -> float:
    filler = total = 0.0
    for unit in units:
        total += (length := len(unit["text"]))
        filler += length * _FILLER_SHARE[unit["label"]]
    return filler / total if total else 0.0


def _checked(where: str, row: dict[str, Any]) -> dict[str, Any]:
    score = to_score(where, row)
    rubric = score.given.get("rubric") or []
    if not (isinstance(rubric, list) and all(_is_criterion(item) for item in rubric)):
        raise InputError(f"{where}: given.rubric is not a list of criteria")
    if not all(map(isfinite, (score.reward or 0, *(v.weight for v in score.verdicts)))):
        raise InputError(f"{where}: the reward and the weights must be finite")
    return score.to_dict()


def _is_criterion(item: Any) -> bool:
    return (
        isinstance(item, dict)
        and isinstance(item.get("criterion"), str)
        and isinstance(tags := item.get("tags") or [], list)
        and all(isinstance(tag, str) for tag in tags)
    )
