"""The one place that sees every rollout, since verl deals them to its workers at random."""

import asyncio
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple

from rubricate.errors import RubricateError
from rubricate.trainers import monitor
from rubricate.trainers.failures import FailureLimit, TooManyFailures
from rubricate.trainers.grader import GradedRollout
from rubricate.trainers.group_buffer import POLL_SECONDS, GroupBuffer
from rubricate.trainers.options import Options
from rubricate.trainers.rollouts import RolloutLog
from rubricate.types import Group

ACTOR_NAME = "rubricate-coordinator"
QUIET_SECONDS, QUIET_SECONDS_UNSIZED, LONGEST_SECONDS = 20, 2, 1800
STALLED_SECONDS = 600
"""With no rollout at all for so long, the rest of a group is not coming."""


class Place(NamedTuple):
    """Where a rollout belongs, as far as verl says."""

    group: str
    group_size: int | None = None
    step: int | None = None
    step_size: int | None = None
    training: bool = True


@dataclass
class _Step:
    graded: list[GradedRollout] = field(default_factory=list)
    tokens: int = 0


@dataclass
class _Joining:
    rows: list[Group] = field(default_factory=list)
    graded: asyncio.Future[list[GradedRollout]] = field(default_factory=asyncio.Future)


class GroupCoordinator:
    def __init__(self, options: Options, *, latches: bool) -> None:
        self._options, self._latches, self._stopped = options, latches, ""
        self._groups, self._failure_limit = GroupBuffer(), FailureLimit(options.max_failures)
        self._alarm, self._log = monitor.Alarm(), RolloutLog(options.rollouts)
        self._steps: dict[int, _Step] = {}
        self._metrics: dict[str, float] = {}
        self._joining: dict[str, _Joining] = {}
        self._grading: dict[int, _Joining] = {}
        self._last_join = 0.0

    async def options(self) -> Options:
        return self._options

    async def enter(self, place: Place) -> None:
        self._raise_if_stopped()
        self._groups.enter(place.group, place.group_size)

    async def join(self, place: Place, row: Group) -> tuple[int, list[Group]] | GradedRollout:
        """A group's first rollout gets a ticket and all its rows, to grade and then `share`.

        The others get their grades.
        """
        group = self._joining.setdefault(place.group, _Joining())
        group.rows.append(row)
        self._last_join, position = monotonic(), len(group.rows) - 1
        if len(group.rows) == place.group_size:
            del self._joining[place.group]
        if position:
            if graded := await asyncio.shield(group.graded):
                return graded[position]
            raise RubricateError("its group could not be graded")
        while self._joining.get(place.group) is group:
            if self._stopped or monotonic() - self._last_join > STALLED_SECONDS:
                del self._joining[place.group]
            await asyncio.sleep(POLL_SECONDS)
        self._grading[id(group)] = group
        return id(group), group.rows

    async def share(self, ticket: int, graded: list[GradedRollout]) -> None:
        self._grading.pop(ticket).graded.set_result(graded)

    async def settle(self, place: Place, rollout: GradedRollout, tokens: int) -> None:
        self._groups.leave(place.group, rollout.reward)
        if place.step is not None and place.training:
            self._record(place, place.step, rollout, tokens)
        try:
            self._failure_limit.check([rollout])
        except TooManyFailures as error:
            await self.stop(str(error))
            raise

    async def imputed(self, place: Place) -> float:
        """The reward of a rollout that the judge failed on. It waits for the rest of the group."""
        quiet = QUIET_SECONDS if place.group_size else QUIET_SECONDS_UNSIZED
        return await self._groups.imputed(place.group, place.group_size, quiet, LONGEST_SECONDS)

    async def abandon(self, place: Place) -> None:
        self._groups.leave(place.group, None)

    async def stop(self, reason: str) -> None:
        """verl logs an error and trains on without the rollout. It stops when all of them fail."""
        if self._latches:
            self._stopped = self._stopped or reason

    async def take_metrics(self) -> dict[str, float]:
        self._raise_if_stopped()
        for step in sorted(self._steps):
            self._close(step)
        metrics, self._metrics = self._metrics, {}
        return metrics

    async def each(self, calls: list[tuple[str, tuple[Any, ...]]]) -> list[BaseException | None]:
        """Make calls that do not wait, and return each one's error."""
        made = (getattr(self, name)(*arguments) for name, arguments in calls)
        return list(await asyncio.gather(*made, return_exceptions=True))

    def _raise_if_stopped(self) -> None:
        if self._stopped:
            raise RubricateError(f"training is stopped: {self._stopped}")

    def _record(self, place: Place, number: int, rollout: GradedRollout, tokens: int) -> None:
        if number not in self._steps:
            for earlier in sorted(n for n in self._steps if n < number):
                self._close(earlier)
        step = self._steps.setdefault(number, _Step())
        step.graded.append(rollout)
        step.tokens += tokens
        if len(step.graded) == place.step_size:
            self._close(number)

    def _close(self, number: int) -> None:
        step = self._steps.pop(number)
        metrics = monitor.batch_metrics(step.graded) | {"tokens": step.tokens}
        metrics |= self._alarm.check(metrics)
        self._metrics = {monitor.PREFIX + name: value for name, value in metrics.items()}
        figures = " - ".join(f"{name}:{value:.4g}" for name, value in self._metrics.items())
        print(f"step:{number} - {figures}", flush=True)  # Ray shows it on the driver's console.
        self._log.write(step.graded, number)
