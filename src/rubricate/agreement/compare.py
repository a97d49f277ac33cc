"""Measure how far opinions agree: on verdicts, and on the order of a group's responses."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations, permutations
from statistics import fmean

import numpy as np
from pydantic import BaseModel
from sklearn.metrics import brier_score_loss, cohen_kappa_score, f1_score

from rubricate.agreement.opinion import KINDS, Cost, Opinion, answers_to, longer_is_better
from rubricate.agreement.preferences import Ranking, share_won
from rubricate.grouping import group_key
from rubricate.stats import ByPrompt, Estimate, StoredAsOrder, difference
from rubricate.types import Sample

AGREEMENT_FORMAT = 1
_CALIBRATION_BINS = 10

Contestant = tuple[Hashable, Hashable, float, float]
"""A group, what is compared in it, the judge's value and the reference's."""


@dataclass
class Match:
    """How a judge's verdicts compare with labels. Each verdict is paired with all of its labels."""

    pairs: int
    macro_f1: float
    """The mean of the F1 for "met" and for "unmet"."""
    kappa: float | None
    """It is None if both sides always say the same one thing."""
    calibration_error: float
    brier: float
    says_yes: float
    labelled_yes: float
    agreed: float | None = None
    """The share of labels that the judge agrees with. Older results lack it."""


@dataclass
class Orders:
    """Agreement within a group, which is all that GRPO learns from.

    Of two responses that the reference tells apart, each figure says how often the judge prefers
    the same one. A tie counts as half, so that chance is 0.5.
    """

    reward: StoredAsOrder | None
    positive: StoredAsOrder | None
    penalty: StoredAsOrder | None


@dataclass
class Standing:
    """One judge against one reference."""

    name: str
    against: str
    order: Orders
    criteria: Match | None = None
    needed: Match | None = None
    correct: Match | None = None
    clauses: Match | None = None
    merit: Match | None = None
    rules: Match | None = None
    wrong: Match | None = None
    waste: Match | None = None
    gains: dict[str, Estimate] = field(default_factory=dict)
    """Between two judges, for each kind of answer: how much more often this one is right."""


class Agreement(BaseModel):
    responses: int
    prompts: int
    reference: str | None = None
    judges: list[Standing] = []
    """It is empty if there is no reference."""
    length: Orders | None = None
    """What "longer is better" achieves against the reference."""
    raters: Match | None = None
    """Each rater against the others, where a criterion has several."""
    ceilings: dict[str, Match] = {}
    """The same for each kind of answer."""
    left_out: int = 0
    """How many more responses serve as examples, or are missing from a file of scores."""
    between: list[Standing] = []
    costs: list[Cost] = []
    findings: list[str] = []
    rewards: list[Ranking] = []
    """It is empty unless the rows are rated."""
    kind: str = "agree"
    version: int = AGREEMENT_FORMAT


def compare(
    samples: Sequence[Sample],
    judges: Sequence[Opinion],
    reference: Opinion | None,
    also_asked: Sequence[Opinion] = (),
) -> Agreement:
    """`also_asked` are the judges behind the reference, whose cost is listed too."""
    groups = list(map(group_key, samples))
    unfit = set().union(*(opinion.unfit for opinion in (*judges, *also_asked)))

    def standing(judge: Opinion, other: Opinion, gains: dict[str, Estimate]) -> Standing:
        shared = [(key, own) for key, own in other.answers.items() if key in judge.answers]
        found = _matches((key.kind, judge.answers[key][0], x) for key, own in shared for x in own)
        return Standing(judge.name, other.name, orders(judge, other), gains=gains, **found)

    def orders(judge: Opinion, other: Opinion) -> Orders:
        positive: list[Contestant] = []
        penalty: list[Contestant] = []
        for key, labels in other.answers.items():
            if key.kind == "criteria" and key in judge.answers:
                own = penalty if samples[key.row].rubric[key.part].weight < 0 else positive
                share = fmean(label >= 0.5 for label in labels)
                own.append((groups[key.row], key.part, judge.answers[key][0], share))
        rows = (row for row in other.rewards if row in judge.rewards)
        reward = order((groups[row], None, judge.rewards[row], other.rewards[row]) for row in rows)
        return Orders(reward, order(positive), order(penalty))

    measured = [group for row, group in enumerate(groups) if row not in unfit]
    result = Agreement(responses=len(measured), prompts=len(set(measured)), left_out=len(unfit))
    reference = reference and reference.without(unfit)
    for earlier, later in combinations(judges, 2):
        gains = _gains(samples, later, earlier, reference) if reference else {}
        result.between.append(standing(later, earlier.without(unfit), gains))
    result.costs = [o.cost for o in (*judges, *also_asked) if o.cost.seconds or o.cost.unscored]
    if reference:
        result.reference = reference.name
        result.judges = [standing(judge, reference, {}) for judge in judges]
        result.length = orders(longer_is_better(samples), reference)
        labels = reference.answers.items()
        result.ceilings = _matches((k.kind, a, b) for k, x in labels for a, b in permutations(x, 2))
        result.raters = result.ceilings.get("criteria")
        result.findings = shortfalls({s.name: s.order for s in result.judges}, result.length)
    return result


def _gains(
    samples: Sequence[Sample], later: Opinion, earlier: Opinion, reference: Opinion
) -> dict[str, Estimate]:
    right = {kind: (ByPrompt(), ByPrompt()) for kind in KINDS}
    for key, labels in reference.answers.items():
        if len(both := answers_to(key, (later, earlier))) == 2:
            for shares, (_, said) in zip(right[key.kind], both, strict=True):
                share = fmean((said >= 0.5) == (label >= 0.5) for label in labels)
                shares.add(str(samples[key.row].prompt), share)
    return {kind: gain for kind, (a, b) in right.items() if (gain := difference([a], [b]))}


def shortfalls(judges: dict[str, Orders], length: Orders) -> list[str]:
    """A sentence for each judge whose interval is not wholly above "longer is better"."""
    if not any(vars(length).values()):
        return [
            "No prompt has two responses that the reference tells apart, so the order within a "
            "group was not measured. Pooled figures flatter a judge."
        ]
    found = []
    for name, orders in judges.items():
        ours, baseline = orders.reward, length.reward
        if ours and baseline and not ours.is_above(baseline.mean):
            how = "no" if ours.mean <= baseline.mean else "not clearly"
            why = " There are too few prompts to tell." * (ours.low is None)
            found.append(
                f"At ordering a prompt's responses, {name} is {how} better than "
                f'"longer is better" ({ours.mean:.2f} against {baseline.mean:.2f}).{why}'
            )
    return found


def _matches(answers: Iterable[tuple[str, float, float]]) -> dict[str, Match]:
    """Each item holds the kind of answer, a probability and a label."""
    pairs = defaultdict(list)
    for kind, chance, label in answers:
        pairs[kind].append((chance, label >= 0.5))
    return {kind: match(own) for kind, own in pairs.items()}


def match(pairs: Sequence[tuple[float, bool]]) -> Match:
    """Each pair holds the judge's probability and a label."""
    chances, labels = np.array(pairs, dtype=float).T
    said = chances >= 0.5
    bins = np.minimum(chances * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return Match(
        pairs=len(pairs),
        macro_f1=float(f1_score(labels, said, average="macro")),
        kappa=float(cohen_kappa_score(labels, said)) if np.ptp([said, labels]) else None,
        calibration_error=float(np.abs(np.bincount(bins, chances - labels)).sum() / len(pairs)),
        brier=float(brier_score_loss(labels, chances, pos_label=1)),
        says_yes=float(said.mean()),
        labelled_yes=float(labels.mean()),
        agreed=float((said == labels).mean()),
    )


def order(values: Iterable[Contestant]) -> Estimate | None:
    rivals = defaultdict(list)
    for group, about, judged, reference in values:
        # Sums of the same weights in another order may differ in their last digits.
        rivals[group, about].append((judged, round(reference, 9)))
    wins = defaultdict(list)
    for (group, _), responses in rivals.items():
        for (a, a_reference), (b, b_reference) in combinations(responses, 2):
            if a_reference != b_reference:
                wins[group].append(0.5 if a == b else (a > b) == (a_reference > b_reference))
    return share_won(list(wins.values()))
