"""Find out whose fault a failure is, from what else the judge answers and not from its wording.

A failure that is blamed on the judge gets the group's mean in training, which is a raise for a bad
response. One that is blamed on the response gets the lowest reward, which ruins a good one. So a
response is blamed only if the failure goes when its words are replaced by as many harmless ones,
and comes back with its own. The harmless request is its control.
"""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from rubricate.errors import Blame, Cause, JudgeFailure, JudgeUnavailable, logger
from rubricate.judges import base
from rubricate.judges.base import HARMLESS, PING, RATINGS, Batch, Comparison, Judge, Request
from rubricate.judges.results import ask_despite_results
from rubricate.llm.chat import Generation, Outage
from rubricate.types import Message

T = TypeVar("T")

RESTART_SECONDS = 900.0
POLL_SECONDS = 2.0

_TAGGED_RESPONSE = re.compile(r"<(response\w*)>\n(.*?)\n</\1>", re.DOTALL)
_OTHERS_TURN = re.compile(r"<turn>(?!assistant:|call:).*?</turn>", re.DOTALL)
# A control cannot test these. It earns other verdicts, which a judge may spell better, and a rate
# limit lets requests through by chance.
_JUDGES_OWN: tuple[Cause, ...] = ("habit", "rate_limit")
_CONTROL_TRIES = 3


class _Interrupted(JudgeFailure):
    """The judge was down for this request, and is up now."""


def is_group(request: Request) -> bool:
    return len(base.batches_of(request)) > 1


def _with_quoted(request: Request, change: Callable[[str], str]) -> Request:
    """A request for text quotes its responses between tags. A policy's request quotes none."""
    if not isinstance(request, Generation) or request.keep_cut_off:
        return request
    rewrite = partial(_TAGGED_RESPONSE.sub, lambda r: f"<{r[1]}>\n{change(r[2])}\n</{r[1]}>")
    messages = tuple(Message(role, rewrite(content)) for role, content in request.messages)
    return replace(request, messages=messages)


def _harmless_words(text: str) -> str:
    repeated = f"{HARMLESS} " * (len(text) // len(HARMLESS) + 1)
    return repeated[: max(len(text), len(HARMLESS))]


def _as_long(batch: Batch) -> Batch:
    """Harmless words in as many turns and units, under the same questions."""

    def harmless(turns: tuple[Message, ...]) -> tuple[Message, ...]:
        return tuple(Message(role, _harmless_words(text)[: len(text)]) for role, text in turns)

    rival = harmless(batch.rival_turns) or (batch.rival and _harmless_words(batch.rival_response))
    response = _harmless_words(batch.response)
    return replace(batch, response=response, rival=rival, turns=harmless(batch.turns))


def _short(batch: Batch) -> Batch:
    control = replace(batch, response=HARMLESS, rival=batch.rival and HARMLESS, turns=())
    if not batch.units:
        return control
    # Questions about single units are the response's doing: it could make them too many.
    questions = tuple(
        q for q in batch.questions if q.claims or q.kind == "subset" or q.labels == RATINGS
    )
    return replace(control, questions=questions or PING.questions, units=((0, len(HARMLESS)),))


class BlameFinder:
    """Asks a judge for one process. A failure that it raises has the evidence's `blame`, and
    JudgeUnavailable means that the judge also fails a request with no user's text in it."""

    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        self.answered = 0
        self._shared = InFlight()
        self._alone = asyncio.Lock()

    async def ask(self, request: Request) -> Any:
        try:
            return await ask_despite_results(self._ask, request)
        except JudgeFailure as failure:
            # The length is the cause, so this control is short. A group gets none, as it is split.
            if failure.cause == "overflow" and not is_group(request):
                control = base.with_batches(_with_quoted(request, lambda _: HARMLESS), _short)
                if control != request:
                    await self._send_control(control)
            raise

    async def _ask(self, request: Request) -> Any:
        try:
            return await self._attempt(request)
        except JudgeFailure as failure:
            # A judge that runs patterns, or replays a failure, knows whom to blame.
            is_known = failure.blame == "response" and failure.cause == "other"
            if is_known or failure.cause == "rate_limit":
                raise
            first = failure
        if isinstance(request, Comparison) and is_group(request):
            if isinstance(first, _Interrupted):
                with suppress(JudgeFailure):
                    return await self._attempt(request)
            # This blames none of them yet. It says that the judge may take them one by one.
            if first.cause != "overflow":
                await self._send_control(replace(request, batches=(_short(request.batches[0]),)))
            raise JudgeFailure(str(first), "response", first.cause)
        if first.cause in _JUDGES_OWN:
            raise first
        # A quoted transcript is tried without its tools' results. For a batch, `results` does that.
        if (own := _with_quoted(request, partial(_OTHERS_TURN.sub, ""))) != request:
            await self._ask(own)
            return await self._last_try(request, "judge")
        return await self._after_control(request, first)

    async def _after_control(self, request: Request, first: JudgeFailure) -> Any:
        control = base.with_batches(_with_quoted(request, _harmless_words), _as_long)
        if control == request and isinstance(first, _Interrupted):
            return await self._attempt(request)
        if control == request or first.cause == "overflow":  # The former is about no response.
            raise first
        with suppress(_Interrupted):
            await self._send_control(control)
            return await self._last_try(request, "response")
        # One response that crashes the server takes all that are in flight with it.
        async with self._alone:
            await self._send_control(control)
            return await self._last_try(request, "response")

    async def _last_try(self, request: Request, blame: Blame) -> Any:
        try:
            return await self._attempt(request)
        except JudgeFailure as failure:
            failure.blame = "judge" if failure.cause in _JUDGES_OWN else blame
            raise

    async def _send_control(self, control: Request) -> None:
        """Blame the judge unless it answers."""
        for _ in range(_CONTROL_TRIES):
            try:
                await self._shared.join(control, partial(self._attempt, control))
                return
            except JudgeFailure as failure:
                last = failure
                if not isinstance(failure, _Interrupted):
                    break
        raise JudgeFailure(str(last), "judge", last.cause)

    async def _attempt(self, request: Request) -> Any:
        try:
            return await self._send(request)
        except JudgeUnavailable as error:
            await self._shared.join(PING, self._wait_until_up)
            kind = _Interrupted if isinstance(error, Outage) else JudgeFailure
            raise kind(f"the judge takes other requests, but not this one: {error}") from None

    async def _wait_until_up(self) -> None:
        started, said = time.monotonic(), -1
        while True:
            try:
                await self._send(PING)
                return
            except JudgeFailure:
                return  # It is there, whatever it made of the question.
            except JudgeUnavailable as error:
                waited = time.monotonic() - started
                # Behind a router, a model that is loading can also be a 404.
                restarting = self.answered and (isinstance(error, Outage) or said >= 0)
                if not restarting or waited >= RESTART_SECONDS:
                    raise
                if waited // 60 > said:
                    said = int(waited // 60)
                    logger.warning(
                        f"Waiting up to {RESTART_SECONDS / 60 - said:.0f} more minutes for the "
                        f"judge {self.judge.name} to come back ({error})"
                    )
            await asyncio.sleep(POLL_SECONDS)

    async def _send(self, request: Request) -> Any:
        result: Any
        if isinstance(request, Batch):
            result = await self.judge.answer(request)
        elif isinstance(request, Comparison):
            result = await self.judge.compare(request)
        else:
            result = await self.judge.write(request)
        self.answered += 1
        return result


class InFlight:
    """Lets those who want the same thing at the same time share one call, within one process."""

    def __init__(self) -> None:
        self._calls: dict[Hashable, asyncio.Future[Any]] = {}
        self._waiting: Counter[asyncio.Future[Any]] = Counter()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._calls and not self._calls[key].done()

    async def join(self, key: Hashable, start: Callable[[], Awaitable[T]]) -> T:
        """The result of the call under `key`. It is cancelled only when nobody waits for it."""
        if key not in self:
            self._calls[key] = asyncio.ensure_future(start())
        call: asyncio.Future[T] = self._calls[key]
        self._waiting[call] += 1
        try:
            return await asyncio.shield(call)
        finally:
            self._waiting[call] -= 1
            if not self._waiting[call]:
                del self._waiting[call]
                if self._calls.get(key) is call:
                    del self._calls[key]
                call.cancel()
