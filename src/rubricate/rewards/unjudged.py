"""The rewards that ask no judge, for the verifiable sources of a mixed run."""

from pydantic import Field

from rubricate.io import pick
from rubricate.judges import Judge
from rubricate.rewards.additive import Additive
from rubricate.rewards.base import Reward
from rubricate.rubric import Criterion, Rubric
from rubricate.types import Sample, Score, Task

GROUND_TRUTH = ("reward_model.ground_truth", "ground_truth")


class MathVerify(Additive):
    """Pays 1 if the final answer equals the row's ground truth. It ignores any rubric."""

    name = "math_verify"
    needs_rubric = needs_judge = False

    tolerance: float = Field(default=0.0, ge=0, lt=1)

    def check(self, task: Task, judge: Judge) -> None:
        if pick(task.columns, GROUND_TRUTH) in (None, ""):
            raise ValueError(f"the math_verify reward needs {' or '.join(GROUND_TRUTH)}")

    def judged_rubric(self, task: Task) -> Rubric:
        args = {"answer": pick(task.columns, GROUND_TRUTH), "tolerance": self.tolerance}
        return Rubric((Criterion(criterion="The answer is right.", check=self.name, args=args),))


class Pass(Additive):
    """Leaves the row unscored, so that a trainer's other reward function can score it."""

    name = "pass"
    needs_rubric = needs_judge = False

    def check(self, task: Task, judge: Judge) -> None:
        """Any row will do."""

    def judged_rubric(self, task: Task) -> Rubric:
        return Rubric()

    async def _score(self, sample: Sample, judge: Judge) -> Score:
        return Score(status="unscored", error="its route passes it to another reward function")


REWARDS: list[type[Reward]] = [MathVerify, Pass]


def is_passed(score: Score) -> bool:
    return score.method == Pass.name
