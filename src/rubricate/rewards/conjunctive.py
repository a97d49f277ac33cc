"""ProRubric's raw-AND: a group of verbatim criteria pays only when all of it holds."""

from rubricate import formulas
from rubricate.data import DimensionResult, Example, Score
from rubricate.judges import Judge
from rubricate.rewards.asking import additive_score, ask, criterion_questions
from rubricate.rewards.base import Reward


class Conjunctive(Reward):
    name = "conjunctive"
    needs_dimensions = True

    async def measure(self, example: Example, response: str, judge: Judge) -> Score:
        answers = await ask(judge, example, response, criterion_questions(example))
        score = additive_score(example, answers)
        met = [verdict.probability for verdict in score.verdicts]
        groups = [dimension.criteria for dimension in example.dimensions]
        held = formulas.dimensions_held(example.weights, met, groups)
        score.dimensions = [
            DimensionResult(dimension.name, value, criteria=dimension.criteria)
            for dimension, value in zip(example.dimensions, held, strict=True)
        ]
        score.reward = formulas.conjunctive(example.weights, met, groups)
        return score
