"""Share work between a trainer's processes, since a group can straddle them."""

import asyncio
import pickle
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, TypeVar

from rubricate.errors import CapReached
from rubricate.trainers.grader import Grader, Step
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

    async def gather(self, mine: T) -> list[T]:
        """Each rank's value, in rank order."""
        everyone = [mine] * self.count
        if self.count > 1:
            gather = self._distributed.all_gather_object
            await asyncio.to_thread(gather, everyone, mine, group=self._channel)
        return everyone

    async def grade(
        self, grader: Grader, samples: Sequence[Sample], step: Step
    ) -> tuple[list[Score], list[Score], slice]:
        """This rank's scores, every rank's in portable form, and this rank's part of those."""
        step = step._replace(size=len(samples) * self.count)

        async def grade(own: Sequence[Sample]) -> list[Score]:
            """If one rank reaches its cap then all stop, so that they can save a checkpoint."""
            try:
                scores, stop = await grader.grade(own, step), None
            except CapReached as error:
                stop = error
            for reached in filter(None, await self.gather(stop)):
                raise reached
            return scores

        scorers = (route.scorer_at(step) for route in grader.routes.values())
        if self.count > 1 and any(scorer.needs_group for scorer in scorers):
            # The first rank that has part of a group grades all of it.
            sent = [s.replace(task=s.task.replace(columns=picklable(s.columns))) for s in samples]
            shares = await self.gather(sent)
            owner = {s.group: rank for rank in reversed(range(self.count)) for s in shares[rank]}
            owned = [s for share in shares for s in share if owner[s.group] == self.rank]
            graded = list(map(iter, await self.gather(await grade(owned))))
            mine = [[next(graded[owner[s.group]]) for s in share] for share in shares][self.rank]
        else:
            mine = await grade(samples)
        scores = await self.gather(list(map(grader.portable, mine)))
        start = sum(map(len, scores[: self.rank]))
        return mine, list(chain(*scores)), slice(start, start + len(mine))


def picklable(columns: Mapping[str, Any]) -> dict[str, Any]:
    """The columns without any that holds a live object, such as a connection or a lock."""
    kept = {}
    for name, value in columns.items():
        with suppress(pickle.PicklingError, TypeError, AttributeError, RuntimeError):
            pickle.dumps(value)
            kept[name] = value
    return kept
