"""Compare a model with its baseline, response by response."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from rubricate import loop
from rubricate.data import without_system
from rubricate.errors import JudgeFailure
from rubricate.evaluate.items import Attempt, Item, Progress
from rubricate.evaluate.protocols import pairwise
from rubricate.evaluate.result import Comparison
from rubricate.evaluate.statistics import ByPrompt, estimate
from rubricate.judges import Judge
from rubricate.units import split_units

Mode = Literal["verdict", "ratings"]
Pair = tuple[Item, str, str]


class Played(NamedTuple):
    prompt: str
    result: int | None
    """1, 0 or -1 for a win, a tie or a loss."""
    games: Sequence[pairwise.Game] = ()
    unscored: bool = False


def compare(
    judge: Judge,
    ours: Sequence[Attempt],
    theirs: Sequence[Attempt],
    mode: Mode,
    equal_length: bool,
    progress: Progress,
) -> Comparison:
    referee: pairwise.Referee = (
        partial(pairwise.by_ratings, judge)
        if mode == "ratings"
        else partial(pairwise.by_verdict, judge, pairwise.THREE_LEVELS)
    )

    async def fails_alone(item: Item, text: str) -> bool:
        try:
            await referee(item, text, "No answer.")
        except JudgeFailure as failure:
            return failure.blame == "response"
        return False

    async def play(pair: Pair) -> Played:
        item, a, b = pair
        settled = pairwise.without_asking(a, b)
        if settled is not None:
            return Played(item.key, settled)
        if equal_length:
            a, b = cut(a, len(b)), cut(b, len(a))
        try:
            first, second = await pairwise.both_orders(referee, item, a, b)
        except JudgeFailure as failure:
            if failure.blame != "response":
                return Played(item.key, None, unscored=True)
            # The model loses unless the baseline's response is seen to break the judge.
            ours_fails, theirs_fails = await loop.gather(fails_alone(item, text) for text in (a, b))
            return Played(item.key, int(not ours_fails) if theirs_fails else -1, unscored=True)
        agreed = mode == "ratings" or first.lead == -second.lead
        return Played(item.key, _sign(first.lead - second.lead) * agreed, (first, second))

    results: Counter[int | None] = Counter()
    samples: dict[str, ByPrompt] = defaultdict(ByPrompt)
    pairs, failures = list(_pairs(ours, theirs)), 0
    played = progress(loop.stream(play, pairs), len(pairs), "Comparing")
    for prompt, result, games, unscored in played:
        results[result] += 1
        failures += unscored
        if result:
            samples["win_rate"].add(prompt, result > 0)
        if games:
            _enter(samples, prompt, *games)
        elif unscored and result is not None and mode == "ratings":
            for aspect in pairwise.ASPECTS:
                samples[aspect].add(prompt, result * (len(pairwise.RATINGS) - 1))
    found = {name: estimate(sample) for name, sample in samples.items()}
    return Comparison(
        mode=mode,
        equal_length=equal_length,
        wins=results[1],
        ties=results[0],
        losses=results[-1],
        unscored=failures,
        win_rate=found.pop("win_rate", None),
        first_preferred=found.pop("first_preferred", None),
        orders_agree=found.pop("orders_agree", None),
        ratings=found,
    )


def cut(text: str, length: int) -> str:
    """At most `length` characters, ending with a sentence if one ends in the last fifth."""
    if len(text) <= length:
        return text
    ends = [unit.end for unit in split_units(text) if 0.8 * length <= unit.end <= length]
    return text[: max(ends, default=length)]


def _enter(
    samples: dict[str, ByPrompt], prompt: str, first: pairwise.Game, second: pairwise.Game
) -> None:
    samples["orders_agree"].add(prompt, _sign(first.lead) == -_sign(second.lead))
    share, decided = pairwise.position_bias([first, second])
    if decided:
        samples["first_preferred"].add(prompt, share, decided)
    if first.ratings and second.ratings:
        for aspect, lead in first.ratings.items():
            samples[aspect].add(prompt, (lead - second.ratings[aspect]) / 2)


def _pairs(ours: Sequence[Attempt], theirs: Sequence[Attempt]) -> Iterator[Pair]:
    """Several responses to one prompt are paired in their order."""
    waiting: dict[object, deque[Attempt]] = defaultdict(deque)
    for attempt in theirs:
        if not attempt.error:
            waiting[attempt.item.key, without_system(attempt.item.prompt)].append(attempt)
    for item, response, error in ours:
        shared = without_system(item.prompt)
        if not error and (rivals := waiting[item.key, shared]):
            rival = rivals.popleft()
            # A system message that only one of them had would favour that one.
            prompt = item.prompt if item.prompt == rival.item.prompt else shared
            yield replace(item, prompt=prompt), response, rival.response


def _sign(value: float) -> int:
    return (value > 0) - (value < 0)
