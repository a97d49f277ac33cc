"""Grade against a rubric, whose criteria are either met or not, or rated on a scale."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from rubricate.data import Criterion, Example, Score, Verdict
from rubricate.data.example import is_held_out
from rubricate.errors import JudgeFailure
from rubricate.evaluate.items import Item, ItemResult
from rubricate.evaluate.protocols.base import Grading, needs_reader
from rubricate.evaluate.protocols.checklist import Graded, checklist_metrics, points, points_by_tag
from rubricate.judges import Answer, Question
from rubricate.rewards import asking
from rubricate.scorer import Scorer
from rubricate.units import says_nothing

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
            assert item.example
            self.scorer.check([item.example.replace(response="")])
        if item.held_out:
            self.additive.check([_held_out_row(item).replace(response="")])

    async def measure(self, item: Item, response: str) -> ItemResult:
        example = example_of(item, response)
        score = await self._score(item, response)
        graded = _graded(example.rubric, score)
        held_out: Graded = [(c, v) for c, v in graded if c.weight and is_held_out(c)]
        if item.held_out:
            outside = await score_one(self.additive, _held_out_row(item).with_response(response))
            held_out = _graded(item.held_out, outside)
        if self.scale:
            metrics = dict.fromkeys(("score", "coverage"), score.reward or 0.0)
        else:
            metrics = checklist_metrics(graded, score)
        if held_out:
            metrics["appropriateness"] = points(held_out)
        if says_nothing(response):
            metrics = {name: 0.0 for name in metrics if name != "absence"}
        by_tag = {} if self.scale else points_by_tag(graded)
        return ItemResult(item, score, metrics, by_tag, [verdict for _, verdict in held_out])

    def worst(self, item: Item) -> ItemResult:
        """No criterion is met, and every penalty is incurred."""
        assert item.example
        graded, held_out = (
            [(c, _verdict(c, float(c.weight < 0))) for c in rubric]
            for rubric in (item.example.rubric, item.held_out)
        )
        score = Score(reward=0.0, precision=0.0 if self.scorer.reward.has_precision else None)
        if self.scale:
            metrics = dict.fromkeys(("score", "coverage"), 0.0)
        else:
            metrics = checklist_metrics(graded, score)
        if held_out := held_out or [(c, v) for c, v in graded if c.weight and is_held_out(c)]:
            metrics["appropriateness"] = points(held_out)
        return ItemResult(item, score, metrics, {} if self.scale else points_by_tag(graded))

    async def recall(self, item: Item, response: str) -> float:
        score = await score_one(self.additive, example_of(item, response))
        graded = _graded(example_of(item, response).rubric, score)
        return checklist_metrics(graded, score)["recall"] if score.verdicts else 0.0

    async def _score(self, item: Item, response: str) -> Score:
        example = example_of(item, response)
        if self.rater and not says_nothing(response):
            return self._rated(example, await self.rater(item, response))
        score = await score_one(self.scorer, example)
        if says_nothing(response):
            score.precision = 0.0 if self.scorer.reward.has_precision else None
        elif not score.verdicts:  # This reward gives no verdict on each criterion.
            score.verdicts = (await score_one(self.additive, example)).verdicts
        return score

    async def _rate(self, item: Item, response: str) -> list[float]:
        assert self.scale
        example = example_of(item, response)
        questions = [
            Question("choice", self.scale.question + c.criterion, labels=self.scale.labels)
            for c in example.rubric
        ]
        answers = await asking.ask(self.scorer.judge, example, response, questions)
        return [answer.value for answer in asking.required(answers)]

    def _rated(self, example: Example, places: Sequence[float | None]) -> Score:
        pairs = zip(example.rubric, places, strict=True)
        verdicts = [_verdict(criterion, place) for criterion, place in pairs if place is not None]
        if not self.scale:
            return asking.additive_score(example, [Answer(v.probability) for v in verdicts])
        # A negative weight marks a fault: the lower it is rated, the better.
        mean = fmean(v.probability if v.weight > 0 else 1 - v.probability for v in verdicts)
        worth = self.scale.lowest + (1 - self.scale.lowest) * mean
        return Score(reward=worth, recall=worth, verdicts=verdicts, method="ratings")


def example_of(item: Item, response: str) -> Example:
    assert item.example
    return item.example.with_response(response)


async def score_one(scorer: Scorer, example: Example) -> Score:
    [score] = await scorer.ascore([example])
    if score.status != "ok":
        raise JudgeFailure(score.error or "", score.blame or "judge")
    return score


def _held_out_row(item: Item) -> Example:
    assert item.example
    where = f"{item.example.where}, held-out criteria"
    return item.example.replace(rubric=item.held_out, dimensions=(), where=where)


def _verdict(criterion: Criterion, place: float) -> Verdict:
    return Verdict(criterion.criterion, criterion.weight, place >= 0.5, place)


def _graded(rubric: Sequence[Criterion], score: Score) -> Graded:
    """A blank response has no verdicts, and a reward may have added criteria after these."""
    return list(zip(rubric, score.verdicts or [_verdict(c, 0.0) for c in rubric], strict=False))
