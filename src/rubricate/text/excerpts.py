"""Shorten long texts to the passages that another text relies on."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import groupby, pairwise
from math import log

GAP = "[…]"

# A passage ends with a line or a sentence where it can, and is 200 to 500 characters long.
_PASSAGE = re.compile(r".{200,500}?(?:\n|[.!?]\s|。)|.{1,500}", re.DOTALL)
# Scripts without spaces are matched by single characters, and so by pairs of them.
_WORD = re.compile(r"[^\W\u0e00-\u0e7f\u2e80-\u9fff]+|\w")


def _terms(text: str) -> set[object]:
    words = _WORD.findall(text.casefold())
    return {*words, *pairwise(words)}


class Excerpts:
    """Ranks the passages of some texts once, and then gives the texts at any length."""

    def __init__(self, texts: Iterable[str], relying: str) -> None:
        self._passages = {text: _PASSAGE.findall(text) for text in texts}
        wanted = _terms(relying)
        shared = {p: _terms(p) & wanted for each in self._passages.values() for p in each}
        passages_with = Counter(term for terms in shared.values() for term in terms)
        # Rare words and phrases show where a claim came from, and common ones say nothing.
        rarity = {term: log(1 + len(shared) / n) ** 2 for term, n in passages_with.items()}
        ranks = []
        for text, passages in self._passages.items():
            for place, passage in enumerate(passages):
                # A page has its title at the start, and a log has its summary at the end.
                is_edge = place in (0, len(passages) - 1)
                nearness = round(sum(rarity[term] for term in shared[passage]), 6)
                ranks.append((is_edge, nearness, text, place))
        self._best_first = [rank[2:] for rank in sorted(ranks, key=lambda r: r[:2], reverse=True)]

    def within(self, characters: float) -> dict[str, str]:
        """What is left of each text when all of them together have about this length."""
        kept = set()
        for text, place in self._best_first:
            if (characters := characters - len(self._passages[text][place])) < 0:
                break
            kept.add((text, place))

        def excerpt(text: str) -> str:
            runs = groupby(enumerate(self._passages[text]), lambda each: (text, each[0]) in kept)
            return "".join("".join(p for _, p in run) if keep else GAP for keep, run in runs)

        return {text: excerpt(text) for text in self._passages}
