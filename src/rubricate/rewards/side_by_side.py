"""Put a group's rollouts before the judge in one request, or in as few as its context allows."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from hashlib import sha256
from statistics import median
from typing import TypeVar

from rubricate import loop
from rubricate.errors import JudgeFailure
from rubricate.judges import RATINGS, Answers, Batch, Comparison, Judge, JudgeWrapper, Question

T = TypeVar("T")

MOST_RESPONSES = 16
"""A larger group is compared in parts."""

_Part = dict[Batch, Answers | JudgeFailure]
_Ask = Callable[[list[Batch]], Awaitable[_Part]]


class SideBySide(JudgeWrapper):
    """Holds each sample's questions back until the rest of its group has asked too."""

    def __init__(self, judge: Judge, standing: tuple[Question, ...]) -> None:
        """Only a batch that has one of the reward's `standing` questions waits for the others."""
        super().__init__(judge)
        self._standing = standing
        self.shown = 0
        """How many different responses the judge has been shown."""
        self._events: asyncio.Queue[tuple[Batch, asyncio.Future[Answers]] | None] = asyncio.Queue()

    async def answer(self, batch: Batch) -> Answers:
        if {q.key for q in self._standing}.isdisjoint(q.key for q in batch.questions):
            return await self.judge.answer(batch)
        answered: asyncio.Future[Answers] = asyncio.Future()
        self._events.put_nowait((batch, answered))
        return await answered

    async def gather(self, work: Sequence[Awaitable[T]]) -> list[T]:
        """Run each sample's work. In a round, each either asks one batch or comes to its end."""
        tasks = [asyncio.ensure_future(item) for item in work]
        for task in tasks:
            task.add_done_callback(lambda _: self._events.put_nowait(None))
        try:
            running = len(tasks)
            while asked := [event for _ in range(running) if (event := await self._events.get())]:
                results = await _answers(self._ask, [batch for batch, _ in asked])
                self.shown = len(results)
                for batch, answered in asked:
                    if isinstance(result := results[batch], JudgeFailure):
                        answered.set_exception(result)
                    else:
                        answered.set_result(list(result))
                running = len(asked)
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _ask(self, batches: list[Batch]) -> _Part:
        try:
            sheets = await self.judge.compare(Comparison(tuple(batches), self._standing))
        except JudgeFailure as failure:
            return dict.fromkeys(batches, failure)
        return dict(zip(batches, sheets, strict=True))


async def _answers(ask: _Ask, batches: Sequence[Batch]) -> _Part:
    """Each batch's answers, or why it has none. Identical rollouts are shown once, and so tie."""
    alike = defaultdict(list)
    for batch in dict.fromkeys(batches):
        alike[batch.questions].append(batch)
    parts = await loop.gather(_compare(ask, _shuffled(same)) for same in alike.values())
    return {batch: result for part in parts for batch, result in part.items()}


def _shuffled(batches: list[Batch]) -> list[Batch]:
    """The order depends on all of the texts, so no rollout can choose its place."""
    digests = {b: sha256(ascii((b.response, b.turns)).encode()).digest() for b in batches}
    salt = b"".join(sorted(digests.values()))
    return sorted(batches, key=lambda batch: sha256(salt + digests[batch]).digest())


async def _compare(ask: _Ask, batches: list[Batch]) -> _Part:
    if len(batches) <= MOST_RESPONSES:
        whole = await ask(batches)
        if len(batches) == 1 or not _broken(whole):
            return whole
        if getattr(whole[batches[0]], "cause", None) != "overflow":
            alone = await loop.gather(ask([batch]) for batch in batches)
            if failed := _failures(alone):
                return await _without(ask, batches, failed)
    # Every part holds the shortest response as an anchor, which shows how strictly it was rated.
    anchor = min(
        batches, key=lambda batch: len(batch.response) + sum(len(t.content) for t in batch.turns)
    )
    parts = await _in_halves(ask, anchor, [batch for batch in batches if batch is not anchor])
    if not any(anchor in part for part in parts):
        parts.append(await ask([anchor]))
    failed = _failures(parts)
    return await _without(ask, batches, failed) if failed else _on_one_scale(parts, anchor)


async def _without(ask: _Ask, batches: list[Batch], failed: _Part) -> _Part:
    """Those that failed keep their failure, and the rest are compared anew."""
    rest = [batch for batch in batches if batch not in failed]
    return failed | (await _compare(ask, _shuffled(rest)) if rest else {})


async def _in_halves(ask: _Ask, anchor: Batch, others: list[Batch]) -> list[_Part]:
    """For responses that the judge cannot take together with the anchor."""

    async def attempt(half: list[Batch]) -> list[_Part]:
        if len(half) < MOST_RESPONSES:
            part = await ask(_shuffled([anchor, *half]))
            if not _broken(part):
                return [part]
        return await _in_halves(ask, anchor, half)

    if len(others) == 1:
        return [await ask(others)]
    middle = len(others) // 2
    first, second = await loop.gather(map(attempt, (others[:middle], others[middle:])))
    return first + second


def _broken(part: _Part) -> bool:
    """Whether the request failed because of the responses in it."""
    return any(getattr(found, "blame", None) == "response" for found in part.values())


def _failures(parts: list[_Part]) -> _Part:
    found = {batch: result for part in parts for batch, result in part.items()}
    return {batch: result for batch, result in found.items() if isinstance(result, JudgeFailure)}


def _on_one_scale(parts: list[_Part], anchor: Batch) -> _Part:
    """Shift each part's ratings, so that the anchor has its median rating in all of them."""
    linked = [(part, own) for part in parts if isinstance(own := part.get(anchor), list)]
    for index, question in enumerate(anchor.questions):
        ratings = [answer.value for _, own in linked if (answer := own[index])]
        if question.labels != RATINGS or len(ratings) < len(linked):
            continue
        for (part, _), rating in zip(linked, ratings, strict=True):
            for batch, answers in part.items():
                if isinstance(answers, list) and (answer := answers[index]):
                    value = min(1.0, max(0.0, answer.value + median(ratings) - rating))
                    shifted = replace(answer, value=value, label=RATINGS[round(100 * value)])
                    part[batch] = [*answers[:index], shifted, *answers[index + 1 :]]
    results = {batch: result for part in parts for batch, result in part.items()}
    return results | {anchor: linked[0][0][anchor]} if linked else results
