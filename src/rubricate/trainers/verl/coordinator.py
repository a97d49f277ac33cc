"""The one place that grades every rollout, since verl deals a group to its workers at random."""

import asyncio
import sys
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from math import inf
from typing import Any

from rubricate import loop
from rubricate.trainers import monitor
from rubricate.trainers.grader import Grader, Step
from rubricate.trainers.singles import Place, Singles
from rubricate.trainers.verl import credit
from rubricate.types import Sample, Score

ACTOR_NAME = "rubricate-coordinator"


class Coordinator(Singles):
    """Grades rollouts, and reports each step's figures once the step is complete."""

    def __init__(self, grader: Grader) -> None:
        super().__init__(grader)
        self._steps: dict[int, list[Score]] = defaultdict(list)
        self._tokens: Counter[int] = Counter()
        self._tokens_so_far = 0
        self._metrics: dict[str, float] = {}

    async def stop(self, reason: str) -> None:
        """verl logs an error and trains on without the rollout. It stops when all of them fail."""
        self.stopped = self.stopped or reason

    async def take_metrics(self) -> dict[str, float]:
        self.raise_if_stopped()
        self._close(before=inf)
        metrics, self._metrics = self._metrics, {}
        return metrics

    async def credits_tokens(self) -> bool:
        return self.grader.options.token_credit

    def observe(self, scores: list[Score], step: Step) -> None:
        usage, before = self.grader.scorer.usage, self._tokens_so_far
        self._tokens_so_far = usage.input_tokens + usage.output_tokens
        if step.training and step.size:
            if step.number not in self._steps:
                self._close(before=step.number)
            self._steps[step.number] += map(self.grader.portable, scores)
            self._tokens[step.number] += self._tokens_so_far - before
            if len(self._steps[step.number]) == step.size:
                self._close(before=step.number + 1)
        super().observe(scores, step)

    def _close(self, *, before: float) -> None:
        for step in sorted(number for number in self._steps if number < before):
            scores = self._steps.pop(step)
            self._metrics = self.monitor.metrics(scores, self._tokens.pop(step))
            figures = " - ".join(f"{name}:{value:.4g}" for name, value in self._metrics.items())
            print(f"step:{step} - {figures}", flush=True)  # Ray shows it on the driver's console.
            self.monitor.write(scores, Step(step))


class Link:
    """A worker's line to the coordinator, which is a Ray actor, or without Ray a plain object."""

    def __init__(self, grader: Grader, name: str = "") -> None:
        """Workers that give the same name share one coordinator, with the first one's grader."""
        self.grader, self._actor, self._local = grader, None, Coordinator(grader)
        if (ray := sys.modules.get("ray")) and ray.is_initialized():
            actor = ray.remote(num_cpus=0, max_concurrency=1_000_000)(Coordinator)
            self._actor = actor.options(name=ACTOR_NAME + name, get_if_exists=True).remote(grader)

    async def result(self, sample: Sample, place: Place) -> dict[str, Any]:
        """verl needs the same keys for every rollout, and no lists."""
        if self._actor:
            grading = self._actor.reward.remote(sample, place)
        else:
            grading = asyncio.wrap_future(loop.submit(self._local.reward(sample, place)))
        reward, score = await grading
        result: dict[str, Any] = {"score": reward} | monitor.numbers(score)
        if self.grader.options.token_credit:
            result[credit.NAME] = credit.packed(score, sample.rollout, reward)
        return result

    @asynccontextmanager
    async def stopping_on_error(self) -> AsyncIterator[None]:
        try:
            yield
        except Exception as error:
            if self._actor:
                cause = getattr(error, "cause", error)  # Ray wraps the actor's own errors.
                await self._actor.stop.remote(f"{type(cause).__name__}: {cause}")
            raise


def Sampler(**settings: Any) -> Any:
    """verl's own replay buffer, which also reports the monitor and ends a stopped run at once.

    `trainer.v1.sampler.custom_sampler` is the only hook whose figures reach verl's loggers.
    """
    import ray
    from verl.trainer.ppo.v1.replay_buffer import ReplayBuffer, ReplayBufferAsync

    def ask(method: str) -> list[Any]:
        names = [name for name in ray.util.list_named_actors() if name.startswith(ACTOR_NAME)]
        return [ray.get(getattr(ray.get_actor(name), method).remote()) for name in names]

    base: Any = ReplayBuffer if settings["trainer_mode"] == "sync" else ReplayBufferAsync

    class Monitored(base):  # type: ignore[misc]
        def sample(self, *arguments: Any, **named: Any) -> tuple[Any, dict[str, float]]:
            try:
                batch, metrics = super().sample(*arguments, **named)
            except RuntimeError:
                ask("take_metrics")  # If we stopped the run, this raises the reason.
                raise
            for ours in ask("take_metrics"):
                metrics |= ours
            if batch.partition_id == "train" and any(ask("credits_tokens")):
                credit.spread_rewards(batch)
            return batch, metrics

    return Monitored(**settings)
