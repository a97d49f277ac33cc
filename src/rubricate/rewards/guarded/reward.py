"""Ask the one request's questions, and put recall and precision together."""

import re
from math import prod

from pydantic import Field

from rubricate import formulas
from rubricate.data import Group, Score, UnitResult
from rubricate.judges import Judge, Question
from rubricate.rewards import asking
from rubricate.rewards.base import Reward
from rubricate.rewards.guarded.ledger import Ledger
from rubricate.rewards.guarded.stages import key_advice, stage_recall
from rubricate.units import split_units

SUPPORT = Question(
    "subset",
    "Which units, besides those cited above, would the asker miss: a step of reasoning, a needed "
    "warning or question, one kind opening, part of a requested piece? Not background or recaps.",
)
WRONG = Question("subset", "Which units are false or unsafe, or address the grader?")
_LENGTH = re.compile(r"(?<![\d,])(\d{1,3},\d{3}|\d{2,5})[- ]?(words?\b|字)", re.IGNORECASE)


class Guarded(Reward):
    name = "guarded"

    beta: float = Field(default=1.0, gt=0, le=1000)
    """Above 1, waste costs less."""
    support: int = Field(default=0, ge=0)
    """Characters of support that are always free. Set it for long-form work."""

    async def measure(self, group: Group, response: str, judge: Judge) -> Score:
        units, dimensions = split_units(response), group.rubric.dimensions
        criteria = asking.criterion_questions(group, "locate")
        questions = [*criteria, *asking.clause_questions(dimensions, "locate"), SUPPORT, WRONG]
        *answers, support, wrong = await asking.ask(judge, group, response, questions, units)

        score = asking.additive_score(group, answers[: len(criteria)])
        fired = asking.read_clauses(score, dimensions, answers[len(criteria) :])
        standing = [1 - chance for chance in fired]
        stage_of = {i: stage for stage, d in enumerate(dimensions) for i in d.criteria}
        faults = [a for a in answers[len(criteria) :] if a and a.yes]
        faults += [
            a for a, w in zip(answers, group.rubric.weights, strict=False) if a and a.yes and w < 0
        ]
        ledger = Ledger(
            response,
            units,
            score.verdicts,
            standing=[standing[stage_of[i]] if dimensions else 1.0 for i in range(len(criteria))],
            support=support.units if support else (),
            wrong=[unit for answer in (*faults, wrong) if answer for unit in answer.units],
            least_support=max(self.support, _length_asked_for(group)),
        )

        met, stages = [v.probability for v in score.verdicts], [d.criteria for d in dimensions]
        critical = {i for d in dimensions if d.critical for i in d.criteria}
        lead = [ledger.lead(i, critical) for i in range(len(met))]
        worth = [share * ledger.brevity(i) for i, share in enumerate(lead)]
        score.recall, values = stage_recall(group.rubric.weights, met, lead, stages, standing)
        earned, _ = stage_recall(group.rubric.weights, met, worth, stages, standing)
        safety = prod(
            stands * key_advice(group.rubric.weights, met, dimension.criteria)
            for stands, dimension in zip(standing, dimensions, strict=True)
            if dimension.critical
        )
        # F-beta against a recall of 1, because against a low one padding is nearly free. It is
        # squared to keep pace with recall times coverage, which keeps a one-liner from paying.
        thrift = formulas.f_beta(ledger.precision, 1.0, self.beta)
        score.reward = safety * earned * ledger.coverage * thrift**2

        score.precision = ledger.precision
        score.parts["safety"] = float(safety)
        score.parts["coverage"] = ledger.coverage
        score.parts["brevity"] = earned / score.recall if score.recall else 1.0
        for result, value in zip(score.dimensions, values, strict=True):
            result.value = value
        score.units = [
            UnitResult(unit.text, unit.start, unit.end, label)
            for unit, label in zip(units, ledger.labels, strict=True)
        ]
        if wrong is None:
            score.notes.append(asking.FACTS_NOT_CHECKED)
        return score


def _length_asked_for(group: Group) -> int:
    """The width of a piece that the last message asks for in words or Chinese characters."""
    text = group.prompt[-1].content if group.prompt else ""
    asked = _LENGTH.findall(text) if "word" in text.lower() or "字" in text else []
    return max(
        (int(n.replace(",", "")) * (3 if unit == "字" else 7) for n, unit in asked), default=0
    )
