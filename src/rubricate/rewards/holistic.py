"""ProRubric's implicit variant: the judge sees the whole checklist and gives one rating."""

from rubricate import formulas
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
        """Checks keep their weights, beside a rating that has the weight of the rest."""
        rubric, questions = group.rubric, asking.criterion_questions(group)
        checks = [q for q, c in zip(questions, rubric, strict=True) if c.check]
        judged = [c for c in rubric if not c.check]
        if not any(c.weight for c in judged):
            return asking.additive_score(group, await asking.ask(judge, group, response, questions))
        checklist = "".join(f"\n[{c.weight:+g}] {c.wording}" for c in judged)
        claims = asking.good_response(group.rubric, range(len(group.rubric)))
        question = Question("choice", RATE + checklist, claims, RATINGS)
        answers = asking.required(await asking.ask(judge, group, response, [question, *checks]))
        rating, reward = answers[0], answers[0].value
        if checks:
            rest = sum(max(0.0, c.weight) for c in judged) or -sum(c.weight for c in judged)
            weights = [rest, *(c.weight for c in rubric if c.check)]
            reward = formulas.additive(weights, [answer.value for answer in answers])
        counted = judge.literal or all(claim.pattern for claim in claims)
        notes = [NO_OVERALL_VIEW] if counted else [rating.reason] if rating.reason else []
        return Score(reward=reward, parts={"rating": 1 + 9 * rating.value}, notes=notes)
