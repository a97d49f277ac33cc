"""ProRubric: one verdict on each dimension of a good answer, voided by its failure clause."""

from rubricate import formulas
from rubricate.data import Dimension, Group, Score
from rubricate.judges import Judge, Question
from rubricate.rewards import asking
from rubricate.rewards.base import Reward

GRADES = ("0", "1", "2", "3")
RATE = "How much of this does the response achieve: 0 none, 1 a little, 2 most, 3 all?"


class Protocol(Reward):
    name = "protocol"
    needs_dimensions = True

    graded: bool = False
    """Rate each dimension from 0 to 3."""
    clauses: bool = True

    async def measure(self, group: Group, response: str, judge: Judge) -> Score:
        dimensions = group.rubric.dimensions
        weights = formulas.dimension_weights(group.rubric.weights, [d.criteria for d in dimensions])
        questions = [self._question(group, dimension) for dimension in dimensions]
        clauses = asking.clause_questions(dimensions) if self.clauses else []
        # A literal judge decides the criteria anyway, so its evidence can name them.
        criteria = asking.criterion_questions(group) if judge.literal else []
        answers = await asking.ask(judge, group, response, [*criteria, *questions, *clauses])
        verdicts = answers[: len(criteria)]
        score = asking.additive_score(group, verdicts) if verdicts and all(verdicts) else Score()
        del answers[: len(criteria)]
        fired = asking.read_clauses(score, dimensions, answers[len(questions) :])
        for result, weight, answer, chance in zip(
            score.dimensions, weights, answers, fired, strict=False
        ):
            if weight:
                [verdict] = asking.required([answer])
                result.value = verdict.value * (1 - chance)
                result.reason = result.reason if result.fired else verdict.reason
        score.reward = formulas.weighted_mean(weights, [d.value for d in score.dimensions])
        return score

    def _question(self, group: Group, dimension: Dimension) -> Question:
        members = [group.rubric[index] for index in dimension.criteria]
        goal = dimension.description or "All of these:" + "".join(
            f"\n- {'Avoids this fault: ' if c.weight < 0 else ''}{c.criterion}" for c in members
        )
        claims = asking.good_response(group.rubric, dimension.criteria)
        if self.graded:
            return Question("choice", f"{RATE}\n{goal}", claims, GRADES)
        return Question("yes_no", f"Check: {goal}", claims)
