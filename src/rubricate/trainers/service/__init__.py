"""The scorer over HTTP, with one cache and one rate limit for all of a trainer's workers.

This module says what each endpoint replies, and `app` serves it.
"""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from statistics import fmean
from time import monotonic
from typing import Any

from prometheus_client import CollectorRegistry, Summary
from prometheus_client.core import CounterMetricFamily

from rubricate import loop
from rubricate.io import score_json
from rubricate.rewards.unjudged import is_passed
from rubricate.scorer import Scorer
from rubricate.trainers import monitor
from rubricate.trainers.grader import Grader, Step, with_imputed
from rubricate.trainers.options import Options
from rubricate.trainers.service.requests import Reader, spans_in_sent
from rubricate.trainers.singles import Place, Singles
from rubricate.types import Sample, Score

REPLY_FORMAT = 1
OPENRLHF_SECONDS, SLIME_SECONDS = 170, 110
"""Their clients give up after 180 and 120 seconds."""
LONGEST_SECONDS = 30
"""A failed rollout waits no longer than this for its group."""


class Service(Singles):
    def __init__(
        self, scorer: Scorer, *, max_failures: float = 0.2, end_tokens: Sequence[str] = ()
    ) -> None:
        super().__init__(Grader(scorer, Options.read({"max_failures": max_failures})))
        self._reader = Reader(scorer.reasoning, end_tokens)
        self.registry = CollectorRegistry()
        self._figures = Summary(
            "rubricate_sample", "The monitor's figures.", ["figure"], registry=self.registry
        )
        self.registry.register(self)

    async def score(self, body: bytes) -> dict[str, Any]:
        samples, sent = await asyncio.to_thread(self._reader.ours, body)
        scores = await self.grader.grade(samples, Step())
        self.observe(scores, Step())
        return await asyncio.to_thread(_reply, scores, sent)

    async def openrlhf(self, body: bytes) -> dict[str, Any]:
        results = await self._each_alone(self._reader.openrlhf, body, OPENRLHF_SECONDS)
        rewards = [reward for reward, _ in results]
        logs = [monitor.numbers(score) for _, score in results]
        # Its client sends one rollout, and expects scalars back.
        reply = rewards[0] if len(rewards) == 1 else rewards
        extra = {monitor.PREFIX + name: fmean(log[name] for log in logs) for name in logs[0]}
        return {"rewards": reply, "scores": reply, "extra_logs": extra}

    async def slime(self, body: bytes) -> float:
        [(reward, _)] = await self._each_alone(self._reader.slime, body, SLIME_SECONDS)
        return reward

    def collect(self) -> Iterator[CounterMetricFamily]:
        """Prometheus calls this for the judge's usage."""
        for name, value in vars(self.grader.scorer.usage).items():
            yield CounterMetricFamily(f"rubricate_judge_{name}", "The judge's usage.", value)

    async def _each_alone(
        self, read: Callable[[bytes], list[Sample]], body: bytes, seconds: float
    ) -> list[tuple[float, Score]]:
        """These trainers do not say how large a group is, or which request completes it."""
        self.grader.refuse_groups("this endpoint", "/score")
        self.grader.refuse_passing("this endpoint")
        place = Place(longest_seconds=LONGEST_SECONDS, deadline=monotonic() + seconds)
        samples = await asyncio.to_thread(read, body)
        return await loop.gather(self.reward(sample, place) for sample in samples)

    def observe(self, scores: list[Score], step: Step) -> None:
        scorer, scores = self.grader.scorer, [score for score in scores if not is_passed(score)]
        for score in scores:
            # A client could make up any number of sources, but not of routes.
            prefixes = ["", f"{scorer.routes.name(score.columns)}/"] if scorer.is_routed else [""]
            for prefix, (name, value) in product(prefixes, monitor.rollout_metrics(score).items()):
                if value is not None:
                    self._figures.labels(prefix + name).observe(value)
        self.monitor.check(scores)


def _reply(scores: list[Score], sent: list[Any]) -> dict[str, Any]:
    """`sent` has each row's `response`, as the client wrote it."""
    spans = list(map(spans_in_sent, scores, sent))
    rewards, rows = with_imputed(scores), list(map(score_json, scores))
    return {"version": REPLY_FORMAT, "rewards": rewards, "scores": rows, "spans": spans}
