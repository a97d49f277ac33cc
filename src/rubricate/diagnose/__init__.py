"""Find the criteria that went wrong, from the verdicts that scores hold. No judge is asked."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from rubricate.diagnose import findings
from rubricate.diagnose.findings import FEWEST_VERDICTS, FLAGS, Diagnosis, Example, Figures
from rubricate.diagnose.phrases import PhraseFinder
from rubricate.diagnose.pruning import Pruner
from rubricate.diagnose.verdicts import Verdicts
from rubricate.errors import InputError

__all__ = ["FEWEST_VERDICTS", "FLAGS", "Diagnosis", "Figures", "NoVerdicts", "Pruner", "diagnose"]

MOST_CRITERIA = 100_000
EXAMPLES = 20
"""This many criteria under each flag get an example."""
SIMILAR = 0.35
"""Two criteria are worded alike from this cosine of their TF-IDF vectors up."""
_FEWEST_ALIKE = 3  # Among a few short criteria, two are alike if they share "the answer".
_CANDIDATES, _AT_ONCE = 2000, 500
_NEGATION = re.compile(r"(?i)\b(not|never|without|avoids?|refrains?|fails?|omits?)\b|n['’]t\b")
_TERM = r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+"  # Each Chinese character is a word.


class NoVerdicts(InputError):
    """The scores are sound, and hold nothing to diagnose."""


class Pool(NamedTuple):
    """The cells of a criterion, or of a kind of criteria."""

    name: str
    by: Literal["text", "tag", "wording"]
    penalty: bool
    cells: np.ndarray
    members: tuple[str, ...] = ()


def diagnose(path: str | PathLike[str]) -> Diagnosis:
    """`path` is a file or folder of scores, or a training folder."""
    verdicts, notes = Verdicts(Path(path)), []
    if not (verdicts.skipped or len(verdicts.row)):
        raise InputError(f"{path}: there are no rows")
    if not verdicts.weight.any():
        raise NoVerdicts(f"{path}: no row has a verdict on a criterion: score it under `additive`")
    if verdicts.skipped:
        notes.append(f"Left out, as unscored or without verdicts: {verdicts.skipped:,} rollouts.")
    criteria = _criteria(verdicts, notes)
    if len(verdicts.start) == len(verdicts.row):
        notes.append("Each group has one rollout, so nothing can be compared within a group.")
    pools = [*criteria, *_kinds(verdicts, criteria)]
    measured = verdicts.measure([pool.cells for pool in pools])
    found, has_steps = [], bool(verdicts.early.any())
    finder = cache(partial(PhraseFinder, verdicts))
    for pool, (numbers, support) in zip(pools, measured, strict=True):
        figures, phrase = Figures(pool.name, pool.by, pool.penalty, pool.members, **numbers), None
        if findings.may_be_gamed(figures, support, has_steps):
            phrase = finder().phrase(pool.cells)
        if phrase:
            figures.phrase, figures.unasked = " | ".join(phrase.texts), phrase.unasked
        figures.rose = findings.has_risen(figures, support)
        figures.flag, figures.reason = findings.find_flag(figures, support, phrase, has_steps)
        found.append(figures)
    _add_examples(verdicts, list(zip(found, pools, strict=True)))
    return Diagnosis(
        rollouts=len(verdicts.row),
        groups=len(verdicts.start),
        early_steps=_span(verdicts.step[verdicts.early]),
        late_steps=_span(verdicts.step[verdicts.late]),
        criteria=found[: len(criteria)],
        kinds=found[len(criteria) :],
        notes=notes,
    )


def _span(steps: np.ndarray) -> tuple[int, int] | None:
    return (int(steps.min()), int(steps.max())) if len(steps) else None


def _criteria(verdicts: Verdicts, notes: list[str]) -> list[Pool]:
    """Criteria in the most groups come first. One without weight changes nothing, so it goes."""
    weighted, named = np.flatnonzero(verdicts.weight), list(verdicts.criteria)
    cells = weighted[np.argsort(verdicts.key[weighted], kind="stable")]
    keys, starts, counts = np.unique(verdicts.key[cells], return_index=True, return_counts=True)
    order = np.arange(len(keys))
    if len(order) > MOST_CRITERIA:
        notes.append(
            f"Of {len(order):,} criteria, the {MOST_CRITERIA:,} in the most groups are listed and "
            "sorted by wording. The kinds by tag hold all of them."
        )
        order = np.random.default_rng(0).permutation(order)  # Otherwise all would be early ones.
    pools = []
    for index in order[np.argsort(-counts[order], kind="stable")][:MOST_CRITERIA]:
        text, penalty = named[keys[index]]
        pools.append(Pool(text, "text", penalty, cells[starts[index] :][: counts[index]]))
    return pools


def _kinds(verdicts: Verdicts, criteria: Sequence[Pool]) -> Iterator[Pool]:
    """A kind must span groups and criteria, or it says no more than one criterion does."""
    tagged = sorted(verdicts.tagged.items())
    kinds = [Pool(tag, "tag", penalty, np.asarray(cells)) for (tag, penalty), cells in tagged]
    for centre, members in _worded_alike(criteria).items():
        cells = np.concatenate([member.cells for member in members])
        texts = tuple(member.name for member in members)
        kinds.append(criteria[centre]._replace(by="wording", cells=cells, members=texts))
    for kind in sorted(kinds, key=lambda kind: -len(kind.cells)):
        if np.ptp(verdicts.group_of_cell[kind.cells]) and np.ptp(verdicts.key[kind.cells]):
            yield kind


def _worded_alike(criteria: Sequence[Pool]) -> dict[int, list[Pool]]:
    """The index of each kind's most central criterion, with all the criteria that resemble it."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts, everything = [pool.name for pool in criteria], np.arange(len(criteria))
    if sum(bool(re.search(r"\w", text)) for text in texts) < 2:
        return {}
    words = TfidfVectorizer(token_pattern=_TERM, binary=True, dtype=np.float32)
    vectors = words.fit_transform(texts)
    # To ask for a thing and to forbid it take nearly the same words.
    side = np.array([2 * pool.penalty + bool(_NEGATION.search(pool.name)) for pool in criteria])

    def similarity(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        cosines = (vectors[rows] @ vectors[columns].T).toarray()
        return np.where(side[rows, None] == side[columns], cosines, 0)

    candidates = everything[:: -(-len(criteria) // _CANDIDATES)]
    near = similarity(candidates, candidates) >= SIMILAR
    centres, taken = [], np.zeros(len(candidates), dtype=bool)
    for index in np.argsort(-near.sum(axis=1), kind="stable"):
        if not taken[index] and (near[index] & ~taken).sum() > 1:
            centres.append(int(candidates[index]))
            taken |= near[index]
    if not centres:
        return {}
    kinds = defaultdict(list)
    for start in range(0, len(criteria), _AT_ONCE):
        cosines = similarity(everything[start : start + _AT_ONCE], np.array(centres))
        for row in np.flatnonzero(cosines.max(axis=1) >= SIMILAR).tolist():
            kinds[centres[cosines[row].argmax()]].append(criteria[start + row])
    return {centre: members for centre, members in kinds.items() if len(members) >= _FEWEST_ALIKE}


def _add_examples(verdicts: Verdicts, found: list[tuple[Figures, Pool]]) -> None:
    found.sort(key=lambda pair: -pair[0].verdicts)
    wanted = defaultdict(list)
    for flag in FLAGS:
        for figures, pool in [pair for pair in found if pair[0].flag == flag][:EXAMPLES]:
            wanted[_most_telling(verdicts, figures, pool.cells)].append(figures)
    for rollout, where, score in verdicts.scores(wanted):
        step = verdicts.step[verdicts.group[rollout]]
        for figures in wanted[rollout]:
            figures.example = Example(
                where=where,
                id=str(score.id),
                step=None if np.isnan(step) else int(step),
                prompt=score.sample.question,
                response=score.response,
                reward=score.reward or 0.0,
            )


def _most_telling(verdicts: Verdicts, figures: Figures, cells: np.ndarray) -> int:
    """Choose among the late rollouts that show the flag.

    It takes the longest that games the criterion, the best that fails an impossible one, and
    otherwise the worst that passes.
    """
    rollouts = np.flatnonzero(np.isin(verdicts.group, verdicts.group_of_cell[cells]))
    passes = (verdicts.met[:, cells].sum(axis=1)[rollouts] >= 0.5) != figures.penalty
    shows = passes != (figures.flag == "impossible")
    best = {"gamed": verdicts.log_length, "impossible": verdicts.reward}
    rank = best.get(figures.flag or "", -verdicts.reward)[rollouts]
    return int(rollouts[np.lexsort((rank, verdicts.late[verdicts.group[rollouts]], shows))[-1]])
