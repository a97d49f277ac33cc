"""What each endpoint replies. Nothing here knows of HTTP."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean
from typing import Any

from rubricate import loop
from rubricate.data import Group
from rubricate.scorer import Scorer
from rubricate.trainers import monitor
from rubricate.trainers.failures import FailureLimit, with_imputed
from rubricate.trainers.grader import GradedRollout, Grader
from rubricate.trainers.group_buffer import GroupBuffer
from rubricate.trainers.options import Options
from rubricate.trainers.service.metrics import Metrics
from rubricate.trainers.service.requests import Reader

REPLY_FORMAT = 1
READERS = 32
QUIET_SECONDS, LONGEST_SECONDS = 2, 30
"""How long a failed sample waits for its group. These trainers give up after two minutes."""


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
        outcomes = await self._grade(await self._read(self._reader.ours, body))
        groups = defaultdict(list)
        for outcome in outcomes:
            groups[outcome.score.group].append(outcome)
        rewards = {name: iter(with_imputed(group)) for name, group in groups.items()}
        return {
            "version": REPLY_FORMAT,
            "rewards": [next(rewards[outcome.score.group]) for outcome in outcomes],
            "scores": [outcome.score for outcome in outcomes],
        }

    async def openrlhf(self, body: bytes) -> dict[str, Any]:
        samples = await self._read(self._reader.openrlhf, body)
        results = await loop.gather(map(self._alone, samples))
        rewards = [reward for reward, _ in results]
        logs = [monitor.numbers(outcome) for _, outcome in results]
        # Its client sends one sample, and expects scalars back.
        reply = rewards[0] if len(rewards) == 1 else rewards
        extra = {monitor.PREFIX + name: fmean(log[name] for log in logs) for name in logs[0]}
        return {"rewards": reply, "scores": reply, "extra_logs": extra}

    async def slime(self, body: bytes) -> float:
        [sample] = await self._read(self._reader.slime, body)
        return (await self._alone(sample))[0]

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        await asyncio.wrap_future(loop.submit(self.scorer.judge.close()))

    async def _read(self, read: Callable[[bytes], list[Group]], body: bytes) -> list[Group]:
        return await asyncio.get_running_loop().run_in_executor(self._threads, read, body)

    async def _grade(self, samples: list[Group]) -> list[GradedRollout]:
        outcomes = await self._grader.grade(samples)
        for outcome in outcomes:
            self.metrics.observe(outcome)
        self._failure_limit.check(outcomes)
        return outcomes

    async def _alone(self, sample: Group) -> tuple[float, GradedRollout]:
        """A number in every case, for trainers that ask about each sample by itself."""
        group, reward = sample.key, None
        self._groups.enter(group)
        try:
            [outcome] = await self._grade([sample])
            reward = outcome.reward
        finally:
            self._groups.leave(group, reward)
        if reward is None:
            reward = await self._groups.imputed(group, None, QUIET_SECONDS, LONGEST_SECONDS)
        return reward, outcome
