"""The usual reward: a weighted sum of verdicts."""

from rubricate.judges import Judge
from rubricate.rewards.asking import additive_score, ask, criterion_questions
from rubricate.rewards.base import Reward
from rubricate.types import Sample, Score


class Additive(Reward):
    name = "additive"

    async def measure(self, sample: Sample, response: str, judge: Judge) -> Score:
        answers = await ask(judge, sample, response, criterion_questions(sample))
        return additive_score(sample, answers)
