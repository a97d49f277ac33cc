"""Say what each unit of a response is there for, and how much text was wasted."""

from itertools import count, takewhile

from rubricate.judges import Answer
from rubricate.rewards.guarded.formula import SENTENCE, critical_advice
from rubricate.rubric import Rubric
from rubricate.text.units import Unit, size, verbatim_repeats
from rubricate.types import Score, UnitLabel, Verdict

USEFUL = ("needed", "support")

_SHORT_HEADING = 16
"""In letters and digits. A longer heading could hold a sentence of filler."""


def label_units(
    units: list[Unit], score: Score, waste: Answer | None, wrong: set[int], free: int
) -> list[UnitLabel]:
    """`waste` is None from a judge that only finds criteria. So much other text is then `free`."""
    cited = _cited(score, units, waste)
    labels: list[UnitLabel] = ["filler"] * len(units)
    if waste:
        kept = set(range(len(units))).difference(waste.units)
    else:
        kept = _presumed_support(units, cited, free)
    for index in kept:
        labels[index] = "structure" if units[index].kind == "heading" else "support"
    for index in cited:
        labels[index] = "needed"
    # Only a judge that reads can tell a refrain, or a heading that a list needs again.
    if not waste or waste.units:
        for index in verbatim_repeats(units).difference(kept if waste else ()):
            labels[index] = "structure" if labels[index] == "structure" else "repeat"
    for index in wrong:
        labels[index] = "wrong"
    return labels


def waste_in(unit: Unit, label: UnitLabel) -> float:
    """In letters and digits. Where a unit is mostly punctuation, that counts for half."""
    if label not in ("filler", "repeat", "wrong"):
        return 0
    # A bare name is a cheap guess at a criterion, so it costs as much as a sentence.
    least = 0 if unit.kind == "code" or unit.is_part else SENTENCE
    return max(size(unit.text), len("".join(unit.text.split())) / 2, least)


def delay(
    rubric: Rubric, verdicts: list[Verdict], units: list[Unit], labels: list[UnitLabel]
) -> float:
    """How much else the reader must get through before they have all of the critical advice."""
    advice = [_statement(verdicts[i], units) for i in critical_advice(rubric) if verdicts[i].units]
    critical = [index for d in rubric.dimensions if d.critical for index in d.criteria]
    urgent = {unit for index in critical for unit in verdicts[index].units}
    before = range(max(advice, default=0))
    return sum(size(units[u].text) for u in before if u not in urgent and labels[u] != "structure")


def _statement(verdict: Verdict, units: list[Unit]) -> int:
    """The first unit that makes the point. A heading only names it."""
    return next((u for u in verdict.units if units[u].kind != "heading"), verdict.units[0])


def _cited(score: Score, units: list[Unit], waste: Answer | None) -> set[int]:
    """The units that earn. Citing more than a point takes must not make the rest free."""
    voided = {index for result in score.dimensions if result.fired for index in result.criteria}
    cited = set()
    for index, verdict in enumerate(score.verdicts):
        if verdict.weight <= 0 or index in voided or not verdict.units:
            continue
        first = _statement(verdict, units)
        if waste:
            cited |= {first, *set(verdict.units).difference(waste.units)}
        else:
            cited |= set(takewhile(verdict.units.__contains__, count(first)))
    return cited


def _presumed_support(units: list[Unit], cited: set[int], free: int) -> set[int]:
    """A short heading over a point, and the first `free` characters that make no point."""
    support = set()
    for index, unit in enumerate(units):
        longest = SENTENCE if unit.text.startswith("|") else _SHORT_HEADING
        if unit.kind == "heading" and size(unit.text) <= longest and index + 1 in cited:
            support.add(index)
        elif index not in cited and free > 0:
            support.add(index)
            free -= len(unit.text)
    return support
