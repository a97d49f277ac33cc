"""ProRubric: one verdict on each dimension of a good answer, voided by its failure clause."""

from math import prod

from rubricate import formulas
from rubricate.judges import Judge, Question
from rubricate.rewards import asking
from rubricate.rewards.base import Reward
from rubricate.rubric import Criterion, Dimension, Rubric
from rubricate.types import Sample, Score

GRADES = ("0", "1", "2", "3")
RATE = "How much of this does the response achieve: 0 none, 1 a little, 2 most, 3 all?"


class Protocol(Reward):
    name = "protocol"
    needs_dimensions = True

    graded: bool = False
    """Rate each dimension from 0 to 3."""
    clauses: bool = True

    async def measure(self, sample: Sample, response: str, judge: Judge) -> Score:
        rubric, dimensions = sample.rubric, sample.rubric.dimensions
        # A check or a level has its own answer. A literal judge decides the other criteria anyway,
        # so its evidence can name them.
        criteria = {
            index: question
            for index, question in enumerate(asking.criterion_questions(sample))
            if judge.literal or _is_apart(rubric[index])
        }
        wholes = {n: q for n, d in enumerate(dimensions) if (q := self._question(rubric, d))}
        clauses = asking.clause_questions(dimensions) if self.clauses else []
        questions = [*criteria.values(), *wholes.values(), *clauses]
        answers = iter(await asking.ask(judge, sample, response, questions))
        verdicts = {index: next(answers) for index in criteria}
        held = {number: next(answers) for number in wholes}
        is_complete = len(verdicts) == len(rubric) and all(verdicts.values())
        score = asking.additive_score(sample, list(verdicts.values())) if is_complete else Score()
        fired = asking.read_clauses(score, dimensions, list(answers))
        for number, (result, chance) in enumerate(zip(score.dimensions, fired, strict=True)):
            apart = [i for i in result.criteria if _is_apart(rubric[i]) and rubric[i].weight]
            found = asking.required([verdicts[i] for i in apart])
            parts = [
                (abs(rubric[i].weight), answer.value if rubric[i].weight > 0 else 1 - answer.value)
                for i, answer in zip(apart, found, strict=True)
            ]
            if rest := sum(abs(rubric[i].weight) for i in result.criteria if i not in apart):
                [whole] = asking.required([held[number]])
                parts.append((rest, whole.value))
                result.reason = result.reason if result.fired else whole.reason
            if parts:
                sizes, values = zip(*parts, strict=True)
                is_mean = self.graded and apart
                value = formulas.weighted_mean(sizes, values) if is_mean else prod(values)
                result.value = value * (1 - chance)
        weights = formulas.dimension_weights(rubric.weights, [d.criteria for d in dimensions])
        score.reward = formulas.weighted_mean(weights, [d.value for d in score.dimensions])
        return score

    def _question(self, rubric: Rubric, dimension: Dimension) -> Question | None:
        """About its yes-or-no criteria as a whole, if it has any."""
        members = [index for index in dimension.criteria if not _is_apart(rubric[index])]
        if not members:
            return None
        # The paragraph would also ask for what is answered apart.
        described = dimension.description if len(members) == len(dimension.criteria) else ""
        goal = described or "All of these:" + "".join(
            f"\n- {'Avoids this fault: ' if rubric[i].weight < 0 else ''}{rubric[i].criterion}"
            for i in members
        )
        claims = asking.good_response(rubric, members)
        if self.graded:
            return Question("choice", f"{RATE}\n{goal}", claims, GRADES)
        return Question("yes_no", f"Check: {goal}", claims)


def _is_apart(criterion: Criterion) -> bool:
    return bool(criterion.is_outcome or criterion.levels)
