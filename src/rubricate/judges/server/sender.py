"""Get one request through to a server: wait, move to another replica, or reword it."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rubricate.errors import JudgeFailure, JudgeUnavailable
from rubricate.judges.base import Outage, Usage
from rubricate.judges.server.capabilities import Negotiation, ServerCapabilities, request_body
from rubricate.judges.server.customizing import with_fields
from rubricate.judges.server.replicas import Replicas
from rubricate.judges.server.replies import count
from rubricate.judges.server.statuses import (
    Down,
    RateLimited,
    Rejected,
    TimedOut,
    Transient,
    Unreachable,
)
from rubricate.judges.server.traffic import StragglerTimer, Throttle

SENDS = 6
"""How often one request is sent to a server that fails. A rate limit counts as a third."""
TIMEOUTS = 2
SILENCES = 20
"""So many timeouts, while nothing is answered, stop the run."""


@dataclass
class Request:
    body: dict[str, Any]
    """Chat parameters as we would like them, with a JSON schema under "schema"."""
    group: int
    """The same for all requests about one prompt, which go to one replica."""
    on_delay: Callable[[], object]
    """Called when the request fails or runs late."""
    urgent: bool

    @property
    def characters(self) -> int:
        return sum(len(message["content"]) for message in self.body["messages"])


class Sender:
    def __init__(
        self, replicas: Replicas, throttle: Throttle, usage: Usage, extra_body: dict[str, Any]
    ) -> None:
        self.extra_body = extra_body
        self.replicas, self.throttle, self.usage = replicas, throttle, usage
        self.negotiation = Negotiation()
        self._replies = self._silences = 0

    async def send(self, request: Request) -> Any:
        """The JSON of a reply with status 200."""
        capabilities = self.negotiation.capabilities
        rejected: set[ServerCapabilities] = set()
        failures, moves, timeouts, replies = 0.0, 0, 0, self._replies
        while True:
            try:
                reply = await self._post(request, capabilities, moves)
            except Rejected as error:
                rejected.add(capabilities)
                plainer = self.negotiation.after(
                    request.body, rejected, capabilities, error.complaint
                )
                if plainer is None and self.extra_body:
                    raise JudgeUnavailable(
                        f"the server rejected the request, so check --judge-body ({error})"
                    ) from None
                if plainer is None:
                    raise JudgeFailure(f"the server rejected the request ({error})") from None
                capabilities = plainer
            except Transient as error:
                request.on_delay()
                moves += 1
                failures += 1 / 3 if isinstance(error, RateLimited) else 1
                if isinstance(error, TimedOut):
                    timeouts += 1
                    self._silences += replies == self._replies
                await self._recover(error, failures, timeouts)
            else:
                self.negotiation.worked(request.body, capabilities, reply)
                return reply
            request.urgent = True
            self.usage.retries += 1

    async def _recover(self, error: Transient, failures: float, timeouts: int) -> None:
        """Wait until sending again makes sense, or raise if it never will."""
        if isinstance(error, TimedOut) and self._silences >= SILENCES:
            raise JudgeUnavailable(f"the server answers nothing, so check it: {error}") from None
        too_long = error.wait > max(self.throttle.timeout, 120)
        spent = failures >= SENDS or timeouts >= TIMEOUTS or too_long
        if isinstance(error, Unreachable):
            if failures < 2 * len(self.replicas.all) - 1:
                return
            raise Outage(f"{error}: start the server, or correct its address") from None
        if spent and isinstance(error, Down):
            raise Outage(f"the server is down: {error}") from None
        if spent:
            raise JudgeFailure(f"the judge kept failing: {error}") from None
        if not isinstance(error, TimedOut):
            await asyncio.sleep(max(error.wait, random.uniform(0.1, 0.3) * 2**failures))

    async def _post(self, request: Request, capabilities: ServerCapabilities, moves: int) -> Any:
        tokens = request.characters // 4 + request.body.get("max_tokens", 0)
        await self.throttle.enter(tokens, urgent=request.urgent)
        replica, started = self.replicas.pick(request.group, moves), time.monotonic()
        deadline = asyncio.timeout(self.throttle.timeout)
        straggler = StragglerTimer(
            self.throttle, tokens, request.on_delay, None if moves else deadline
        )
        body = with_fields(request_body(request.body, capabilities), self.extra_body)
        self.usage.requests += 1
        try:
            async with deadline:
                reply = await self.replicas.post(replica, body)
            self.throttle.answered(started, tokens)
        except TimeoutError:
            replica.rest()
            if straggler.gave_up:
                raise Transient("the request fell far behind the others") from None
            self.throttle.slow_down(started)
            raise TimedOut(
                f"the request timed out after {self.throttle.timeout:g} s: raise --timeout"
            ) from None
        except Transient as error:
            replica.failures_in_a_row += not isinstance(error, RateLimited)
            if replica.failures_in_a_row >= 3:
                replica.rest()
            if error.crowded and (isinstance(error, RateLimited) or len(self.replicas.all) == 1):
                self.throttle.slow_down(started)
            raise
        finally:
            straggler.stop()
            self.throttle.leave()
        self._replies += 1
        self._silences = replica.failures_in_a_row = 0
        self.usage.input_tokens += count(reply, "usage", "prompt_tokens")
        self.usage.output_tokens += count(reply, "usage", "completion_tokens")
        self.usage.cached_tokens += (
            count(reply, "usage", "prompt_tokens_details", "cached_tokens")
            or count(reply, "usage", "prompt_cache_hit_tokens")
            or count(reply, "timings", "cache_n")
        )
        return reply
