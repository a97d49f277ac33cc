"""The questions about criteria and clauses that rewards share, and the evidence they leave."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal, TypeVar

from pydantic import BaseModel

from rubricate import formulas
from rubricate.errors import JudgeFailure
from rubricate.judges import Answer, Batch, Claim, Generation, Judge, Question
from rubricate.judges.base import NOT_APPLICABLE
from rubricate.rubric import Criterion, Dimension, Rubric, evidence_key
from rubricate.text.units import Unit
from rubricate.types import DimensionResult, Message, Note, Sample, Score, Verdict

YesOrNo = Literal["yes_no", "locate"]
Reply = TypeVar("Reply", bound=BaseModel)

WHICH_LEVEL = "Which level describes the response best?"
MATCH = "Which units show this? None, if only the response as a whole does (tone, an omission)."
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


async def grade(judge: Judge, sample: Sample, response: str) -> Score:
    """Ask about each criterion, and return the additive score."""
    return additive_score(sample, await ask(judge, sample, response, criterion_questions(sample)))


async def write_json(
    judge: Judge, schema: type[Reply], task: str, parts: list[str], typical: object, salt: int = 0
) -> Reply:
    """Have a model write criteria or dimensions. A dry run takes `typical` for its reply."""
    messages = Message("system", task), Message("user", "\n".join(parts))
    request = Generation(messages, schema, max_tokens=1536, cache_salt=salt, typical_reply=typical)
    return schema.model_validate_json(await judge.write(request))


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
    each = claims(rubric)
    judged = (each[i] for i in members if rubric[i].weight and not rubric[i].is_outcome)
    return tuple(replace(claim, wanted=not claim.fault) for claim in judged)


def criterion_questions(sample: Sample, kind: YesOrNo = "yes_no") -> list[Question]:
    return list(rubric_questions(sample.rubric, kind))


@lru_cache(maxsize=256)  # A group asks the same questions of each of its responses.
def rubric_questions(rubric: Rubric, kind: YesOrNo) -> list[Question]:
    return [_question(*each, kind) for each in zip(rubric, claims(rubric), strict=True)]


def _question(criterion: Criterion, claim: Claim, kind: YesOrNo) -> Question:
    if levels := tuple(map(str, range(len(criterion.levels)))):
        text = f"{criterion.wording}\n{WHICH_LEVEL}"
        return Question("choice", text, (claim,), levels, key=claim.key)
    return Question(kind, criterion.wording, (claim,), key=claim.key)


def unit_questions(rubric: Rubric, members: Iterable[int]) -> list[Question]:
    """For each of these criteria, which units supply it."""
    each, questions = claims(rubric), []
    for index in members:
        c, claim = rubric[index], each[index]
        text = f"{LEVEL_UNITS} {c.criterion}" if c.levels else f"{MATCH} {c.wording}"
        questions.append(Question("subset", text, (claim,), key=f"Units of {claim.key}"))
    return questions


def clause_questions(dimensions: Sequence[Dimension], kind: YesOrNo = "yes_no") -> list[Question]:
    """One for each dimension that has a clause."""
    questions = []
    for d in (dimension for dimension in dimensions if dimension.clause):
        claim = Claim(d.fails_if or "", d.fails_pattern, evidence_key(d.clause_wording), fault=True)
        questions.append(Question(kind, d.clause_wording, (claim,)))
    return questions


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
    found = [(next(remaining, None) if d.clause else None) or Answer() for d in dimensions]
    score.dimensions = [
        DimensionResult(d.name, 0.0, answer.yes, d.clause, d.critical, answer.reason, d.criteria)
        for d, answer in zip(dimensions, found, strict=True)
    ]
    score.clauses_fired = [result.name for result in score.dimensions if result.fired]
    return [answer.value for answer in found]
