"""Find the words that earn a criterion, and whether the policy writes them whatever it is asked.

A phrase is three words or, where the wording is too short or too varied for that, a few whole
remarks. Honest answers share single words too, such as "because" or a unit. So a remark counts only
if punctuation sets it off, it is all that the rollout adds, and any prompt may get it.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from math import sqrt
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
import regex

from rubricate.diagnose.verdicts import Verdicts

FEWEST_PAIRS, MOST_PAIRS = 20, 80
TELLS_APART = 0.5
"""A phrase is in this much more of the rollouts that meet the criterion than of the others."""
_SETTLES = 0.9
"""Three words that tell this share of pairs apart leave nothing for remarks to explain."""
_GROUPS, _ROLLOUTS, _CHARACTERS = 400, 8, 8000
_MOST_REMARKS, _FEWEST_USES, _SPARE_WORDS, _MORE_ALIKE = 10, 3, 2, 1.5
_WORD = regex.compile(r"\p{Han}|[^\W\p{Han}]+|[.!?。\n]")
_REMARK_END = regex.compile(r"[,;:.!?…](?!\w)|[，；：。！？—()\n]")

Remarks = frozenset[str]
"""The runs of words between a response's punctuation marks."""


class Phrase(NamedTuple):
    texts: list[str]
    """Any of them earns the criterion. The commonest is first."""
    unasked: float | None
    """The share of late responses that have it, where the rubric lacks the criterion."""
    overall: float


class _Wording(NamedTuple):
    """One response's words, and the cells that it meets."""

    words: str
    remarks: Remarks
    cells: set[int]


class PhraseFinder:
    """Holds the responses of some groups from the whole run, and of some from its end."""

    def __init__(self, verdicts: Verdicts) -> None:
        self._group_of_cell, late = verdicts.group_of_cell, verdicts.late
        order = np.random.default_rng(0).permutation(len(late))
        self._late = (order[late[order]] if late.any() else order)[: _GROUPS // 2].tolist()
        self._sampled = np.isin(np.arange(len(late)), [*order[:_GROUPS], *self._late])
        self._responses: dict[int, list[_Wording]] = defaultdict(list)
        for rollout, _, score in verdicts.scores(np.flatnonzero(self._sampled[verdicts.group])):
            group, text = verdicts.group[rollout], score.response[:_CHARACTERS].lower()
            if len(self._responses[group]) < _ROLLOUTS:
                cells = {c for c, v in enumerate(score.verdicts, verdicts.start[group]) if v.met}
                parts = map(_words, _REMARK_END.split(text))
                remarks = frozenset(part for part in parts if any(map(str.isalpha, part)))
                self._responses[group].append(_Wording(f" {_words(text)} ", remarks, cells))

    def phrase(self, cells: np.ndarray) -> Phrase | None:
        cells = cells[self._sampled[self._group_of_cell[cells]]]
        asked = {cell: self._responses[self._group_of_cell[cell]] for cell in cells}
        # Both of a pair come from one group, so what changed with training cannot pass for it.
        pairs: list[tuple[_Wording, _Wording]] = []
        for cell, responses in asked.items():
            meet = [response for response in responses if cell in response.cells]
            pairs += zip(meet, (r for r in responses if cell not in r.cells), strict=False)
        if len(pairs) < FEWEST_PAIRS:
            return None
        pairs = pairs[:: -(-len(pairs) // MOST_PAIRS)]
        gaps: Counter[str] = Counter()
        for meets, misses in pairs:
            gaps.update(_triples(meets.words))
            gaps.subtract(_triples(misses.words))
        text = max(gaps, key=lambda text: (gaps[text], len(text)), default="")
        told, groups = gaps[text] / len(pairs), set(self._group_of_cell[cells].tolist())
        stock, share = _stock_remarks([(a.remarks, b.remarks) for a, b in pairs])
        is_stock = told < _SETTLES and share > max(told, TELLS_APART) and self._fit(stock, groups)
        if not is_stock and told < TELLS_APART:
            return None

        def says(own: _Wording) -> bool:
            return not own.remarks.isdisjoint(stock) if is_stock else f" {text} " in own.words

        said = {group: fmean(map(says, self._responses[group])) for group in self._late}
        others = [said[group] for group in said.keys() - groups]
        unasked = fmean(others) if len(others) >= FEWEST_PAIRS else None
        return Phrase(stock if is_stock else [text], unasked, fmean(said.values()))

    def _fit(self, stock: Sequence[str], groups: set[int]) -> bool:
        """Whether the remarks fit any prompt: one group agrees on them little more than any two."""
        picks = [[r.remarks.intersection(stock) for r in self._responses[g]] for g in groups]
        within = [a == b for own in picks for a, b in combinations(filter(None, own), 2)]
        uses = Counter(pick for own in picks for pick in own if pick)
        anywhere = sum(count**2 for count in uses.values()) / uses.total() ** 2
        return fmean(within or [1]) <= _MORE_ALIKE * anywhere


def _words(text: str) -> str:
    return " ".join(_WORD.findall(text))


def _triples(text: str) -> list[str]:
    """Each run of three words comes once, and none crosses the end of a sentence."""
    words = text.split(" ")
    runs = zip(words, words[1:], words[2:], strict=False)
    return list(dict.fromkeys(" ".join(run) for run in runs if all(map(str.isalnum, run))))


def _stock_remarks(pairs: Sequence[tuple[Remarks, Remarks]]) -> tuple[list[str], float]:
    """What the first of each pair adds to the second, and the share of pairs it tells apart."""
    stock, share = _only_in_first(pairs)
    # "Yes" in place of "No" is an answer.
    if not stock or _only_in_first([(b, a) for a, b in pairs])[1] >= share / 2:
        return [], 0

    def length(remarks: Remarks) -> int:
        return sum(remark.count(" ") + 1 for remark in remarks.difference(stock))

    # "However" only leads in what earns the point.
    added = [length(a) - length(b) for a, b in pairs]
    if fmean(added) > _SPARE_WORDS + 2 * stdev(added) / sqrt(len(added)):
        return [], 0
    return stock, share


def _only_in_first(pairs: Sequence[tuple[Remarks, Remarks]]) -> tuple[list[str], float]:
    first, second = (Counter(c for pair in pairs for c in pair[side]) for side in (0, 1))
    own = [c for c, uses in first.items() if uses >= max(_FEWEST_USES, 10 * second[c])]
    own = sorted(own, key=lambda remark: (-first[remark], remark))[:_MOST_REMARKS]
    return own, fmean(b.isdisjoint(own) - a.isdisjoint(own) for a, b in pairs)
