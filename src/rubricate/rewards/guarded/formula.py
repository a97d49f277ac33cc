"""guarded = earned × correctness × rules × penalties × critical × concision

docs/methods/guarded.md gives the reason for each constant.
"""

from collections.abc import Mapping, Sequence
from math import exp, prod

from rubricate.rubric import Criterion, Dimension, Rubric

FACTORS = {
    "earned": "its lack of merit, and criteria that it misses or that a failure clause voids",
    "correctness": "a unit that is wrong",
    "rules": "a house rule that it breaks",
    "penalties": "penalties that it incurs",
    "critical": "a critical clause that fires, or critical advice that is missing or buried",
    "concision": "units that are filler, repeats or wrong",
}

SENTENCE = 40
"""The least that a wasted sentence counts for, in letters and digits."""

AFTER_AN_ERROR = 0.75
"""What is left when the judge finds any unit wrong. A rating alone forgives too much."""

SERIOUS = 0.1
"""What is left of the reward when a house rule is broken or critical advice is missing."""

LEAST = 0.02
"""Where a rollout acts or has outcomes, no factor falls below this. When the whole group has
failed, the one that admits it must still come out ahead, and zeros would tie."""

BURIED_POWER = 0.2
"""How fast the text before critical advice costs."""

COVERAGE_POWER = 1.5
"""Without a merit, this keeps an answer that makes one cheap point under its group's mean."""

WASTE_PER_POINT = 0.9
"""Without a merit, this many wasted sentences for each criterion met leave 1/e of the reward."""

ALLOWANCE, ALLOWANCE_PER_USEFUL = 2000, 0.2
"""Under a judge that names the waste, this many wasted letters cost a third of the reward."""


def factors(
    rubric: Rubric,
    *,
    merit: float | None,
    has_error: bool,
    keeps_rules: float,
    weights: Sequence[float],
    met: Sequence[float],
    fired: Sequence[float],
    waste: float,
    useful: float | None,
    delay: float,
    is_episode: bool,
) -> dict[str, float]:
    """The whole formula: the reward is their product. `fired` has each dimension's clause.

    `weights` are the rubric's, but 0 for a criterion that does not apply to this rollout.
    `waste`, `useful` and `delay`, the text before the critical advice, are in letters and digits.
    A judge that only finds criteria gives no `merit`, and cannot say how much text is `useful`.
    """
    critical, least = 1.0, LEAST if merit is not None and (is_episode or rubric.outcomes) else 0.0
    # Squaring keeps an answer with a serious error under the mean of a mixed group.
    merit = None if merit is None else merit**2
    paid = [worth(criterion, chance, merit) for criterion, chance in zip(rubric, met, strict=True)]
    for dimension, chance in zip(rubric.dimensions, fired, strict=True):
        # A critical clause has its own factor, and two floors together would leave next to nothing.
        if not (least and dimension.critical):
            for index in dimension.criteria:
                paid[index] *= 1 - chance
        if dimension.critical:
            advice = share_met(weights, met, _heaviest(rubric, dimension))
            critical *= (1 - chance) * (SERIOUS + (1 - SERIOUS) * advice)
    available = sum(weight for weight in weights if weight > 0)
    earned = share_met(weights, paid, range(len(rubric)))
    if merit is not None:
        earned = max(earned, least * merit) if available else merit
    elif not all(criterion.is_outcome for criterion in rubric):
        earned **= COVERAGE_POWER
    incurred = -sum(w * chance for w, chance in zip(weights, met, strict=True) if w < 0)
    complete_answer = SENTENCE * (1 + sum(weight > 0 for weight in weights))
    if useful is None:
        # Waste is set against the criteria met, since stretching would add to the useful text.
        points = sum(share for w, share in zip(weights, paid, strict=True) if w > 0)
        concision = exp(-waste / (WASTE_PER_POINT * SENTENCE * (1 + points)))
    else:
        concision = _concision(waste, useful)
    return {
        "earned": earned,
        "correctness": AFTER_AN_ERROR if has_error else 1.0,
        "rules": SERIOUS + (1 - SERIOUS) * keeps_rules,
        "penalties": max(least, 1 - incurred / (available or -sum(weights) or 1)),
        "critical": max(least, critical * (1 + delay / complete_answer) ** -BURIED_POWER),
        "concision": concision,
    }


def worth(criterion: Criterion, met: float, merit: float | None) -> float:
    """The share of its weight that a criterion pays.

    A judged criterion moves it by only a fifth, since the merit has weighed it already. One that
    code decides has the larger say, and the judge cannot overrule it.
    """
    if merit is None:
        return met
    if criterion.is_outcome or criterion.pattern:
        return met * (1 + merit) / 2 + (1 - met) * merit / 5
    return merit * (4 + met) / 5


def _concision(waste: float, useful: float) -> float:
    """1 / cosh. A judge often mislabels a sentence or two, so the first cost little, and after
    those each further one costs the same share."""
    falling = exp(-waste / (ALLOWANCE + ALLOWANCE_PER_USEFUL * useful))
    return 2 * falling / (1 + falling**2)


def unit_costs(
    parts: Mapping[str, float], waste_shares: Sequence[float], is_wrong: Sequence[bool]
) -> list[float]:
    """What each unit lost of the reward. `--explain` and token credit both read these costs.

    The wrong units bear the other factors, so what follows an error is ranked on its own worth.
    """
    earned, concision = parts["earned"], parts["concision"]
    each_wrong = (earned * concision - prod(parts.values())) / (sum(is_wrong) or 1)
    return [
        earned * (1 - concision) * share + each_wrong * wrong
        for share, wrong in zip(waste_shares, is_wrong, strict=True)
    ]


def critical_advice(rubric: Rubric) -> list[int]:
    """The heaviest criteria of each critical dimension."""
    return [index for d in rubric.dimensions if d.critical for index in _heaviest(rubric, d)]


def _heaviest(rubric: Rubric, dimension: Dimension) -> list[int]:
    most = max(rubric.weights[index] for index in dimension.criteria)
    return [index for index in dimension.criteria if rubric.weights[index] == most > 0]


def share_met(weights: Sequence[float], met: Sequence[float], members: Sequence[int]) -> float:
    """The share of the members' positive weight that is met. With none, nothing is lacking."""
    available = sum(weights[i] for i in members if weights[i] > 0)
    earned = sum(weights[i] * met[i] for i in members if weights[i] > 0)
    return earned / available if available else 1.0
