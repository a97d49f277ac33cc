"""Grade against a rubric, whose criteria are either met or not, or rated on a scale."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from rubricate.errors import JudgeFailure
from rubricate.evaluate.items import Item, ItemResult
from rubricate.evaluate.protocols.base import Grading, needs_reader
from rubricate.evaluate.protocols.checklist import Graded, checklist_metrics, points, points_by_tag
from rubricate.judges import Answer, Question
from rubricate.rewards import asking
from rubricate.rubric import Criterion, Rubric
from rubricate.scorer import Scorer
from rubricate.text.units import says_nothing
from rubricate.types import Group, Score, Verdict

Rater = Callable[[Item, str], Awaitable[Sequence[float | None]]]
"""Each criterion's verdict, or its place on the scale, from 0 to 1. None: it does not apply."""


@dataclass(frozen=True)
class Scale:
    question: str
    labels: tuple[str, ...]
    lowest: float = 0.0
    """What the first label is worth. The last is worth 1."""


class RubricGrading(Grading):
    def __init__(self, scorer: Scorer, scale: Scale | None = None, official: Rater | None = None):
        self.scale = scale
        self.rater = official or (self._rate if scale else None)
        self.additive = scorer.using("additive", reasoning="none")
        self.scorer = self.additive if self.rater else scorer.using(reasoning="none")

    def check(self, item: Item) -> None:
        if self.rater:
            needs_reader(self.scorer.judge, "a rating")
        else:
            assert item.group
            self.scorer.check([item.group.with_rollout("")])
        if item.held_out:
            self.additive.check([_held_out_row(item).with_rollout("")])

    async def measure(self, item: Item, response: str) -> ItemResult:
        group = row_of(item, response)
        score = await self._score(item, response)
        graded = _graded(group.rubric, score)
        held_out: Graded = [(c, v) for c, v in graded if c.weight and c.is_held_out]
        if item.held_out:
            outside = await score_one(
                self.additive, _held_out_row(item).with_rollout(group.rollout)
            )
            held_out = _graded(item.held_out, outside)
        if self.scale:
            metrics = dict.fromkeys(("score", "coverage"), score.reward or 0.0)
        else:
            metrics = checklist_metrics(graded, score)
        if held_out:
            metrics["appropriateness"] = points(held_out)
        if says_nothing(response):
            metrics = {name: min(0.0, metrics[name]) for name in metrics if name != "absence"}
        by_tag = {} if self.scale else points_by_tag(graded)
        return ItemResult(item, score, metrics, by_tag, [verdict for _, verdict in held_out])

    def worst(self, item: Item) -> ItemResult:
        """No criterion is met, and every penalty is incurred."""
        assert item.group
        graded, held_out = (
            [(c, _verdict(c, float(c.weight < 0))) for c in rubric]
            for rubric in (item.group.rubric, item.held_out)
        )
        score = Score(reward=0.0, precision=0.0 if self.scorer.reward.has_precision else None)
        if self.scale:
            metrics = dict.fromkeys(("score", "coverage"), 0.0)
        else:
            metrics = checklist_metrics(graded, score)
        if held_out := held_out or [(c, v) for c, v in graded if c.weight and c.is_held_out]:
            metrics["appropriateness"] = points(held_out)
        return ItemResult(item, score, metrics, {} if self.scale else points_by_tag(graded))

    async def recall(self, item: Item, response: str) -> float:
        score = await score_one(self.additive, row_of(item, response))
        graded = _graded(row_of(item, response).rubric, score)
        return checklist_metrics(graded, score)["recall"] if score.verdicts else 0.0

    async def _score(self, item: Item, response: str) -> Score:
        group = row_of(item, response)
        if self.rater and not says_nothing(response):
            return self._rated(group, await self.rater(item, response))
        score = await score_one(self.scorer, group)
        if says_nothing(response):
            score.precision = 0.0 if self.scorer.reward.has_precision else None
        elif not score.verdicts:  # This reward gives no verdict on each criterion.
            score.verdicts = (await score_one(self.additive, group)).verdicts
        return score

    async def _rate(self, item: Item, response: str) -> list[float]:
        assert self.scale
        group = row_of(item, response)
        questions = [
            Question("choice", self.scale.question + c.criterion, labels=self.scale.labels)
            for c in group.rubric
        ]
        answers = await asking.ask(self.scorer.judge, group, response, questions)
        return [answer.value for answer in asking.required(answers)]

    def _rated(self, group: Group, places: Sequence[float | None]) -> Score:
        pairs = zip(group.rubric, places, strict=True)
        verdicts = [_verdict(criterion, place) for criterion, place in pairs if place is not None]
        if not self.scale:
            return asking.additive_score(group, [Answer(v.probability) for v in verdicts])
        # A negative weight marks a fault: the lower it is rated, the better.
        mean = fmean(v.probability if v.weight > 0 else 1 - v.probability for v in verdicts)
        worth = self.scale.lowest + (1 - self.scale.lowest) * mean
        return Score(reward=worth, verdicts=verdicts, method="ratings")


def row_of(item: Item, response: str) -> Group:
    assert item.group
    own = item.group.rollouts and item.group.rollout.response == response
    return item.group if own else item.group.with_rollout(response)


async def score_one(scorer: Scorer, group: Group) -> Score:
    [score] = await scorer.ascore([group])
    if score.status != "ok":
        raise JudgeFailure(score.error or "", score.blame or "judge")
    return score


def _held_out_row(item: Item) -> Group:
    assert item.group
    where = f"{item.group.where}, held-out criteria"
    return item.group.replace(rubric=Rubric(item.held_out), where=where)


def _verdict(criterion: Criterion, place: float) -> Verdict:
    return Verdict(criterion.criterion, criterion.weight, place >= 0.5, place)


def _graded(rubric: Iterable[Criterion], score: Score) -> Graded:
    """A blank response has no verdicts, and a reward may have added criteria after these."""
    return list(zip(rubric, score.verdicts or [_verdict(c, 0.0) for c in rubric], strict=False))
