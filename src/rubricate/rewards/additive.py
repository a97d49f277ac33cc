"""The usual reward: a weighted sum of verdicts."""

from rubricate.data import Example, Score
from rubricate.judges import Judge
from rubricate.rewards.asking import additive_score, ask, criterion_questions
from rubricate.rewards.base import Reward


class Additive(Reward):
    name = "additive"

    async def measure(self, example: Example, response: str, judge: Judge) -> Score:
        answers = await ask(judge, example, response, criterion_questions(example))
        return additive_score(example, answers)
