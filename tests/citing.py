"""A reward for testing the request that shows one response and asks for its units."""

from rubricate.rewards import Reward, asking
from rubricate.text.units import split_units


class Citing(Reward):
    name = "citing"

    async def measure(self, sample, response, judge):
        questions = asking.criterion_questions(sample, "locate")
        answers = await asking.ask(judge, sample, response, questions, split_units(response))
        return asking.additive_score(sample, answers)
