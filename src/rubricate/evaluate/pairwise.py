"""Have the judge compare two responses, blind and without a rubric, in both orders."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

from rubricate import loop
from rubricate.errors import InputError, JudgeFailure
from rubricate.evaluate.policies import Progress, failure_of, unanswered
from rubricate.evaluate.result import Comparison
from rubricate.io import without_system
from rubricate.judges import Answer, Batch, Judge, Question
from rubricate.rewards.asking import required
from rubricate.stats import ByPrompt, estimate
from rubricate.text.units import says_nothing, split_units
from rubricate.types import Rollout, Sample, Task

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
    """How far the response shown first is ahead. It is negative if that response is behind."""
    ratings: dict[str, float] = {}  # noqa: RUF012
    """For each aspect, the first response's rating less the second's."""


Referee = Callable[[Task, Rollout, Rollout], Awaitable[Game]]


class _Match(NamedTuple):
    result: int | None
    """It is 1, 0 or -1 for a win, a tie or a loss, and None if the pair does not count."""
    games: Sequence[Game] = ()
    unscored: bool = False


def needs_reader(judge: Judge, purpose: str) -> None:
    if judge.literal:
        raise InputError(
            f"{purpose} needs a judge that follows instructions, and {judge.name} only looks "
            "criteria up: pass --judge URL --model NAME"
        )


async def by_verdict(
    judge: Judge, levels: tuple[str, ...], task: Task, a: Rollout, b: Rollout
) -> Game:
    question = BETTER_WRITTEN if CREATIVE in task.tags else BETTER
    [answer] = await _ask(judge, task, a, b, [Question("choice", question, labels=levels)])
    return Game(levels.index(answer.label or "") - len(levels) // 2)


async def by_ratings(judge: Judge, task: Task, a: Rollout, b: Rollout) -> Game:
    questions = [
        Question("choice", f"Rate response {side} for {aspect} (7: {best}).", labels=RATINGS)
        for aspect, best in ASPECTS.items()
        for side in "AB"
    ]
    answers = await _ask(judge, task, a, b, questions)
    places = [answer.value * (len(RATINGS) - 1) for answer in answers]
    # Rounding keeps ratings that cancel across the two orders a tie.
    leads = {name: round(places[2 * i] - places[2 * i + 1], 6) for i, name in enumerate(ASPECTS)}
    return Game(leads["overall"], leads)


async def _ask(
    judge: Judge, task: Task, a: Rollout, b: Rollout, questions: list[Question]
) -> list[Answer]:
    rival = b.transcript or b.response
    batch = Batch(task.prompt, a.response, tuple(questions), rival=rival, turns=a.transcript)
    return required(await judge.answer(batch))


async def both_orders(referee: Referee, task: Task, ours: Rollout, theirs: Rollout) -> list[Game]:
    """The game with ours shown first, then the one with theirs shown first."""
    return await loop.gather([referee(task, ours, theirs), referee(task, theirs, ours)])


def without_asking(ours: Rollout, theirs: Rollout) -> int | None:
    """1, 0 or -1 for a pair that needs no judge: a blank response loses, and equal ones tie."""
    blank = says_nothing(ours.response), says_nothing(theirs.response)
    return blank[1] - blank[0] if any(blank) or ours.turns == theirs.turns else None


def position_bias(games: Sequence[Game]) -> tuple[float, int]:
    """The share of the decided games that the first response won, and how many were decided."""
    decided = [game.lead > 0 for game in games if game.lead]
    return sum(decided) / max(1, len(decided)), len(decided)


def compare(
    judge: Judge,
    ours: Sequence[Sample],
    theirs: Sequence[Sample],
    mode: Literal["verdict", "ratings"],
    equal_length: bool,
    progress: Progress,
) -> Comparison:
    """Compare a model with its baseline, response by response."""
    referee: Referee = partial(by_verdict, judge, THREE_LEVELS)
    if mode == "ratings":
        referee = partial(by_ratings, judge)
    pairs = list(_pairs(ours, theirs))
    matches = loop.stream(lambda pair: _play(referee, *pair, equal_length), pairs)
    results: Counter[int | None] = Counter()
    values: dict[str, ByPrompt] = defaultdict(ByPrompt)
    unscored = 0
    for (sample, _), match in zip(pairs, progress(matches, len(pairs), "Comparing"), strict=True):
        prompt = sample.group
        results[match.result] += 1
        unscored += match.unscored
        if match.result:
            values["win_rate"].add(prompt, match.result > 0)
        if match.games:
            first, second = match.games
            values["orders_agree"].add(prompt, _sign(first.lead) == -_sign(second.lead))
            share, decided = position_bias(match.games)
            if decided:
                values["first_preferred"].add(prompt, share, decided)
            for aspect, lead in first.ratings.items():
                values[aspect].add(prompt, (lead - second.ratings[aspect]) / 2)
        elif match.result is not None and mode == "ratings":
            for aspect in ASPECTS:
                values[aspect].add(prompt, match.result * (len(RATINGS) - 1))
    found = {name: estimate(own) for name, own in values.items()}
    return Comparison(
        mode=mode,
        equal_length=equal_length,
        wins=results[1],
        ties=results[0],
        losses=results[-1],
        unscored=unscored,
        win_rate=found.pop("win_rate", None),
        first_preferred=found.pop("first_preferred", None),
        orders_agree=found.pop("orders_agree", None),
        ratings=found,
    )


def shorten(text: str, length: int) -> str:
    """At most `length` characters, ending with a sentence if one ends in the last fifth."""
    if len(text) <= length:
        return text
    ends = [unit.end for unit in split_units(text) if 0.8 * length <= unit.end <= length]
    return text[: max(ends, default=length)]


def _pairs(ours: Sequence[Sample], theirs: Sequence[Sample]) -> Iterator[tuple[Sample, Sample]]:
    """Several responses to one prompt are paired in their order, with those that failed last."""
    prompts: dict[object, tuple[list[Sample], list[Sample]]] = defaultdict(lambda: ([], []))
    for side, samples in enumerate((ours, theirs)):
        for sample in sorted(samples, key=lambda sample: bool(failure_of(sample))):
            prompts[sample.group, without_system(sample.prompt)][side].append(sample)
    for own, rivals in prompts.values():
        missing = [(own or rivals)[0].replace(rollout=unanswered("missing", "response"))]
        yield from zip(own or missing, rivals or missing, strict=False)


async def _play(referee: Referee, ours: Sample, theirs: Sample, equal_length: bool) -> _Match:
    blames = [failure.blame for failure in map(failure_of, (ours, theirs)) if failure]
    if "judge" in blames or len(blames) == 2:
        return _Match(None, unscored=True)
    task, a, b = ours.task, ours.rollout, theirs.rollout
    # No answer counts as a blank one, or a model would gain by skipping hard prompts.
    if (settled := without_asking(a, b)) is not None:
        return _Match(settled, unscored=bool(blames))
    if ours.prompt != theirs.prompt:  # A system message that only one had would favour that one.
        task = task.replace(prompt=without_system(task.prompt))
    if equal_length and (length := min(len(a.reply), len(b.reply))):  # Calls stay whole.
        a, b = (each.with_reply(shorten(each.reply, length)) for each in (a, b))
    try:
        first, second = games = await both_orders(referee, task, a, b)
    except JudgeFailure as failure:
        if failure.blame != "response":
            return _Match(None, unscored=True)
        # The model loses unless the baseline's response is seen to break the judge.
        ours_fails, theirs_fails = await loop.gather(_breaks(referee, task, x) for x in (a, b))
        return _Match(int(not ours_fails) if theirs_fails else -1, unscored=True)
    # Ratings are averaged over the two orders. A verdict counts only if both orders agree.
    counts = bool(first.ratings) or first.lead == -second.lead
    return _Match(_sign(first.lead - second.lead) if counts else 0, games)


async def _breaks(referee: Referee, task: Task, rollout: Rollout) -> bool:
    try:
        await referee(task, rollout, Rollout.of("No answer."))
    except JudgeFailure as failure:
        return failure.blame == "response"
    return False


def _sign(value: float) -> int:
    return (value > 0) - (value < 0)
