"""The judge as a reward sees it while it scores one sample."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from rubricate.errors import JudgeFailure, input_at
from rubricate.io import as_template_chat
from rubricate.io.criteria import refuse_best_first
from rubricate.io.nested import is_null
from rubricate.judges import Answer, Answers, Batch, Judge, JudgeWrapper, literal, prompts
from rubricate.rubric import Criterion, Dimension, Rubric
from rubricate.types import Evidence, Finding, Sample

_OUTCOME: TypeAdapter[float] = TypeAdapter(bool | Annotated[float, Field(ge=0, le=1)])


class SampleJudge(JudgeWrapper):
    """Decides checks, columns and patterns in code, and puts the other questions to the judge.

    The judge sees the whole transcript and the outcomes, and every answer is kept as evidence.
    """

    def __init__(self, judge: Judge, sample: Sample, *, shows_reference: bool) -> None:
        super().__init__(judge)
        self.sample, self._shows_reference = sample, shows_reference
        self.evidence: Evidence = {}
        self._checked: dict[str, Answer] = {}
        self._briefing = "" if judge.literal else prompts.briefing(sample.task)

    def using(self, member: Judge) -> "SampleJudge":
        """The same for one member of a panel. No check runs again."""
        other = SampleJudge(member, self.sample, shows_reference=self._shows_reference)
        other._checked = self._checked
        return other

    async def answer(self, batch: Batch) -> Answers:
        keys = [question.evidence_key for question in batch.questions]
        outcomes = self.sample.rubric.outcomes
        by_code = {key: await self._outcome(key) for key in keys if key in outcomes}
        self.evidence |= {key: _finding(answer, batch) for key, answer in by_code.items()}
        rest = tuple(q for q, key in zip(batch.questions, keys, strict=True) if key not in by_code)
        judged = iter(await self._ask(replace(batch, questions=rest)) if rest else ())
        return [by_code[key] if key in by_code else next(judged) for key in keys]

    async def _ask(self, batch: Batch) -> Answers:
        rollout = self.sample.rollout
        reference = self.sample.reference if self._shows_reference else None
        batch = replace(batch, reference=reference)
        if not self.literal:
            batch = replace(batch, briefing=self._briefing, outcomes=await self._outcomes())
        if batch.response != rollout.response:  # The reward has rewritten it.
            return await self._patterns_first(batch)
        batch = replace(batch, turns=rollout.transcript, recorded=rollout.recorded or None)
        answers = await self._patterns_first(batch)
        for question, answer in zip(batch.questions, answers, strict=True):
            self.evidence[question.evidence_key] = _finding(answer, batch) if answer else None
        return answers

    async def _patterns_first(self, batch: Batch) -> Answers:
        if self.literal or not any(c.pattern for q in batch.questions for c in q.claims):
            return await self.judge.answer(batch)
        found = literal.find_patterns(batch, literal.claims_of(batch.questions))
        rest = tuple(q for q in batch.questions if not literal.settled_by_patterns(q))
        judged = iter(await self.judge.answer(replace(batch, questions=rest)) if rest else ())
        answers = []
        for question in batch.questions:
            by_pattern = literal.from_claims(question, found)
            answer = by_pattern if literal.settled_by_patterns(question) else next(judged)
            if answer and by_pattern and question.kind == "yes_no" and not by_pattern.yes:
                answer = by_pattern  # One part that fails its pattern fails the whole.
            answers.append(answer)
        return answers

    async def _outcomes(self) -> tuple[tuple[str, float], ...]:
        told = []
        for key, item in self.sample.rubric.outcomes.items():
            statement = item.criterion if isinstance(item, Criterion) else item.clause
            told.append((statement or "", (await self._outcome(key)).value))
        return tuple(told)

    async def _outcome(self, key: str) -> Answer:
        saved = self.sample.rollout.recorded if self.replays else {}
        literal.replay_failure(saved)
        if finding := saved.get(key):
            return Answer(finding.value)
        if key not in self._checked:
            item = self.sample.rubric.outcomes[key]
            value = await self._decide(item, _place(self.sample.rubric, key))
            # A clause fires unless its check passes in full.
            self._checked[key] = Answer(float(value < 1) if isinstance(item, Dimension) else value)
        return self._checked[key]

    async def _decide(self, item: Criterion | Dimension, place: str) -> float:
        sample, check = self.sample, item.check or ""
        with input_at(sample.task.where):
            if isinstance(item, Criterion) and item.column:
                if (value := _column(sample, item.column, place)) is None:
                    raise JudgeFailure(f"the rollout's column {item.column!r} is empty")
                return value
            self.checks.require(check, item.args, place)
        offered = {"row": sample.columns, "transcript": as_template_chat(sample.rollout.turns)}
        return await self.checks.run(check, sample.rollout.response, item.args, **offered)


def require_outcomes(judge: Judge, rubric: Rubric, sample: Sample | None) -> None:
    """Raise ValueError for a bad check, column or scale. A replay needs none of them.

    A task that has no rollout yet cannot have the columns that an environment will add.
    """
    if judge.replays:
        return
    for index, criterion in enumerate(rubric):
        refuse_best_first(criterion.levels, f"rubric[{index}]")
    for key, item in rubric.outcomes.items():
        if item.check:
            judge.checks.require(item.check, item.args, _place(rubric, key))
        elif sample and isinstance(item, Criterion) and item.column:
            _column(sample, item.column, _place(rubric, key))


def _column(sample: Sample, name: str, place: str) -> float | None:
    """The column's value from 0 to 1, or None if the environment gave no result."""
    if name not in (columns := sample.columns):
        there = ", ".join(map(str, columns))[:200] or "none"
        raise ValueError(f"{place} reads the column {name!r}, and the rollout's are: {there}")
    if is_null(value := columns[name]) or value == "":
        return None
    try:
        return float(_OUTCOME.validate_python(value))
    except ValidationError:
        wanted = "true, false or a number from 0 to 1"
        raise ValueError(f"the column {name!r} must be {wanted}, not {value!r:.80}") from None


def _place(rubric: Rubric, key: str) -> str:
    return f"rubric[{rubric.keys.index(key)}]" if key in rubric.keys else "a dimension"


def _finding(answer: Answer, batch: Batch) -> Finding:
    spans = tuple(batch.units[unit] for unit in answer.units)
    return Finding(answer.value, spans, answer.label, answer.reason)
