"""Account for every character of a response: what it bought, and what was wasted.

Lengths are widths in English characters. Credit comes from the rubric and never from the length of
the text that earns it, so that no stretching can raise it. docs/methods/guarded.md has the reasons.
"""

from collections.abc import Collection, Sequence

from rubricate.data import Verdict
from rubricate.rewards.guarded.labels import label_units
from rubricate.units import Unit, verbatim_repeats, width

CREDIT = 100
"""What meeting a criterion of average weight is worth."""
WHOLE_PIECE = 4000
"""What a rubric is worth when the response meets all of it as a whole, as a story does."""
FREE, ELABORATION, ELABORATION_DISCOUNT = 60, 640, 0.5
"""A criterion is met for free in so much text. So much more cuts its pay. The rest is waste."""
RUN_ON = 300
"""The most of one unit that a criterion accounts for."""
LEAST_FILLER = 40
"""The least that an unneeded sentence costs: a bare name is a cheap try at a criterion."""
STRUCTURE_PRICE = 0.02
LAYOUT_SPACE = 12
"""Whitespace between units that is not counted."""
BURIED_HALFWAY = 400
"""Critical advice loses up to half its pay, and half of that after this much other text."""


class Ledger:
    """
    Args:
        standing: For each criterion, the chance that no clause has voided its stage.
        support, wrong: The units that the judge found to be so.
        least_support: How much support is free whatever the rubric.
    """

    def __init__(
        self,
        response: str,
        units: list[Unit],
        verdicts: Sequence[Verdict],
        *,
        standing: Sequence[float],
        support: Collection[int],
        wrong: Collection[int],
        least_support: float,
    ) -> None:
        self._units, self._widths = units, [width(unit.text) for unit in units]
        self._gaps = _excess_whitespace(response, units)
        repeats = verbatim_repeats(units)
        self._supplying = {
            index: _statements(verdict.units, units, repeats)
            for index, verdict in enumerate(verdicts)
            if verdict.weight > 0 and verdict.met and verdict.units
        }
        self._owners = _owners(self._supplying)
        self.labels = label_units(
            units,
            self._widths,
            cited=self._owners,
            repeats=repeats,
            support=set(support),
            wrong=set(wrong),
        )
        self.coverage, whole = _coverage(verdicts, standing)
        located = CREDIT * sum(verdict.weight > 0 for verdict in verdicts) * self.coverage
        # By powers, so that a criterion or two on tone excuse little support, and less filler.
        credit = located + WHOLE_PIECE * whole**4
        free_support = max(least_support, 2 * (located + WHOLE_PIECE * whole**2))
        self._elaboration, waste = self._charge(credit, free_support)
        self.precision = credit / (credit + waste) if credit else 0.0

    def brevity(self, criterion: int) -> float:
        """The share of a criterion's pay that is left after the length that it took."""
        length = self._elaboration.get(criterion, 0.0)
        return 1 - ELABORATION_DISCOUNT * min(1.0, length / ELABORATION)

    def lead(self, criterion: int, critical: Collection[int]) -> float:
        """The share that is left after its place in the response, if it is in a critical stage."""
        if criterion not in critical or criterion not in self._supplying:
            return 1.0
        first = self._supplying[criterion][0]
        urgent = {unit for index in critical for unit in self._supplying.get(index, ())}
        # It may be at the far end of its own sentence.
        before = sum(self._gaps[: first + 1]) + max(0, self._widths[first] - FREE)
        for unit in range(first):
            if unit not in urgent and self.labels[unit] != "structure":
                before += self._widths[unit]
        return 0.5 + 0.5 / (1 + before / BURIED_HALFWAY)

    def _charge(self, credit: float, free_support: float) -> tuple[dict[int, float], float]:
        """The length that each criterion took beyond what is free, and the waste."""
        elaboration, waste = dict.fromkeys(self._supplying, 0.0), float(sum(self._gaps))
        point: int | None = None  # The criterion that the last needed unit was about.
        for index, (size, label) in enumerate(zip(self._widths, self.labels, strict=True)):
            if owners := self._owners.get(index):
                point, each = owners[0], min(RUN_ON, size / len(owners))
                waste += max(0, size - RUN_ON * len(owners))
                for owner in owners:
                    elaboration[owner] += max(
                        0.0, each - FREE * (self._supplying[owner][0] == index)
                    )
            if label == "support":
                excess, free_support = max(0.0, size - free_support), max(0.0, free_support - size)
                if point is None:
                    waste += excess
                else:
                    elaboration[point] += excess
            elif label == "structure":
                waste += STRUCTURE_PRICE * size
            elif label == "wrong":
                # A false claim does harm however short it is, and however good the rest.
                waste += size + CREDIT + credit / 10
            elif label != "needed":
                is_prose = self._units[index].kind in ("text", "heading")
                waste += max(size, LEAST_FILLER * is_prose)
        return elaboration, waste + sum(max(0.0, n - ELABORATION) for n in elaboration.values())


def _excess_whitespace(response: str, units: list[Unit]) -> list[int]:
    ends, starts = [0, *(u.end for u in units)], [*(u.start for u in units), len(response)]
    gaps = [max(0, start - end - LAYOUT_SPACE) for end, start in zip(ends, starts, strict=True)]
    for index, unit in enumerate(units):
        if unit.kind == "code":  # Deep indentation is part of code.
            gaps[index] = max(0, gaps[index] - 2 * LAYOUT_SPACE)
    return gaps


def _statements(cited: Sequence[int], units: list[Unit], repeats: set[int]) -> list[int]:
    """The cited units less repeats, the one that makes the point first. A heading only names it."""
    fresh = [unit for unit in cited if unit not in repeats] or [cited[0]]
    return sorted(fresh, key=lambda unit: units[unit].kind == "heading")


def _owners(supplying: dict[int, list[int]]) -> dict[int, list[int]]:
    """Who pays for each cited unit: the newest point, so that adding one never costs an older."""
    citing: dict[int, list[int]] = {}
    for index, members in supplying.items():
        for unit in members:
            citing.setdefault(unit, []).append(index)
    owners = {}
    for unit, criteria in citing.items():
        newest = max(supplying[index][0] for index in criteria)
        owners[unit] = [index for index in criteria if supplying[index][0] == newest]
    return owners


def _coverage(verdicts: Sequence[Verdict], standing: Sequence[float]) -> tuple[float, float]:
    """The share of the positive weight that is met, and that is met by the response as a whole."""
    available = sum(verdict.weight for verdict in verdicts if verdict.weight > 0)
    if not available:
        return 1.0, 1.0  # Penalties alone say nothing of what the response should hold.
    met = whole = 0.0
    for verdict, stands in zip(verdicts, standing, strict=True):
        earned = stands * verdict.probability * max(0.0, verdict.weight)
        met += earned
        whole += earned if verdict.met and not verdict.units else 0.0
    return min(1.0, met / available), whole / available
