"""Token credit: each token's advantage uses the reward-to-go.

    advantage(token) = advantage(rollout), with the reward still to come in place of the reward

A last sentence beats the end token only if it raises the reward, or would but for an earlier error.
The end token is compared with what the other rollouts went on to earn, so stopping early does not
pay. What unlabelled text costs falls on the last token, so every token before that bears it.

A bonus or a charge on each labelled unit, or zeroing an advantage that disagrees with its label,
changes what the policy aims at: answers shrink, and coverage falls by about 0.05 or more.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy
from numpy.typing import NDArray

from rubricate.types import Rollout, Score

TIED = 1e-6
"""Rewards that are closer differ by rounding."""

Array = NDArray[numpy.float64]


class Span(NamedTuple):
    start: int
    end: int
    credit: float
    """What this unit adds to the reward, or takes from it."""


def spans(score: Score) -> list[Span]:
    """The units that moved a `guarded` reward. What they leave of it belongs to the last token."""
    if not (units := score.units):
        return []
    credits = [-(unit.cost or 0.0) for unit in units]
    voided = {index for result in score.dimensions if result.fired for index in result.criteria}
    paying = [v for i, v in enumerate(score.verdicts) if v.weight > 0 and i not in voided]
    points = sum(verdict.probability * verdict.weight for verdict in paying)
    for verdict in paying:
        if verdict.units and points:
            # A point is made once its last needed unit is. A repeat earns nothing.
            last = max((n for n in verdict.units if units[n].label == "needed"), default=None)
            share = score.parts["earned"] * verdict.probability * verdict.weight / points
            credits[verdict.units[0] if last is None else last] += share
    each = zip(units, credits, strict=True)
    return [Span(unit.start or 0, unit.end or 0, credit) for unit, credit in each if credit]


def token_rewards(found: Sequence[Span], rollout: Rollout, reward: float, length: int) -> Array:
    """Each span's credit on the last token that holds some of it. They add up to `reward`."""
    tokens, rewards = enumerate(rollout.token_spans), numpy.zeros(length)
    held = [(at[0], n) for n, at in tokens if isinstance(at, tuple) and at[0] < at[1]]
    for span in found:
        rewards[held[bisect_left(held, (span.end,)) - 1][1]] += span.credit
    rewards[-1] += reward - rewards.sum()
    return rewards


def token_advantages(rewards: Sequence[Array], advantages: Sequence[float]) -> list[Array]:
    """For one group, from its rollouts' `token_rewards` and the trainer's own advantages."""
    credits = [own[own != 0] for own in rewards]
    # to_come[i, k] is what rollout i has yet to get after its first k credits.
    to_come = numpy.zeros((len(rewards), 1 + max(map(len, credits))))
    for row, own in zip(to_come, credits, strict=True):
        row[: len(own)] = own[::-1].cumsum()[::-1]
    to_come -= to_come.mean(axis=0)
    spread = to_come.std(axis=0)
    change = numpy.zeros_like(to_come)
    if spread[0] > TIED:
        # The slope finds the trainer's scale, however it normalises and whatever else it rewards.
        slope = max(0.0, (to_come[:, 0] * advantages).mean() / spread[0] ** 2)
        # Rollouts that make the same points in another order must not come out far apart.
        to_come *= spread[0] / numpy.maximum(spread, spread[0])
        change = slope * (to_come - to_come[:, :1])
    return [
        advantage + row[(own != 0).cumsum() - (own != 0)]
        for own, advantage, row in zip(rewards, advantages, change, strict=True)
    ]
