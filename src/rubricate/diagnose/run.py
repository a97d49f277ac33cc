"""The diagnosis from start to end: count the verdicts, then read again the few rows it needs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from rubricate.diagnose import flags
from rubricate.diagnose.figures import measure, periods
from rubricate.diagnose.kinds import by_wording
from rubricate.diagnose.phrases import Sample
from rubricate.diagnose.result import FLAGS, Diagnosis, Example, Figures
from rubricate.diagnose.source import Source
from rubricate.diagnose.verdicts import Verdicts
from rubricate.errors import InputError

MOST_CRITERIA = 100_000
EXAMPLES = 20
"""For each flag."""


class NoVerdicts(InputError):
    """The scores are sound, and hold nothing to diagnose."""


class Pool(NamedTuple):
    """The cells of a criterion, or of a kind."""

    name: str
    by: Literal["text", "tag", "wording"]
    penalty: bool
    cells: np.ndarray
    members: tuple[str, ...] = ()


def diagnose(path: str | PathLike[str]) -> Diagnosis:
    """`path` is a file or folder of scores, or a training folder."""
    source = Source(Path(path))
    verdicts = Verdicts(source)
    if not (verdicts.skipped or len(verdicts.row)):
        raise InputError(f"{path}: there are no rows")
    if not verdicts.weight.any():
        raise NoVerdicts(f"{path}: no row has a verdict on a criterion: score it under `additive`")
    notes = []
    if verdicts.skipped:
        notes.append(f"Left out, as unscored or without verdicts: {verdicts.skipped:,} rollouts.")
    criteria = _criteria(source, verdicts, notes)
    pools = [*criteria, *_kinds(verdicts, criteria)]
    early, late = (_span(verdicts.step[period]) for period in periods(verdicts))

    found = []
    sample = cache(partial(Sample, source, verdicts))
    for pool, (numbers, support) in zip(
        pools, measure(verdicts, _matrix(pools, verdicts)), strict=True
    ):
        figures, phrase = Figures(pool.name, pool.by, pool.penalty, pool.members, **numbers), None
        if flags.may_be_gamed(figures, support, bool(early)):
            phrase = sample().phrase(pool.cells)
        if phrase:
            figures.phrase, figures.unasked = " | ".join(phrase.texts), phrase.unasked
        figures.rose = flags.has_risen(figures, support)
        figures.flag, figures.reason = flags.find_flag(figures, support, phrase, bool(early))
        found.append(figures)
    _add_examples(source, verdicts, list(zip(found, pools, strict=True)))
    if len(verdicts.start) == len(verdicts.row):
        notes.append("Each group has one rollout, so nothing can be compared within a group.")
    return Diagnosis(
        rollouts=len(verdicts.row),
        groups=len(verdicts.start),
        early_steps=early,
        late_steps=late,
        criteria=found[: len(criteria)],
        kinds=found[len(criteria) :],
        notes=notes,
    )


def _span(steps: np.ndarray) -> tuple[int, int] | None:
    return (int(steps.min()), int(steps.max())) if len(steps) else None


def _criteria(source: Source, verdicts: Verdicts, notes: list[str]) -> list[Pool]:
    """Those in the most groups first. One of no weight changes no reward, and is left out."""
    weighted = np.flatnonzero(verdicts.weight)
    cells = weighted[np.argsort(verdicts.key[weighted], kind="stable")]
    _, starts, counts = np.unique(verdicts.key[cells], return_index=True, return_counts=True)
    order = np.argsort(cells[starts])
    if len(order) > MOST_CRITERIA:
        notes.append(
            f"Of {len(order):,} criteria, the {MOST_CRITERIA:,} in the most groups are listed and "
            "sorted by wording. The kinds by tag hold all of them."
        )
        order = np.random.default_rng(0).permutation(order)  # Or all would be from early on.
    order = order[np.argsort(-counts[order], kind="stable")][:MOST_CRITERIA]
    listed = [cells[starts[index] : starts[index] + counts[index]] for index in order]

    first_rows = verdicts.row[np.unique(verdicts.group, return_index=True)[1]]
    wanted = defaultdict(list)
    for index, (cell, *_) in enumerate(own[:1] for own in listed):
        group = verdicts.group_of_cell[cell]
        wanted[int(first_rows[group])].append((index, cell - verdicts.start[group]))
    pools = {
        index: Pool(verdict.criterion, "text", verdict.weight < 0, listed[index])
        for number, _, score in source.fetch(wanted)
        for index, position in wanted[number]
        for verdict in [score.verdicts[position]]
    }
    return [pools[index] for index in range(len(listed))]


def _kinds(verdicts: Verdicts, criteria: Sequence[Pool]) -> Iterator[Pool]:
    """Only those that span groups. A tag on one criterion says nothing more than that one does."""
    kinds = [
        Pool(tag, "tag", penalty, np.asarray(cells))
        for (tag, penalty), cells in sorted(verdicts.tagged.items())
    ]
    for centre, members in by_wording([(pool.name, pool.penalty) for pool in criteria]).items():
        cells = np.concatenate([criteria[index].cells for index in members])
        texts = tuple(criteria[index].name for index in members)
        kinds.append(criteria[centre]._replace(by="wording", cells=cells, members=texts))
    for kind in sorted(kinds, key=lambda kind: -len(kind.cells)):
        if len(set(verdicts.group_of_cell[kind.cells])) > 1 < len(set(verdicts.key[kind.cells])):
            yield kind


def _matrix(pools: Sequence[Pool], verdicts: Verdicts) -> sparse.csr_array:
    cells = np.concatenate([pool.cells for pool in pools])
    ends = np.cumsum([0, *(len(pool.cells) for pool in pools)])
    return sparse.csr_array((np.ones(len(cells)), cells, ends), (len(pools), len(verdicts.key)))


def _add_examples(source: Source, verdicts: Verdicts, found: list[tuple[Figures, Pool]]) -> None:
    found.sort(key=lambda pair: -pair[0].verdicts)
    wanted = defaultdict(list)
    for flag in FLAGS:
        for figures, pool in [pair for pair in found if pair[0].flag == flag][:EXAMPLES]:
            rollout = _most_telling(verdicts, figures, pool.cells)
            wanted[int(verdicts.row[rollout])].append((figures, rollout))
    for number, where, score in source.fetch(wanted):
        for figures, rollout in wanted[number]:
            step = verdicts.step[verdicts.group[rollout]]
            figures.example = Example(
                where=where,
                id=str(score.id),
                step=None if np.isnan(step) else int(step),
                prompt=score.prompt[-1].get("content", "") if score.prompt else "",
                response=score.response,
                reward=score.reward or 0.0,
            )


def _most_telling(verdicts: Verdicts, figures: Figures, cells: np.ndarray) -> int:
    """Among the last rollouts that show the flag: the longest that games it, the best that fails
    what is impossible, and otherwise the worst that passes."""
    marked = np.zeros(len(verdicts.key))
    marked[cells] = 1
    rollouts = np.flatnonzero(np.isin(verdicts.group, verdicts.group_of_cell[cells]))
    passes = ((verdicts.met @ marked)[rollouts] >= 0.5) != figures.penalty
    shows = passes != (figures.flag == "impossible")
    is_late = periods(verdicts)[1][verdicts.group[rollouts]]
    best = {"gamed": verdicts.log_length, "impossible": verdicts.reward}
    rank = best.get(figures.flag or "", -verdicts.reward)[rollouts]
    return int(rollouts[np.lexsort((rank, is_late, shows))[-1]])
