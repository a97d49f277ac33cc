"""Decide when a request may go: how many at once, how fast, and who in a group goes first."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from aiolimiter import AsyncLimiter

LEAST_PATIENCE = 5.0
_LATE_WITH_NOTHING_TO_COMPARE = 60.0
_ENOUGH_TO_COMPARE = 7
_FIRST_LIMIT = 16
_WARM_GROUPS = 4096


class Throttle:
    """Admits requests up to a limit that grows while the server keeps up and halves when not."""

    def __init__(
        self,
        most: int,
        timeout: float,
        requests_per_minute: float | None,
        tokens_per_minute: float | None,
    ) -> None:
        self.most, self.timeout = most, timeout
        self.limit = float(min(most, _FIRST_LIMIT))
        self._running = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._slowed_at = float("-inf")
        self._recent: deque[tuple[float, int]] = deque(maxlen=128)
        # Providers enforce a minute's quota over shorter spans, so it goes out a second at a time.
        self._requests = _per_second(requests_per_minute)
        self._tokens = _per_second(tokens_per_minute)

    async def enter(self, tokens: int, *, urgent: bool) -> None:
        """Wait for a place. Work that is under way is `urgent`: it goes before new work."""
        if self._running < int(self.limit) and not self._waiting:
            self._running += 1
        else:
            turn = asyncio.get_running_loop().create_future()
            (self._waiting.appendleft if urgent else self._waiting.append)(turn)
            self._admit()
            try:
                await turn
            except asyncio.CancelledError:
                if not turn.cancelled():
                    self.leave()
                raise
        try:
            await _spend(self._requests, 1)
            await _spend(self._tokens, tokens)
        except asyncio.CancelledError:
            self.leave()
            raise

    def leave(self) -> None:
        self._running -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self._running < int(self.limit):
            turn = self._waiting.popleft()
            if not turn.done():
                self._running += 1
                turn.set_result(None)

    def answered(self, started: float, tokens: int) -> None:
        seconds = time.monotonic() - started
        self._recent.append((seconds, tokens))
        if seconds > self.timeout / 2:
            self.slow_down(started)  # The server queues what it cannot run, and the deadline nears.
        elif seconds < self.timeout / 4:
            just_slowed = started - self._slowed_at < max(1.0, 4 * seconds)
            self.limit = min(self.most, self.limit + (1 / self.limit if just_slowed else 1))

    def slow_down(self, started: float) -> None:
        # Requests that were already out when the limit fell say nothing about the new limit.
        if started > self._slowed_at:
            self._slowed_at = time.monotonic()
            self.limit = max(1.0, self.limit / 2)

    def usual_at_worst(self, tokens: int) -> float | None:
        """The longest that a request of this size should take, going by the last ones."""
        if len(self._recent) < _ENOUGH_TO_COMPARE:
            return None
        largest = max(size for _, size in self._recent)
        return max(self._recent)[0] * max(1.0, tokens / largest)


class StragglerTimer:
    """Tells when a request runs late, and ends it when sending it again is the quicker way."""

    def __init__(
        self,
        throttle: Throttle,
        tokens: int,
        on_late: Callable[[], object],
        deadline: asyncio.Timeout | None,
    ) -> None:
        self.gave_up = False
        self._throttle, self._tokens, self._on_late, self._deadline = (
            throttle,
            tokens,
            on_late,
            deadline,
        )
        self._loop = asyncio.get_running_loop()
        self._started = self._loop.time()
        self._timer = self._loop.call_later(LEAST_PATIENCE, self._look)

    def _look(self) -> None:
        elapsed, usual = (
            self._loop.time() - self._started,
            self._throttle.usual_at_worst(self._tokens),
        )
        if elapsed > (_LATE_WITH_NOTHING_TO_COMPARE if usual is None else 2 * usual):
            self._on_late()
        if self._deadline and not self._deadline.expired() and usual and elapsed > 4 * usual:
            self.gave_up = True
            self._deadline.reschedule(0)
        else:
            self._timer = self._loop.call_later(LEAST_PATIENCE / 5, self._look)

    def stop(self) -> None:
        self._timer.cancel()


def _per_second(per_minute: float | None) -> AsyncLimiter | None:
    if per_minute is None:
        return None
    burst = max(1.0, per_minute / 60)
    return AsyncLimiter(burst, 60 * burst / per_minute)


async def _spend(limiter: AsyncLimiter | None, amount: float) -> None:
    while limiter and amount > 0:
        await limiter.acquire(min(amount, limiter.max_rate))
        amount -= limiter.max_rate


@dataclass
class SharedPrefix:
    """Requests that share a prefix. Sent together, each would read it anew on most servers."""

    warm: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once the first has put the prefix in the server's cache."""
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    """For servers whose cache serves one request at a time."""


class SharedPrefixes:
    def __init__(self) -> None:
        self._recent: dict[int, SharedPrefix] = {}

    def join(self, prefix: int) -> tuple[SharedPrefix, bool]:
        """The group, and whether the caller is its first."""
        if group := self._recent.get(prefix):
            return group, False
        if len(self._recent) >= _WARM_GROUPS:
            del self._recent[next(iter(self._recent))]
        group = self._recent[prefix] = SharedPrefix()
        return group, True
