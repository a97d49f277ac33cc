"""A worker's line to the job's GroupCoordinator. Use it on the judges' loop."""

import asyncio
import sys
from typing import Any

from rubricate.trainers.options import Options
from rubricate.trainers.verl.coordinator import ACTOR_NAME, GroupCoordinator


class CoordinatorLink:
    """The GroupCoordinator is a Ray actor, or without Ray an object in this process."""

    def __init__(self, options: Options) -> None:
        ray = sys.modules.get("ray")
        self._remote = bool(ray and ray.is_initialized())
        self._coordinator: Any
        if ray and self._remote:
            actor = ray.remote(num_cpus=0, max_concurrency=1_000_000)(GroupCoordinator)
            named = actor.options(name=ACTOR_NAME, get_if_exists=True)
            self._coordinator = named.remote(options, latches=True)
        else:
            self._coordinator = GroupCoordinator(options, latches=False)
        self._queued: list[tuple[str, tuple[Any, ...]]] = []
        self._sending: asyncio.Task[Any] | None = None

    async def ask(self, name: str, *arguments: Any) -> Any:
        method = getattr(self._coordinator, name)
        return await (method.remote if self._remote else method)(*arguments)

    async def tell(self, name: str, *arguments: Any) -> None:
        """Calls that come together travel together: one to an actor costs more than a score."""
        if not self._remote:
            await self.ask(name, *arguments)
            return
        if self._sending is None:
            self._sending = asyncio.create_task(self._send())
        place = len(self._queued)
        self._queued.append((name, arguments))
        if error := (await asyncio.shield(self._sending))[place]:
            raise error

    async def _send(self) -> Any:
        calls, self._queued, self._sending = self._queued, [], None
        return await self.ask("each", calls)
