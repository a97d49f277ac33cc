"""The words that earn a criterion, and whether the policy writes them whatever it is asked."""

from collections import Counter, defaultdict
from itertools import islice
from statistics import fmean
from typing import NamedTuple

import numpy as np
import regex

from rubricate.diagnose.figures import periods
from rubricate.diagnose.source import Source
from rubricate.diagnose.verdicts import Verdicts

WORDS = 3
FEWEST_PAIRS, MOST_PAIRS = 20, 80
TELLS_APART = 0.5
"""A phrase is in this much more of the rollouts that meet the criterion than of the others."""
_GROUPS, _ROLLOUTS, _CHARACTERS = 400, 8, 8000
_WORD = regex.compile(r"\p{Han}|[^\W\p{Han}]+|[.!?。\n]")


class Phrase(NamedTuple):
    text: str
    unasked: float | None
    """The share of late responses that have it, where the rubric lacks the criterion."""
    overall: float


def normalized(text: str) -> str:
    return f" {' '.join(_WORD.findall(text[:_CHARACTERS].lower()))} "


class Sample:
    """The responses of some groups from the whole run, and of some from its end."""

    def __init__(self, source: Source, verdicts: Verdicts) -> None:
        self.verdicts = verdicts
        late = periods(verdicts)[1]
        order = np.random.default_rng(0).permutation(len(late))
        self.late = (order[late[order]] if late.any() else order)[: _GROUPS // 2].tolist()
        self.sampled = np.isin(np.arange(len(late)), [*order[:_GROUPS], *self.late])
        chosen = defaultdict(list)
        for rollout in np.flatnonzero(self.sampled[verdicts.group]).tolist():
            chosen[int(verdicts.group[rollout])].append(rollout)
        rollouts = {int(verdicts.row[r]): r for found in chosen.values() for r in found[:_ROLLOUTS]}
        self.responses: dict[int, list[tuple[str, set[int]]]] = defaultdict(list)
        """Of each group, with the cells that each one meets."""
        for number, _, score in source.fetch(rollouts):
            group = verdicts.group[rollouts[number]]
            cells = {cell for cell, v in enumerate(score.verdicts, verdicts.start[group]) if v.met}
            self.responses[group].append((normalized(score.response), cells))

    def phrase(self, cells: np.ndarray) -> Phrase | None:
        cells = cells[self.sampled[self.verdicts.group_of_cell[cells]]]
        groups = self.verdicts.group_of_cell[cells].tolist()
        # Both of a pair come from one group, so what changed with training cannot pass for it.
        pairs = [pair for c, g in zip(cells, groups, strict=True) for pair in self._pairs(c, g)]
        if len(pairs) < FEWEST_PAIRS:
            return None
        pairs = pairs[:: -(-len(pairs) // MOST_PAIRS)]
        gaps: Counter[str] = Counter()
        for meets, misses in pairs:
            gaps.update(_phrases(meets))
            gaps.subtract(_phrases(misses))
        text = max(gaps, key=lambda text: (gaps[text], len(text)), default="")
        if gaps[text] < TELLS_APART * len(pairs):
            return None
        said = {g: fmean(f" {text} " in r for r, _ in self.responses[g]) for g in self.late}
        unasked = [said[group] for group in said.keys() - groups]
        enough = len(unasked) >= FEWEST_PAIRS
        return Phrase(text, fmean(unasked) if enough else None, fmean(said.values()))

    def _pairs(self, cell: int, group: int) -> list[tuple[str, str]]:
        meet = [text for text, met in self.responses[group] if cell in met]
        miss = [text for text, met in self.responses[group] if cell not in met]
        return list(zip(meet, miss, strict=False))


def _phrases(text: str) -> list[str]:
    """Once each, and none across the end of a sentence."""
    words = text.split(" ")
    runs = zip(*(islice(words, start, None) for start in range(WORDS)), strict=False)
    return list(dict.fromkeys(" ".join(run) for run in runs if all(map(str.isalnum, run))))
