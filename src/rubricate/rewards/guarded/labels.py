"""Say what each unit of a response is there for, and how much text was wasted."""

from collections.abc import Sequence
from itertools import count, takewhile

from rubricate.judges import Answer
from rubricate.rewards.guarded.formula import SENTENCE, heaviest
from rubricate.rubric import Rubric
from rubricate.text.units import Unit, size, verbatim_repeats
from rubricate.types import FILLER_SHARE, Score, UnitLabel, Verdict

USEFUL = ("needed", "support")
_WASTED = FILLER_SHARE | {"wrong": 1.0}


def label_units(
    units: list[Unit], score: Score, needed: Answer | None, wrong: set[int], free: int
) -> list[UnitLabel]:
    """`needed` is None from a judge that only finds criteria. So much other text is then `free`."""
    cited = _cited(score, units, needed)
    labels: list[UnitLabel] = ["filler"] * len(units)
    for index in needed.units if needed else _presumed_support(units, cited, free):
        labels[index] = "structure" if units[index].kind == "heading" else "support"
    for index in cited:
        labels[index] = "needed"
    # Only a judge that reads can tell a refrain, or a heading that a list needs again.
    kept = needed.units if needed else ()
    for index in verbatim_repeats(units).difference(kept) if len(kept) < len(units) else ():
        labels[index] = "structure" if labels[index] == "structure" else "repeat"
    for index in wrong:
        labels[index] = "wrong"
    return labels


def waste_in(letters: int, label: UnitLabel, *, is_code: bool = False) -> float:
    if label not in _WASTED:
        return 0
    # A bare name is a cheap guess at a criterion, so it costs as much as a sentence.
    return max(letters * _WASTED[label], 0 if is_code else SENTENCE)


def use_in(letters: int, label: UnitLabel) -> float:
    return letters * (1 - FILLER_SHARE[label] if label == "mixed" else label in USEFUL)


def delay(
    rubric: Rubric,
    verdicts: list[Verdict],
    units: list[Unit],
    labels: list[UnitLabel],
    waste_inside: Sequence[float],
) -> float:
    """How much else the reader must get through before they have all of the critical advice.

    Of passages, `waste_inside` has the waste in each, which may come before the advice in it.
    """
    critical = [dimension for dimension in rubric.dimensions if dimension.critical]
    advice = [
        _statement(verdicts[i], units)
        for d in critical
        for i in heaviest(rubric, d)
        if verdicts[i].units
    ]
    urgent = {u for d in critical for index in d.criteria for u in verdicts[index].units}
    last = max(advice, default=-1)
    other = (u for u in range(last) if u not in urgent and labels[u] != "structure")
    inside = (waste for u, waste in enumerate(waste_inside) if u <= last and u in urgent)
    return sum(size(units[u].text) for u in other) + sum(inside)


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


def _presumed_support(units: list[Unit], cited: set[int], free: int) -> list[int]:
    """A short heading over a point, and the first `free` characters that make none."""
    support = []
    for index, unit in enumerate(units):
        if unit.kind == "heading" and index + 1 in cited and size(unit.text) <= SENTENCE:
            support.append(index)
        elif index not in cited and free > 0:
            support.append(index)
            free -= len(unit.text)
    return support
