"""Set opinions against a reference, and against each other."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, permutations
from statistics import fmean

from rubricate.agreement.metrics import Match, Order, match, order
from rubricate.agreement.opinion import Opinion, Verdicts, longer_is_better
from rubricate.agreement.preferences import Ranking
from rubricate.judges import Usage
from rubricate.types import Group

AGREEMENT_FORMAT = 1


@dataclass
class Orders:
    """Agreement within a prompt's group, which is all that GRPO learns from."""

    reward: Order | None
    positive: Order | None
    penalty: Order | None


@dataclass
class Standing:
    """One judge against one reference."""

    name: str
    against: str
    order: Orders
    criteria: Match | None
    needed: Match | None
    correct: Match | None


@dataclass
class Cost:
    name: str
    verdicts: int
    unscored: int
    first_error: str | None
    seconds: float
    usage: Usage


@dataclass
class Agreement:
    responses: int
    prompts: int
    reference: str | None
    judges: list[Standing]
    """Empty if there is no reference."""
    length: Orders | None
    """What "longer is better" achieves against the reference."""
    raters: Match | None
    """Each rater against the others, where a criterion has several."""
    between: list[Standing]
    costs: list[Cost]
    findings: list[str]
    rewards: list[Ranking] = field(default_factory=list)
    """Empty unless the rows are rated."""
    kind: str = "agree"
    version: int = AGREEMENT_FORMAT


def compare(
    rows: Sequence[Group],
    judges: Sequence[Opinion],
    reference: Opinion | None,
    also_asked: Sequence[Opinion] = (),
) -> Agreement:
    """`also_asked` are the judges behind the reference, whose cost is listed too."""
    groups = [group.key for group in rows]

    def orders(judge: Opinion, other: Opinion) -> Orders:
        def by_criterion(penalties: bool) -> Order | None:
            return order(
                (groups[row], index, judge.criteria[row, index][0], _share(labels))
                for (row, index), labels in other.criteria.items()
                if (row, index) in judge.criteria
                and (rows[row].rubric[index].weight < 0) == penalties
            )

        scored = (row for row in other.rewards if row in judge.rewards)
        reward = order(
            (groups[row], None, judge.rewards[row], other.rewards[row]) for row in scored
        )
        return Orders(reward, by_criterion(False), by_criterion(True))

    def standing(judge: Opinion, other: Opinion) -> Standing:
        return Standing(
            judge.name,
            other.name,
            orders(judge, other),
            _match(judge.criteria, other.criteria),
            _match(judge.needed, other.needed),
            _match(judge.correct, other.correct),
        )

    standings = [standing(judge, reference) for judge in judges] if reference else []
    length = orders(longer_is_better(rows), reference) if reference else None
    labels = reference.criteria.values() if reference else ()
    return Agreement(
        responses=len(rows),
        prompts=len(set(groups)),
        reference=reference.name if reference else None,
        judges=standings,
        length=length,
        raters=match([(a, b >= 0.5) for own in labels for a, b in permutations(own, 2)]),
        between=[standing(later, earlier) for earlier, later in combinations(judges, 2)],
        costs=[
            Cost(
                o.name,
                len(o.criteria),
                len(o.errors),
                next(iter(o.errors), None),
                o.seconds,
                o.usage,
            )
            for o in (*judges, *also_asked)
            if o.usage and o.seconds is not None
        ],
        findings=_findings(standings, length) if length else [],
    )


def no_better(ours: Order | None, baseline: Order | None) -> str | None:
    """How `ours` falls short of the baseline, unless all of its interval is above it."""
    if not ours or not baseline or (ours.interval and ours.interval[0] > baseline.auc):
        return None
    how = "is no better than" if ours.auc <= baseline.auc else "is not clearly better than"
    return f'{how} "longer is better" ({ours.auc:.2f} against {baseline.auc:.2f})'


def _findings(standings: Sequence[Standing], length: Orders) -> list[str]:
    if not any(vars(length).values()):
        return [
            "No prompt has two responses that the reference tells apart, so the order within a "
            "group was not measured. Pooled figures flatter a judge."
        ]
    return [
        f"At ordering a prompt's responses, {standing.name} {shortfall}."
        for standing in standings
        if (shortfall := no_better(standing.order.reward, length.reward))
    ]


def _match(judged: Verdicts, reference: Verdicts) -> Match | None:
    shared = (key for key in reference if key in judged)
    return match([(judged[key][0], label >= 0.5) for key in shared for label in reference[key]])


def _share(labels: Sequence[float]) -> float:
    return fmean([label >= 0.5 for label in labels])
