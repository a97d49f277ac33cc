"""Compare a model with its baseline, response by response."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from rubricate import loop
from rubricate.errors import JudgeFailure
from rubricate.evaluate.items import Attempt, Item, Progress
from rubricate.evaluate.protocols import pairwise
from rubricate.evaluate.result import Comparison
from rubricate.evaluate.statistics import ByPrompt, estimate
from rubricate.io import without_system
from rubricate.judges import Judge
from rubricate.text.units import split_units

Mode = Literal["verdict", "ratings"]
Pair = tuple[Attempt, Attempt]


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
        item, a, b = pair[0].item, pair[0].response, pair[1].response
        failed = [attempt.blame for attempt in pair if attempt.error]
        if "judge" in failed or len(failed) == 2:
            return Played(item.key, None, unscored=True)
        # To give no answer is to give a blank one, or a model would gain by skipping hard prompts.
        settled = pairwise.without_asking(a, b)
        if settled is not None:
            return Played(item.key, settled, unscored=bool(failed))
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
        elif result is not None and mode == "ratings":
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
    """Several responses to one prompt are paired in their order, those that failed last."""
    prompts: dict[object, tuple[list[Attempt], list[Attempt]]] = defaultdict(lambda: ([], []))
    for side, attempts in enumerate((ours, theirs)):
        for attempt in sorted(attempts, key=lambda attempt: bool(attempt.error)):
            prompts[attempt.item.key, without_system(attempt.item.prompt)][side].append(attempt)
    for own, rivals in prompts.values():
        missing = [Attempt((own or rivals)[0].item, "", "missing", "response")]
        for attempt, rival in zip(own or missing, rivals or missing, strict=False):
            item = attempt.item
            # A system message that only one of them had would favour that one.
            if item.prompt != rival.item.prompt:
                item = replace(item, prompt=without_system(item.prompt))
            yield attempt._replace(item=item), rival


def _sign(value: float) -> int:
    return (value > 0) - (value < 0)
