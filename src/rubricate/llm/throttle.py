"""Decide when a request may go: how many at once, how fast, and when one has fallen behind."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiolimiter import AsyncLimiter

LEAST_PATIENCE = 5.0
_LATE_WITH_NOTHING_TO_COMPARE = 60.0
_ENOUGH_TO_COMPARE = 7
_FIRST_LIMIT = 16


class Throttle:
    """Admits requests up to a limit that grows while the server keeps up and halves when not."""

    def __init__(
        self, most: int, timeout: float, requests: float | None, tokens: float | None, sharers: int
    ) -> None:
        """`requests` and `tokens` are rates per minute. `sharers` processes divide the limits."""
        self.most, self.timeout = max(1, most // sharers), timeout
        self.limit = float(min(self.most, _FIRST_LIMIT))
        self._running = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._slowed_at = float("-inf")
        self._recent: deque[tuple[float, int]] = deque(maxlen=128)
        # Providers enforce a minute's quota over shorter spans, so it goes out a second at a time.
        self._requests = _per_second(requests / sharers) if requests else None
        self._tokens = _per_second(tokens / sharers) if tokens else None

    @asynccontextmanager
    async def place(self, tokens: int, *, urgent: bool) -> AsyncIterator[None]:
        """Wait for a place and hold it. Work under way is `urgent`: it goes before new work."""
        turn = asyncio.get_running_loop().create_future()
        (self._waiting.appendleft if urgent else self._waiting.append)(turn)
        self._admit()
        try:
            await turn
            await _spend(self._requests, 1)
            await _spend(self._tokens, tokens)
            yield
        finally:
            if not turn.cancelled():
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

    async def watch(self, tokens: int, on_late: Callable[[], object]) -> None:
        """Say when a request runs late, and return once sending it again is the quicker way."""
        started = time.monotonic()
        await asyncio.sleep(LEAST_PATIENCE)
        while True:
            elapsed, usual = time.monotonic() - started, self._usual_at_worst(tokens)
            if elapsed > (_LATE_WITH_NOTHING_TO_COMPARE if usual is None else 2 * usual):
                on_late()
            if usual and elapsed > 4 * usual:
                return
            await asyncio.sleep(LEAST_PATIENCE / 5)

    def _usual_at_worst(self, tokens: int) -> float | None:
        """The longest that a request of this size should take, going by the last ones."""
        if len(self._recent) < _ENOUGH_TO_COMPARE:
            return None
        largest = max(size for _, size in self._recent)
        return max(self._recent)[0] * max(1.0, tokens / largest)


def _per_second(per_minute: float) -> AsyncLimiter:
    burst = max(1.0, per_minute / 60)
    return AsyncLimiter(burst, 60 * burst / per_minute)


async def _spend(limiter: AsyncLimiter | None, amount: float) -> None:
    while limiter and amount > 0:
        await limiter.acquire(min(amount, limiter.max_rate))
        amount -= limiter.max_rate
