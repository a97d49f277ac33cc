"""Decide when a request may go: how many at once, how fast, and who in a group goes first."""

import asyncio
import time
from collections import deque

from aiolimiter import AsyncLimiter

LEAST_PATIENCE = 5.0
_FIRST_LIMIT = 16
_WARM_GROUPS = 4096


class Gate:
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
        self._slowed_at = 0.0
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

    def answered(self, seconds: float, tokens: int) -> None:
        self._recent.append((seconds, tokens))
        if seconds > self.timeout / 2:
            self.slow_down()  # The server queues what it cannot run, and the deadline nears.
        elif seconds < self.timeout / 4:
            just_slowed = time.monotonic() - self._slowed_at < 1
            self.limit = min(self.most, self.limit + (1 / self.limit if just_slowed else 1))

    def slow_down(self) -> None:
        # One burst of rejections is one signal.
        if time.monotonic() - self._slowed_at > 0.25:
            self._slowed_at = time.monotonic()
            self.limit = max(1.0, self.limit / 2)

    def patience(self, tokens: int) -> float:
        """When a request is so far behind its peers that sending it again is the quicker way."""
        if len(self._recent) < 8:
            return self.timeout
        slowest = max(self._recent)[0]
        largest = max(size for _, size in self._recent) if tokens > self._recent[-1][1] else tokens
        return min(self.timeout, max(LEAST_PATIENCE, 4 * slowest * max(1.0, tokens / largest)))


def _per_second(per_minute: float | None) -> AsyncLimiter | None:
    if per_minute is None:
        return None
    burst = max(1.0, per_minute / 60)
    return AsyncLimiter(burst, 60 * burst / per_minute)


async def _spend(limiter: AsyncLimiter | None, amount: float) -> None:
    while limiter and amount > 0:
        await limiter.acquire(min(amount, limiter.max_rate))
        amount -= limiter.max_rate


class Groups:
    """Holds a cold group back until its first request has put their prefix in the server's cache.

    Requests that arrive together would each read the prefix anew on most servers.
    """

    def __init__(self) -> None:
        self._warm: dict[int, asyncio.Event] = {}

    def join(self, group: int) -> tuple[asyncio.Event, bool]:
        """The event that is set once the group is warm, and whether the caller must set it."""
        if warm := self._warm.get(group):
            return warm, False
        if len(self._warm) >= _WARM_GROUPS:
            del self._warm[next(iter(self._warm))]
        warm = self._warm[group] = asyncio.Event()
        return warm, True
