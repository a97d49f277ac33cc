"""The judge as a reward sees it while it scores one sample."""

from dataclasses import replace

from rubricate.errors import input_at
from rubricate.io import as_template_chat
from rubricate.judges import Answer, Answers, Batch, Judge, JudgeWrapper
from rubricate.judges.literal import (
    claims_of,
    find_patterns,
    from_claims,
    replay_failure,
    settled_by_patterns,
)
from rubricate.rubric import Dimension, Rubric
from rubricate.types import Evidence, Finding, Sample


class SampleJudge(JudgeWrapper):
    """Decides checks and patterns in code, and puts the other questions to the judge.

    The judge sees the whole transcript, and every answer is kept as evidence.
    """

    def __init__(self, judge: Judge, sample: Sample, *, shows_reference: bool) -> None:
        super().__init__(judge)
        self.sample, self._shows_reference = sample, shows_reference
        self.evidence: Evidence = {}
        self._checked: dict[str, Answer] = {}

    def using(self, member: Judge) -> "SampleJudge":
        """The same for one member of a panel. No check runs again."""
        other = SampleJudge(member, self.sample, shows_reference=self._shows_reference)
        other._checked = self._checked
        return other

    async def answer(self, batch: Batch) -> Answers:
        keys = [question.evidence_key for question in batch.questions]
        by_code = {key: await self._check(key) for key in keys if key in self.sample.rubric.checked}
        self.evidence |= {key: _finding(answer, batch) for key, answer in by_code.items()}
        rest = tuple(q for q, key in zip(batch.questions, keys, strict=True) if key not in by_code)
        judged = iter(await self._ask(replace(batch, questions=rest)) if rest else ())
        return [by_code[key] if key in by_code else next(judged) for key in keys]

    async def _ask(self, batch: Batch) -> Answers:
        rollout = self.sample.rollout
        reference = self.sample.reference if self._shows_reference else None
        if batch.response != rollout.response:  # The reward has rewritten it.
            return await self._patterns_first(replace(batch, reference=reference))
        recorded = rollout.recorded or None
        batch = replace(batch, reference=reference, turns=rollout.transcript, recorded=recorded)
        answers = await self._patterns_first(batch)
        for question, answer in zip(batch.questions, answers, strict=True):
            self.evidence[question.evidence_key] = _finding(answer, batch) if answer else None
        return answers

    async def _patterns_first(self, batch: Batch) -> Answers:
        if self.literal or not any(c.pattern for q in batch.questions for c in q.claims):
            return await self.judge.answer(batch)
        found = find_patterns(batch, claims_of(batch.questions))
        rest = tuple(q for q in batch.questions if not settled_by_patterns(q))
        judged = iter(await self.judge.answer(replace(batch, questions=rest)) if rest else ())
        answers = []
        for question in batch.questions:
            by_pattern = from_claims(question, found)
            answer = by_pattern if settled_by_patterns(question) else next(judged)
            if answer and by_pattern and question.kind == "yes_no" and not by_pattern.yes:
                answer = by_pattern  # One part that fails its pattern fails the whole.
            answers.append(answer)
        return answers

    async def _check(self, key: str) -> Answer:
        rollout, item = self.sample.rollout, self.sample.rubric.checked[key]
        saved = rollout.recorded if self.replays else {}
        replay_failure(saved)
        if finding := saved.get(key):
            return Answer(finding.value)
        if key not in self._checked:
            with input_at(self.sample.task.where):
                self.checks.require(item.check or "", item.args, _place(self.sample.rubric, key))
            offered = {"row": self.sample.columns, "transcript": as_template_chat(rollout.turns)}
            value = await self.checks.run(item.check or "", rollout.response, item.args, **offered)
            # A clause fires unless its check passes in full.
            self._checked[key] = Answer(float(value < 1) if isinstance(item, Dimension) else value)
        return self._checked[key]


def require_checks(judge: Judge, rubric: Rubric) -> None:
    """Raise ValueError if the rubric names a check that cannot run. A replay may not need it."""
    if not judge.replays:
        for key, item in rubric.checked.items():
            judge.checks.require(item.check or "", item.args, _place(rubric, key))


def _place(rubric: Rubric, key: str) -> str:
    return f"rubric[{rubric.keys.index(key)}]" if key in rubric.keys else "a dimension"


def _finding(answer: Answer, batch: Batch) -> Finding:
    spans = tuple(batch.units[unit] for unit in answer.units)
    return Finding(answer.value, spans, answer.label, answer.reason)
