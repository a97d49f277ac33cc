"""The verdicts that are already in the rows."""

from collections.abc import Mapping

from rubricate.errors import InputError, JudgeFailure
from rubricate.judges.literal import LiteralJudge, settled_by_patterns
from rubricate.judges.questions import Answer, Batch, Claim
from rubricate.rubric import Rubric
from rubricate.text.units import overlapping, says_nothing
from rubricate.types import FAILURE, Finding, Rollout


class RecordedJudge(LiteralJudge):
    name = "recorded"
    replays = True

    async def answer(self, batch: Batch) -> list[Answer | None]:
        """What was answered before or, to a new question, what follows from the criteria's."""
        recorded, answers = batch.recorded or {}, await super().answer(batch)
        if failed := recorded.get(FAILURE):
            raise JudgeFailure(
                failed.reason or "", "response" if failed.label == "response" else "judge"
            )
        new = []
        for index, question in enumerate(batch.questions):
            if settled_by_patterns(question):
                continue
            if question.evidence_key in recorded:
                finding = recorded[question.evidence_key]
                answers[index] = _answer(finding, batch) if finding else None
            elif batch.units or not all(
                c.fault or c.pattern or c.key in recorded for c in question.claims
            ):
                new.append(question)
                answers[index] = None
        # `protocol` also asks about each criterion, and can do without the answers.
        if new and (batch.units or not any(answers)):
            raise InputError(
                f"the recorded verdicts do not answer {new[0].text[:80]!r}: use a model as "
                "--judge, or a reward that asks no more than the one that gave them"
            )
        return answers

    async def find(self, batch: Batch, claims: Mapping[Claim, bool]) -> dict[Claim, Answer]:
        recorded = batch.recorded or {}
        return {c: _answer(finding, batch) for c in claims if (finding := recorded.get(c.key))}

    def check(self, rubric: Rubric, rollout: Rollout | None = None) -> None:
        if rollout is None or rollout.failure or says_nothing(rollout.response):
            return
        missing = [
            index
            for index, (key, c) in enumerate(zip(rubric.keys, rubric, strict=True))
            if key not in rollout.recorded and not (c.pattern or c.check)
        ]
        # The evidence of a reward that judges no single criterion may still be enough.
        if missing and not rollout.recorded.keys() - rubric.keys:
            needed = "`level`" if rubric[missing[0]].levels else "`met` or `criteria_met`"
            raise ValueError(
                f"rubric[{missing[0]}] has no {needed} for this response, which "
                "the recorded judge needs: use a model as --judge"
            )


def _answer(finding: Finding, batch: Batch) -> Answer:
    return Answer(
        finding.value, overlapping(batch.units, finding.spans), finding.label, finding.reason
    )
