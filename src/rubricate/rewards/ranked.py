"""The baseline among rewards that compare: the judge scores a group side by side."""

from dataclasses import replace

from rubricate.judges import RATINGS, Judge, Question
from rubricate.rewards import asking
from rubricate.rewards.base import Reward
from rubricate.types import Sample, Score

SCORE = Question(
    "choice",
    "How well does it achieve the asker's goal? Score it against the other responses, so that a "
    "slightly better one scores slightly higher and a much better one much higher. If a rubric "
    "follows the responses, go by it.",
    labels=RATINGS,
    open_ended=True,
    key="score",
)


class Ranked(Reward):
    name = "ranked"
    compares = (SCORE,)
    needs_rubric = False

    async def measure(self, sample: Sample, response: str, judge: Judge) -> Score:
        rubric = sample.rubric
        if rubric and all(criterion.is_outcome for criterion in rubric):  # Nothing is left to rate.
            return await asking.grade(judge, sample, response)
        claims = asking.good_response(rubric, range(len(rubric)))
        question = replace(SCORE, text=SCORE.text + asking.checklist(rubric), claims=claims)
        rating, reward = await asking.rate_beside_checks(judge, sample, response, question)
        notes = [rating.reason] if rating.reason else []
        return Score(reward=reward, parts={"rating": 100 * rating.value}, notes=[*notes])
