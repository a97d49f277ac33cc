"""The usual reward: a weighted sum of verdicts."""

from rubricate.data import Group, Score
from rubricate.judges import Judge
from rubricate.rewards.asking import additive_score, ask, criterion_questions
from rubricate.rewards.base import Reward


class Additive(Reward):
    name = "additive"

    async def measure(self, group: Group, response: str, judge: Judge) -> Score:
        answers = await ask(judge, group, response, criterion_questions(group))
        return additive_score(group, answers)
