"""Share work between a trainer's processes, since a group can straddle them."""

import asyncio
import pickle
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from rubricate.types import Sample, Score

T = TypeVar("T")


class Ranks:
    """Every process must make its instances in the same order. Without torch there is one rank."""

    def __init__(self, *, share: bool) -> None:
        self.rank, self.count = 0, 1
        self._distributed: Any = sys.modules.get("torch.distributed") if share else None
        if (found := self._distributed) and found.is_available() and found.is_initialized():
            self.rank, self.count = found.get_rank(), found.get_world_size()
            # We need a CPU channel of our own. Rewards run in a thread that has no GPU assigned,
            # and beside other rewards, whose exchanges may come in another order on another rank.
            self._channel = found.new_group(backend="gloo")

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

    async def grade_whole_groups(
        self, samples: Sequence[Sample], grade: Callable[[Sequence[Sample]], Awaitable[list[Score]]]
    ) -> list[Score]:
        """The scores of this rank's samples. The first rank that has part of a group grades it."""
        if self.count == 1:
            return await grade(samples)
        shares = await self.gather(list(map(_sendable, samples)))
        owner = {s.group: rank for rank in reversed(range(self.count)) for s in shares[rank]}
        mine = [s for share in shares for s in share if owner[s.group] == self.rank]
        graded = list(map(iter, await self.gather(await grade(mine))))
        return [[next(graded[owner[s.group]]) for s in share] for share in shares][self.rank]


def _sendable(sample: Sample) -> Sample:
    """The sample without its tokenizer, or any column that holds a live object."""
    columns = {}
    for name, value in sample.columns.items():
        with suppress(pickle.PicklingError, TypeError, AttributeError):
            pickle.dumps(value)
            columns[name] = value
    rollout = replace(sample.rollout, locate_tokens=None)
    return Sample(sample.task.replace(columns=columns), rollout, sample.group)
