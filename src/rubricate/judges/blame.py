"""Find out whose fault a failure is, from what else the judge answers and not from its wording.

A failure that is blamed on the judge gets the group's mean in training, which is a raise for a bad
response. So the judge is sent a control: the same request about a harmless response. If it answers
that and fails the real one again, the response is to blame.
"""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from rubricate.errors import JudgeFailure, JudgeUnavailable, logger
from rubricate.judges.base import RATINGS, Batch, Claim, Comparison, Judge, Question, Request
from rubricate.llm.chat import Outage
from rubricate.types import Message

T = TypeVar("T")

RESTART_SECONDS = 900.0
POLL_SECONDS = 2.0
HARMLESS = "I would have to look that up."

# Without a claim, a literal judge would answer without trying its model.
_PING_QUESTION = Question("yes_no", "Check: Is polite.", (Claim("Is polite."),))
_PING = Batch((Message("user", "Hello."),), HARMLESS, (_PING_QUESTION,))
_TAGGED_RESPONSE = re.compile(r"<(response\w*)>\n.*?\n</\1>", re.DOTALL)
_CONTROL_TRIES = 3


class _Interrupted(JudgeFailure):
    """The judge was down for this request, and is up now."""


def control_for(request: Request) -> Request | None:
    """The request with nothing left of the response. None if it is about no response."""
    if isinstance(request, Batch):
        return _harmless(request)
    if isinstance(request, Comparison):
        return replace(request, batches=tuple(map(_harmless, request.batches)))
    messages = tuple(
        Message(m.role, _TAGGED_RESPONSE.sub(rf"<\1>\n{HARMLESS}\n</\1>", m.content))
        for m in request.messages
    )
    if messages == request.messages or request.keep_cut_off:
        return None
    return replace(request, messages=messages, max_tokens=min(request.max_tokens, 2048))


def _harmless(batch: Batch) -> Batch:
    rival = None if batch.rival is None else HARMLESS
    control = replace(batch, response=HARMLESS, rival=rival, turns=())
    if not batch.units:
        return control
    # Questions about single units are the response's doing: it could make them too many.
    questions = tuple(
        q for q in batch.questions if q.claims or q.kind == "subset" or q.labels == RATINGS
    )
    return replace(control, questions=questions or _PING.questions, units=((0, len(HARMLESS)),))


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
            return await self._attempt(request)
        except JudgeFailure as failure:
            testable = isinstance(failure, _Interrupted) or control_for(request)
            if failure.blame == "response" or not testable:
                raise
        try:
            return await self._after_control(request)
        except _Interrupted:
            # One response that crashes the server takes all that are in flight with it.
            async with self._alone:
                return await self._after_control(request)

    async def answers_control(self, request: Request) -> bool:
        try:
            return await self._send_control(request)
        except JudgeFailure:
            return False

    async def _after_control(self, request: Request) -> Any:
        controlled = await self._send_control(request)
        try:
            return await self._attempt(request)
        except JudgeFailure as failure:
            if controlled:
                failure.blame = "response"
            raise

    async def _send_control(self, request: Request) -> bool:
        """Return False if the request has no control. A group's rollouts share one control."""
        if (control := control_for(request)) is None:
            return False
        for _ in range(_CONTROL_TRIES):
            try:
                await self._shared.join(control, partial(self._attempt, control))
                return True
            except JudgeFailure as failure:
                last = failure
                if not isinstance(failure, _Interrupted):
                    break
        raise JudgeFailure(str(last), "judge", last.cause)

    async def _attempt(self, request: Request) -> Any:
        try:
            return await self._send(request)
        except JudgeUnavailable as error:
            await self._shared.join(_PING, self._wait_until_up)
            kind = _Interrupted if isinstance(error, Outage) else JudgeFailure
            raise kind(f"the judge takes other requests, but not this one: {error}") from None

    async def _wait_until_up(self) -> None:
        started, said = time.monotonic(), -1
        while True:
            try:
                await self._send(_PING)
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
