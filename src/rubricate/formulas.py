"""The rewards' arithmetic. A verdict is 0, 1, or the probability that the criterion holds."""

from collections.abc import Collection, Sequence
from fractions import Fraction
from math import prod


def raw_additive(weights: Sequence[float], met: Sequence[float]) -> float:
    """Points earned over points available, unclipped: HealthBench's score for one example.

    A rubric of penalties alone has no points to earn. It starts at 1 and loses the share of its
    weight that was incurred.
    """
    earned = sum(w * s for w, s in zip(weights, met, strict=True))
    available = sum(w for w in weights if w > 0)
    if available:
        return earned / available
    if not any(weights):
        raise ValueError("a rubric needs a weight other than zero")
    return 1 - earned / sum(weights)


def additive(weights: Sequence[float], met: Sequence[float]) -> float:
    """The usual reward: `raw_additive`, clipped to [0, 1]."""
    return min(1.0, max(0.0, raw_additive(weights, met)))


def dimension_weights(weights: Sequence[float], groups: Sequence[Sequence[int]]) -> list[float]:
    """ProRubric's W_k: the sum of the members' absolute weights."""
    return [sum(abs(weights[i]) for i in group) for group in groups]


def weighted_mean(weights: Sequence[float], values: Sequence[float]) -> float:
    return sum(w * v for w, v in zip(weights, values, strict=True)) / sum(weights)


def dimensions_held(
    weights: Sequence[float], met: Sequence[float], groups: Sequence[Sequence[int]]
) -> list[float]:
    """ProRubric's S_k: every criterion of the group is met and every penalty avoided."""
    held = [1.0 if w == 0 else s if w > 0 else 1 - s for w, s in zip(weights, met, strict=True)]
    return [prod((held[i] for i in group), start=1.0) for group in groups]


def conjunctive(
    weights: Sequence[float], met: Sequence[float], groups: Sequence[Sequence[int]]
) -> float:
    """The share of weight in groups that hold entirely. `groups` are lists of indices."""
    return weighted_mean(dimension_weights(weights, groups), dimensions_held(weights, met, groups))


def unit_credits(matches: Sequence[Collection[int]], n_units: int) -> list[Fraction]:
    """FORK's c_i: each criterion splits one credit equally among the units that supply it."""
    credits = [Fraction(0)] * n_units
    for match in matches:
        units = set(match)
        for unit in units:
            if not 0 <= unit < n_units:
                raise ValueError(f"unit {unit} is not among the {n_units} units")
            credits[unit] += Fraction(1, len(units))
    return credits


def f_beta(precision: float, recall: float, beta: float = 1.0) -> float:
    """The harmonic mean that counts recall `beta` times as much as precision."""
    denominator = beta**2 * precision + recall
    return min(1.0, (1 + beta**2) * precision * recall / denominator) if denominator else 0.0


def length_penalty(tokens: float, budget: float) -> float:
    """Nothing up to half the budget, then rising linearly to 0.5 at the budget."""
    return min(0.5, max(0.0, tokens / budget - 0.5))
