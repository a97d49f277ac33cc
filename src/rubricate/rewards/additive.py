"""The usual reward: a weighted sum of verdicts."""

from rubricate.judges import Judge
from rubricate.rewards.asking import grade
from rubricate.rewards.base import Reward
from rubricate.types import Sample, Score


class Additive(Reward):
    name = "additive"

    async def measure(self, sample: Sample, response: str, judge: Judge) -> Score:
        return await grade(judge, sample, response)
