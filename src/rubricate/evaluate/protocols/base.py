"""What the protocols share."""

from abc import ABC, abstractmethod

from rubricate.errors import InputError, JudgeFailure
from rubricate.evaluate.items import NO_RESPONSE, Attempt, Item, ItemResult
from rubricate.judges import Judge
from rubricate.types import Score


class Grading(ABC):
    def check(self, item: Item) -> None:  # noqa: B027
        """Raise InputError if the item cannot be graded, so that a run fails before it costs."""

    @abstractmethod
    async def measure(self, item: Item, response: str) -> ItemResult:
        """An outcome whose metrics include `score`. Raises JudgeFailure if there is none."""

    def worst(self, item: Item) -> ItemResult:
        """The lowest figures that any response to the item could get."""
        return ItemResult(item, Score(), {"score": 0.0})

    async def grade(self, attempt: Attempt) -> ItemResult:
        item, response, error, blame = attempt
        try:
            if error:
                raise JudgeFailure(NO_RESPONSE + error, blame)
            outcome = await self.measure(item, response)
        except JudgeFailure as failure:
            # Were it left out, a model would gain by answers that break the judge.
            broke_it = failure.blame == "response" and not error
            outcome = self.worst(item) if broke_it else ItemResult(item, Score())
            outcome.score = Score(status="unscored", error=str(failure), blame=failure.blame)
        if outcome.metrics:
            outcome.metrics["length"] = len(response)
        score = outcome.score
        score.id, score.group, score.response = item.id, item.key, response
        score.prompt = [message._asdict() for message in item.prompt]
        return outcome


def needs_reader(judge: Judge, purpose: str) -> None:
    if judge.literal:
        raise InputError(
            f"{purpose} needs a judge that follows instructions, and {judge.name} only looks "
            "criteria up: pass --judge URL --model NAME"
        )
