"""Grade one model's responses on one suite."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rubricate import loop
from rubricate.evaluate.items import Attempt, Outcome, Progress
from rubricate.evaluate.necessity import check_necessity
from rubricate.evaluate.plan import Plan
from rubricate.evaluate.protocols.rubric import Rubric
from rubricate.evaluate.result import ModelResult
from rubricate.evaluate.style import style_controlled
from rubricate.evaluate.suite import Suite
from rubricate.evaluate.summary import summarize_model
from rubricate.evaluate.tally import Tally
from rubricate.rewards.asking import CLAUSES_NOT_CHECKED, FACTS_NOT_CHECKED


class GradedModel(NamedTuple):
    result: ModelResult
    tally: Tally
    notes: list[str]
    rows: list[dict[str, Any]]


def grade(
    name: str, attempts: Sequence[Attempt], suite: Suite, plan: Plan, progress: Progress
) -> GradedModel:
    graded = loop.stream(suite.protocol.grade, attempts)
    outcomes = list(progress(graded, len(attempts), f"Grading {name} on {suite.name}"))
    result, tally = summarize_model(name, outcomes)
    if plan.necessity and isinstance(suite.protocol, Rubric):
        result.necessity = check_necessity(suite.protocol, outcomes, progress)
    if suite.benchmark.protocol == "pairwise" and (controlled := style_controlled(outcomes)):
        result.metrics["style_controlled"] = controlled
    notes = {note for outcome in outcomes for note in outcome.score.notes}
    caveats = [note for note in (FACTS_NOT_CHECKED, CLAUSES_NOT_CHECKED) if note in notes]
    rows = [_row(outcome, name, suite.name) for outcome in outcomes if plan.keep_responses]
    return GradedModel(result, tally, caveats, rows)


def _row(outcome: Outcome, model: str, benchmark: str) -> dict[str, Any]:
    return outcome.score.to_dict() | {
        "model": model,
        "benchmark": benchmark,
        "metrics": outcome.metrics,
        "held_out": [vars(verdict) for verdict in outcome.held_out],
    }
