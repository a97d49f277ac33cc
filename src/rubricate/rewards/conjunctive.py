"""ProRubric's raw-AND: a group of verbatim criteria pays only when all of it holds."""

from rubricate import formulas
from rubricate.data import DimensionResult, Group, Score
from rubricate.judges import Judge
from rubricate.rewards.asking import additive_score, ask, criterion_questions
from rubricate.rewards.base import Reward


class Conjunctive(Reward):
    name = "conjunctive"
    needs_dimensions = True

    async def measure(self, group: Group, response: str, judge: Judge) -> Score:
        answers = await ask(judge, group, response, criterion_questions(group))
        score = additive_score(group, answers)
        met = [verdict.probability for verdict in score.verdicts]
        groups = [dimension.criteria for dimension in group.rubric.dimensions]
        held = formulas.dimensions_held(group.rubric.weights, met, groups)
        score.dimensions = [
            DimensionResult(dimension.name, value, criteria=dimension.criteria)
            for dimension, value in zip(group.rubric.dimensions, held, strict=True)
        ]
        score.reward = formulas.conjunctive(group.rubric.weights, met, groups)
        return score
