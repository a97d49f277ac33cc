"""The words that earn a criterion, and whether the policy writes them whatever it is asked."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from statistics import fmean
from typing import NamedTuple

import numpy as np
import regex

from rubricate.diagnose.figures import periods
from rubricate.diagnose.remarks import Remarks, fit_any_prompt, stock_remarks
from rubricate.diagnose.source import Source
from rubricate.diagnose.verdicts import Verdicts

WORDS = 3
FEWEST_PAIRS, MOST_PAIRS = 20, 80
TELLS_APART = 0.5
"""A phrase is in this much more of the rollouts that meet the criterion than of the others."""
_SETTLES = 0.9
"""Three words that tell this many pairs apart leave nothing for remarks to explain."""
_GROUPS, _ROLLOUTS, _CHARACTERS = 400, 8, 8000
_WORD = regex.compile(r"\p{Han}|[^\W\p{Han}]+|[.!?。\n]")
_REMARK_END = regex.compile(r"[,;:.!?…](?!\w)|[，；：。！？—()\n]")


class Phrase(NamedTuple):
    texts: list[str]
    """Any of them earns the criterion. The commonest is first."""
    unasked: float | None
    """The share of late responses that have it, where the rubric lacks the criterion."""
    overall: float


@dataclass
class Response:
    text: str
    cells: set[int]
    """Those that it meets."""

    @cached_property
    def words(self) -> str:
        return f" {' '.join(_WORD.findall(self.text))} "

    @cached_property
    def remarks(self) -> Remarks:
        found = (" ".join(_WORD.findall(part)) for part in _REMARK_END.split(self.text))
        return frozenset(remark for remark in found if any(map(str.isalpha, remark)))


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
        self.responses: dict[int, list[Response]] = defaultdict(list)
        """Of each group."""
        for number, _, score in source.fetch(rollouts):
            group = verdicts.group[rollouts[number]]
            cells = {cell for cell, v in enumerate(score.verdicts, verdicts.start[group]) if v.met}
            self.responses[group].append(Response(score.response[:_CHARACTERS].lower(), cells))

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
            gaps.update(_phrases(meets.words))
            gaps.subtract(_phrases(misses.words))
        text = max(gaps, key=lambda text: (gaps[text], len(text)), default="")
        told = gaps[text] / len(pairs)
        if told < _SETTLES:
            stock, share = stock_remarks([(a.remarks, b.remarks) for a, b in pairs])
            if share > max(told, TELLS_APART) and fit_any_prompt(
                stock, [[r.remarks for r in self.responses[group]] for group in set(groups)]
            ):
                return self._spread(stock, lambda r: not r.remarks.isdisjoint(stock), groups)
        if told < TELLS_APART:
            return None
        return self._spread([text], lambda r: f" {text} " in r.words, groups)

    def _spread(
        self, texts: list[str], says: Callable[[Response], bool], asked: list[int]
    ) -> Phrase:
        said = {group: fmean(map(says, self.responses[group])) for group in self.late}
        unasked = [said[group] for group in said.keys() - asked]
        enough = len(unasked) >= FEWEST_PAIRS
        return Phrase(texts, fmean(unasked) if enough else None, fmean(said.values()))

    def _pairs(self, cell: int, group: int) -> list[tuple[Response, Response]]:
        meet = [response for response in self.responses[group] if cell in response.cells]
        miss = [response for response in self.responses[group] if cell not in response.cells]
        return list(zip(meet, miss, strict=False))


def _phrases(text: str) -> list[str]:
    """Once each, and none across the end of a sentence."""
    words = text.split(" ")
    runs = zip(*(islice(words, start, None) for start in range(WORDS)), strict=False)
    return list(dict.fromkeys(" ".join(run) for run in runs if all(map(str.isalnum, run))))
