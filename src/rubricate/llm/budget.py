"""What all the judges of one command or run share: their limits, and a cap on their tokens."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import orjson

from rubricate.errors import CapReached, InputError
from rubricate.loop import per_process

_UNLIMITED_REPLY = 16_384
"""What is set aside for a reply that has no token limit."""


@dataclass
class Charge:
    """A request's tokens. They stay at the most that it could use until the sender knows better."""

    tokens: int


class Budget:
    """Lets a request go only if the cap would hold even were every request out to use its most."""

    def __init__(self, cap: int | None = None, processes: int = 1) -> None:
        """Each of the `processes` that have a copy gets an equal part of the cap and the limits."""
        if cap is not None and not (isinstance(cap, int | float) and cap >= 0):
            raise InputError("`max_judge_tokens` must be a number of tokens")
        self.cap, self.processes = cap and int(cap // processes), processes
        self._spent = self._reserved = 0
        self._is_reached = False

    @per_process
    def throttles(self) -> dict[Hashable, Any]:
        """One `Throttle` for each model on a server, however many judges ask it."""
        return {}

    @per_process
    def _settled(self) -> asyncio.Event:
        return asyncio.Event()

    @asynccontextmanager
    async def reserve(self, body: dict[str, Any]) -> AsyncIterator[Charge]:
        """Wait until the request fits, or raise CapReached if it never will."""
        most = 0 if self.cap is None else _most_tokens(body)
        while self.cap is not None and self._spent + self._reserved + most > self.cap:
            # Requests that are out finish first, so that no answer is paid for and then dropped.
            if not self._reserved:
                self._is_reached = True
                break
            self._settled.clear()
            await self._settled.wait()
        if self._is_reached:
            raise CapReached(
                f"stopped after {self._spent:,} judge tokens, since the next request could pass "
                f"this process's cap of {self.cap:,} (--max-judge-tokens). Cached answers and "
                "checkpoints are kept: run it again, or resume it, to go on"
            )
        charge = Charge(most)
        self._reserved += most
        try:
            yield charge
        finally:
            self._reserved, self._spent = self._reserved - most, self._spent + charge.tokens
            self._settled.set()


def _most_tokens(body: dict[str, Any]) -> int:
    """No tokenizer makes more tokens than bytes. The JSON's own bytes cover the chat template."""
    reply = body.get("max_completion_tokens") or body.get("max_tokens") or _UNLIMITED_REPLY
    return len(orjson.dumps(body)) + int(reply)
