"""The questions about criteria and clauses that rewards share, and the evidence they leave."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal

from rubricate import formulas
from rubricate.errors import JudgeFailure
from rubricate.judges import Answer, Batch, Claim, Judge, Question
from rubricate.judges.base import NOT_APPLICABLE
from rubricate.rubric import Criterion, Dimension, Rubric, evidence_key
from rubricate.text.units import Unit
from rubricate.types import DimensionResult, Note, Sample, Score, Verdict

YesOrNo = Literal["yes_no", "locate"]

WHICH_LEVEL = "Which level describes the response best?"
LEVEL_UNITS = (
    "Which units does the response need in order to meet this as far as it does? None, if only the "
    "response as a whole does (tone, style, quality)."
)


async def ask(
    judge: Judge,
    sample: Sample,
    response: str,
    questions: Sequence[Question],
    units: Sequence[Unit] = (),
) -> list[Answer | None]:
    if not questions:
        return []
    spans = tuple((unit.start, unit.end) for unit in units)
    return await judge.answer(
        Batch(sample.prompt, response, tuple(questions), spans, cache_salt=sample.cache_salt)
    )


def claims(rubric: Rubric) -> list[Claim]:
    """One for each criterion."""
    return [
        Claim(criterion.criterion, criterion.pattern, key, fault=criterion.weight < 0)
        for criterion, key in zip(rubric, rubric.keys, strict=True)
    ]


def good_response(rubric: Rubric, members: Iterable[int]) -> tuple[Claim, ...]:
    """Claims that are all as wanted when these criteria are met and these penalties avoided.

    Checks are left out, as no judge is asked about them.
    """
    each, judged = (
        claims(rubric),
        [i for i in members if rubric[i].weight and not rubric[i].is_outcome],
    )
    return tuple(replace(each[i], wanted=not each[i].fault) for i in judged)


def criterion_questions(sample: Sample, kind: YesOrNo = "yes_no") -> list[Question]:
    return list(rubric_questions(sample.rubric, kind))


@lru_cache(maxsize=256)  # A group asks the same questions of each of its responses.
def rubric_questions(rubric: Rubric, kind: YesOrNo) -> list[Question]:
    return [
        _level_question(criterion, claim)
        if criterion.levels
        else Question(kind, criterion.wording, (claim,), key=claim.key)
        for criterion, claim in zip(rubric, claims(rubric), strict=True)
    ]


def _level_question(criterion: Criterion, claim: Claim) -> Question:
    labels = tuple(map(str, range(len(criterion.levels))))
    return Question(
        "choice", f"{criterion.wording}\n{WHICH_LEVEL}", (claim,), labels, key=claim.key
    )


def level_unit_questions(rubric: Rubric) -> list[Question]:
    """One for each criterion with levels, since the choice of a level cites no units."""
    return [
        Question("subset", f"{LEVEL_UNITS} {c.criterion}", (claim,), key=f"Units of {claim.key}")
        for c, claim in zip(rubric, claims(rubric), strict=True)
        if c.levels
    ]


def read_level_units(score: Score, answers: Sequence[Answer | None]) -> None:
    graded = (verdict for verdict in score.verdicts if verdict.level is not None)
    for verdict, answer in zip(graded, answers, strict=True):
        verdict.units = answer.units if answer and verdict.level else ()


def clause_questions(dimensions: Sequence[Dimension], kind: YesOrNo = "yes_no") -> list[Question]:
    """One for each dimension that has a clause."""
    return [
        Question(
            kind,
            d.clause_wording,
            (Claim(d.fails_if or "", d.fails_pattern, evidence_key(d.clause_wording), fault=True),),
        )
        for d in dimensions
        if d.clause
    ]


def checklist(rubric: Rubric) -> str:
    """The criteria that no check decides, with their weights, each on a new line."""
    return "".join(f"\n[{c.weight:+g}] {c.wording}" for c in rubric if not c.is_outcome)


async def rate_beside_checks(
    judge: Judge, sample: Sample, response: str, question: Question
) -> tuple[Answer, float]:
    """One overall rating, and the reward in which it has the weight that checks leave to it."""
    rubric = sample.rubric
    checks = [q for q, c in zip(criterion_questions(sample), rubric, strict=True) if c.is_outcome]
    answers = required(await ask(judge, sample, response, [question, *checks]))
    judged = [c.weight for c in rubric if not c.is_outcome]
    rest = sum(max(0.0, weight) for weight in judged) or -sum(judged) or float(not checks)
    weights = [rest, *(c.weight for c in rubric if c.is_outcome)]
    reward = formulas.additive(weights, [answer.value for answer in answers])
    return answers[0], reward if checks else answers[0].value


def required(answers: Sequence[Answer | None]) -> list[Answer]:
    decided = [answer for answer in answers if answer is not None]
    if len(decided) < len(answers):
        raise JudgeFailure("the judge has no way to decide one of the criteria")
    return decided


def additive_score(sample: Sample, answers: Sequence[Answer | None]) -> Score:
    """The additive reward with its verdicts, which other rewards go on to fill in."""
    verdicts = [_verdict(c, a) for c, a in zip(sample.rubric, required(answers), strict=True)]
    weights, met = [v.weight for v in verdicts], [v.probability for v in verdicts]
    if not any(weights):  # No criterion applied.
        return Score(reward=0.0, raw=0.0, recall=0.0, verdicts=verdicts)
    recall = formulas.additive(weights, met)
    raw = formulas.raw_additive(weights, met)
    return Score(reward=recall, raw=raw, recall=recall, verdicts=verdicts)


def _verdict(criterion: Criterion, answer: Answer) -> Verdict:
    verdict = Verdict(
        criterion.criterion, criterion.weight, answer.yes, answer.value, answer.units, answer.reason
    )
    if answer.label == NOT_APPLICABLE:
        verdict.weight, verdict.reason = 0.0, "It does not apply to this rollout."
    elif criterion.levels:
        verdict.level = int(answer.label or round(answer.value * (len(criterion.levels) - 1)))
    return verdict


def read_clauses(
    score: Score, dimensions: Sequence[Dimension], answers: Sequence[Answer | None]
) -> list[float]:
    """Each dimension's chance that its clause fired, also entered in `score.dimensions`."""
    if None in answers:
        score.notes.append(Note.CLAUSES_NOT_CHECKED)
    remaining = iter(answers)
    chances = []
    for dimension in dimensions:
        answer = (next(remaining, None) if dimension.clause else None) or Answer()
        score.dimensions.append(
            DimensionResult(
                dimension.name,
                value=0.0,
                fired=answer.yes,
                clause=dimension.clause,
                critical=dimension.critical,
                reason=answer.reason,
                criteria=dimension.criteria,
            )
        )
        if answer.yes:
            score.clauses_fired.append(dimension.name)
        chances.append(answer.value)
    return chances
