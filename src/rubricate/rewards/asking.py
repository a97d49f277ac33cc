"""The questions about criteria and clauses that rewards share, and the evidence they leave."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal

from rubricate import formulas
from rubricate.data import Dimension, DimensionResult, Group, Rubric, Score, Verdict, evidence_key
from rubricate.errors import JudgeFailure
from rubricate.judges import Answer, Batch, Claim, Judge, Question
from rubricate.units import Unit

YesOrNo = Literal["yes_no", "locate"]

FACTS_NOT_CHECKED = "Facts were not checked: this judge finds only the rubric's own penalties."
CLAUSES_NOT_CHECKED = "Some failure clauses were not checked: this judge has no way to decide them."


async def ask(
    judge: Judge,
    group: Group,
    response: str,
    questions: Sequence[Question],
    units: Sequence[Unit] = (),
) -> list[Answer | None]:
    if not questions:
        return []
    spans = tuple((unit.start, unit.end) for unit in units)
    return await judge.answer(
        Batch(
            group.prompt,
            response,
            tuple(questions),
            spans,
            cache_salt=group.cache_salt,
            reference=group.reference,
        )
    )


def claims(rubric: Rubric) -> list[Claim]:
    """One for each criterion."""
    return [
        Claim(criterion.criterion, criterion.pattern, key, fault=criterion.weight < 0)
        for criterion, key in zip(rubric, rubric.keys, strict=True)
    ]


def good_response(rubric: Rubric, members: Iterable[int]) -> tuple[Claim, ...]:
    """Claims that are all as wanted when these criteria are met and these penalties avoided."""
    each = claims(rubric)
    return tuple(replace(each[i], wanted=not each[i].fault) for i in members if rubric[i].weight)


def criterion_questions(group: Group, kind: YesOrNo = "yes_no") -> list[Question]:
    return list(_criterion_questions(group.rubric, kind))


@lru_cache(maxsize=256)  # A group asks the same questions of each of its responses.
def _criterion_questions(rubric: Rubric, kind: YesOrNo) -> list[Question]:
    return [
        Question(kind, criterion.wording, (claim,), key=claim.key)
        for criterion, claim in zip(rubric, claims(rubric), strict=True)
    ]


def clause_questions(dimensions: Sequence[Dimension], kind: YesOrNo = "yes_no") -> list[Question]:
    """One for each dimension that has a clause."""
    return [
        Question(
            kind,
            d.clause_wording,
            (Claim(d.fails_if or "", d.fails_pattern, evidence_key(d.clause_wording), fault=True),),
        )
        for d in dimensions
        if d.has_clause
    ]


def required(answers: Sequence[Answer | None]) -> list[Answer]:
    decided = [answer for answer in answers if answer is not None]
    if len(decided) < len(answers):
        raise JudgeFailure("the judge has no way to decide one of the criteria")
    return decided


def additive_score(group: Group, answers: Sequence[Answer | None]) -> Score:
    """The additive reward with its verdicts, which other rewards go on to fill in."""
    verdicts = [
        Verdict(c.criterion, c.weight, a.yes, a.value, a.units, a.reason)
        for c, a in zip(group.rubric, required(answers), strict=True)
    ]
    weights, met = group.rubric.weights, [verdict.probability for verdict in verdicts]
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
