"""For trainers that ask about one rollout at a time: find a failed rollout its group's mean."""

import asyncio
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from time import monotonic

from rubricate.trainers.failures import RECENT, neutral
from rubricate.trainers.grader import LOWEST

FORGET_SECONDS = 600
POLL_SECONDS = 0.2


@dataclass
class _Group:
    touched: float = 0.0
    running: int = 0
    rewards: list[float | None] = field(default_factory=list)
    fallback: float | None = None


class GroupBuffer:
    """Use it from one event loop. Each `enter` needs a `leave`."""

    def __init__(self) -> None:
        self._groups: OrderedDict[str, _Group] = OrderedDict()
        self._recent: deque[float] = deque(maxlen=RECENT)
        self._last_arrival = 0.0

    def enter(self, key: str, size: int | None = None) -> None:
        self._last_arrival = now = monotonic()
        while self._groups:
            oldest = next(iter(self._groups.values()))
            if oldest.running or now - oldest.touched < FORGET_SECONDS:
                break
            self._groups.popitem(last=False)
        group = self._groups.pop(key, None)
        if group is None or (size and len(group.rewards) >= size and not group.running):
            group = _Group()  # The same prompt again, in a later step.
        group.touched, group.running = now, group.running + 1
        self._groups[key] = group

    def leave(self, key: str, reward: float | None) -> None:
        group = self._groups[key]
        group.touched, group.running = monotonic(), group.running - 1
        group.rewards.append(reward)
        if reward is not None:
            self._recent.append(reward)

    async def imputed(self, key: str, size: int | None, quiet: float, longest: float) -> float:
        """The group's mean, once it has `size` rollouts, or none has come for `quiet` seconds.

        After `longest` seconds the mean so far must do. Call it straight after `leave`.
        """
        group, deadline = self._groups[key], monotonic() + longest
        while not (size and len(group.rewards) >= size) and monotonic() < deadline:
            if not group.running and monotonic() - self._last_arrival >= quiet:
                break
            await asyncio.sleep(POLL_SECONDS)
        if (mean := neutral(group.rewards)) is not None:
            return mean
        if group.fallback is None:  # One value for all of them, so that the group ties.
            group.fallback = neutral(self._recent) or LOWEST
        return group.fallback
