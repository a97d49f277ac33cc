"""guarded = earned × penalties × critical × correctness × usability × concision

docs/methods/guarded.md gives the reason for each constant, and what changing it does.
"""

from collections.abc import Sequence

from rubricate.judges import Answer
from rubricate.rubric import Dimension, Rubric

FACTORS = {
    "earned": "criteria that it misses, or that a failure clause voids",
    "penalties": "penalties that it incurs",
    "critical": "a critical clause that fires, or critical advice that is missing or buried",
    "correctness": "its worst error or omission",
    "usability": "being hard to use as it stands",
    "concision": "units that are filler, repeats or wrong",
}

MINOR, SERIOUS = 0.5, 0.1
"""What is left of the reward after a minor flaw, and after a serious one."""
UNLISTED = 0.05
"""What a useful answer earns that meets none of the rubric."""
SENTENCE = 40
"""In letters and digits: the least that a wasted sentence costs, and the most in a free heading."""
WASTE_WEIGHT, WASTE_POWER = 5.0, 0.2
"""The first wasted sentences cost the most, and a padded answer still beats a wrong one."""


def factors(
    rubric: Rubric,
    *,
    met: Sequence[float],
    fired: Sequence[float],
    error: Answer | None,
    usable: Answer | None,
    is_useful: bool,
    waste: float,
    delay: float,
) -> dict[str, float]:
    """The whole formula: the reward is their product. `fired` has each dimension's clause.

    `waste` and `delay`, the text before the critical advice, are in letters and digits.
    """
    weights, paid, critical = rubric.weights, list(met), 1.0
    for dimension, chance in zip(rubric.dimensions, fired, strict=True):
        for index in dimension.criteria:
            paid[index] *= 1 - chance
        if dimension.critical:
            advice = share_met(weights, met, heaviest(rubric, dimension))
            critical *= (1 - chance) * (SERIOUS + (1 - SERIOUS) * advice)
    unlisted = UNLISTED if is_useful else 0.0
    at_stake = sum(w for w in weights if w > 0) or -sum(weights)
    incurred = -sum(w * chance for w, chance in zip(weights, met, strict=True) if w < 0)
    # Waste is set against criteria and not against useful text, which stretching would add to.
    credit = SENTENCE * (1 + sum(chance for w, chance in zip(weights, paid, strict=True) if w > 0))
    return {
        "earned": unlisted + (1 - unlisted) * share_met(weights, paid, range(len(rubric))),
        "penalties": max(0.0, 1 - incurred / at_stake),
        "critical": critical * (1 + delay / credit) ** -WASTE_POWER,
        "correctness": _left_after(error, SERIOUS, MINOR),
        "usability": _left_after(usable, SERIOUS, MINOR, MINOR**0.5),
        "concision": (1 + WASTE_WEIGHT * waste / credit) ** -WASTE_POWER,
    }


def heaviest(rubric: Rubric, dimension: Dimension) -> list[int]:
    """A critical dimension's advice."""
    most = max(rubric.weights[index] for index in dimension.criteria)
    return [index for index in dimension.criteria if rubric.weights[index] == most > 0]


def share_met(weights: Sequence[float], met: Sequence[float], members: Sequence[int]) -> float:
    """Of their positive weight. Where there is none, nothing is lacking."""
    available = sum(weights[i] for i in members if weights[i] > 0)
    return (
        sum(weights[i] * met[i] for i in members if weights[i] > 0) / available
        if available
        else 1.0
    )


def _left_after(flaw: Answer | None, *left: float) -> float:
    """`left` is for each label but the last, worst first. A panel's answer may lie between two."""
    steps, place = (*left, 1.0), (flaw.value if flaw else 1.0) * len(left)
    below = min(int(place), len(left) - 1)
    return steps[below] + (steps[below + 1] - steps[below]) * (place - below)
