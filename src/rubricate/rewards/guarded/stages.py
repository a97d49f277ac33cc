"""Stage-wise recall: pure arithmetic. docs/methods/guarded.md gives the reasons."""

from collections.abc import Sequence

FRAGMENT_RATE = 0.15
"""What a point in an otherwise empty stage pays, against its pay in a whole one."""

WITHOUT_KEY_ADVICE = 0.1
"""What is left of the reward when a critical stage's weightiest criterion is missed."""


def key_advice(weights: Sequence[float], met: Sequence[float], stage: Sequence[int]) -> float:
    """The factor that keeps the lesser points from making up for a critical stage's main one."""
    heaviest = max(weights[i] for i in stage)
    if heaviest <= 0:
        return 1.0
    given = _share(weights, met, [i for i in stage if weights[i] == heaviest])
    return 1 - (1 - WITHOUT_KEY_ADVICE) * (1 - given)


def stage_recall(
    weights: Sequence[float],
    met: Sequence[float],
    worth: Sequence[float],
    stages: Sequence[Sequence[int]],
    standing: Sequence[float],
) -> tuple[float, list[float]]:
    """Recall, and the share of its weight that each stage earned.

    `worth` discounts what a criterion pays, and `standing` is each stage's chance that its clause
    did not fire. With no stages, each criterion stands alone and penalties subtract from the whole.
    """
    available = sum(w for w in weights if w > 0)
    if not available:
        kept = [
            stands * (1 - _share(weights, met, stage))
            for stage, stands in zip(stages, standing, strict=True)
        ]
        if not stages:
            return 1 - _share(weights, met, range(len(weights))), []
        at_stake = [sum(weights[i] for i in stage) for stage in stages]
        return sum(k * w for k, w in zip(kept, at_stake, strict=True)) / sum(weights), kept
    if not stages:
        earned = sum(w * s * d for w, s, d in zip(weights, met, worth, strict=True))
        return max(0.0, earned / available), []

    earned = unpaid = 0.0
    values = []
    for stage, stands in zip(stages, standing, strict=True):
        size = sum(weights[i] for i in stage if weights[i] > 0)
        net = sum(weights[i] * met[i] for i in stage)
        paid = sum(weights[i] * met[i] * worth[i] for i in stage)
        incurred = -sum(weights[i] * met[i] for i in stage if weights[i] < 0)
        # A penalty beyond what its stage earned still costs, or a lost stage would be a free pass.
        unpaid += stands * max(0.0, -paid) + (1 - stands) * incurred
        if size:
            rate = FRAGMENT_RATE + (1 - FRAGMENT_RATE) * (max(0.0, net) / size) ** 2
            values.append(stands * rate * max(0.0, paid) / size)
            earned += size * values[-1]
        else:
            values.append(stands * (1 - _share(weights, met, stage)))
            unpaid += (1 - stands) * (-sum(weights[i] for i in stage) - incurred)
    return min(1.0, earned / (available + unpaid)), values


def _share(weights: Sequence[float], met: Sequence[float], members: Sequence[int]) -> float:
    total = sum(weights[i] for i in members)
    return sum(weights[i] * met[i] for i in members) / total if total else 0.0
