"""The exact judge: a criterion holds where its pattern is found."""

from collections.abc import Mapping

from rubricate.data import Group
from rubricate.judges.literal import LiteralJudge
from rubricate.judges.questions import Answer, Batch, Claim


class RulesJudge(LiteralJudge):
    name = "rules"

    async def find(self, batch: Batch, claims: Mapping[Claim, bool]) -> dict[Claim, Answer]:
        return {}  # Patterns have been tried already, and there is nothing else to go on.

    def check(self, group: Group) -> None:
        for index, criterion in enumerate(group.rubric):
            if not (criterion.pattern or criterion.check or criterion.levels):
                raise ValueError(
                    f"rubric[{index}] has no `pattern` or `check`, which the rules judge needs: "
                    "add one, or use a model as --judge"
                )
        super().check(group)
