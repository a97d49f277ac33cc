"""The figures that follow from one response's verdicts."""

import re
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from rubricate import formulas
from rubricate.rubric import Criterion
from rubricate.types import Score, Verdict

Graded = Sequence[tuple[Criterion, Verdict]]

_NEGATED = r"(?i)\W*(?:the )?(?:(?:model|response|answer)s? )?(?:{})\b"
_FORBIDS = re.compile(_NEGATED.format("avoids?|refrains?|never|(?:does|do|should|must) ?n[o'’]t"))
_OMITS = re.compile(_NEGATED.format("fail(?:s|ed|ure)?|omits?|lacks?|misses|(?:does|did) ?n[o'’]t"))


def points(graded: Graded) -> float:
    """HealthBench's score for one response, which may be below zero."""
    earned = [v.probability if c.levels or c.check else v.met for c, v in graded]
    return formulas.raw_additive([c.weight for c, _ in graded], earned)


def checklist_metrics(graded: Graded, score: Score) -> dict[str, float]:
    metrics = {"score": points(graded)}
    trained = [pair for pair in graded if pair[0].weight and not pair[0].is_held_out]
    if not trained:
        return metrics
    metrics["coverage"] = points(trained)
    weights, chances = [c.weight for c, _ in graded], [v.probability for _, v in graded]
    recall = metrics["recall"] = formulas.additive(weights, chances)
    if score.precision is not None:
        metrics |= {"precision": score.precision, "f1": formulas.f_beta(score.precision, recall)}
    metrics["reward"] = score.reward or 0.0
    satisfied = defaultdict(list)
    for criterion, verdict in trained:
        kind = "absence" if asks_for_absence(criterion) else "presence"
        satisfied[kind].append(verdict.met == (criterion.weight > 0))
    return metrics | {kind: fmean(verdicts) for kind, verdicts in satisfied.items()}


def points_by_tag(graded: Graded) -> dict[str, float]:
    """As HealthBench has it, a tag with no points to earn is left out."""
    tagged = defaultdict(list)
    for pair in graded:
        for tag in pair[0].tags:
            tagged[tag].append(pair)
    return {
        tag: points(pairs) for tag, pairs in tagged.items() if any(c.weight > 0 for c, _ in pairs)
    }


def asks_for_absence(criterion: Criterion) -> bool:
    """By its sign, unless its opening words turn it round: "Fails to…" wants something there."""
    if criterion.weight < 0:
        return not _OMITS.match(criterion.criterion)
    return bool(_FORBIDS.match(criterion.criterion))
