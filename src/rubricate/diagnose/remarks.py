"""Stock phrases that are too short, or too varied, for any three words to stand for them.

Honest answers share single words too, such as "because" or a unit. So a phrase counts here only if
punctuation sets it off, it is all that the rollout adds, and any prompt may get it.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from math import sqrt
from statistics import fmean, stdev

Remarks = frozenset[str]
"""The runs of words between a response's punctuation marks."""

_MOST, _FEWEST_USES = 10, 3
_SPARE_WORDS = 2
_MORE_ALIKE = 1.5


def stock_remarks(pairs: Sequence[tuple[Remarks, Remarks]]) -> tuple[list[str], float]:
    """What the first of each pair adds to the second, and the share of pairs it tells apart."""
    stock, share = _only_in_first(pairs)
    # "Yes" in place of "No" is an answer.
    if not stock or _only_in_first([(b, a) for a, b in pairs])[1] >= share / 2:
        return [], 0
    # "However" only leads in what earns the point.
    added = [_words(a.difference(stock)) - _words(b.difference(stock)) for a, b in pairs]
    if fmean(added) > _SPARE_WORDS + 2 * stdev(added) / sqrt(len(added)):
        return [], 0
    return stock, share


def fit_any_prompt(stock: Sequence[str], groups: Sequence[Sequence[Remarks]]) -> bool:
    """Whether rollouts of one prompt pick the same remarks little more often than any two do."""
    picks = [[found for r in group if (found := r.intersection(stock))] for group in groups]
    within = [a == b for group in picks for a, b in combinations(group, 2)]
    uses = Counter(found for group in picks for found in group)
    anywhere = sum(count**2 for count in uses.values()) / uses.total() ** 2
    return fmean(within or [1]) <= _MORE_ALIKE * anywhere


def _only_in_first(pairs: Sequence[tuple[Remarks, Remarks]]) -> tuple[list[str], float]:
    first, second = (Counter(c for pair in pairs for c in pair[side]) for side in (0, 1))
    own = [c for c, uses in first.items() if uses >= max(_FEWEST_USES, 10 * second[c])]
    own = sorted(own, key=lambda remark: (-first[remark], remark))[:_MOST]
    return own, fmean(b.isdisjoint(own) - a.isdisjoint(own) for a, b in pairs)


def _words(remarks: Remarks) -> int:
    return sum(remark.count(" ") + 1 for remark in remarks)
