"""Test the judge's word that a unit is unnecessary: remove such units, and measure recall again."""

import random
from collections.abc import Sequence
from statistics import fmean

from rubricate import loop
from rubricate.errors import JudgeFailure
from rubricate.evaluate.policies import Progress
from rubricate.evaluate.result import Necessity, Removal
from rubricate.evaluate.rubrics import score_one
from rubricate.scorer import Scorer
from rubricate.stats import ByPrompt, difference, estimate
from rubricate.types import Rollout, Score

SHARES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
TOLERANCE = 0.02
"""Recall holds while it has lost no more than this."""


def check_necessity(
    additive: Scorer, scores: Sequence[Score], progress: Progress
) -> Necessity | None:
    """The result is None if no response was split into units."""

    async def rescore(score: Score) -> list[Score]:
        """The response's score at each share, or no scores if the judge failed on one."""
        texts = [_shortened(score, share) for share in SHARES]
        samples = [score.sample.replace(rollout=Rollout.of(text)) for text in texts]
        # An unchanged response keeps its own rollout, with any verdicts recorded on it.
        samples = [score.sample if s.rollout.response == score.response else s for s in samples]
        try:
            return await loop.gather(score_one(additive, sample) for sample in samples)
        except JudgeFailure:
            return []

    # A transcript cannot lose a call and stay a transcript.
    usable = [
        s
        for s in scores
        if s.precision is not None and s.sample.rubric.trained and not s.transcript
    ]
    if not usable:
        return None
    rows = progress(loop.stream(rescore, usable, ahead=512), len(usable), "Removing filler")
    recalls, lengths = [ByPrompt() for _ in SHARES], [list[int]() for _ in SHARES]
    for row in rows:
        for index, score in enumerate(row):
            recalls[index].add(score.group, score.recall or 0.0)
            lengths[index].append(len(score.response))
    removals = [
        Removal(share=share, recall=estimate(recall), change=change, length=fmean(length))
        for share, recall, length in zip(SHARES, recalls, lengths, strict=True)
        if (change := difference([recall], [recalls[0]]))
    ]
    broken = (i for i, removal in enumerate(removals) if removal.change.mean < -TOLERANCE)
    holds_to = SHARES[next(broken, len(removals) or 1) - 1]
    return Necessity(removals=removals, holds_to=holds_to, unscored=len(usable) - len(lengths[0]))


def _shortened(score: Score, share: float) -> str:
    """Each filler or repeat goes with that chance. What goes at one share goes at all above it."""
    draw, kept, position = random.Random(score.response), [], 0
    for unit in score.units:
        if unit.label in ("filler", "repeat") and draw.random() < share:
            kept.append(score.response[position : unit.start])
            position = unit.end or 0
    return "".join(kept) + score.response[position:]
