"""Share results between a trainer's processes, since a group can straddle them."""

import asyncio
import sys
from typing import Any, TypeVar

T = TypeVar("T")


class Ranks:
    """Every process must make its instances in the same order. Without torch there is one rank."""

    def __init__(self, *, share: bool) -> None:
        self._distributed: Any = sys.modules.get("torch.distributed")
        self.rank, self.count = 0, 1
        if share and self._distributed and self._distributed.is_available():
            self._join()

    def _join(self) -> None:
        if self._distributed.is_initialized():
            self.rank, self.count = self._distributed.get_rank(), self._distributed.get_world_size()
            # A CPU channel of our own: rewards run in a thread that has no GPU assigned, and
            # beside other rewards, whose exchanges may come in another order on another rank.
            self._channel = self._distributed.new_group(backend="gloo")

    def own(self, size: int) -> slice:
        """This rank's part of a batch, of which TRL gives each rank `size` rollouts."""
        return slice(self.rank * size, (self.rank + 1) * size)

    async def gather(self, mine: T) -> list[T]:
        """Each rank's value, in rank order."""
        everyone = [mine] * self.count
        if self.count > 1:
            gather = self._distributed.all_gather_object
            await asyncio.to_thread(gather, everyone, mine, group=self._channel)
        return everyone
