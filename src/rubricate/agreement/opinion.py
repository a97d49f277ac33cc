"""What one judge, or one set of raters, thinks of a list of responses."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from time import perf_counter
from typing import TypeVar

from rubricate import formulas
from rubricate.agreement.labels import Labelled
from rubricate.judges import Usage
from rubricate.rubric import Rubric
from rubricate.scorer import Scorer
from rubricate.types import Group, Score

K = TypeVar("K")

Verdicts = dict[tuple[int, ...], tuple[float, ...]]
"""By row, and by criterion or a unit's span: a judge's probability, or each rater's label."""

_NEEDED = ("needed", "support", "mixed")


@dataclass
class Opinion:
    name: str
    criteria: Verdicts = field(default_factory=dict)
    needed: Verdicts = field(default_factory=dict)
    correct: Verdicts = field(default_factory=dict)
    rewards: dict[int, float] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    """One for each unscored row."""
    usage: Usage | None = None
    seconds: float | None = None


def recorded(rows: Sequence[Labelled]) -> Opinion:
    """The labels in the rows, and the unclipped additive reward where they cover the rubric."""
    opinion = Opinion("the rows' labels")
    for row, (group, labels) in enumerate(rows):
        opinion.criteria |= {
            (row, i): tuple(map(float, own)) for i, own in enumerate(labels) if own
        }
        if all(labels):
            opinion.rewards[row] = formulas.raw_additive(
                group.rubric.weights, list(map(fmean, labels))
            )
    return opinion


def ask(
    name: str,
    scorer: Scorer,
    rows: Sequence[Group],
    watch: Callable[[Iterable[Score]], Iterable[Score]] = iter,
) -> Opinion:
    """Score the rows, and note what that cost."""
    opinion, before, started = Opinion(name), scorer.usage, perf_counter()
    for row, score in enumerate(watch(scorer.stream(as_asked(scorer, rows)))):
        if score.reward is None:
            opinion.errors.append(f"{score.id}: {score.error}")
            continue
        # Clipping at 0 would tie many responses that the judge does tell apart.
        unclipped = score.raw if score.method == "additive" else None
        opinion.rewards[row] = score.reward if unclipped is None else unclipped
        for index, verdict in enumerate(score.verdicts[: len(rows[row].rubric)]):
            opinion.criteria[row, index] = (verdict.probability,)
        for unit in score.units:
            if unit.start is not None and unit.end and unit.label != "structure":
                opinion.correct[row, unit.start, unit.end] = (float(unit.label != "wrong"),)
                opinion.needed[row, unit.start, unit.end] = (float(unit.label in _NEEDED),)
    opinion.usage, opinion.seconds = scorer.usage - before, perf_counter() - started
    return opinion


def as_asked(scorer: Scorer, rows: Sequence[Group]) -> Sequence[Group]:
    """Without the patterns that would answer in a model's place, and make all judges agree."""
    if scorer.judge.name == "rules":
        return rows
    return [row.replace(rubric=_without_patterns(row.rubric)) for row in rows]


def _without_patterns(rubric: Rubric) -> Rubric:
    return Rubric(
        tuple(c if c.verifier else c.model_copy(update={"pattern": None}) for c in rubric),
        tuple(
            d.model_copy(update={"fails_pattern": None}) if d.fails_if else d
            for d in rubric.dimensions
        ),
    )


def majority(opinions: Sequence[Opinion]) -> Opinion:
    """What most of them say, where all have spoken. A tie is left out, and rewards are averaged."""
    if len(opinions) == 1:
        return opinions[0]

    def vote(verdicts: Sequence[Verdicts]) -> Verdicts:
        shares = {
            key: fmean(fmean(own[key]) >= 0.5 for own in verdicts) for key in _common(verdicts)
        }
        return {key: (float(share > 0.5),) for key, share in shares.items() if share != 0.5}

    rewards = [opinion.rewards for opinion in opinions]
    return Opinion(
        f"the majority of {', '.join(opinion.name for opinion in opinions)}",
        vote([opinion.criteria for opinion in opinions]),
        vote([opinion.needed for opinion in opinions]),
        vote([opinion.correct for opinion in opinions]),
        {row: fmean(own[row] for own in rewards) for row in _common(rewards)},
        [error for opinion in opinions for error in opinion.errors],
    )


def longer_is_better(rows: Sequence[Group]) -> Opinion:
    """The baseline that reads nothing. Its values give an order, and are not probabilities."""
    opinion = Opinion("longer is better")
    for row, group in enumerate(rows):
        length = opinion.rewards[row] = len(group.rollout.response)
        for index, criterion in enumerate(group.rubric):
            opinion.criteria[row, index] = (-length if criterion.weight < 0 else length,)
    return opinion


def _common(mappings: Sequence[Mapping[K, object]]) -> list[K]:
    return [key for key in mappings[0] if all(key in other for other in mappings[1:])]
