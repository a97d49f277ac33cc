"""Criteria that are worded alike, although each prompt has its own."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

SIMILAR = 0.35
"""The cosine of two texts' TF-IDF vectors."""
_FEWEST = 3  # Among a few short criteria, two are alike if they share "the answer".
_CANDIDATES = 2000
_AT_ONCE = 500
_NEGATION = re.compile(r"(?i)\b(not|never|without|avoids?|refrains?|fails?|omits?)\b|n['’]t\b")


def by_wording(criteria: Sequence[tuple[str, bool]]) -> dict[int, list[int]]:
    """Each kind's most central criterion, with all that resemble it. Takes (text, is a penalty)."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    if sum(bool(re.search(r"\w", text)) for text, _ in criteria) < 2:
        return {}
    # Each Chinese character is a word.
    words = TfidfVectorizer(
        token_pattern=r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+", binary=True, dtype=np.float32
    )
    vectors = words.fit_transform(text for text, _ in criteria)
    # To ask for a thing and to forbid it take nearly the same words.
    side = np.array([2 * penalty + bool(_NEGATION.search(text)) for text, penalty in criteria])

    def similarity(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        cosines: np.ndarray = (vectors[rows] @ vectors[columns].T).toarray()
        cosines[side[rows, None] != side[columns]] = 0
        return cosines

    everything = np.arange(len(criteria))
    candidates = everything[:: -(-len(criteria) // _CANDIDATES)]
    near = similarity(candidates, candidates) >= SIMILAR
    centres, taken = [], np.zeros(len(candidates), dtype=bool)
    for index in np.argsort(-near.sum(axis=1), kind="stable"):
        if not taken[index] and (near[index] & ~taken).sum() > 1:
            centres.append(int(candidates[index]))
            taken |= near[index]
    kinds = defaultdict(list)
    for start in range(0, len(criteria) if centres else 0, _AT_ONCE):
        cosines = similarity(everything[start : start + _AT_ONCE], np.array(centres))
        for row in np.flatnonzero(cosines.max(axis=1) >= SIMILAR).tolist():
            kinds[centres[cosines[row].argmax()]].append(start + row)
    return {centre: members for centre, members in kinds.items() if len(members) >= _FEWEST}
