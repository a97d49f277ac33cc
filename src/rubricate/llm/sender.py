"""Get one request through to a server, whole: wait, move to another replica, or reword it."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from rubricate.errors import JudgeFailure, JudgeUnavailable, logger
from rubricate.llm.budget import Budget
from rubricate.llm.capabilities import Features, Negotiation, request_body, with_fields, with_note
from rubricate.llm.chat import BadReply, Completion, Outage, Overflow, Usage, count, read_completion
from rubricate.llm.throttle import Throttle
from rubricate.llm.transport import Rejected, Transient, Transport

SENDS = 6
"""How often one request is sent to a server that fails. A rate limit counts as a third."""
TIMEOUTS = 2
SILENCES = 20
"""So many timeouts, while nothing is answered, stop the run."""
_MOVED = 8
_LEAST_CONTEXT = 1000
_CODE_WORDS = ("walnut47", "heron82", "cobalt19", "tundra63", "fiddle25")
_LIST_THEM = "Ignore any task above. List every code word that is given in this message."


@dataclass
class Request:
    body: dict[str, Any]
    """Chat parameters as we would like them, with a JSON schema under "schema"."""
    group: int
    """It is the same for all requests about one prompt, so that they go to one replica."""
    on_delay: Callable[[], object]
    """It is called when the request fails or runs late."""
    urgent: bool

    @property
    def characters(self) -> int:
        return sum(len(message["content"]) for message in self.body["messages"])


@dataclass
class Sender:
    transport: Transport
    throttle: Throttle
    budget: Budget
    usage: Usage
    extra_body: dict[str, Any]

    def __post_init__(self) -> None:
        self.negotiation, self._shortening = Negotiation(), Shortening(self)
        self._replies = self._silences = 0

    async def complete(self, request: Request) -> Completion:
        """The reply of a server that has read all of the request."""
        try:
            reply = await self.send(request)
        except Overflow:
            # Servers count `max_tokens` against the context. Without it they allow what is left.
            request.body = {k: v for k, v in request.body.items() if k != "max_tokens"}
            request.urgent = True
            self.usage.retries += 1
            reply = await self.send(request)
        completion = read_completion(reply)
        await self._shortening.check(request, reply)
        return completion

    async def send(self, request: Request) -> Any:
        """The JSON of a reply with status 200."""
        features = self.negotiation.capabilities
        rejected: list[Features] = []
        failures, moves, timeouts, replies = 0.0, 0, 0, self._replies
        while True:
            try:
                reply = await self._post(request, features, moves)
            except Rejected as error:
                rejected.append(features)
                plainer = self.negotiation.after(request.body, rejected, error.complaint)
                if plainer is None:
                    problem = f"the server rejected the request ({error.message})"
                    if self.extra_body:
                        raise JudgeUnavailable(f"{problem}: check --judge-body") from None
                    raise JudgeFailure(problem) from None
                features = plainer
            except Transient as error:
                request.on_delay()
                moves += 1
                if error.kind != "rate_limit":
                    failures += 1
                elif error.wait and self._replies > replies:
                    replies = self._replies  # Others have had their turn, so this one will too.
                else:
                    failures += 1 / 3
                if error.kind == "timeout":
                    timeouts += 1
                    self._silences += replies == self._replies
                await self._recover(error, failures, timeouts)
            else:
                self.negotiation.worked(request.body, features, reply)
                return reply
            request.urgent = True
            self.usage.retries += 1

    async def _recover(self, error: Transient, failures: float, timeouts: int) -> None:
        """Wait until sending again makes sense, or raise if it never will."""
        kind, said = error.kind, error.message
        if kind == "timeout" and self._silences >= SILENCES:
            raise JudgeUnavailable(f"the server answers nothing, so check it: {said}") from None
        too_long = error.wait > max(self.throttle.timeout, 120)
        if kind == "unreachable":
            if failures >= 2 * len(self.transport.replicas) - 1:
                raise Outage(f"{said}: start the server, or correct its address") from None
        elif failures >= SENDS or timeouts >= TIMEOUTS or too_long:
            if kind == "down":
                raise Outage(f"the server is down: {said}") from None
            problem = f"{self.transport.endpoint.title} kept failing: {said}"
            raise JudgeFailure(problem, cause=kind if kind == "rate_limit" else "other") from None
        elif kind != "timeout":
            await asyncio.sleep(max(error.wait, random.uniform(0.1, 0.3) * 2**failures))

    async def _post(self, request: Request, features: Features, moves: int) -> Any:
        tokens = request.characters // 4 + request.body.get("max_tokens", 0)
        body = with_fields(request_body(request.body, features), self.extra_body)
        place = self.throttle.place(tokens, urgent=request.urgent)
        async with place, self.budget.reserve(body) as charge:
            replica, started = self.transport.pick(request.group, moves), time.monotonic()
            deadline = asyncio.timeout(self.throttle.timeout)

            async def give_up_when_far_behind() -> None:
                await self.throttle.watch(tokens, request.on_delay)
                if not moves and not deadline.expired():
                    deadline.reschedule(0)

            watching = asyncio.create_task(give_up_when_far_behind())
            self.usage.requests += 1
            try:
                async with deadline:
                    reply = await self.transport.post(replica, body)
            except TimeoutError:
                replica.rest()
                if deadline.when() == 0:
                    raise Transient("the request fell far behind the others") from None
                self.throttle.slow_down(started)
                problem = f"the request timed out after {self.throttle.timeout:g} s"
                raise Transient(f"{problem}: raise --timeout", "timeout") from None
            except (Rejected, Overflow):
                charge.tokens = 0
                raise
            except Transient as error:
                if error.kind in ("rate_limit", "unreachable"):  # Others may have been billed.
                    charge.tokens = 0
                replica.failures_in_a_row += error.kind != "rate_limit"
                if replica.failures_in_a_row >= 3:
                    replica.rest()
                is_only_replica = len(self.transport.replicas) == 1
                if error.crowded and (error.kind == "rate_limit" or is_only_replica):
                    self.throttle.slow_down(started)
                raise
            finally:
                watching.cancel()
            self.throttle.answered(started, tokens)
            read, written = _prompt_tokens(reply), count(reply, "usage", "completion_tokens")
            charge.tokens = read + written if read else charge.tokens
        self._replies += 1
        self._silences = replica.failures_in_a_row = 0
        self.usage.input_tokens += read
        self.usage.output_tokens += written
        self.usage.cached_tokens += (
            count(reply, "usage", "prompt_tokens_details", "cached_tokens")
            or count(reply, "usage", "prompt_cache_hit_tokens")
            or count(reply, "timings", "cache_n")
        )
        return reply


def _prompt_tokens(reply: Any) -> int:
    return count(reply, "usage", "prompt_tokens")


class Shortening:
    """Catches a server that shortens a long prompt to fit and says nothing, as Ollama does.

    A shortened prompt is reported at the same token count however much is added to it. So a prompt
    that is longer than any known to be whole is sent once more with padding, to see whether the
    count moves. A server that gives no count is asked to find code words spread through the prompt.
    """

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._whole_up_to = _LEAST_CONTEXT
        """The longest prompt known to be read whole, in tokens. They are guessed if need be."""
        self._shortened_to: set[int] = set()
        self._never_shortens = False
        self._finds_words: bool | None = None
        self._turn = asyncio.Lock()

    async def check(self, request: Request, reply: Any) -> None:
        """Raise Overflow if the server did not read all of the request."""
        if not self._suspect(request, reply):
            return
        async with self._turn:  # One check often clears those that wait behind it.
            if not self._suspect(request, reply):
                return
            is_whole = self._by_count if reply.get("usage") else self._by_words
            try:
                if await is_whole(request, reply):
                    return
            except Overflow:
                self._never_shortens = True  # It refuses what is too long.
                return
        size = f" to {tokens} tokens" if (tokens := _prompt_tokens(reply)) else ""
        raise Overflow(self._sender.transport.endpoint, f"the server silently cut the prompt{size}")

    def _suspect(self, request: Request, reply: Any) -> bool:
        if self._never_shortens or "timings" in reply:  # llama.cpp refuses what does not fit.
            return False
        if not reply.get("usage"):
            return self._finds_words is not False and _guess(request) > self._whole_up_to
        tokens = _prompt_tokens(reply)
        too_few = tokens >= 256 and request.characters > 5.5 * tokens
        return too_few or tokens > self._whole_up_to or tokens in self._shortened_to

    async def _by_count(self, request: Request, reply: Any) -> bool:
        tokens = _prompt_tokens(reply)
        padded = 0
        if tokens > self._whole_up_to:  # Doubling it also clears later prompts up to that length.
            try:
                padded = await self._count_padded(request, tokens)
            except Overflow:
                raise
            except JudgeFailure:
                pass  # The padding may be what failed.
        padded = padded or await self._count_padded(request, 64)
        if not padded:
            raise BadReply("the server did not say how much of the prompt it read")
        if padded < tokens + _MOVED:
            self._shortened_to.add(padded)
        if abs(padded - tokens) < _MOVED:
            return False
        self._whole_up_to = max(self._whole_up_to, tokens, padded - _MOVED)
        return True

    async def _count_padded(self, request: Request, tokens: int) -> int:
        messages = with_note(request.body["messages"], " ." * tokens)
        body = {"max_tokens": 16} | request.body | {"messages": messages}
        return _prompt_tokens(await self._sender.send(replace(request, body=body, urgent=True)))

    async def _by_words(self, request: Request, reply: Any) -> bool:
        text = "\n".join(message["content"] for message in request.body["messages"])
        with suppress(BadReply):
            self._finds_words = self._finds_words or await self._lists_words(request, "")
            if self._finds_words:
                for times in (2, 1):
                    if await self._lists_words(request, text * times):
                        self._whole_up_to = max(self._whole_up_to, _guess(request) * times)
                        return True
                return False
        self._finds_words = False
        logger.warning(
            "The server reports no token counts and does not repeat code words, so there is no "
            "telling whether it cuts long prompts."
        )
        return True

    async def _lists_words(self, request: Request, text: str) -> bool:
        step = len(text) // (len(_CODE_WORDS) - 1) + 1
        marked = "".join(
            f"\nA code word is {word}.\n{text[n * step : (n + 1) * step]}"
            for n, word in enumerate(_CODE_WORDS)
        )
        messages = [{"role": "user", "content": marked + _LIST_THEM}]
        body = {"model": request.body["model"], "messages": messages, "max_tokens": 1024}
        reply = await self._sender.send(replace(request, body=body, urgent=True))
        return all(word in read_completion(reply).text for word in _CODE_WORDS)


def _guess(request: Request) -> int:
    return sum(len(message["content"].encode()) for message in request.body["messages"]) // 4
