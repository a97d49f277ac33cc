"""Judges that look claims up, by pattern, record or entailment, and read no instructions."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from math import prod

from rubricate.judges.base import Judge
from rubricate.judges.patterns import find_pattern
from rubricate.judges.questions import Answer, Batch, Claim, Question
from rubricate.types import call_spans


class LiteralJudge(Judge):
    literal = True

    @abstractmethod
    async def find(self, batch: Batch, claims: Mapping[Claim, bool]) -> dict[Claim, Answer]:
        """Whether each claim holds and, for those that map to True, in which units.

        Leave out a claim that cannot be decided.
        """

    async def answer(self, batch: Batch) -> list[Answer | None]:
        claims = claims_of(batch.questions)
        found = find_patterns(batch, claims)
        rest = {claim: locate for claim, locate in claims.items() if claim not in found}
        if rest:
            found |= await self.find(batch, rest)
        return [from_claims(question, found) for question in batch.questions]


def find_patterns(batch: Batch, claims: Mapping[Claim, bool]) -> dict[Claim, Answer]:
    calls = call_spans(batch.turns)
    return {
        claim: find_pattern(claim.pattern, batch.response, batch.units if locate else (), calls)
        for claim, locate in claims.items()
        if claim.pattern
    }


def settled_by_patterns(question: Question) -> bool:
    return (
        bool(question.claims)
        and not question.open_ended
        and all(claim.pattern for claim in question.claims)
    )


def claims_of(questions: Sequence[Question]) -> dict[Claim, bool]:
    """Each distinct claim, and whether some question needs to know where it is."""
    claims: dict[Claim, bool] = {}
    for question in questions:
        for claim in question.claims:
            if question.kind in ("locate", "subset"):
                claims[claim] = True
            else:
                claims.setdefault(claim, False)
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
