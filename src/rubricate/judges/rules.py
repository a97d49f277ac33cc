"""The exact judge: a criterion holds where its pattern is found."""

from collections.abc import Mapping

from rubricate.judges.literal import LiteralJudge
from rubricate.judges.questions import Answer, Batch, Claim
from rubricate.rubric import Rubric
from rubricate.types import Rollout


class RulesJudge(LiteralJudge):
    name = "rules"

    async def find(self, batch: Batch, claims: Mapping[Claim, bool]) -> dict[Claim, Answer]:
        return {}  # Patterns have been tried already, and there is nothing else to go on.

    def check(self, rubric: Rubric, rollout: Rollout | None = None) -> None:
        for index, criterion in enumerate(rubric):
            if not (criterion.pattern or criterion.check or criterion.levels):
                raise ValueError(
                    f"rubric[{index}] has no `pattern` or `check`, which the rules judge needs: "
                    "add one, or use a model as --judge"
                )
        super().check(rubric, rollout)
