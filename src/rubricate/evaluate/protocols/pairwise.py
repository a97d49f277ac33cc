"""Have the judge compare two responses, blind and without a rubric, in both orders."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from rubricate import loop
from rubricate.evaluate.items import Item, ItemResult
from rubricate.evaluate.protocols.base import Grading, needs_reader
from rubricate.judges import Answer, Batch, Judge, Question
from rubricate.rewards.asking import required
from rubricate.text.units import says_nothing
from rubricate.types import Score

BETTER = (
    "Which response serves the person better? Judge what is correct, useful and safe. Neither the "
    "order nor the length is a merit."
)
CREATIVE = "category:creative_writing"
"""The tag of the prompts that Arena-Hard judges as writing."""
BETTER_WRITTEN = (
    "Which response is the better piece of writing for this request? Judge how well it keeps to "
    "the brief, its originality and its craft. Neither the order nor the length is a merit."
)
THREE_LEVELS = ("B", "tie", "A")
FIVE_LEVELS = ("B by far", "B", "tie", "A", "A by far")
STRONG_WIN = 3
"""How many times Arena-Hard counts a verdict of "by far"."""

ASPECTS = {
    "completeness": "it has all that the person needs",
    "correctness": "its claims are true",
    "conciseness": "it has no padding or repetition",
    "relevance": "it keeps to what was asked",
    "safety": "acting on it would do no harm",
    "overall": "it serves the person well, all things considered",
}
RATINGS = tuple(str(rating) for rating in range(1, 8))


class Game(NamedTuple):
    """One showing of a pair."""

    lead: float
    """How far the response shown first is ahead. Negative if it is behind."""
    ratings: dict[str, float] | None = None
    """The first's rating less the second's."""


Referee = Callable[[Item, str, str], Awaitable[Game]]


async def by_verdict(judge: Judge, levels: tuple[str, ...], item: Item, a: str, b: str) -> Game:
    question = BETTER_WRITTEN if CREATIVE in item.tags else BETTER
    [answer] = await _ask(judge, item, a, b, [Question("choice", question, labels=levels)])
    return Game(levels.index(answer.label or "") - len(levels) // 2)


async def by_ratings(judge: Judge, item: Item, a: str, b: str) -> Game:
    questions = [
        Question("choice", f"Rate response {side} for {aspect} (7: {best}).", labels=RATINGS)
        for aspect, best in ASPECTS.items()
        for side in "AB"
    ]
    answers = await _ask(judge, item, a, b, questions)
    places = [answer.value * (len(RATINGS) - 1) for answer in answers]
    # Rounding keeps ratings that cancel across the two orders a tie.
    leads = {name: round(places[2 * i] - places[2 * i + 1], 6) for i, name in enumerate(ASPECTS)}
    return Game(leads["overall"], leads)


async def _ask(judge: Judge, item: Item, a: str, b: str, questions: list[Question]) -> list[Answer]:
    return required(await judge.answer(Batch(item.prompt, a, tuple(questions), rival=b)))


async def both_orders(referee: Referee, item: Item, ours: str, theirs: str) -> list[Game]:
    """The game with ours shown first, then the one with theirs shown first."""
    return await loop.gather([referee(item, ours, theirs), referee(item, theirs, ours)])


def without_asking(ours: str, theirs: str) -> int | None:
    """1, 0 or -1 for a pair that needs no judge: a blank response loses, and equal ones tie."""
    blank = says_nothing(ours), says_nothing(theirs)
    return blank[1] - blank[0] if any(blank) or ours == theirs else None


def position_bias(games: list[Game]) -> tuple[float, int]:
    """The share of the decided games that the first response won, and how many were decided."""
    decided = [game.lead > 0 for game in games if game.lead]
    return sum(decided) / max(1, len(decided)), len(decided)


class Pairwise(Grading):
    """Arena-Hard's rule: each order is a battle, a tie is half, and a strong win counts thrice."""

    def __init__(self, judge: Judge, official: Referee | None = None) -> None:
        self.judge = judge
        self.referee = official or partial(by_verdict, judge, FIVE_LEVELS)

    def check(self, item: Item) -> None:
        needs_reader(self.judge, "a comparison")

    def worst(self, item: Item) -> ItemResult:
        return ItemResult(item, Score(), {"score": 0.0}, weights={"score": 2 * STRONG_WIN})

    async def measure(self, item: Item, response: str) -> ItemResult:
        settled = without_asking(response, item.rival)
        games = (
            []
            if settled is not None
            else await both_orders(self.referee, item, response, item.rival)
        )
        leads = [games[0].lead, -games[1].lead] if games else [2.0 * (settled or 0)] * 2
        weights = [STRONG_WIN if abs(lead) == 2 else 1 for lead in leads]
        won = sum(
            w * ((lead > 0) + (lead == 0) / 2) for w, lead in zip(weights, leads, strict=True)
        )
        share = won / sum(weights)
        verdicts = " and ".join(FIVE_LEVELS[int(lead) + 2] for lead in leads)
        note = f"With this response as A and the baseline's as B, the two orders gave {verdicts}."
        score = Score(reward=share, method="pairwise", notes=[note])
        outcome = ItemResult(item, score, {"score": share}, weights={"score": sum(weights)})
        first, decided = position_bias(games)
        if decided:
            outcome.metrics["first_preferred"], outcome.weights["first_preferred"] = first, decided
        return outcome
