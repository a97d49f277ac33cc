"""Rewards for a framework that hands over chat messages, such as verifiers or ms-swift."""

import asyncio
from collections.abc import Iterable
from functools import cached_property

from rubricate import loop
from rubricate.io import Row, to_sample
from rubricate.scorer import Scorer
from rubricate.trainers.grader import Grader, neutral, with_imputed
from rubricate.trainers.monitor import FailureLimit
from rubricate.trainers.options import Options
from rubricate.trainers.ranks import Ranks
from rubricate.trainers.reading import from_messages
from rubricate.trainers.singles import Place, Singles
from rubricate.types import LOWEST, Sample, Score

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
        self._grader, self._failures = Grader(scorer, options), FailureLimit(max_failures)
        self._singles = Singles(self._grader, lambda score, _: self._failures.check([score]))

    async def batch(self, rows: Iterable[Row]) -> list[float]:
        """Under torch.distributed every process must call it, as a group can straddle them."""
        grader, ranks = self._grader, self._ranks
        samples = [self._sample(row, number) for number, row in enumerate(rows, 1)]
        if grader.scorer.needs_group:
            mine = await ranks.grade_whole_groups(samples, grader.grade)
        else:
            mine = await grader.grade(samples)
        shares = await ranks.gather(list(map(grader.portable, mine)))
        everyone = [score for share in shares for score in share]
        self._failures.check(everyone)
        rewards, start = with_imputed(everyone), sum(map(len, shares[: ranks.rank]))
        tie = neutral(rewards) or LOWEST  # A group that failed as a whole gets this.
        return [tie if reward is None else reward for reward in rewards[start : start + len(mine)]]

    async def one(self, row: Row, *, group_size: int) -> tuple[float, Score]:
        """For a framework that asks about each rollout as it ends. It may wait for the group."""
        place = Place(group_size, quiet_seconds=QUIET_SECONDS, longest_seconds=LONGEST_SECONDS)
        reward = self._singles.reward(self._sample(row), place)
        return await asyncio.wrap_future(loop.submit(reward))

    @cached_property
    def _ranks(self) -> Ranks:
        """It is made on first use, since a plugin may load before the processes have joined."""
        return Ranks(share=True)

    def _sample(self, row: Row, number: int = 1) -> Sample:
        return to_sample(row, number, reasoning=self._grader.scorer.reasoning, cut=from_messages)
