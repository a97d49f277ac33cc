"""Let those who want the same thing at the same time share one call."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class InFlight:
    """Its calls belong to one event loop, and so to one process."""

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
