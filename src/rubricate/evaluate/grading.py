"""Grade one model's responses on one suite, and account for those that have no score.

No model may gain from a gap, so its values are tallied in three ways: as answered, with skipped
prompts at their worst, and with unscored responses at their best.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from rubricate import loop
from rubricate.evaluate.necessity import check_necessity
from rubricate.evaluate.plan import Suite
from rubricate.evaluate.policies import Progress, failure_of
from rubricate.evaluate.protocols import Protocol
from rubricate.evaluate.result import Keep, Metrics, ModelResult
from rubricate.evaluate.rubrics import ByRubric
from rubricate.io.scores import SCORE_FIELDS, score_json
from rubricate.stats import ByPrompt, difference, estimate
from rubricate.types import Note, Sample, Score

AXES = ("coverage", "appropriateness")


_CAVEATS = {Note.FACTS_NOT_CHECKED, Note.CLAUSES_NOT_CHECKED, Note.PADDING_NOT_CHECKED}
_ERRORS_KEPT = 3


class Tally(dict[str, list[ByPrompt]]):
    """Each metric's values by prompt. An average of benchmarks has one `ByPrompt` for each."""

    def add(
        self, score: Score, values: Mapping[str, float], weight: Callable[[Score, str], float]
    ) -> None:
        for name, value in values.items():
            self.setdefault(name, [ByPrompt()])[0].add(score.group, value, weight(score, name))

    def estimates(self) -> Metrics:
        """As in HealthBench, a score can be below zero for a response but not for a benchmark."""
        known = {name: values for name, values in self.items() if all(values)}
        return {name: estimate(*values, clip=name == "score") for name, values in known.items()}

    def minus(self, other: "Tally") -> Metrics:
        found = {name: difference(self[name], other[name]) for name in self if name in other}
        return {name: change for name, change in found.items() if change}


@dataclass
class Graded:
    """One model on one suite, or its average over several."""

    result: ModelResult
    answered: Tally
    """It leaves out the prompts that the model skipped."""
    counted: Tally
    """It has the skipped prompts at their worst, if another model answered them."""
    at_best: Tally = field(default_factory=Tally)
    """It has the two axes, with every unscored response at its best."""
    scores: list[Score] = field(default_factory=list)
    """The score of each attempt, without its evidence."""
    gaps: list[Score] = field(default_factory=list)
    """The missing responses, and the unscored ones that are not in `answered`."""
    protocol: Protocol | None = None

    @property
    def caveats(self) -> list[str]:
        """What the judge could not check."""
        return sorted({str(note) for s in self.scores for note in s.notes if note in _CAVEATS})

    def worst_case(self, baseline: "Graded") -> Metrics | None:
        """The differences on the two axes, with our gaps at their worst and theirs at their best.

        It is None if neither model has a gap.
        """
        theirs = {score.group: score.sample for score in baseline.scores}
        known = {score.group for score in self.scores + self.gaps}
        gaps = [gap for gap in self.gaps if gap.group in theirs]
        gaps += [_unscored(sample) for prompt, sample in theirs.items() if prompt not in known]
        if self.protocol is None or not (gaps or baseline.result.unscored):
            return None
        at_worst = deepcopy(self.answered)
        for gap in gaps:
            at_worst.add(gap, self.protocol.metrics(gap), self.protocol.weight)
        return at_worst.minus(baseline.at_best)


def grade(
    name: str,
    answers: Mapping[str, Sequence[Sample]],
    missing: Sequence[Sample],
    suite: Suite,
    necessity: bool,
    progress: Progress,
    keep: Keep | None,
) -> Graded:
    """Grade the model of this name. `answers` has the samples of every model."""
    samples = answers[name]
    answerable = {s.group for own in answers.values() for s in own if not failure_of(s)}
    protocol, result = suite.protocol, ModelResult(name=name, missing=len(missing))
    model, slices = Graded(result, Tally(), Tally(), protocol=protocol), Tally()
    in_means = []

    def count(score: Score, metrics: dict[str, float], *tallies: Tally) -> None:
        for tally in tallies:
            tally.add(score, metrics, protocol.weight)
        by_tag = protocol.slices(score, metrics["score"])
        slices.add(score, by_tag, lambda score, _: protocol.weight(score, "score"))

    scores = loop.stream(protocol.score, samples)
    for score in progress(scores, len(samples), f"Grading {name} on {suite.name}"):
        metrics, is_scored = protocol.metrics(score), score.status == "ok"
        at_best = {axis: metrics[axis] if is_scored else 1.0 for axis in AXES if axis in metrics}
        model.at_best.add(score, at_best, protocol.weight)
        # The evidence is most of the memory, and no later step needs it.
        model.scores.append(replace(score, verdicts=[], evidence={}, held_out=None))
        # Were it left out, a model would gain by answers that break the judge.
        if is_scored or (score.blame == "response" and not failure_of(score.sample)):
            metrics["length"] = len(score.response)
            count(score, metrics, model.answered, model.counted)
            in_means.append(model.scores[-1])
        else:
            metrics = {}
            model.gaps.append(score)
        if keep:
            keep(_row(score, model=name, benchmark=suite.name, metrics=metrics))

    refused = [gap for gap in model.gaps if gap.blame == "response"]
    absent = list(map(_unscored, missing))
    model.gaps += absent
    # Were they left out, a model would gain by skipping hard prompts.
    for score in absent + refused:
        if score.group in answerable:
            count(score, protocol.metrics(score), model.counted)
            in_means.append(score)

    errors = Counter(score.error for score in model.scores if score.status != "ok")
    result.scored, result.unscored = len(samples) - errors.total(), errors.total()
    result.errors = [f"{n:,} unscored: {why}" for why, n in errors.most_common(_ERRORS_KEPT)]
    result.slices = {tag: estimate(*slices[tag], clip=True) for tag in sorted(slices)}
    result.metrics = protocol.overall(in_means)
    if necessity and isinstance(protocol, ByRubric):
        result.necessity = check_necessity(protocol.additive, model.scores, progress)
    return model


def _unscored(sample: Sample) -> Score:
    return Score(status="unscored", sample=sample)


def _row(score: Score, **added: Any) -> dict[str, Any]:
    """The user's columns are left out, because they could take the names that are added here."""
    row = {name: value for name, value in score_json(score).items() if name in SCORE_FIELDS}
    held_out = score.held_out.verdicts if score.held_out else []
    return row | added | {"held_out": [vars(verdict) for verdict in held_out]}
