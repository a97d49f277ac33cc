"""The questions about criteria and clauses that rewards share, and the evidence they leave."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from rubricate import formulas
from rubricate.data import Criterion, Dimension, DimensionResult, Example, Score, Verdict
from rubricate.errors import JudgeFailure
from rubricate.judges import Answer, Batch, Claim, Judge, Question
from rubricate.units import Unit

FACTS_NOT_CHECKED = "Facts were not checked: this judge finds only the rubric's own penalties."
CLAUSES_NOT_CHECKED = "Some failure clauses were not checked: this judge has no way to decide them."


async def ask(
    judge: Judge,
    example: Example,
    response: str,
    questions: Sequence[Question],
    units: Sequence[Unit] = (),
) -> list[Answer | None]:
    if not questions:
        return []
    spans = tuple((unit.start, unit.end) for unit in units)
    batch = Batch(example.prompt, response, tuple(questions), spans, cache_salt=example.cache_salt)
    return await judge.answer(batch)


def claim(criterion: Criterion, *, wanted: bool = True) -> Claim:
    known = criterion.met is not None and criterion.probability is not None
    recorded = criterion.probability if known else criterion.met
    return Claim(criterion.criterion, criterion.pattern, recorded, criterion.weight < 0, wanted)


def good_response(criteria: Sequence[Criterion]) -> tuple[Claim, ...]:
    """Claims that are all as wanted when the criteria are met and the penalties avoided."""
    return tuple(claim(c, wanted=c.weight > 0) for c in criteria if c.weight)


def wording(criterion: Criterion) -> str:
    """Asking whether a fault is committed suits both "Fails to…" and "Should not…"."""
    return f"{'Fault' if criterion.weight < 0 else 'Check'}: {criterion.criterion}"


def criterion_questions(
    example: Example, kind: Literal["yes_no", "locate"] = "yes_no"
) -> list[Question]:
    return [_question(kind, criterion) for criterion in example.rubric]


@lru_cache(maxsize=4096)  # A group asks the same questions of each of its responses.
def _question(kind: Literal["yes_no", "locate"], criterion: Criterion) -> Question:
    return Question(kind, wording(criterion), (claim(criterion),))


def clause_questions(
    dimensions: Sequence[Dimension], kind: Literal["yes_no", "locate"] = "yes_no"
) -> list[Question]:
    """One for each dimension that has a clause."""
    return [
        Question(
            kind,
            f"Fault: {d.fails_if}",
            (Claim(d.fails_if or "", d.fails_pattern, d.fired, fault=True),),
        )
        for d in dimensions
        if d.has_clause
    ]


def required(answers: Sequence[Answer | None]) -> list[Answer]:
    decided = [answer for answer in answers if answer is not None]
    if len(decided) < len(answers):
        raise JudgeFailure("the judge has no way to decide one of the criteria")
    return decided


def additive_score(example: Example, answers: Sequence[Answer | None]) -> Score:
    """The additive reward with its verdicts, which other rewards go on to fill in."""
    verdicts = [
        Verdict(c.criterion, c.weight, a.yes, a.value, a.units, a.reason)
        for c, a in zip(example.rubric, required(answers), strict=True)
    ]
    weights, met = example.weights, [verdict.probability for verdict in verdicts]
    recall = formulas.additive(weights, met)
    raw = formulas.raw_additive(weights, met)
    return Score(reward=recall, raw=raw, recall=recall, verdicts=verdicts)


def read_clauses(
    score: Score, dimensions: Sequence[Dimension], answers: Sequence[Answer | None]
) -> list[float]:
    """Each dimension's chance that its clause fired, also entered in `score.dimensions`."""
    if None in answers:
        score.notes.append(CLAUSES_NOT_CHECKED)
    remaining = iter(answers)
    chances = []
    for dimension in dimensions:
        answer = (next(remaining, None) if dimension.has_clause else None) or Answer()
        clause = dimension.fails_if or dimension.fails_pattern
        score.dimensions.append(
            DimensionResult(
                dimension.name,
                value=0.0,
                fired=answer.yes,
                clause=clause,
                critical=dimension.critical,
                reason=answer.reason,
                criteria=dimension.criteria,
            )
        )
        if answer.yes:
            score.clauses_fired.append(dimension.name)
        chances.append(answer.value)
    return chances
