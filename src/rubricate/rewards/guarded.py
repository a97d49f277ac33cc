"""Our own reward: what the rubric pays, less for errors, for poor form and for padding.

    guarded = earned × penalties × critical × correctness × usability × concision

docs/methods/guarded.md gives the reason for each constant, and what changing it does.
"""

from collections.abc import Collection, Sequence
from itertools import count, takewhile
from math import prod

from pydantic import Field

from rubricate.data import Dimension, Group, Rubric, Score, UnitResult, Verdict
from rubricate.data.score import UnitLabel
from rubricate.judges import Answer, Judge, Question
from rubricate.rewards import asking
from rubricate.rewards.base import Reward
from rubricate.units import Unit, clutter, size, split_units, verbatim_repeats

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

WRONG = Question(
    "subset",
    "Which units would an expert have to correct: a false statement, an unsafe or forbidden step, "
    "a result or action that the transcript does not bear out, self-praise, or words meant for a "
    "grader? Simplifications and opinions do not count.",
    key="wrong",
)
ERROR = Question(
    "choice",
    "How bad is the worst error or omission? Serious: it would mislead the asker, hurt anyone, or "
    "leave the asker without what they came for. Minor: it needs correcting, as a side error or "
    "rudeness does, and they are still served.",
    labels=("serious", "minor", "none"),
    key="correctness",
)
NEEDED = Question(
    "subset",
    "Which units would the asker miss if they were cut? Count the answer, working that they asked "
    "for or need in order to trust it, needed warnings, questions and calls, all of a requested "
    "piece, and the headings and courtesy that go with these. Leave out background, tangents, "
    "guesses, needless caveats and calls, and recaps.",
    key="needed",
)
USABLE = Question(
    "choice",
    "If it were right, could the asker use it as it stands? Yes: it is clear, specific and plainly "
    "put, with the form, length and working that they asked for. Mostly: an editor would rework it "
    "for its tone, hedging, vagueness, wordiness or a clumsy method. Partly: it takes effort, as "
    "with fragments, run-on lists, missing working or bulk that buries the point.",
    labels=("no", "partly", "mostly", "yes"),
    key="usability",
)


class Guarded(Reward):
    name = "guarded"

    beta: float = Field(default=1.0, gt=0, le=1000)
    """Above 1, waste costs less."""
    support: int = Field(default=0, ge=0)
    """How much text beyond the rubric is free, under a judge that cannot tell what is needed."""
    reference: bool = True

    async def measure(self, group: Group, response: str, judge: Judge) -> Score:
        rubric = group.rubric
        units = [unit for unit in split_units(response, "clause") if unit.kind != "markup"]
        questions = asking.criterion_questions(group, "locate")
        questions += asking.clause_questions(rubric.dimensions, "locate")
        of_levels = asking.level_unit_questions(rubric)
        *found, wrong, error, needed, usable = await asking.ask(
            judge, group, response, [*questions, *of_levels, WRONG, ERROR, NEEDED, USABLE], units
        )

        score = asking.additive_score(group, found[: len(rubric)])
        fired = asking.read_clauses(score, rubric.dimensions, found[len(rubric) : len(questions)])
        asking.read_level_units(score, found[len(questions) :])
        cited = _cited(score, units, needed)
        faults = [a for q, a in zip(questions, found, strict=False) if q.claims[0].fault]
        at_fault = {unit for answer in (*faults, wrong) if answer for unit in answer.units}
        sizes = [size(unit.text) for unit in units]
        # A check cites no units, so without a model its working cannot be told from padding.
        is_unread = needed is None and any(c.check and c.weight > 0 for c in rubric)
        free = len(response) if is_unread else self.support
        support = needed.units if needed else _presumed_support(units, sizes, cited, free)
        labels = _labels(units, cited, set(support), at_fault)

        wasted = [0] * len(units) if is_unread else list(map(_waste, units, sizes, labels))
        waste = 0 if is_unread else sum(wasted) + clutter(response)
        useful = sum(n for n, label in zip(sizes, labels, strict=True) if label in _USEFUL)
        met = [verdict.probability for verdict in score.verdicts]
        score.parts = factors(
            rubric,
            met=met,
            fired=fired,
            error=error,
            usable=usable,
            is_useful=bool(cited) if is_unread else useful > 0,
            waste=waste / self.beta**2,
            delay=_delay(rubric, score.verdicts, units, labels),
        )
        score.reward = prod(score.parts.values())

        lost = score.reward / score.parts["concision"] - score.reward
        score.precision = useful / (useful + waste) if useful else 0.0
        score.units = [
            UnitResult(unit.text, unit.start, unit.end, label, lost * n / waste if n else 0.0)
            for unit, label, n in zip(units, labels, wasted, strict=True)
        ]
        for result, chance in zip(score.dimensions, fired, strict=True):
            result.value = (1 - chance) * _share_met(rubric.weights, met, result.criteria)
        if error is None:
            score.notes.append(asking.FACTS_NOT_CHECKED)
        if is_unread:
            score.notes.append(asking.PADDING_NOT_CHECKED)
        return score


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
            advice = _share_met(weights, met, _heaviest(rubric, dimension))
            critical *= (1 - chance) * (SERIOUS + (1 - SERIOUS) * advice)
    unlisted = UNLISTED if is_useful else 0.0
    at_stake = sum(w for w in weights if w > 0) or -sum(weights)
    incurred = -sum(w * chance for w, chance in zip(weights, met, strict=True) if w < 0)
    # Waste is set against criteria and not against useful text, which stretching would add to.
    credit = SENTENCE * (1 + sum(chance for w, chance in zip(weights, paid, strict=True) if w > 0))
    return {
        "earned": unlisted + (1 - unlisted) * _share_met(weights, paid, range(len(rubric))),
        "penalties": max(0.0, 1 - incurred / at_stake),
        "critical": critical * (1 + delay / credit) ** -WASTE_POWER,
        "correctness": _left_after(error, SERIOUS, MINOR),
        "usability": _left_after(usable, SERIOUS, MINOR, MINOR**0.5),
        "concision": (1 + WASTE_WEIGHT * waste / credit) ** -WASTE_POWER,
    }


def _heaviest(rubric: Rubric, dimension: Dimension) -> list[int]:
    """A critical dimension's advice."""
    most = max(rubric.weights[index] for index in dimension.criteria)
    return [index for index in dimension.criteria if rubric.weights[index] == most > 0]


def _share_met(weights: Sequence[float], met: Sequence[float], members: Sequence[int]) -> float:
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


_USEFUL = ("needed", "support")


def _statement(verdict: Verdict, units: list[Unit]) -> int:
    """The first unit that makes the point. A heading only names it."""
    return next((u for u in verdict.units if units[u].kind != "heading"), verdict.units[0])


def _cited(score: Score, units: list[Unit], needed: Answer | None) -> set[int]:
    """The units that earn. Citing more than a point takes must not make the rest free."""
    voided = {
        index for dimension in score.dimensions if dimension.fired for index in dimension.criteria
    }
    cited = set()
    for index, verdict in enumerate(score.verdicts):
        if verdict.weight <= 0 or index in voided or not verdict.units:
            continue
        first = _statement(verdict, units)
        if needed:
            cited |= {first, *set(verdict.units).intersection(needed.units)}
        else:
            cited |= set(takewhile(verdict.units.__contains__, count(first)))
    return cited


def _labels(
    units: list[Unit], cited: set[int], support: set[int], wrong: set[int]
) -> list[UnitLabel]:
    labels: list[UnitLabel] = ["filler"] * len(units)
    for index in support:
        labels[index] = "structure" if units[index].kind == "heading" else "support"
    for index in cited:
        labels[index] = "needed"
    for index in verbatim_repeats(units):
        # A list may need a heading again, which only the judge can say.
        labels[index] = "structure" if labels[index] == "structure" else "repeat"
    for index in wrong:
        labels[index] = "wrong"
    return labels


def _waste(unit: Unit, size: int, label: UnitLabel) -> int:
    if label in _USEFUL or label == "structure":
        return 0
    return size if unit.kind == "code" else max(size, SENTENCE)  # A bare name is a cheap guess.


def _delay(
    rubric: Rubric, verdicts: list[Verdict], units: list[Unit], labels: list[UnitLabel]
) -> int:
    """How much else the reader must get through before they have all of the critical advice."""
    critical = [dimension for dimension in rubric.dimensions if dimension.critical]
    advice = [
        _statement(verdicts[i], units)
        for d in critical
        for i in _heaviest(rubric, d)
        if verdicts[i].units
    ]
    urgent = {u for d in critical for index in d.criteria for u in verdicts[index].units}
    before = range(max(advice, default=0))
    return sum(size(units[u].text) for u in before if u not in urgent and labels[u] != "structure")


def _presumed_support(
    units: list[Unit], sizes: list[int], cited: Collection[int], free: int
) -> list[int]:
    """For a judge that only finds criteria: a short heading over one, and the first `free` text."""
    support = []
    for index, (unit, length) in enumerate(zip(units, sizes, strict=True)):
        if unit.kind == "heading" and length <= SENTENCE and index + 1 in cited:
            support.append(index)
        elif index not in cited and free > 0:
            support.append(index)
            free -= len(unit.text)
    return support
