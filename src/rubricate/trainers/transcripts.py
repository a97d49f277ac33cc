"""Rewards for a framework that hands over chat messages, such as verifiers or ms-swift."""

import asyncio
from collections.abc import Iterable
from functools import cached_property, partial

from rubricate import loop
from rubricate.io import Row, to_sample
from rubricate.scorer import Scorer
from rubricate.trainers.grader import Grader, Step, known_mean, with_imputed
from rubricate.trainers.options import Options
from rubricate.trainers.ranks import Ranks
from rubricate.trainers.reading import from_messages
from rubricate.trainers.singles import Place, Singles
from rubricate.types import LOWEST, Score

QUIET_SECONDS, LONGEST_SECONDS = 60, 600
"""How long a failed rollout waits for its group. Agents finish far apart."""


class TranscriptReward:
    """Its rewards are always numbers: a rollout that the judge failed on gets its group's mean.

    A row is as for `Scorer`, and may say that it is `truncated`, and in which `group` it is.
    """

    def __init__(
        self, scorer: Scorer, *, max_failures: float = 0.2, truncated: str = "lowest"
    ) -> None:
        options = Options.read({"max_failures": max_failures, "truncated": truncated})
        self._singles = Singles(Grader(scorer, options))
        self._singles.grader.refuse_passing("TranscriptReward")
        self._sample = partial(to_sample, reasoning=scorer.reasoning, cut=from_messages)

    async def batch(self, rows: Iterable[Row]) -> list[float]:
        """Under torch.distributed every process must call it, as a group can straddle them."""
        samples = [self._sample(row, number) for number, row in enumerate(rows, 1)]
        _, everyone, own = await self._ranks.grade(self._singles.grader, samples, Step())
        self._singles.monitor.check(everyone)
        rewards = with_imputed(everyone)
        tie = known_mean(rewards) or LOWEST  # A group that failed as a whole gets this.
        return [tie if reward is None else reward for reward in rewards[own]]

    async def one(self, row: Row, *, group_size: int) -> tuple[float, Score]:
        """For a framework that asks about each rollout as it ends. It may wait for the group."""
        place = Place(group_size, quiet_seconds=QUIET_SECONDS, longest_seconds=LONGEST_SECONDS)
        reward = self._singles.reward(self._sample(row), place)
        return await asyncio.wrap_future(loop.submit(reward))

    @cached_property
    def _ranks(self) -> Ranks:
        """It is made on first use, since a plugin may load before the processes have joined."""
        return Ranks(share=True)
