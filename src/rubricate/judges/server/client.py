"""Get one valid reply from a chat server, or say why there is none."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from rubricate.errors import Blame, JudgeFailure, JudgeUnavailable
from rubricate.judges.base import Usage
from rubricate.judges.server import dialect
from rubricate.judges.server.replicas import Replicas
from rubricate.judges.server.replies import BadReply, Completion, CutOff, Refused, read_completion
from rubricate.judges.server.shortening import PADDING, Shortening, count, prompt_tokens
from rubricate.judges.server.statuses import (
    Overflow,
    RateLimited,
    Rejected,
    TimedOut,
    Transient,
    Unreachable,
)
from rubricate.judges.server.traffic import Gate, Groups

T = TypeVar("T")

ASKS = 4
"""How often one question is put to a server that gives bad replies."""
SENDS = 6
"""How often one request is sent to a server that fails. A rate limit counts as a third."""
TIMEOUTS = 2
_ROOM_TO_THINK = 2048
_MOST_ROOM = 16_384


@dataclass
class Request:
    body: dict[str, Any]
    """Chat parameters as we would like them, with a JSON schema under "schema"."""
    group: int
    """The same for all requests about one prompt, which go to one replica."""
    urgent: bool = False
    on_sent: Callable[[], object] | None = None

    @property
    def characters(self) -> int:
        return sum(len(message["content"]) for message in self.body["messages"])


class Client:
    def __init__(self, replicas: Replicas, gate: Gate, usage: Usage) -> None:
        self.replicas, self.gate, self.usage = replicas, gate, usage
        self._groups = Groups()
        self._shortening = Shortening()
        self._dialect = dialect.FULL
        self._reached = False
        self._understood = False
        self._thinking_room = 0

    async def ask(
        self, body: dict[str, Any], prefix: tuple[int, int], read: Callable[[Completion], T]
    ) -> T:
        """What `read` makes of the first reply that it accepts."""
        group, shared = prefix
        body["prompt_cache_key"] = f"{group:08x}"
        warm, leads = self._groups.join(shared)
        if not leads:
            await warm.wait()
            return await self._ask(Request(body, group, urgent=True), read)
        timers: list[asyncio.TimerHandle] = []

        def release_later() -> None:
            # A first request that hangs must not take its group down with it.
            delay = self.gate.patience(1) / 4
            timers.append(asyncio.get_running_loop().call_later(delay, warm.set))

        try:
            return await self._ask(Request(body, group, on_sent=release_later), read)
        finally:
            warm.set()
            for timer in timers:
                timer.cancel()

    async def _ask(self, request: Request, read: Callable[[Completion], T]) -> T:
        first = request.body
        room, note, refusals = first["max_tokens"] + self._thinking_room, "", 0
        for attempt in range(ASKS):
            messages = dialect.with_note(first["messages"], note) if note else first["messages"]
            request.body = first | {"messages": messages, "max_tokens": room}
            try:
                reply = await self._send(request)
                completion = read_completion(reply)
                await self._check_read_whole(request, reply)
                return _read(completion, read, room)
            except CutOff as error:
                problem: BadReply = error
                if not completion.text:  # All of it went on thinking that cannot be switched off.
                    self._thinking_room = _ROOM_TO_THINK
                room = max(room, min(_MOST_ROOM, max(room * 3, room + self._thinking_room)))
            except Refused as error:
                problem, refusals = error, refusals + 1
            except BadReply as error:
                # At temperature 0 the same words would get the same reply.
                problem, note = error, f"Your last reply was unusable: {error}."
                if schema := first.get("schema"):
                    note += f" {dialect.spelled_out(schema)}"
            except Overflow:
                if room <= first["max_tokens"]:
                    raise
                if attempt and not self._thinking_room:
                    break  # The extra room did not fit, which is not the response's fault.
                problem, room = CutOff("no room is left under the token limit"), first["max_tokens"]
            request.urgent = True
            self.usage.retries += 1
        blame: Blame = "response" if refusals > ASKS / 2 else "judge"
        raise JudgeFailure(f"no usable reply in {attempt + 1} tries: {problem}", blame)

    async def _send(self, request: Request) -> Any:
        """A reply with status 200, through whatever waiting, moving and rewording that takes."""
        spoken, guessed = self._dialect, False
        failures, moves, timeouts = 0.0, 0, 0
        while True:
            if not guessed:
                spoken &= self._dialect
            try:
                reply = await self._post(request, spoken, moves)
            except Rejected as error:
                if named := dialect.without_named(spoken, str(error)):
                    spoken = named
                elif not self._understood and (guess := dialect.plainer(spoken)):
                    spoken, guessed = guess, True
                else:
                    said = str(error).partition("\n")[0]
                    raise JudgeFailure(f"the server rejected the request ({said})") from None
            except Transient as error:
                moves += 1
                failures += 1 / 3 if isinstance(error, RateLimited) else 1
                timeouts += isinstance(error, TimedOut) and error.crowded
                await self._recover(error, failures, timeouts)
            else:
                # Only what worked is kept, so one odd row cannot switch a feature off for all.
                self._dialect &= spoken
                self._understood = True
                return reply
            request.urgent = True
            self.usage.retries += 1

    async def _recover(self, error: Transient, failures: float, timeouts: int) -> None:
        """Wait until sending again makes sense, or raise if it never will."""
        spent = (
            failures >= SENDS or timeouts >= TIMEOUTS or error.wait > max(self.gate.timeout, 120)
        )
        if isinstance(error, Unreachable):
            if not spent and not self.replicas.all_resting():
                return
            # A server that has answered before may be restarting, so it gets the usual tries.
            if spent or not self._reached:
                raise JudgeUnavailable(f"{error}: start the server, or correct --judge") from None
        if spent:
            raise JudgeFailure(f"the judge kept failing: {error}") from None
        if error.crowded:
            self.gate.slow_down()
        if not isinstance(error, TimedOut):
            await asyncio.sleep(max(error.wait, random.uniform(0.1, 0.3) * 2**failures))

    async def _post(self, request: Request, spoken: dialect.Dialect, moves: int) -> Any:
        tokens = request.characters // 4 + request.body["max_tokens"]
        await self.gate.enter(tokens, urgent=request.urgent)
        try:
            if request.on_sent:
                request.on_sent()
            replica = self.replicas.pick(request.group, moves)
            seconds = self.gate.timeout if moves else self.gate.patience(tokens)
            body, started = dialect.request_body(request.body, spoken), time.monotonic()
            self.usage.requests += 1
            try:
                reply = await self.replicas.post(replica, body, seconds)
            except TimedOut as error:
                error.crowded = seconds >= self.gate.timeout
                if len(self.replicas.all) > 1:
                    replica.rest()
                raise
            self._reached = True
            self.gate.answered(time.monotonic() - started, tokens)
        finally:
            self.gate.leave()
        self.usage.input_tokens += prompt_tokens(reply)
        self.usage.output_tokens += count(reply, "usage", "completion_tokens")
        self.usage.cached_tokens += (
            count(reply, "usage", "prompt_tokens_details", "cached_tokens")
            or count(reply, "usage", "prompt_cache_hit_tokens")
            or count(reply, "timings", "cache_n")
        )
        return reply

    async def _check_read_whole(self, request: Request, reply: Any) -> None:
        if not self._shortening.suspect(reply, request.characters):
            return
        padded = {
            "messages": dialect.with_note(request.body["messages"], PADDING),
            "max_tokens": 16,
        }
        try:
            again = await self._send(replace(request, body=request.body | padded, urgent=True))
        except Overflow:
            return  # A server that refuses what is too long does not cut it.
        if self._shortening.was_cut(reply, again):
            raise Overflow(f"the server silently cut the prompt to {prompt_tokens(reply)} tokens")


def _read(completion: Completion, read: Callable[[Completion], T], room: int) -> T:
    try:
        return read(completion)
    except BadReply:
        if completion.cut_off:
            raise CutOff(f"the reply was cut off at the token limit ({room})") from None
        raise
