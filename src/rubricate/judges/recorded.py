"""The verdicts that are already in the rows."""

from collections.abc import Mapping

from rubricate.data import Example
from rubricate.errors import InputError
from rubricate.judges.literal import LiteralJudge
from rubricate.judges.questions import Answer, Batch, Claim
from rubricate.units import says_nothing


class RecordedJudge(LiteralJudge):
    name = "recorded"

    async def find(self, batch: Batch, claims: Mapping[Claim, bool]) -> dict[Claim, Answer]:
        if batch.units:
            raise InputError(
                "recorded verdicts do not say which sentences earned them, so they give no "
                "precision: use --reward additive, conjunctive or protocol"
            )
        return {c: Answer(float(c.recorded)) for c in claims if c.recorded is not None}

    def check(self, example: Example) -> None:
        if says_nothing(example.response or ""):
            return  # It gets 0 unasked.
        for index, criterion in enumerate(example.rubric):
            if criterion.met is None and not criterion.pattern:
                raise ValueError(
                    f"rubric[{index}] has no `met` or `criteria_met`, which the recorded judge "
                    "needs: use a model as --judge. (A score has none if it is unscored, or if its "
                    "reward did not judge each criterion.)"
                )
