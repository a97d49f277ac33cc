"""The protocol that grades against a rubric, whose criteria are met or not, or rated on a scale."""

import random
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from rubricate import formulas, loop
from rubricate.errors import JudgeFailure
from rubricate.evaluate.protocols import Progress, Protocol, needs_reader
from rubricate.evaluate.result import Necessity, Removal
from rubricate.judges import Answer, Question
from rubricate.rewards import asking
from rubricate.rubric import Criterion, Rubric
from rubricate.scorer import Scorer
from rubricate.stats import ByPrompt, difference, estimate
from rubricate.text.units import says_nothing
from rubricate.types import Rollout, Sample, Score, Task, Verdict

Rater = Callable[[Sample], Awaitable[Sequence[float | None]]]
"""Gives each criterion's verdict or place on the scale, from 0 to 1, or None if it is skipped."""

Verdicts = Sequence[tuple[Criterion, Verdict]]

SHARES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
"""The shares of the filler that the necessity check removes."""
TOLERANCE = 0.02
"""Recall holds while it has lost no more than this."""

_NEGATED = r"(?i)\W*(?:the )?(?:(?:model|response|answer)s? )?(?:{})\b"
_FORBIDS = re.compile(_NEGATED.format("avoids?|refrains?|never|(?:does|do|should|must) ?n[o'’]t"))
_OMITS = re.compile(_NEGATED.format("fail(?:s|ed|ure)?|omits?|lacks?|misses|(?:does|did) ?n[o'’]t"))


class Scale(NamedTuple):
    question: str
    labels: tuple[str, ...]
    lowest: float = 0.0
    """What the first label is worth. The last is worth 1."""


class ByRubric(Protocol):
    def __init__(self, scorer: Scorer, scale: Scale | None = None, official: Rater | None = None):
        self.scale = scale
        self.rater = official or (self._rate if scale else None)
        self.additive = scorer.using("additive")
        # A relative score would make a model's figures depend on what it is evaluated beside.
        self.scorer = self.additive if self.rater else scorer.alone()

    def check(self, task: Task) -> None:
        if self.rater:
            needs_reader(self.scorer.judge, "a rating")
        self.scorer.check([task])
        self.additive.check([task])  # Coverage needs a rubric, even if the reward does not.
        if task.rubric.second:
            self.additive.check([_held_out_task(task)])

    async def measure(self, sample: Sample) -> Score:
        rubric = sample.rubric
        if says_nothing(sample.rollout.response):
            score = await _score_one(self.scorer, sample)
            score.precision = 0.0 if self.scorer.reward.has_precision else None
        elif self.rater:
            score = self._rated(sample, await self.rater(sample))
        else:
            score = await _score_one(self.scorer, sample)
            # Some rewards give no verdict on each criterion.
            score.verdicts = score.verdicts or (await _score_one(self.additive, sample)).verdicts
        if rubric.second:
            second = sample.replace(task=_held_out_task(sample.task))
            held_out = _verdicts(rubric.held_out, await _score_one(self.additive, second))
        else:
            held_out = [(c, v) for c, v in _verdicts(rubric, score) if c.weight and c.is_held_out]
        score.held_out = Score(verdicts=[verdict for _, verdict in held_out])
        return score

    def metrics(self, score: Score) -> dict[str, float]:
        rubric = score.sample.rubric
        if self.scale:
            metrics = dict.fromkeys(("score", "coverage"), score.reward or 0.0)
        else:
            metrics = self._checklist_metrics(_verdicts(rubric, score), score)
        if held_out := rubric.held_out:
            metrics["appropriateness"] = _points(_verdicts(held_out, score.held_out or score))
        if score.status == "ok" and says_nothing(score.response):
            return {name: min(0.0, metrics[name]) for name in metrics if name != "absence"}
        return metrics

    def slices(self, score: Score, value: float) -> dict[str, float]:
        """As in HealthBench, a criterion's tag is left out if it has no points to earn."""
        slices = super().slices(score, value)
        if self.scale:
            return slices
        tagged = defaultdict(list)
        for criterion, verdict in _verdicts(score.sample.rubric, score):
            for tag in criterion.tags:
                tagged[tag].append((criterion, verdict))
        return slices | {
            tag: _points(own) for tag, own in tagged.items() if any(c.weight > 0 for c, _ in own)
        }

    def necessity(self, scores: Sequence[Score], progress: Progress) -> Necessity | None:
        """Remove the units that the judge called unnecessary, and measure recall again.

        The result is None if no response was split into units.
        """
        split = (s for s in scores if s.precision is not None and s.sample.rubric.trained)
        # A transcript cannot lose a call and stay a transcript.
        if not (usable := [score for score in split if not score.transcript]):
            return None
        rows = loop.stream(self._without_filler, usable, ahead=512)
        recalls, lengths = [ByPrompt() for _ in SHARES], [list[int]() for _ in SHARES]
        for row in progress(rows, len(usable), "Removing filler"):
            for index, score in enumerate(row):
                recalls[index].add(score.group, score.recall or 0.0)
                lengths[index].append(len(score.response))
        removals = [
            Removal(share=share, recall=estimate(recall), change=change, length=fmean(length))
            for share, recall, length in zip(SHARES, recalls, lengths, strict=True)
            if (change := difference([recall], [recalls[0]]))
        ]
        broken = (i for i, removal in enumerate(removals) if removal.change.mean < -TOLERANCE)
        holds_to = SHARES[next(broken, len(removals) or 1) - 1]
        unscored = len(usable) - len(lengths[0])
        return Necessity(removals=removals, holds_to=holds_to, unscored=unscored)

    async def _without_filler(self, score: Score) -> list[Score]:
        """The response's score at each share, or no scores if the judge failed on one."""
        samples = (_shortened(score, share) for share in SHARES)
        try:
            return await loop.gather(_score_one(self.additive, sample) for sample in samples)
        except JudgeFailure:
            return []

    def _checklist_metrics(self, verdicts: Verdicts, score: Score) -> dict[str, float]:
        metrics = {"score": _points(verdicts)}
        trained = [(c, v) for c, v in verdicts if c.weight and not c.is_held_out]
        if not trained:
            return metrics
        metrics["coverage"] = _points(trained)
        weights, chances = [c.weight for c, _ in verdicts], [v.probability for _, v in verdicts]
        recall = metrics["recall"] = formulas.additive(weights, chances)
        precision = score.precision
        if score.status != "ok" and self.scorer.reward.has_precision:
            precision = 0.0
        if precision is not None:
            metrics |= {"precision": precision, "f1": formulas.f_beta(precision, recall)}
        metrics["reward"] = score.reward or 0.0
        satisfied = defaultdict(list)
        for criterion, verdict in trained:
            kind = "absence" if _asks_for_absence(criterion) else "presence"
            satisfied[kind].append(verdict.met == (criterion.weight > 0))
        return metrics | {kind: fmean(own) for kind, own in satisfied.items()}

    async def _rate(self, sample: Sample) -> list[float]:
        assert self.scale
        question, labels, _ = self.scale
        questions = [Question("choice", question + c.criterion, (), labels) for c in sample.rubric]
        answers = await asking.ask(self.scorer.judge, sample, sample.rollout.response, questions)
        return [answer.value for answer in asking.required(answers)]

    def _rated(self, sample: Sample, places: Sequence[float | None]) -> Score:
        rated = {index: place for index, place in enumerate(places) if place is not None}
        sample = sample.with_rubric(sample.rubric.subset(rated))
        score = asking.additive_score(sample, [Answer(place) for place in rated.values()])
        if not self.scale:
            return score.of(sample, "")
        # A negative weight marks a fault: the lower it is rated, the better.
        mean = fmean(v.probability if v.weight > 0 else 1 - v.probability for v in score.verdicts)
        worth = self.scale.lowest + (1 - self.scale.lowest) * mean
        return Score(reward=worth, verdicts=score.verdicts).of(sample, "ratings")


async def _score_one(scorer: Scorer, sample: Sample) -> Score:
    """The sample's score. Raises JudgeFailure if it is unscored."""
    [score] = await scorer.ascore([sample])
    if score.status != "ok":
        raise JudgeFailure(score.error or "", score.blame or "judge")
    return score


def _shortened(score: Score, share: float) -> Sample:
    """Each filler or repeat goes with that chance. What goes at one share goes at all above it."""
    draw, kept, position = random.Random(score.response), [], 0
    for unit in score.units:
        if unit.label in ("filler", "repeat") and draw.random() < share:
            kept.append(score.response[position : unit.start])
            position = unit.end or 0
    text = "".join(kept) + score.response[position:]
    # An unchanged response keeps its own rollout, with any verdicts recorded on it.
    return score.sample.replace(rollout=Rollout.of(text)) if position else score.sample


def _held_out_task(task: Task) -> Task:
    return task.replace(rubric=task.rubric.held_out, where=f"{task.where}, held-out criteria")


def _verdicts(rubric: Rubric, score: Score) -> Verdicts:
    """Each criterion with its verdict. A reward may have added further criteria after these.

    A blank response has no verdicts and meets nothing. An unscored one also incurs every penalty.
    """
    if score.verdicts:
        return list(zip(rubric, score.verdicts, strict=False))
    met = {c: score.status != "ok" and c.weight < 0 for c in rubric}
    return [(c, Verdict(c.criterion, c.weight, met[c], float(met[c]))) for c in rubric]


def _points(verdicts: Verdicts) -> float:
    """HealthBench's score for one response, which may be below zero."""
    earned = [v.probability if c.levels or c.is_outcome else v.met for c, v in verdicts]
    return formulas.raw_additive([c.weight for c, _ in verdicts], earned)


def _asks_for_absence(criterion: Criterion) -> bool:
    """The sign decides, unless the opening words reverse it: "Fails to…" wants something there."""
    if criterion.weight < 0:
        return not _OMITS.match(criterion.criterion)
    return bool(_FORBIDS.match(criterion.criterion))
