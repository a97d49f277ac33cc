"""Group criteria by the words that they share, and mend a grouping that is not a partition."""

from collections.abc import Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from rubricate.rubric import Criterion

Groups = list[list[int]]

_TERM = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\p{L}\p{M}\p{N}]{3,}")
_STEM = 6


def _stems(text: str) -> list[str]:
    """An empty stem is added, because scikit-learn refuses a rubric that has none at all."""
    return ["", *(term[:_STEM] for term in _TERM.findall(text.casefold()))]


def similarities(rubric: Sequence[Criterion]) -> NDArray[np.float64]:
    """Cosines of TF-IDF vectors, with a slight pull between neighbours in the checklist."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = [criterion.criterion for criterion in rubric]
    tfidf = TfidfVectorizer(analyzer=_stems, binary=True, smooth_idf=False).fit(texts)
    tfidf.idf_ = tfidf.idf_ - 1  # A word that every criterion has says nothing.
    vectors = tfidf.transform(texts).toarray()
    places = np.arange(len(rubric))
    return np.asarray(vectors @ vectors.T + 0.05 / (1 + abs(places[:, None] - places)))


def group_by_words(rubric: Sequence[Criterion], count: int) -> Groups:
    """`count` groups of positive criteria, with each penalty folded into the closest."""
    from scipy.cluster.hierarchy import cut_tree, linkage
    from scipy.spatial.distance import squareform

    seeds = [i for i, criterion in enumerate(rubric) if criterion.weight > 0]
    if len(seeds) < count:
        seeds = list(range(len(rubric)))
    similar = similarities(rubric)
    if len(seeds) == count:
        return _with_strays([[seed] for seed in seeds], similar)
    distances = squareform(np.sqrt(1.1 - similar[np.ix_(seeds, seeds)]), checks=False)
    labels = cut_tree(linkage(distances, "ward"), n_clusters=count).ravel()
    groups = [[s for s, k in zip(seeds, labels, strict=True) if k == n] for n in range(count)]
    return _with_strays(groups, similar)


def repair(rubric: Sequence[Criterion], groups: Groups, fewest: int, most: int) -> Groups:
    """The nearest partition into `fewest` to `most` groups.

    Groups keep their places, so some may come back empty. If too few are left, all of them do,
    and groups by shared words come after them.
    """
    unplaced = set(range(len(rubric)))
    kept: Groups = []
    for group in groups:
        full = sum(map(bool, kept)) >= most
        kept.append([] if full else sorted(unplaced.intersection(group)))
        unplaced -= set(kept[-1])
    if sum(map(bool, kept)) < fewest:
        return [[] for _ in kept] + group_by_words(rubric, fewest)
    return _with_strays(kept, similarities(rubric))


def _with_strays(groups: Groups, similar: NDArray[np.float64]) -> Groups:
    home = {index: place for place, group in enumerate(groups) for index in group}
    for stray in set(range(len(similar))).difference(home):
        groups[home[max(home, key=similar[stray].__getitem__)]].append(stray)
    return [sorted(group) for group in groups]
