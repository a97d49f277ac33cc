"""What one judge, or one set of raters, thinks of a list of samples."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import TypeVar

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

K = TypeVar("K")

Key = tuple[int, ...]
"""A sample's index, and then that of any criterion, dimension or other sample, or a unit's span."""
Verdicts = dict[Key, tuple[float, ...]]
"""A judge's probability, or each rater's label."""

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
"""The title of each kind of answer, by its field in `Opinion` and `Standing`."""

_NEEDED = ("needed", "support", "mixed")
_RATERS = "(raters)"
"""The column that holds the labels of criteria with several raters, by their keys."""
_LABELS = TypeAdapter(tuple[bool, ...])
_SHORTEST_EXCERPT = 40


@dataclass
class Opinion:
    name: str
    criteria: Verdicts = field(default_factory=dict)
    clauses: Verdicts = field(default_factory=dict)
    merit: Verdicts = field(default_factory=dict)
    rules: Verdicts = field(default_factory=dict)
    wrong: Verdicts = field(default_factory=dict)
    waste: Verdicts = field(default_factory=dict)
    needed: Verdicts = field(default_factory=dict)
    correct: Verdicts = field(default_factory=dict)
    rewards: dict[int, float] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    """There is one for each unscored sample."""
    usage: Usage = field(default_factory=Usage)
    seconds: float | None = None
    """It is None unless a judge was asked."""
    unfit: set[int] = field(default_factory=set)
    """The samples on which no judge is measured: its examples, and those that its file lacks."""

    def without(self, rows: Collection[int]) -> "Opinion":
        kept = replace(self, rewards={r: x for r, x in self.rewards.items() if r not in rows})
        for kind in KINDS:
            about, verdicts = 2 if kind == "merit" else 1, getattr(self, kind)
            keys = (key for key in verdicts if not any(row in rows for row in key[:about]))
            setattr(kept, kind, {key: verdicts[key] for key in keys})
        return kept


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
    before, started = scorer.usage, perf_counter()
    opinion = of_scores(name, samples, watch(scorer.stream(as_asked(scorer, samples))))
    opinion.usage, opinion.seconds = scorer.usage - before, perf_counter() - started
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
    opinion = Opinion(name)
    merits: dict[str, dict[int, float]] = defaultdict(dict)
    for row, (sample, score) in enumerate(zip(samples, scores, strict=True)):
        if score is None or is_example(score.sample):
            opinion.unfit.add(row)
        if score is None:
            continue
        if score.reward is None:
            opinion.errors.append(f"{score.id}: {score.error}")
            continue
        # Clipping at 0 would tie many responses that the judge does tell apart.
        unclipped = score.raw if score.method == "additive" else None
        opinion.rewards[row] = score.reward if unclipped is None else unclipped
        verdicts = dict(zip(score.sample.rubric.keys, score.verdicts, strict=False))
        for index, key in enumerate(sample.rubric.keys):
            if key in verdicts:
                opinion.criteria[row, index] = (verdicts[key].probability,)
        for index, dimension in enumerate(sample.rubric.dimensions):
            if fired := score.evidence.get(evidence_key(dimension.clause_wording)):
                opinion.clauses[row, index] = (fired.value,)
        if kept := score.evidence.get(HOUSE_RULES.key):
            opinion.rules[row,] = (kept.value,)
        for answers, question in (opinion.wrong, WRONG), (opinion.waste, WASTE):
            if named := score.evidence.get(question.key):
                answers[row,] = (bool(named.spans),)
        if (merit := score.parts.get("merit", score.parts.get("rating"))) is not None:
            merits[group_key(sample)][row] = merit
        for unit in score.units:
            if unit.start is not None and unit.end and unit.label != "structure":
                opinion.correct[row, unit.start, unit.end] = (unit.label != "wrong",)
                opinion.needed[row, unit.start, unit.end] = (unit.label in _NEEDED,)
    for group in merits.values():
        for a, b in permutations(group, 2):
            if samples[a].rollout.turns != samples[b].rollout.turns:
                opinion.merit[a, b] = (group[a] >= group[b],)
    return opinion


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

    def vote(verdicts: Sequence[Verdicts]) -> Verdicts:
        shares = {key: fmean(own[key][0] >= 0.5 for own in verdicts) for key in _common(verdicts)}
        return {key: (share > 0.5,) for key, share in shares.items() if share != 0.5}

    rewards = [opinion.rewards for opinion in opinions]
    result = Opinion(f"the majority of {', '.join(opinion.name for opinion in opinions)}")
    result.rewards = {row: fmean(own[row] for own in rewards) for row in _common(rewards)}
    for kind in KINDS:
        setattr(result, kind, vote([getattr(opinion, kind) for opinion in opinions]))
    return result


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
