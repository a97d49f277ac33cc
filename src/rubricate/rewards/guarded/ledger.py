"""Account for every character of a response: what it bought, and what was wasted.

Lengths are widths in English characters. Credit comes from the rubric and never from the length of
the text that earns it, so that no stretching can raise it. docs/methods/guarded.md has the reasons.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from rubricate.data import Verdict
from rubricate.data.score import UnitLabel
from rubricate.units import Unit, verbatim_repeats, width

SENTENCE = 100
"""The credit for a criterion of average weight, and the length in which it can be met for free."""
ELABORATION = 600
"""What a criterion's units may take beyond that, at a discount. The rest is waste."""
ELABORATION_DISCOUNT = 0.5
RUN_ON = 300
"""The most of one unit that a criterion accounts for. The rest is waste."""
WHOLE_PIECE = 4000
"""The credit for a rubric that is met entirely by the response as a whole, as a story's is."""
SUPPORT = 2
"""Unlisted support is free up to this multiple of the credit."""
HEADINGS, HEADING_WIDTH, OPENER_WIDTH, STRUCTURE_PRICE = 6, 48, 100, 0.02
LEAST_FILLER = 40
"""The least that an unneeded sentence costs: a bare name is a cheap try at a criterion."""
LAYOUT_SPACE = 12
"""Whitespace between units that is not counted."""
BURIED_HALFWAY = 400
"""Critical advice loses up to half its pay, and half of that after this much other text."""

# If any short first sentence were free, moving filler in front of the advice would pay. A model
# judge can also name a kind opening, in any language, as support.
_COURTESY = re.compile(
    r"\b(sorry|thanks?|glad|happy to|understand\w*|hello|hi|dear|congratulations|of course|sure"
    r"|certainly|absolutely|question|asking|sounds|must be|worr\w+|scary|frightening|stressful)\b"
    r"|抱歉|谢谢|感谢|[你您]好|理解|担心|好的",
    re.IGNORECASE,
)


@dataclass
class Ledger:
    labels: list[UnitLabel]
    precision: float
    coverage: float
    """The share of the positive weight that is met, outside voided stages."""
    brevity: list[float]
    """For each criterion, the share of its pay left after the length that it took."""
    lead: list[float]
    """The same after its place in the response."""


def account(
    response: str,
    units: list[Unit],
    verdicts: Sequence[Verdict],
    *,
    standing: Sequence[float],
    critical: Collection[int],
    support: Collection[int],
    wrong: Collection[int],
) -> Ledger:
    """`standing` is, for each criterion, the chance that no clause has voided its stage."""
    widths, gaps = [width(unit.text) for unit in units], _excess_whitespace(response, units)
    repeats = verbatim_repeats(units)
    supplying = {
        index: _first_statements(verdict.units, repeats)
        for index, verdict in enumerate(verdicts)
        if verdict.weight > 0 and verdict.met and verdict.units
    }
    cited = {unit for members in supplying.values() for unit in members}
    labels = _labels(units, widths, cited, repeats, set(support), set(wrong))

    def total(*of: UnitLabel) -> int:
        return sum(w for w, label in zip(widths, labels, strict=True) if label in of)

    coverage, credit = _credit(verdicts, standing)
    elaboration, run_on = _elaboration(supplying, widths)
    waste = (
        total("filler", "repeat", "wrong")
        + SENTENCE * labels.count("wrong")  # A false claim does harm however short it is.
        + sum(
            max(0, LEAST_FILLER - size)
            for unit, size, label in zip(units, widths, labels, strict=True)
            if label in ("filler", "repeat") and unit.kind in ("text", "heading")
        )
        + STRUCTURE_PRICE * total("structure")
        + max(0.0, total("support") - SUPPORT * credit)
        + sum(max(0.0, length - ELABORATION) for length in elaboration.values())
        + run_on
        + sum(gaps)
    )
    brevity, lead = [1.0] * len(verdicts), [1.0] * len(verdicts)
    for index, length in elaboration.items():
        brevity[index] -= ELABORATION_DISCOUNT * min(1.0, length / ELABORATION)
    urgent = {unit for index in critical for unit in supplying.get(index, ())}
    for index in supplying.keys() & critical:
        first = supplying[index][0]
        before = sum(gaps[: first + 1]) + max(0, widths[first] - 2 * SENTENCE)
        before += sum(
            widths[unit]
            for unit in range(first)
            if unit not in urgent and labels[unit] != "structure"
        )
        lead[index] = 0.5 + 0.5 / (1 + before / BURIED_HALFWAY)
    return Ledger(labels, credit / (credit + waste) if credit else 0.0, coverage, brevity, lead)


def _excess_whitespace(response: str, units: list[Unit]) -> list[int]:
    ends, starts = [0, *(u.end for u in units)], [*(u.start for u in units), len(response)]
    gaps = [max(0, start - end - LAYOUT_SPACE) for end, start in zip(ends, starts, strict=True)]
    for index, unit in enumerate(units):
        if unit.kind == "code":  # Deep indentation is part of code.
            gaps[index] = max(0, gaps[index] - 2 * LAYOUT_SPACE)
    return gaps


def _first_statements(cited: Sequence[int], repeats: set[int]) -> list[int]:
    return [unit for unit in cited if unit not in repeats] or [cited[0]]


def _labels(
    units: list[Unit],
    widths: list[int],
    cited: set[int],
    repeats: set[int],
    support: set[int],
    wrong: set[int],
) -> list[UnitLabel]:
    labels: list[UnitLabel] = []
    layout_left = HEADINGS * HEADING_WIDTH
    headings_left, opened = HEADINGS, False
    for index, (unit, size) in enumerate(zip(units, widths, strict=True)):
        label: UnitLabel = "filler"
        if index in wrong:
            label = "wrong"
        elif index in cited:
            label = "needed"
        elif index in repeats:
            label = "repeat"
        elif index in support:
            label = "support"
        elif unit.kind == "heading" and size <= HEADING_WIDTH and headings_left:
            label, headings_left = "structure", headings_left - 1
        elif unit.kind == "markup" and size <= min(HEADING_WIDTH, layout_left):
            label, layout_left = "structure", layout_left - size
        elif not opened and size <= OPENER_WIDTH and _COURTESY.search(unit.text):
            label, opened = "structure", True
        opened = opened or unit.kind in ("text", "code")
        labels.append(label)
    return labels


def _credit(verdicts: Sequence[Verdict], standing: Sequence[float]) -> tuple[float, float]:
    """Coverage, and the length of text that it is worth."""
    wanted = [(v, stands) for v, stands in zip(verdicts, standing, strict=True) if v.weight > 0]
    if not wanted:
        return 1.0, WHOLE_PIECE  # Penalties alone say nothing of what the response should hold.
    available = sum(verdict.weight for verdict, _ in wanted)
    shares = [(v, stands * v.probability * v.weight / available) for v, stands in wanted]
    coverage = min(1.0, sum(share for _, share in shares))
    whole = sum(share for verdict, share in shares if verdict.met and not verdict.units)
    # Squared, so that one criterion on tone does not excuse a page of text.
    return coverage, SENTENCE * len(wanted) * coverage + WHOLE_PIECE * whole**2


def _elaboration(
    supplying: dict[int, list[int]], widths: list[int]
) -> tuple[dict[int, float], float]:
    """The length that each criterion took beyond its first sentence, and what none accounts for."""
    citing: dict[int, list[int]] = {}
    for index, members in supplying.items():
        for unit in members:
            citing.setdefault(unit, []).append(index)
    lengths, run_on = dict.fromkeys(supplying, 0.0), 0.0
    for unit, criteria in citing.items():
        # The newest point pays for the unit, so that adding a point never costs an earlier one.
        newest = max(supplying[index][0] for index in criteria)
        owners = [index for index in criteria if supplying[index][0] == newest]
        each = min(RUN_ON, widths[unit] / len(owners))
        run_on += max(0, widths[unit] - RUN_ON * len(owners))
        for index in owners:
            lengths[index] += max(0.0, each - SENTENCE * (unit == newest))
    return lengths, run_on
