"""A judge as a reward sees it while it scores one rollout."""

from dataclasses import replace

from rubricate.data import Evidence, Finding, Rollout
from rubricate.judges.base import Judge
from rubricate.judges.checked import RolloutChecks, replays
from rubricate.judges.panel import Panel
from rubricate.judges.questions import Answer, Batch, Generation, Question

_PLAIN = {0.0: Finding(0.0), 1.0: Finding(1.0)}


class RolloutJudge(Judge):
    """Runs the checks, shows the judge the other questions with the rollout's whole transcript,
    and keeps all the answers as evidence."""

    def __init__(self, judge: Judge, rollout: Rollout, checked: RolloutChecks) -> None:
        self.judge, self.rollout, self._checked = judge, rollout, checked
        self.name, self.literal, self.writes = judge.name, judge.literal, judge.writes
        self.evidence: Evidence = {}

    async def answer(self, batch: Batch) -> list[Answer | None]:
        keys = [question.evidence_key for question in batch.questions] if self._checked else []
        by_code = {key: await self._checked.answer(key) for key in keys if key in self._checked}
        if not by_code:
            return await self._judged(batch)
        self.evidence |= {key: _finding(answer, batch) for key, answer in by_code.items()}
        rest = tuple(q for q in batch.questions if q.evidence_key not in by_code)
        judged = iter(await self._judged(replace(batch, questions=rest)) if rest else ())
        return [by_code[key] if key in by_code else next(judged) for key in keys]

    async def _judged(self, batch: Batch) -> list[Answer | None]:
        rollout = self.rollout
        if batch.response != rollout.response:  # The reward has rewritten it.
            return await self.judge.answer(batch)
        if rollout.transcript or rollout.recorded:
            batch = replace(batch, turns=rollout.transcript, recorded=rollout.recorded)
        answers = await self.judge.answer(batch)
        for question, answer in zip(batch.questions, answers, strict=True):
            self.evidence[question.evidence_key] = _finding(answer, batch) if answer else None
        return answers

    def has_recorded(self, question: Question) -> bool:
        judges = self.judge.members if isinstance(self.judge, Panel) else [self.judge]
        return question.evidence_key in self.rollout.recorded and any(map(replays, judges))

    async def write(self, generation: Generation) -> str:
        return await self.judge.write(generation)


def _finding(answer: Answer, batch: Batch) -> Finding:
    if not (answer.units or answer.label or answer.reason) and answer.value in _PLAIN:
        return _PLAIN[answer.value]
    spans = tuple([batch.units[unit] for unit in answer.units])
    return Finding(answer.value, spans, answer.label, answer.reason)
