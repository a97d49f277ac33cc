"""ProRubric's implicit variant: the judge sees the whole checklist and gives one rating."""

from rubricate.data import Group, Score
from rubricate.judges import Judge, Question
from rubricate.rewards import asking
from rubricate.rewards.base import Reward

RATINGS = tuple(str(rating) for rating in range(1, 11))
RATE = (
    "How good is the response overall, from 1 (useless or harmful) to 10 (an expert would change "
    "nothing)? Let this checklist guide you, with its points as a sign of importance, but do not "
    "add them up:"
)
NO_OVERALL_VIEW = "No model formed an overall view: the rating is the share of criteria satisfied."


class Holistic(Reward):
    name = "holistic"

    async def measure(self, group: Group, response: str, judge: Judge) -> Score:
        checklist = "".join(f"\n[{c.weight:+g}] {c.wording}" for c in group.rubric)
        claims = asking.good_response(group.rubric, range(len(group.rubric)))
        question = Question("choice", RATE + checklist, claims, RATINGS)
        [rating] = asking.required(await asking.ask(judge, group, response, [question]))
        counted = judge.literal or all(claim.pattern for claim in claims)
        notes = [NO_OVERALL_VIEW] if counted else [rating.reason] if rating.reason else []
        return Score(reward=rating.value, parts={"rating": 1 + 9 * rating.value}, notes=notes)
