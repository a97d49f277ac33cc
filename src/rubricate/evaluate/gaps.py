"""How a model would compare if the responses that have no figures were its worst."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from rubricate.evaluate.items import Item
from rubricate.evaluate.protocols.base import Grading
from rubricate.evaluate.result import Metrics
from rubricate.evaluate.statistics import ByPrompt, difference
from rubricate.evaluate.tally import Tally

AXES = ("coverage", "appropriateness")

WorstCase = Callable[[str, str], Metrics | None]
"""A model's differences from another on the two axes. None if neither has a gap."""


@dataclass
class Answered:
    tally: Tally
    """Without the prompts that the model skipped."""
    prompts: dict[str, Item]
    """An item for each prompt that the model attempted, by its key."""
    unscored: list[Item]
    """Through no fault of the response."""
    at_worst: list[Item]
    """Unscored through the response's own doing, and so in the tally at their worst."""
    missing: list[Item]


def worst_case(
    protocol: Grading, models: Mapping[str, Answered], name: str, baseline: str
) -> Metrics | None:
    """The model's gaps count at their worst, and the baseline's unscored ones at their best."""
    ours, theirs = models[name], models[baseline]
    known = ours.prompts.keys() | {item.key for item in ours.missing}
    lacking = [item for key, item in theirs.prompts.items() if key not in known]
    gaps = [item for item in ours.unscored + ours.missing + lacking if item.key in theirs.prompts]
    if not (gaps or theirs.unscored or theirs.at_worst):
        return None

    def filled(tally: Tally, items: list[Item], *, best: bool) -> dict[str, ByPrompt]:
        samples = defaultdict(ByPrompt, {a: ByPrompt(tally[a][0]) for a in AXES if a in tally})
        for item in items:
            for metric, worst in protocol.worst(item).metrics.items():
                samples[metric].add(item.key, 1.0 if best else worst)
        return samples

    low = filled(ours.tally, gaps, best=False)
    high = filled(theirs.tally, theirs.unscored + theirs.at_worst, best=True)
    for item in theirs.at_worst:
        for metric, worst in protocol.worst(item).metrics.items():
            high[metric].add(item.key, worst, weight=-1)
    return {axis: change for axis in AXES if (change := difference([low[axis]], [high[axis]]))}
