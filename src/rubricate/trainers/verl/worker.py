"""One rollout's way from a verl worker to its reward."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from rubricate import loop
from rubricate.scorer import Scorer
from rubricate.trainers import monitor
from rubricate.trainers.grader import GradedRollout, Grader
from rubricate.trainers.options import Options
from rubricate.trainers.rollouts import without_evidence
from rubricate.trainers.verl import credit
from rubricate.trainers.verl.coordinator import Place
from rubricate.trainers.verl.link import CoordinatorLink
from rubricate.types import Group


class PlacedRow(NamedTuple):
    row: Group
    place: Place
    held_out: Group | None = None


class RewardWorker:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        """`settings` are the arguments of `Scorer` and the training options, side by side."""
        ours = {name: value for name, value in settings.items() if name in Options.model_fields}
        self.options = Options.read(ours)
        scorer = Scorer(**{name: value for name, value in settings.items() if name not in ours})
        self.grader, self._coordinator = Grader(scorer, self.options), CoordinatorLink(self.options)
        self._tokens_reported = 0

    async def reward(self, read: Callable[[], Awaitable[PlacedRow]]) -> dict[str, Any]:
        """The same keys for every rollout, and no lists, as verl needs them."""
        # All of it runs on the judges' loop: crossing threads costs more than the steps between.
        return await asyncio.wrap_future(loop.submit(self._reward(read)))

    async def _reward(self, read: Callable[[], Awaitable[PlacedRow]]) -> dict[str, Any]:
        entered = None
        try:
            row, place, held_out = await read()
            await self._coordinator.tell("enter", place)
            entered = place
            graded = await self._grade(row, place)
            if held_out:
                [graded.held_out] = await self.grader.held_out([held_out])
        except (Exception, asyncio.CancelledError) as error:
            if entered:
                await self._coordinator.tell("abandon", entered)
            if isinstance(error, Exception):
                await self._coordinator.tell("stop", f"{type(error).__name__}: {error}")
            raise
        usage = self.grader.scorer.usage
        tokens = usage.input_tokens + usage.output_tokens - self._tokens_reported
        self._tokens_reported += tokens
        graded.score.group = place.group
        sent = graded if self.options.rollouts else without_evidence(graded)
        await self._coordinator.tell("settle", place, sent, tokens)
        reward = graded.reward
        if reward is None:
            reward = await self._coordinator.ask("imputed", place)
        result: dict[str, Any] = {"score": reward} | monitor.numbers(graded)
        if self.options.token_credit:
            result[credit.NAME] = credit.packed(graded.score, row.rollout, reward)
        return result

    async def _grade(self, row: Group, place: Place) -> GradedRollout:
        grade = partial(self.grader.grade, step=place.step or 0, training=place.training)
        if not self.grader.scorer.reward.needs_group:
            return (await grade([row]))[0]
        rollout = replace(row.rollout, locate_tokens=None)
        row = row.replace(rollouts=(rollout,), given_key=place.group)
        joined = await self._coordinator.ask("join", place, row)
        if isinstance(joined, GradedRollout):
            return joined
        ticket, rows = joined
        graded: list[GradedRollout] = []
        try:
            graded = await grade(rows)
        finally:
            await self._coordinator.tell("share", ticket, graded)
        return graded[0]


def plain(settings: Any) -> Any:
    """Settings without OmegaConf's containers."""
    if isinstance(settings, Mapping):
        return {key: plain(value) for key, value in settings.items()}
    return [plain(item) for item in settings] if hasattr(settings, "append") else settings
