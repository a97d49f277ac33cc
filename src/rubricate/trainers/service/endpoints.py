"""What each endpoint replies. Nothing here knows of HTTP."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import fmean
from time import monotonic
from typing import Any

from rubricate import loop
from rubricate.scorer import Scorer
from rubricate.trainers import credit, monitor
from rubricate.trainers.failures import FailureLimit, with_imputed
from rubricate.trainers.grader import GradedRollout, Grader
from rubricate.trainers.group_buffer import GroupBuffer
from rubricate.trainers.options import Options
from rubricate.trainers.service.metrics import Metrics
from rubricate.trainers.service.requests import Reader
from rubricate.types import Group

REPLY_FORMAT = 1
READERS = 32
OPENRLHF_SECONDS, SLIME_SECONDS = 170, 110
"""Their clients give up after 180 and 120."""
QUIET_SECONDS, LONGEST_SECONDS = 2, 30
"""How long a failed rollout waits for its group."""
TOO_LATE = "the judge did not answer before the trainer would have given up"


class Service:
    def __init__(
        self, scorer: Scorer, *, max_failures: float = 0.2, end_tokens: Sequence[str] = ()
    ) -> None:
        self._grader = Grader(scorer, Options.read({"max_failures": max_failures}))
        self._reader = Reader(scorer.reasoning, end_tokens)
        self._failure_limit, self._groups = FailureLimit(max_failures), GroupBuffer()
        self._threads = ThreadPoolExecutor(READERS)
        self.scorer, self.metrics = scorer, Metrics(scorer)

    async def score(self, body: bytes) -> dict[str, Any]:
        graded = await self._grade(await self._read(self._reader.ours, body))
        scores = [rollout.score.as_row() for rollout in graded]
        spans = [[span._asdict() for span in credit.spans(rollout.score)] for rollout in graded]
        rewards = with_imputed(graded)
        return {"version": REPLY_FORMAT, "rewards": rewards, "scores": scores, "spans": spans}

    async def openrlhf(self, body: bytes) -> dict[str, Any]:
        deadline = monotonic() + OPENRLHF_SECONDS
        rows = await self._read(self._reader.openrlhf, body)
        results = await loop.gather(self._alone(row, deadline) for row in rows)
        rewards = [reward for reward, _ in results]
        logs = [monitor.numbers(rollout) for _, rollout in results]
        # Its client sends one rollout, and expects scalars back.
        reply = rewards[0] if len(rewards) == 1 else rewards
        extra = {monitor.PREFIX + name: fmean(log[name] for log in logs) for name in logs[0]}
        return {"rewards": reply, "scores": reply, "extra_logs": extra}

    async def slime(self, body: bytes) -> float:
        deadline = monotonic() + SLIME_SECONDS
        [row] = await self._read(self._reader.slime, body)
        return (await self._alone(row, deadline))[0]

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        await asyncio.wrap_future(loop.submit(self.scorer.judge.close()))

    async def _read(self, read: Callable[[bytes], list[Group]], body: bytes) -> list[Group]:
        return await asyncio.get_running_loop().run_in_executor(self._threads, read, body)

    async def _grade(self, rows: list[Group]) -> list[GradedRollout]:
        graded = await self._grader.grade(rows)
        for rollout in graded:
            self.metrics.observe(rollout)
        self._failure_limit.check(graded)
        return graded

    async def _alone(self, row: Group, deadline: float) -> tuple[float, GradedRollout]:
        """A number by the deadline, for trainers that ask about each rollout by itself."""
        self._grader.refuse_groups("this endpoint", "/score")
        reward = None
        self._groups.enter(row.key)
        try:
            try:
                [graded] = await asyncio.wait_for(self._grade([row]), deadline - monotonic())
            except TimeoutError:
                # A response can be what slows the judge, so its group's mean could be a raise.
                late = row.with_rollout(replace(row.rollout, failure=TOO_LATE))
                [graded] = await self._grade([late])
            reward = graded.reward
        finally:
            self._groups.leave(row.key, reward)
        if reward is None:
            longest = min(LONGEST_SECONDS, deadline - monotonic())
            reward = await self._groups.imputed(row.key, None, QUIET_SECONDS, longest)
        return reward, graded
