"""Test the judge's word that a unit is unnecessary: remove such units, and measure recall again."""

import random
from collections.abc import Sequence

from rubricate import loop
from rubricate.errors import JudgeFailure
from rubricate.evaluate.items import ItemResult, Progress
from rubricate.evaluate.protocols.rubric import RubricGrading
from rubricate.evaluate.result import Necessity, Removal
from rubricate.evaluate.statistics import ByPrompt, difference, estimate

SHARES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
TOLERANCE = 0.02
"""Recall holds while it has lost no more than this."""


def check_necessity(
    protocol: RubricGrading, outcomes: Sequence[ItemResult], progress: Progress
) -> Necessity | None:
    """None if no response was cut into units. A transcript cannot lose a call and stay one."""

    async def recalls(outcome: ItemResult) -> list[tuple[float, int]] | None:
        texts = [shortened(outcome, share) for share in SHARES]
        try:
            found = await loop.gather(protocol.recall(outcome.item, text) for text in texts)
        except JudgeFailure:
            return None
        return list(zip(found, map(len, texts), strict=True))

    usable = [
        outcome
        for outcome in outcomes
        if outcome.scored and "precision" in outcome.metrics and not outcome.score.transcript
    ]
    if not usable:
        return None
    recall, length = [ByPrompt() for _ in SHARES], [0 for _ in SHARES]
    scored = 0
    rows = progress(loop.stream(recalls, usable, ahead=512), len(usable), "Removing filler")
    for outcome, row in zip(usable, rows, strict=True):
        scored += row is not None
        for index, (value, characters) in enumerate(row or ()):
            recall[index].add(outcome.item.key, value)
            length[index] += characters
    removals = [
        Removal(share=share, recall=estimate(sample), change=change, length=characters / scored)
        for share, sample, characters in zip(SHARES, recall, length, strict=True)
        if (change := difference([sample], [recall[0]]))
    ]
    broken = (i for i, removal in enumerate(removals) if removal.change.mean < -TOLERANCE)
    holds_to = SHARES[next(broken, len(removals) or 1) - 1]
    return Necessity(removals=removals, holds_to=holds_to, unscored=len(usable) - scored)


def shortened(outcome: ItemResult, share: float) -> str:
    """Each filler or repeat goes with that chance. What goes at one share goes at all above it."""
    score, draw = outcome.score, random.Random(outcome.score.response)
    kept, position = [], 0
    for unit in score.units:
        if unit.label in ("filler", "repeat") and draw.random() < share:
            kept.append(score.response[position : unit.start])
            position = unit.end or 0
    return "".join(kept) + score.response[position:]
