"""Grade one model's responses on one suite."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from rubricate import loop
from rubricate.evaluate.gaps import Answered
from rubricate.evaluate.items import Attempt, Item, ItemResult, Progress
from rubricate.evaluate.necessity import check_necessity
from rubricate.evaluate.protocols.rubric import RubricGrading
from rubricate.evaluate.result import ModelResult
from rubricate.evaluate.style import style_controlled
from rubricate.evaluate.suite import Suite
from rubricate.evaluate.summary import summarize_model, tally_of
from rubricate.evaluate.tally import Tally
from rubricate.rewards.asking import CLAUSES_NOT_CHECKED, FACTS_NOT_CHECKED, PADDING_NOT_CHECKED

Keep = Callable[[dict[str, Any]], object]
"""Takes each response: a row of `score --out`, with `model`, `benchmark`, `metrics`, `held_out`."""


class GradedModel(NamedTuple):
    result: ModelResult
    tally: Tally
    """With the prompts that it skipped at their worst."""
    answered: Answered
    notes: list[str]


def grade(
    name: str,
    attempts: Sequence[Attempt],
    missing: list[Item],
    answerable: Collection[str],
    suite: Suite,
    necessity: bool,
    progress: Progress,
    keep: Keep | None,
) -> GradedModel:
    """`answerable` has the keys of the prompts that some model answered."""
    outcomes = []
    graded = loop.stream(suite.protocol.grade, attempts)
    for outcome in progress(graded, len(attempts), f"Grading {name} on {suite.name}"):
        outcome.score.columns = {}  # They could take the names that `_row` adds.
        if keep:
            keep(_row(outcome, name, suite.name))
        # The evidence is most of the memory, and no figure needs it.
        outcome.score.verdicts, outcome.score.given, outcome.held_out = [], {}, []
        outcome.score.evidence = {}
        outcome.score.units = outcome.score.units if necessity else []
        outcomes.append(outcome)
    failed = [attempt.item for attempt in attempts if attempt.error and attempt.blame == "response"]
    # Were they left out, a model would gain by skipping hard prompts.
    skipped = [suite.protocol.worst(item) for item in missing + failed if item.key in answerable]
    result, tally = summarize_model(name, outcomes, skipped)
    result.missing = len(missing)
    if necessity and isinstance(suite.protocol, RubricGrading):
        result.necessity = check_necessity(suite.protocol, outcomes, progress)
    is_pairwise = suite.benchmark.protocol == "pairwise"
    if is_pairwise and (controlled := style_controlled(outcomes + skipped)):
        result.metrics["style_controlled"] = controlled
    notes = {note for outcome in outcomes for note in outcome.score.notes}
    prompts = {outcome.item.key: outcome.item for outcome in outcomes}
    unscored = [outcome.item for outcome in outcomes if not outcome.metrics]
    at_worst = [outcome.item for outcome in outcomes if outcome.metrics and not outcome.scored]
    answered = Answered(tally_of(outcomes), prompts, unscored, at_worst, missing)
    caveats = sorted(notes & {FACTS_NOT_CHECKED, CLAUSES_NOT_CHECKED, PADDING_NOT_CHECKED})
    return GradedModel(result, tally, answered, caveats)


def _row(outcome: ItemResult, model: str, benchmark: str) -> dict[str, Any]:
    return outcome.score.to_dict() | {
        "model": model,
        "benchmark": benchmark,
        "metrics": outcome.metrics,
        "held_out": [vars(verdict) for verdict in outcome.held_out],
    }
