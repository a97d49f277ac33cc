"""The baseline among rewards that compare: the judge scores a group side by side."""

from rubricate.judges import RATINGS, Judge, Question
from rubricate.rewards import asking
from rubricate.rewards.base import Reward
from rubricate.types import Sample, Score

SCORE = (
    "How well does it achieve the asker's goal? Score it against the other responses, so that a "
    "slightly better one scores slightly higher and a much better one much higher."
)


class Ranked(Reward):
    name = "ranked"
    compares = True
    needs_rubric = False

    async def measure(self, sample: Sample, response: str, judge: Judge) -> Score:
        rubric = sample.rubric
        if judge.literal and rubric and all(criterion.check for criterion in rubric):
            # Such a judge has nothing to rate by, so the checks decide alone.
            checks = await asking.ask(judge, sample, response, asking.criterion_questions(sample))
            return asking.additive_score(sample, checks)
        text = (
            f"{SCORE} Go by this rubric:{lines}" if (lines := asking.checklist(rubric)) else SCORE
        )
        claims = asking.good_response(rubric, range(len(rubric)))
        question = Question("choice", text, claims, RATINGS, open_ended=True, key="score")
        rating, reward = await asking.rate_beside_checks(judge, sample, response, question)
        notes = [rating.reason] if rating.reason else []
        return Score(reward=reward, parts={"rating": 100 * rating.value}, notes=[*notes])
