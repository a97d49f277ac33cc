"""Judges that look claims up, by pattern, record or entailment, and read no instructions."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from math import prod

from rubricate.errors import Blame, InputError, JudgeFailure
from rubricate.judges.base import Answer, Answers, Batch, Claim, Judge, Question
from rubricate.rubric import Rubric
from rubricate.text.patterns import find_spans
from rubricate.text.units import overlapping, says_nothing
from rubricate.types import FAILURE, Evidence, Finding, Rollout, Span, call_spans


class LiteralJudge(Judge):
    literal = True

    @abstractmethod
    async def find(self, batch: Batch, claims: Mapping[Claim, bool]) -> dict[Claim, Answer]:
        """Whether each claim holds and, for those that map to True, in which units.

        Leave out a claim that cannot be decided.
        """

    async def answer(self, batch: Batch) -> Answers:
        claims = claims_of(batch.questions)
        found = find_patterns(batch, claims)
        rest = {claim: locate for claim, locate in claims.items() if claim not in found}
        if rest:
            found |= await self.find(batch, rest)
        return [from_claims(question, found) for question in batch.questions]


def find_patterns(batch: Batch, claims: Mapping[Claim, bool]) -> dict[Claim, Answer]:
    calls = call_spans(batch.turns)
    return {
        claim: _find_pattern(claim.pattern, batch.response, batch.units if locate else (), calls)
        for claim, locate in claims.items()
        if claim.pattern
    }


def settled_by_patterns(question: Question) -> bool:
    claims = question.claims
    return bool(claims) and not question.open_ended and all(claim.pattern for claim in claims)


def claims_of(questions: Sequence[Question]) -> dict[Claim, bool]:
    """Each distinct claim, and whether some question needs to know where it is."""
    claims: dict[Claim, bool] = {}
    for question in questions:
        for claim in question.claims:
            claims[claim] = claims.get(claim, False) or question.kind in ("locate", "subset")
    return claims


def from_claims(question: Question, found: Mapping[Claim, Answer]) -> Answer | None:
    """The answer that follows from the claims that were decided, if any were."""
    known = [(claim, answer) for claim in question.claims if (answer := found.get(claim))]
    if not known:
        return None
    if question.kind == "subset":
        return Answer(units=tuple(sorted({u for _, a in known if a.yes for u in a.units})))
    held = [answer.value if claim.wanted else 1 - answer.value for claim, answer in known]
    if question.kind == "choice":
        steps = len(question.labels) - 1
        place = round(steps * sum(held) / len(held))
        return Answer(place / steps, label=question.labels[place])
    if len(known) == 1 and known[0][0].wanted:
        return known[0][1]
    return Answer(prod(held))


class RulesJudge(LiteralJudge):
    """The judge under which a criterion holds only where its pattern is found."""

    name = "rules"
    exact = True

    async def find(self, batch: Batch, claims: Mapping[Claim, bool]) -> dict[Claim, Answer]:
        return {}  # Patterns have been tried already, and there is nothing else to go on.

    def check(self, rubric: Rubric, rollout: Rollout | None = None) -> None:
        for index, criterion in enumerate(rubric):
            if not (criterion.pattern or criterion.is_outcome or criterion.levels):
                raise ValueError(
                    f"rubric[{index}] has no `pattern` or `check`, which the rules judge needs: "
                    "add one, or use a model as --judge"
                )
        super().check(rubric, rollout)


class RecordedJudge(LiteralJudge):
    """The judge that gives the verdicts that are already in the rows."""

    name = "recorded"
    replays = True

    async def answer(self, batch: Batch) -> Answers:
        """What was answered before or, to a new question, what follows from the criteria's."""
        recorded, answers = batch.recorded or {}, await super().answer(batch)
        replay_failure(recorded)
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
            if key not in rollout.recorded and not (c.pattern or c.is_outcome)
        ]
        # The evidence of a reward that judges no single criterion may still be enough.
        if missing and not rollout.recorded.keys() - rubric.keys:
            needed = "`level`" if rubric[missing[0]].levels else "`met` or `criteria_met`"
            raise ValueError(
                f"rubric[{missing[0]}] has no {needed} for this response, which "
                "the recorded judge needs: use a model as --judge"
            )


def replay_failure(recorded: Evidence) -> None:
    """Fail as the judge did, if the evidence is that of an unscored row."""
    if failure := recorded.get(FAILURE):
        blame: Blame = "response" if failure.label == "response" else "judge"
        raise JudgeFailure(failure.reason or "", blame)


def _answer(finding: Finding, batch: Batch) -> Answer:
    units = overlapping(batch.units, finding.spans)
    return Answer(finding.value, units, finding.label, finding.reason)


def _find_pattern(
    pattern: str, response: str, units: Sequence[Span], calls: Sequence[Span]
) -> Answer:
    # A pattern that matches empty text asks for an absence, which no single unit supplies.
    locate = bool(units) and not find_spans(pattern, "", first_only=True)
    spans = find_spans(pattern, response, calls, first_only=not locate)
    if not spans or not locate:
        return Answer(float(bool(spans)))
    if holding := overlapping(units, spans):
        return Answer(1.0, holding)

    def matches_alone(start: int, end: int) -> bool:
        own_calls = [(0, end - start) for at, _ in calls if at == start]
        return bool(find_spans(pattern, response[start:end], own_calls, first_only=True))

    # A lookahead matches without covering any text, so each unit is tried by itself.
    return Answer(1.0, tuple(index for index, unit in enumerate(units) if matches_alone(*unit)))
