"""Say what each unit of a response is there for."""

import re
from collections.abc import Collection

from rubricate.data.score import UnitLabel
from rubricate.units import Unit

HEADINGS, HEADING_WIDTH, OPENER_WIDTH = 6, 48, 100

# If any short first sentence were free, moving filler in front of the advice would pay. A model
# judge can also name a kind opening, in any language, as support.
_COURTESY = re.compile(
    r"\b(sorry|thanks?|glad|happy to|understand\w*|hello|hi|dear|congratulations|of course|sure"
    r"|certainly|absolutely|question|asking|sounds|must be|worr\w+|scary|frightening|stressful)\b"
    r"|抱歉|谢谢|感谢|[你您]好|理解|担心|好的",
    re.IGNORECASE,
)


def label_units(
    units: list[Unit],
    widths: list[int],
    *,
    cited: Collection[int],
    repeats: Collection[int],
    support: Collection[int],
    wrong: Collection[int],
) -> list[UnitLabel]:
    labels: list[UnitLabel] = []
    last_of_use = max([*cited, *support], default=-1)
    headings_left, markup_left, opened = HEADINGS, HEADINGS * HEADING_WIDTH, False
    for index, (unit, size) in enumerate(zip(units, widths, strict=True)):
        short = size <= HEADING_WIDTH
        label: UnitLabel = "filler"
        if index in wrong:
            label = "wrong"
        elif index in cited:
            label = "needed"
        elif index in repeats:
            label = "repeat"
        elif index in support:
            label = "support"
        elif unit.kind == "heading" and short and headings_left and index < last_of_use:
            label, headings_left = "structure", headings_left - 1
        elif unit.kind == "markup" and short and size <= markup_left:
            label, markup_left = "structure", markup_left - size
        elif not opened and size <= OPENER_WIDTH and _COURTESY.search(unit.text):
            label, opened = "structure", True
        opened = opened or unit.kind in ("text", "code")
        labels.append(label)
    return labels
