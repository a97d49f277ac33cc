"""Grade one model's responses on one suite, and account for those that have no score.

No model may gain from a gap, so its values are tallied in four ways: as answered, with skipped
prompts at their worst, and with every gap at its worst and at its best.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from rubricate import loop
from rubricate.evaluate.benchmarks import prompt_key
from rubricate.evaluate.plan import Plan, Suite
from rubricate.evaluate.protocols import Protocol, failure_of
from rubricate.evaluate.result import Keep, Metrics, ModelResult
from rubricate.evaluate.rubrics import ByRubric
from rubricate.io.scores import SCORE_FIELDS, score_json
from rubricate.stats import ByPrompt, difference, estimate
from rubricate.types import Note, Rollout, Sample, Score

AXES = ("coverage", "appropriateness")

_CAVEATS = {Note.FACTS_NOT_CHECKED, Note.CLAUSES_NOT_CHECKED, Note.PADDING_NOT_CHECKED}
_ERRORS_KEPT = 3


class Tally(dict[str, list[ByPrompt]]):
    """Each metric's values by prompt. An average of benchmarks has one `ByPrompt` for each."""

    def add(self, score: Score, values: Mapping[str, float], protocol: Protocol) -> None:
        for name, value in values.items():
            weight = protocol.weight(score, name)
            self.setdefault(name, [ByPrompt()])[0].add(score.group, value, weight)

    @classmethod
    def pooled(cls, tallies: Iterable["Tally"]) -> "Tally":
        """The values of several seeds, as though one model had given all their responses."""
        pool = cls()
        for name, samples in (item for tally in tallies for item in tally.items()):
            pools = pool.setdefault(name, [ByPrompt() for _ in samples])
            for ours, sample in zip(pools, samples, strict=True):
                for prompt, (total, weight) in sample.items():
                    ours.add(prompt, total / (weight or 1), weight)
        return pool

    def estimates(self) -> Metrics:
        """As in HealthBench, a score can be below zero for a response but not for a benchmark."""
        known = {name: values for name, values in self.items() if all(values)}
        return {name: estimate(*values, clip=name == "score") for name, values in known.items()}

    def on(self, prompts: Collection[str]) -> "Tally":
        return Tally({name: [sample.on(prompts) for sample in self[name]] for name in self})

    def minus(self, other: "Tally") -> Metrics:
        """The prompts are sorted so that each resample is the same wherever the gaps are."""
        ours = {name: [ByPrompt(sorted(sample.items())) for sample in self[name]] for name in self}
        found = {name: difference(ours[name], other[name]) for name in self if name in other}
        return {name: change for name, change in found.items() if change}


@dataclass
class Graded:
    """One model on one suite, or its average over several."""

    result: ModelResult
    answered: Tally = field(default_factory=Tally)
    """It leaves out the prompts that the model skipped."""
    counted: Tally = field(default_factory=Tally)
    """It has the skipped prompts at their worst, if another model answered them."""
    at_worst: Tally = field(default_factory=Tally)
    at_best: Tally = field(default_factory=Tally)
    """These two have the score and the axes on every model's prompts, with the gaps filled in."""
    prompts: set[str] = field(default_factory=set)
    """The prompts that it has a response to, scored or not."""
    caveats: set[str] = field(default_factory=set)
    """What the judge could not check."""
    seeds: list["Graded"] = field(default_factory=list)
    """The runs that it pools, if it stands for a method."""

    def worst_case(self, other: "Graded") -> Metrics | None:
        """The differences with our gaps at their worst and theirs at their best.

        A prompt that only one of the two has is a gap. The result is None if there are no gaps.
        """
        if self.at_worst == self.at_best and other.at_worst == other.at_best:
            return None
        return self.at_worst.on(self.prompts | other.prompts).minus(other.at_best)


def grade(name: str, suite: Suite, plan: Plan, keep: Keep | None, is_joined: bool) -> Graded:
    """Grade the model of this name. If its responses were joined by id, some may be missing."""
    samples, protocol = suite.answers[name], suite.protocol
    everyone = [sample for own in suite.answers.values() for sample in own]
    ids = {sample.id for sample in samples}
    missing = [task for task in suite.tasks if is_joined and task.id not in ids]
    result = ModelResult(name=name)
    model = Graded(result, prompts={sample.group for sample in samples})
    slices: dict[str, ByPrompt] = defaultdict(ByPrompt)
    graded, in_means, refused = [], [], []

    def bound(score: Score, metrics: dict[str, float]) -> None:
        worst = {name: metrics[name] for name in ("score", *AXES) if name in metrics}
        best = worst if score.status == "ok" else dict.fromkeys(worst, 1.0)
        model.at_worst.add(score, worst, protocol)
        model.at_best.add(score, best, protocol)

    def count(score: Score, metrics: dict[str, float], *tallies: Tally) -> None:
        for tally in tallies:
            tally.add(score, metrics, protocol)
        for tag, value in protocol.slices(score, metrics["score"]).items():
            slices[tag].add(score.group, value, protocol.weight(score, "score"))

    scores = loop.stream(protocol.score, samples)
    for score in plan.progress(scores, len(samples), f"Grading {name} on {suite.name}"):
        metrics = protocol.metrics(score)
        bound(score, metrics)
        model.caveats.update(str(note) for note in score.notes if note in _CAVEATS)
        # The evidence is most of the memory, and only the necessity check needs any of it later.
        units = score.units if plan.necessity else []
        graded.append(replace(score, verdicts=[], units=units, evidence={}, held_out=None))
        # Were it left out, a model would gain by answers that break the judge.
        if score.status == "ok" or (score.blame == "response" and not failure_of(score.sample)):
            metrics["length"] = len(score.response)
            count(score, metrics, model.answered, model.counted)
            in_means.append(graded[-1])
        else:
            metrics = {}
            refused += [score] if score.blame == "response" else []
        if keep:
            keep(_row(score, model=name, benchmark=suite.name, metrics=metrics))

    absent = [_unscored(Sample(task, Rollout(()), prompt_key(task))) for task in missing]
    known = model.prompts | {score.group for score in absent}
    answerable = {sample.group for sample in everyone if not failure_of(sample)}
    elsewhere = {s.group: s for s in everyone if s.group not in known}
    result.missing = len(missing) + len(elsewhere)
    for score in [*absent, *map(_unscored, elsewhere.values())]:
        bound(score, protocol.metrics(score))
    # Were they left out, a model would gain by skipping hard prompts.
    for score in absent + refused:
        if score.group in answerable:
            count(score, protocol.metrics(score), model.counted)
            in_means.append(score)

    errors = Counter(score.error for score in graded if score.status != "ok")
    result.scored, result.unscored = len(samples) - errors.total(), errors.total()
    result.errors = [f"{n:,} unscored: {why}" for why, n in errors.most_common(_ERRORS_KEPT)]
    result.slices = {tag: estimate(slices[tag], clip=True) for tag in sorted(slices)}
    result.metrics = protocol.overall(in_means)
    if plan.necessity and isinstance(protocol, ByRubric):
        result.necessity = protocol.necessity(graded, plan.progress)
    return model


def _unscored(sample: Sample) -> Score:
    return Score(status="unscored", sample=sample)


def _row(score: Score, **added: Any) -> dict[str, Any]:
    """The user's columns are left out, because they could take the names that are added here."""
    row = {name: value for name, value in score_json(score).items() if name in SCORE_FIELDS}
    held_out = score.held_out.verdicts if score.held_out else []
    return row | added | {"held_out": [vars(verdict) for verdict in held_out]}
