"""Rewards for a trainer that asks about one rollout at a time.

Two things need the rest of a rollout's group. A reward that compares a group waits until all of
it has arrived, and a rollout that the judge failed on waits for the group's mean.
"""

import asyncio
from collections import OrderedDict, deque
from dataclasses import dataclass, field, replace
from math import inf
from time import monotonic
from typing import NamedTuple

from rubricate.errors import RubricateError, logger
from rubricate.trainers.grader import Grader, Step, known_mean
from rubricate.trainers.monitor import RECENT, Monitor
from rubricate.types import LOWEST, Sample, Score

POLL_SECONDS = 0.2
GATHER_SECONDS = 120
"""When no rollout at all has arrived for so long, an incomplete group is graded alone."""
STALLED_SECONDS = 600
"""The same wait, for a reward that cannot grade alone. It then gets the part that has arrived."""
FORGET_SECONDS = 600
TOO_LATE = "the judge did not answer before the trainer would have given up"


class Place(NamedTuple):
    """What the trainer says about a rollout, besides its group's name."""

    group_size: int | None = None
    step: Step = Step()
    quiet_seconds: float = 2
    """A failed rollout stops waiting for its group when nothing has arrived for so long."""
    longest_seconds: float = 1800
    """No rollout waits longer for its group, even while other rollouts keep arriving."""
    deadline: float | None = None
    """The `monotonic` time by which the trainer needs a number."""


@dataclass
class _Group:
    alone: bool = False
    """It did not fill in time, so all of its rollouts are graded alone, also the late ones."""
    samples: list[Sample] = field(default_factory=list)
    grading: asyncio.Task[list[Score]] | None = None
    rewards: list[float | None] = field(default_factory=list)
    fallback: float | None = None
    running: int = 0
    touched: float = 0.0


class Singles:
    """Use it from one event loop."""

    def __init__(self, grader: Grader) -> None:
        self.grader, self.monitor = grader, Monitor(grader.options)
        self._groups: OrderedDict[str, _Group] = OrderedDict()
        self._recent: deque[float] = deque(maxlen=RECENT)
        self._last_arrival = 0.0
        self.stopped = ""
        """Set it to a reason, and every rollout that waits or arrives raises an error."""

    async def reward(self, sample: Sample, place: Place) -> tuple[float, Score]:
        """The number to train on, and the score that it came from."""
        self.raise_if_stopped()
        group, reward = self._enter(sample.group, place.group_size), None
        try:
            score = await self._in_group(group, sample, place) or await self._alone(sample, place)
            reward = score.training_reward
        finally:
            group.touched, group.running = monotonic(), group.running - 1
            group.rewards.append(reward)
        self.observe([score], place.step)
        if reward is None:
            return await self._imputed(group, place), score
        self._recent.append(reward)
        return reward, score

    def observe(self, scores: list[Score], step: Step) -> None:
        """This sees each score before any wait for a mean, and raises to stop training."""
        self.monitor.check(scores)

    def raise_if_stopped(self) -> None:
        if self.stopped:
            raise RubricateError(f"training is stopped: {self.stopped}")

    def _enter(self, key: str, size: int | None) -> _Group:
        self._last_arrival = now = monotonic()
        while self._groups:
            oldest = next(iter(self._groups.values()))
            if oldest.running or now - oldest.touched < FORGET_SECONDS:
                break
            self._groups.popitem(last=False)
        group = self._groups.pop(key, None) or _Group()
        is_abandoned = group.samples and not group.alone
        is_complete = size and len(group.rewards) >= size
        if group.grading or (not group.running and (is_complete or is_abandoned)):
            # The prompt has come round again. If a rollout was lost, counting no longer tells
            # where the new group starts, so a prompt that was graded alone stays so.
            group = _Group(alone=group.alone)
        group.touched, group.running = now, group.running + 1
        self._groups[key] = group
        return group

    async def _in_group(self, group: _Group, sample: Sample, place: Place) -> Score | None:
        """The sample's score beside its group, or None if it is to be graded alone."""
        scorer = self.grader.routes.of(sample).scorer_at(place.step)
        if group.alone or not (place.group_size and scorer.needs_group):
            return None
        position, deadline = len(group.samples), monotonic() + place.longest_seconds
        group.samples.append(sample)
        never_alone = scorer.reward.only_in_groups
        patience = STALLED_SECONDS if never_alone else GATHER_SECONDS
        while not group.grading:
            self.raise_if_stopped()
            if group.alone:
                return None
            is_stalled = monotonic() > min(deadline, self._last_arrival + patience)
            if len(group.samples) == place.group_size or (is_stalled and never_alone):
                group.grading = asyncio.create_task(self.grader.grade(group.samples, place.step))
            elif is_stalled:
                group.alone = True
                logger.warning(
                    f"Only {len(group.samples)} of a group's {place.group_size} rollouts arrived "
                    "in time, so each is graded alone. Let a whole group ask at once."
                )
            else:
                await asyncio.sleep(POLL_SECONDS)
        # The rest of the group still needs its scores if this caller gives up.
        return (await asyncio.shield(group.grading))[position]

    async def _alone(self, sample: Sample, place: Place) -> Score:
        try:
            async with asyncio.timeout(place.deadline - monotonic() if place.deadline else None):
                return (await self.grader.grade([sample], place.step, alone=True))[0]
        except TimeoutError:
            # A response can be what slows the judge, so its group's mean could be a raise.
            late = sample.replace(rollout=replace(sample.rollout, failure=TOO_LATE))
            return (await self.grader.grade([late], place.step, alone=True))[0]

    async def _imputed(self, group: _Group, place: Place) -> float:
        """The group's mean, once the group is complete or the rest of it is not coming."""
        deadline = min(place.deadline or inf, monotonic() + place.longest_seconds)
        while len(group.rewards) < (place.group_size or inf) and monotonic() < deadline:
            if not group.running and monotonic() - self._last_arrival >= place.quiet_seconds:
                break
            await asyncio.sleep(POLL_SECONDS)
        if (mean := known_mean(group.rewards)) is not None:
            return mean
        if group.fallback is None:  # All of them get one value, so that the group ties.
            group.fallback = known_mean(self._recent) or LOWEST
        return group.fallback
