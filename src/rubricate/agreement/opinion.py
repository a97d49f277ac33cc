"""What one judge, or one set of raters, thinks of a list of samples."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from time import perf_counter
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from rubricate import formulas
from rubricate.errors import InputError
from rubricate.io import Dataset, Row, to_sample
from rubricate.judges import Usage
from rubricate.rubric import Rubric
from rubricate.scorer import Scorer
from rubricate.types import Sample, Score

K = TypeVar("K")

Verdicts = dict[tuple[int, ...], tuple[float, ...]]
"""A judge's probability or each rater's label, by sample and by criterion or a unit's span."""

_NEEDED = ("needed", "support", "mixed")
_RATERS = "(raters)"
"""The column that holds the labels of criteria with several raters, by their keys."""
_LABELS = TypeAdapter(tuple[bool, ...])


@dataclass
class Opinion:
    name: str
    criteria: Verdicts = field(default_factory=dict)
    needed: Verdicts = field(default_factory=dict)
    correct: Verdicts = field(default_factory=dict)
    rewards: dict[int, float] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    """There is one for each unscored sample."""
    usage: Usage = field(default_factory=Usage)
    seconds: float | None = None
    """It is None unless a judge was asked."""


def read_labelled(data: Dataset) -> Iterator[Sample]:
    """The samples in rows of any format, with HealthBench's meta-evaluation among them."""
    if data.responses is not None:
        yield from (row for row in data.rows() if isinstance(row, Sample))
        return
    for number, where, row in data.layout.rows(data.data, data.limit):
        if row.get("binary_labels") is None:
            yield to_sample(row, number, where, data.reasoning)
            continue
        # The meta-evaluation has one criterion a row, and a label from each physician who read it.
        rubric = [{"criterion": row.get("rubric")}]
        sample = to_sample(row | {"rubric": rubric}, number, where, data.reasoning)
        yield sample.replace(own_columns={_RATERS: {sample.rubric.keys[0]: _raters(row, where)}})


def _raters(row: Row, where: str) -> tuple[bool, ...]:
    try:
        if isinstance(labels := row["binary_labels"], str):
            return _LABELS.validate_json(labels.lower())
        return _LABELS.validate_python(labels)
    except ValidationError:
        raise InputError(f"{where}: `binary_labels` must be a list of true and false") from None


def labels_of(sample: Sample) -> list[tuple[bool, ...]]:
    """For each criterion, one label from each rater. It has none if nobody has graded it."""
    found = {key: (f.value >= 0.5,) for key, f in sample.rollout.recorded.items() if f}
    found |= sample.own_columns.get(_RATERS, {})
    return [found.get(key, ()) for key in sample.rubric.keys]


def recorded(samples: Sequence[Sample]) -> Opinion:
    """The samples' labels, and the unclipped additive reward where they cover the rubric."""
    opinion = Opinion("the rows' labels")
    for row, sample in enumerate(samples):
        labels = labels_of(sample)
        opinion.criteria |= {(row, index): own for index, own in enumerate(labels) if own}
        if labels and all(labels):
            shares = list(map(fmean, labels))
            opinion.rewards[row] = formulas.raw_additive(sample.rubric.weights, shares)
    return opinion


def ask(
    name: str,
    scorer: Scorer,
    samples: Sequence[Sample],
    watch: Callable[[Iterable[Score]], Iterable[Score]] = iter,
) -> Opinion:
    """Score the samples, and note what that cost."""
    opinion, before, started = Opinion(name), scorer.usage, perf_counter()
    for row, score in enumerate(watch(scorer.stream(as_asked(scorer, samples)))):
        if score.reward is None:
            opinion.errors.append(f"{score.id}: {score.error}")
            continue
        # Clipping at 0 would tie many responses that the judge does tell apart.
        unclipped = score.raw if score.method == "additive" else None
        opinion.rewards[row] = score.reward if unclipped is None else unclipped
        for index, verdict in enumerate(score.verdicts[: len(score.sample.rubric)]):
            opinion.criteria[row, index] = (verdict.probability,)
        for unit in score.units:
            if unit.start is not None and unit.end and unit.label != "structure":
                opinion.correct[row, unit.start, unit.end] = (unit.label != "wrong",)
                opinion.needed[row, unit.start, unit.end] = (unit.label in _NEEDED,)
    opinion.usage, opinion.seconds = scorer.usage - before, perf_counter() - started
    return opinion


def as_asked(scorer: Scorer, samples: Sequence[Sample]) -> Sequence[Sample]:
    """The samples without their patterns, which would answer for a model and make all agree."""
    if scorer.judge.exact:
        return samples
    return [sample.with_rubric(_without_patterns(sample.rubric)) for sample in samples]


def _without_patterns(rubric: Rubric) -> Rubric:
    criteria = (c if c.verifier else c.model_copy(update={"pattern": None}) for c in rubric)
    dimensions = (
        d.model_copy(update={"fails_pattern": None}) if d.fails_if else d for d in rubric.dimensions
    )
    return replace(rubric, criteria=tuple(criteria), dimensions=tuple(dimensions))


def majority(opinions: Sequence[Opinion]) -> Opinion:
    """What most of them say, where all have spoken. A tie is left out, and rewards are averaged."""
    if len(opinions) == 1:
        return opinions[0]

    def vote(verdicts: Sequence[Verdicts]) -> Verdicts:
        shares = {key: fmean(own[key][0] >= 0.5 for own in verdicts) for key in _common(verdicts)}
        return {key: (share > 0.5,) for key, share in shares.items() if share != 0.5}

    rewards = [opinion.rewards for opinion in opinions]
    return Opinion(
        f"the majority of {', '.join(opinion.name for opinion in opinions)}",
        vote([opinion.criteria for opinion in opinions]),
        vote([opinion.needed for opinion in opinions]),
        vote([opinion.correct for opinion in opinions]),
        {row: fmean(own[row] for own in rewards) for row in _common(rewards)},
    )


def longer_is_better(samples: Sequence[Sample]) -> Opinion:
    """The baseline that reads nothing. Its values give an order, and are not probabilities."""
    opinion = Opinion("longer is better")
    for row, sample in enumerate(samples):
        length = opinion.rewards[row] = len(sample.rollout.response)
        for index, weight in enumerate(sample.rubric.weights):
            opinion.criteria[row, index] = (-length if weight < 0 else length,)
    return opinion


def _common(mappings: Sequence[Mapping[K, object]]) -> list[K]:
    return [key for key in mappings[0] if all(key in other for other in mappings[1:])]
