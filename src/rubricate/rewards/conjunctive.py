"""ProRubric's raw-AND: a group of verbatim criteria pays only when all of it holds."""

from rubricate import formulas
from rubricate.judges import Judge
from rubricate.rewards.asking import grade
from rubricate.rewards.base import Reward
from rubricate.types import DimensionResult, Sample, Score


class Conjunctive(Reward):
    name = "conjunctive"
    needs_dimensions = True

    async def measure(self, sample: Sample, response: str, judge: Judge) -> Score:
        score = await grade(judge, sample, response)
        met = [verdict.probability for verdict in score.verdicts]
        groups = [dimension.criteria for dimension in sample.rubric.dimensions]
        held = formulas.dimensions_held(sample.rubric.weights, met, groups)
        score.dimensions = [
            DimensionResult(dimension.name, value, criteria=dimension.criteria)
            for dimension, value in zip(sample.rubric.dimensions, held, strict=True)
        ]
        score.reward = formulas.conjunctive(sample.rubric.weights, met, groups)
        return score
