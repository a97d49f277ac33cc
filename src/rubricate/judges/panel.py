"""Several judges as one."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, median_low

from rubricate import loop
from rubricate.judges.base import Answer, Answers, Batch, Comparison, Judge, JudgeWrapper, Question
from rubricate.llm.chat import Generation, Usage
from rubricate.rubric import Rubric
from rubricate.types import Rollout


class Panel(Judge):
    """Averages its members' answers, or has them vote. If one member fails, the batch fails: the
    rest alone would put one response of a group on another scale."""

    def __init__(self, members: Sequence[Judge], *, vote: bool = False) -> None:
        super().__init__()
        self.members, self.vote = list(members), vote
        self.name = f"{'vote' if vote else 'mean'} of {', '.join(m.name for m in members)}"
        self.caveat = " ".join(dict.fromkeys(m.caveat for m in members if m.caveat)) or None
        self.literal = all(member.literal for member in members)
        self.exact = all(member.exact for member in members)
        self.replays = any(member.replays for member in members)
        self.compares = any(member.compares for member in members)
        self.writes = any(member.writes for member in members)
        self._writer = next((member for member in members if member.writes), members[0])

    @property
    def usage(self) -> Usage:
        return sum((member.usage for member in self.members), Usage())

    def check(self, rubric: Rubric, rollout: Rollout | None = None) -> None:
        for member in self.members:
            member.check(rubric, rollout)

    def with_members(self, members: Sequence[Judge]) -> "Panel":
        panel = Panel(members, vote=self.vote)
        panel.checks = self.checks
        return panel

    def remembering(self) -> "Panel":
        """A panel whose members can then score the same samples alone without being asked twice."""
        return self.with_members([_Remembering(member, self) for member in self.members])

    async def answer(self, batch: Batch) -> Answers:
        return self._combined(batch, await loop.gather(m.answer(batch) for m in self.members))

    async def compare(self, comparison: Comparison) -> list[Answers]:
        each = await loop.gather(member.compare(comparison) for member in self.members)
        by_batch = zip(comparison.batches, *each, strict=True)
        return [self._combined(batch, sheets) for batch, *sheets in by_batch]

    def _combined(self, batch: Batch, sheets: Sequence[Answers]) -> Answers:
        return [
            self._combine(question, [answer for answer in answers if answer is not None])
            for question, *answers in zip(batch.questions, *sheets, strict=True)
        ]

    async def write(self, generation: Generation) -> str:
        return await self._writer.write(generation)

    def alongside(self, model: Judge) -> Judge:
        return self._writer.alongside(model)

    def _combine(self, question: Question, answers: list[Answer]) -> Answer | None:
        if not answers:
            return None
        reason = " | ".join(answer.reason for answer in answers if answer.reason) or None
        if question.kind == "choice":
            middle = median_low(answer.value for answer in answers)
            label = next(answer.label for answer in answers if answer.value == middle)
            value = middle if self.vote else fmean(answer.value for answer in answers)
            return Answer(value, label=label, reason=reason)
        value = fmean(float(answer.yes) if self.vote else answer.value for answer in answers)
        if self.vote and value != 0.5:
            value = float(value > 0.5)
        if question.kind == "subset":
            return Answer(value, _named_by_half(answers), reason=reason)
        agreeing = [answer for answer in answers if answer.yes] if value >= 0.5 else []
        # Members who name different units still agree that it is not the response as a whole.
        located = [answer.units for answer in agreeing if answer.units]
        units = _named_by_half(agreeing) or min(located, key=len, default=())
        return Answer(value, units, reason=reason)


def _named_by_half(answers: list[Answer]) -> tuple[int, ...]:
    votes = Counter(unit for answer in answers for unit in answer.units)
    return tuple(sorted(unit for unit, count in votes.items() if 2 * count >= len(answers)))


class _Remembering(JudgeWrapper):
    def __init__(self, member: Judge, panel: Panel) -> None:
        super().__init__(member)
        self.panel, self.checks = panel, panel.checks
        self._answers: dict[Batch, Answers] = {}

    async def answer(self, batch: Batch) -> Answers:
        if batch not in self._answers:
            self._answers[batch] = await self.judge.answer(batch)
        return list(self._answers[batch])

    async def compare(self, comparison: Comparison) -> list[Answers]:
        sheets = await self.judge.compare(comparison)
        self._answers.update(zip(comparison.batches, sheets, strict=True))
        return sheets

    async def write(self, generation: Generation) -> str:
        return await (self.judge if self.judge.writes else self.panel).write(generation)
