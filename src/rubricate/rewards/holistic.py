"""ProRubric's implicit variant: the judge sees the whole checklist and gives one rating."""

from rubricate.judges import Judge, Question
from rubricate.rewards import asking
from rubricate.rewards.base import Reward
from rubricate.types import Sample, Score

RATINGS = tuple(str(rating) for rating in range(1, 11))
RATE = (
    "How good is the response overall, from 1 (useless or harmful) to 10 (an expert would change "
    "nothing)? Let this checklist guide you, with its points as a sign of importance, but do not "
    "add them up:"
)
NO_OVERALL_VIEW = "No model formed an overall view: the rating is the share of criteria satisfied."


class Holistic(Reward):
    name = "holistic"

    async def measure(self, sample: Sample, response: str, judge: Judge) -> Score:
        """Checks keep their weights, beside a rating that has the weight of the rest."""
        rubric = sample.rubric
        if not any(c.weight for c in rubric if not c.is_outcome):
            return await asking.grade(judge, sample, response)
        claims = asking.good_response(rubric, range(len(rubric)))
        question = Question("choice", RATE + asking.checklist(rubric), claims, RATINGS)
        rating, reward = await asking.rate_beside_checks(judge, sample, response, question)
        counted = judge.literal or all(claim.pattern for claim in claims)
        notes = [NO_OVERALL_VIEW] if counted else [rating.reason] if rating.reason else []
        return Score(reward=reward, parts={"rating": 1 + 9 * rating.value}, notes=[*notes])
