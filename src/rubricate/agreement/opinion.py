"""What one judge, or one set of raters, thinks of a list of samples."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import NamedTuple, Self

from pydantic import TypeAdapter, ValidationError

from rubricate import formulas
from rubricate.errors import InputError
from rubricate.grouping import group_key
from rubricate.io import Dataset, Row, read_scores, to_sample
from rubricate.judges import Usage
from rubricate.rewards.guarded import HOUSE_RULES, WASTE, WRONG
from rubricate.rubric import Rubric, evidence_key
from rubricate.scorer import Scorer
from rubricate.types import Sample, Score

KINDS = {
    "criteria": "Criteria",
    "clauses": "Failure clauses",
    "merit": "Merit: at least as good as another response",
    "rules": "House rules: kept",
    "wrong": "Responses: any error",
    "waste": "Responses: any waste",
    "needed": "Units: needed",
    "correct": "Units: correct",
}
"""The title of each kind of answer, by its field in `Standing`."""

_NEEDED = ("needed", "support", "mixed")
_RATERS = "(raters)"
"""The column that holds the labels of criteria with several raters, by their keys."""
_LABELS = TypeAdapter(tuple[bool, ...])
_SHORTEST_EXCERPT = 40


class Key(NamedTuple):
    """What an answer is about."""

    kind: str
    row: int
    """The index of the sample."""
    part: int = 0
    """The index of the criterion, the dimension or the other sample, or where a unit starts."""
    end: int = 0
    """Where a unit ends."""

    @property
    def rows(self) -> tuple[int, ...]:
        return (self.row, self.part) if self.kind == "merit" else (self.row,)


@dataclass
class Cost:
    name: str = ""
    verdicts: int = 0
    unscored: int = 0
    first_error: str | None = None
    seconds: float | None = None
    """It is None unless a judge was asked."""
    usage: Usage = field(default_factory=Usage)


@dataclass
class Opinion:
    name: str
    answers: dict[Key, tuple[float, ...]] = field(default_factory=dict)
    """A judge's probability, or each rater's label."""
    rewards: dict[int, float] = field(default_factory=dict)
    cost: Cost = field(default_factory=Cost)
    unfit: set[int] = field(default_factory=set)
    """The samples on which no judge is measured: its examples, and those that its file lacks."""

    def without(self, rows: set[int]) -> Self:
        answers = {key: own for key, own in self.answers.items() if rows.isdisjoint(key.rows)}
        rewards = {row: reward for row, reward in self.rewards.items() if row not in rows}
        return replace(self, answers=answers, rewards=rewards)

    def with_rewards(self, samples: Sequence[Sample]) -> Self:
        """Add the unclipped additive reward of each sample whose criteria all have an answer."""
        for row, sample in enumerate(samples):
            met = [self.answers.get(Key("criteria", row, i), ()) for i in range(len(sample.rubric))]
            if any(sample.rubric.weights) and all(met):
                self.rewards[row] = formulas.raw_additive(sample.rubric.weights, [*map(fmean, met)])
        return self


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
    opinion = Opinion("the rows' labels")
    for row, sample in enumerate(samples):
        labels = enumerate(labels_of(sample))
        opinion.answers |= {Key("criteria", row, index): own for index, own in labels if own}
    return opinion.with_rewards(samples)


def ask(
    name: str,
    scorer: Scorer,
    samples: Sequence[Sample],
    watch: Callable[[Iterable[Score]], Iterable[Score]] = iter,
) -> Opinion:
    """Score the samples, and note what that cost."""
    before, started = scorer.usage, perf_counter()
    opinion = of_scores(name, samples, watch(scorer.stream(as_asked(scorer, samples))))
    opinion.cost.usage, opinion.cost.seconds = scorer.usage - before, perf_counter() - started
    return opinion


def saved(path: Path, samples: Sequence[Sample]) -> Opinion:
    """What a file of scores says of the samples. Their order, ids and guidance may differ there."""
    found = defaultdict(list)
    for score in read_scores(path):
        found[score.sample.prompt, score.sample.rollout.turns].append(score)

    def closest(sample: Sample) -> Score | None:
        def likeness(score: Score) -> tuple[int, bool]:
            return len({*score.sample.rubric.keys} & {*sample.rubric.keys}), score.id == sample.id

        return max(found[sample.prompt, sample.rollout.turns], key=likeness, default=None)

    if not any(scores := list(map(closest, samples))):
        raise InputError(f"{path} has a score for none of these prompts and responses")
    return of_scores(str(path), samples, scores)


def of_scores(name: str, samples: Sequence[Sample], scores: Iterable[Score | None]) -> Opinion:
    opinion = Opinion(name, cost=(cost := Cost(name)))
    merits: dict[str, dict[int, float]] = defaultdict(dict)
    for row, (sample, score) in enumerate(zip(samples, scores, strict=True)):
        if score is None or is_example(score.sample):
            opinion.unfit.add(row)
        if score is None:
            continue
        if score.reward is None:
            cost.unscored += 1
            cost.first_error = cost.first_error or f"{score.id}: {score.error}"
            continue
        # Clipping at 0 would tie many responses that the judge does tell apart.
        unclipped = score.raw if score.method == "additive" else None
        opinion.rewards[row] = score.reward if unclipped is None else unclipped
        opinion.answers |= {key: (value,) for key, value in _answers(row, sample, score)}
        if (merit := score.parts.get("merit", score.parts.get("rating"))) is not None:
            merits[group_key(sample)][row] = merit
    cost.verdicts = sum(key.kind == "criteria" for key in opinion.answers)
    for group in merits.values():
        for a, b in permutations(group, 2):
            if samples[a].rollout.turns != samples[b].rollout.turns:
                opinion.answers[Key("merit", a, b)] = (group[a] >= group[b],)
    return opinion


def _answers(row: int, sample: Sample, score: Score) -> Iterator[tuple[Key, float]]:
    verdicts = dict(zip(score.sample.rubric.keys, score.verdicts, strict=False))
    for index, key in enumerate(sample.rubric.keys):
        if key in verdicts:
            yield Key("criteria", row, index), verdicts[key].probability
    for index, dimension in enumerate(sample.rubric.dimensions):
        if fired := score.evidence.get(evidence_key(dimension.clause_wording)):
            yield Key("clauses", row, index), fired.value
    for kind, question in ("rules", HOUSE_RULES), ("wrong", WRONG), ("waste", WASTE):
        if found := score.evidence.get(question.key):
            yield Key(kind, row), found.value if kind == "rules" else bool(found.spans)
    for unit in score.units:
        if unit.start is not None and unit.end and unit.label != "structure":
            yield Key("correct", row, unit.start, unit.end), unit.label != "wrong"
            yield Key("needed", row, unit.start, unit.end), unit.label in _NEEDED


def is_example(sample: Sample) -> bool:
    """Whether its rubric shows the judge this response, or a passage of it, with the answer."""
    response = " ".join(sample.rollout.response.split())
    examples = (" ".join(e.response.split()) for c in sample.rubric for e in c.examples)
    return any(e == response or (len(e) >= _SHORTEST_EXCERPT and e in response) for e in examples)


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
    result = Opinion(f"the majority of {', '.join(opinion.name for opinion in opinions)}")
    for row in opinions[0].rewards:
        if all(row in opinion.rewards for opinion in opinions):
            result.rewards[row] = fmean(opinion.rewards[row] for opinion in opinions)
    for key in opinions[0].answers:
        votes = [value >= 0.5 for _, value in answers_to(key, opinions)]
        if len(votes) == len(opinions) and fmean(votes) != 0.5:
            result.answers[key] = (fmean(votes) > 0.5,)
    return result


def answers_to(key: Key, judges: Iterable[Opinion]) -> list[tuple[str, float]]:
    """The name and the probability of each judge that answered."""
    return [(judge.name, judge.answers[key][0]) for judge in judges if key in judge.answers]


def longer_is_better(samples: Sequence[Sample]) -> Opinion:
    """The baseline that reads nothing. Its values give an order, and are not probabilities."""
    opinion = Opinion("longer is better")
    for row, sample in enumerate(samples):
        length = opinion.rewards[row] = len(sample.rollout.response)
        for index, weight in enumerate(sample.rubric.weights):
            opinion.answers[Key("criteria", row, index)] = (-length if weight < 0 else length,)
    return opinion
