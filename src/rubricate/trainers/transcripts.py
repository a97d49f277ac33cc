"""Rewards for a framework that hands over chat messages, such as verifiers or ms-swift."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from rubricate import loop
from rubricate.data import to_group
from rubricate.errors import InputError
from rubricate.io import Row
from rubricate.scorer import Scorer
from rubricate.trainers.failures import FailureLimit, neutral, with_imputed
from rubricate.trainers.grader import LOWEST, Grader
from rubricate.trainers.group_buffer import GroupBuffer
from rubricate.trainers.options import Options
from rubricate.trainers.reading import from_messages
from rubricate.trainers.trl.ranks import Ranks
from rubricate.types import Group, Score

QUIET_SECONDS, LONGEST_SECONDS = 60, 600
"""How long a failed rollout waits for its group. Agents finish far apart."""


class TranscriptReward:
    """Always a number: a rollout that the judge failed on gets its group's mean.

    A row is as for `Scorer`, and may say that it is `truncated`, and in which `group` it is.
    """

    def __init__(
        self, scorer: Scorer, *, max_failures: float = 0.2, truncated: str = "lowest"
    ) -> None:
        options = Options.read({"max_failures": max_failures, "truncated": truncated})
        self._grader = Grader(scorer, options)
        self._failure_limit, self._groups = FailureLimit(max_failures), GroupBuffer()

    async def batch(self, rows: Iterable[Row]) -> list[float]:
        """Under torch.distributed every process must call it, as a group can straddle them."""
        ranks = self._ranks
        if ranks.count > 1:
            self._grader.refuse_groups("a process", "one process, or another reward")
        mine = await self._grader.grade([self._read(row, n) for n, row in enumerate(rows, 1)])
        shares = await ranks.gather(mine)
        everyone = [rollout for share in shares for rollout in share]
        self._failure_limit.check(everyone)
        rewards, start = with_imputed(everyone), sum(map(len, shares[: ranks.rank]))
        tie = neutral(rewards) or LOWEST  # For a group that failed as a whole.
        return [tie if reward is None else reward for reward in rewards[start : start + len(mine)]]

    async def one(self, row: Row, *, group_size: int) -> tuple[float, Score]:
        """For a framework that asks about each rollout as it ends. A failure awaits its group."""
        self._grader.refuse_groups("`one`", "`batch`")
        return await asyncio.wrap_future(loop.submit(self._one(self._read(row), group_size)))

    async def _one(self, row: Group, size: int) -> tuple[float, Score]:
        reward = None
        self._groups.enter(row.key, size)
        try:
            [graded] = await self._grader.grade([row])
            reward = graded.reward
        finally:
            self._groups.leave(row.key, reward)
        self._failure_limit.check([graded])
        if reward is None:
            reward = await self._groups.imputed(row.key, size, QUIET_SECONDS, LONGEST_SECONDS)
        return reward, graded.score

    @cached_property
    def _ranks(self) -> Ranks:
        """Made on first use, since a plugin may load before the processes have joined."""
        return Ranks(share=True)

    def _read(self, row: Row, number: int = 1) -> Group:
        group = to_group(row, number)
        if not group.rollouts:
            raise InputError(f"{group.where}: no response: put it in a field named `response`")
        rollout = replace(group.rollout, truncated=bool(row.get("truncated")))
        key = None if row.get("group") is None else str(row["group"])
        rollout = from_messages(rollout, self._grader.reasoning)
        return group.with_rollout(rollout).replace(given_key=key)
