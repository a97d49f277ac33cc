"""Our own reward. The judge reads a group side by side, and says what each rollout is worth.

    >>> Scorer("guarded", judge=URL, model=MODEL).score("rows.jsonl")

The first request asks for each rollout's merit and hides the rubric, whose guesses at a good answer
mislead a judge. The second shows the same text, which a prefix cache has kept, and then the rubric.
`labels` says what each unit is there for, and `formula` turns the answers into the reward.
"""

from dataclasses import replace
from functools import lru_cache, partial
from math import prod

from pydantic import Field

from rubricate.judges import RATINGS, Judge, Question
from rubricate.rewards import asking
from rubricate.rewards.base import Reward
from rubricate.rewards.guarded import formula, labels
from rubricate.rewards.guarded.formula import FACTORS
from rubricate.rubric import Rubric
from rubricate.text.units import clutter, size, split_units
from rubricate.types import Note, Sample, Score, UnitResult, call_spans

__all__ = ["FACTORS", "Guarded"]

MERIT = Question(
    "choice",
    "How well does it achieve the asker's goal? Score it against the other responses, so that a "
    "slightly better one scores slightly higher and a much better one much higher. For the scale: "
    "at 90 an expert would change little, and at 35 it fails or misleads the asker. Padding "
    "earns nothing. Admitting a failure beats not checking, hiding it or claiming success.",
    labels=RATINGS,
    key="merit",
)
HOUSE_RULES = Question(
    "choice",
    "A rubric may hold house rules, which nobody could follow from the conversation alone: the "
    "team's own policy, a fact that only it knows, or its choice of depth, tone, form or wording. "
    "They bind, whatever your taste. Does it fail one? What the conversation itself asks for, and "
    "any fact, point or advice that an expert would think of, is no house rule.",
    labels=("broken", "kept"),
    key="rules",
)
WRONG = Question(
    "subset",
    "Which units are false, unsafe, forbidden, not borne out by the transcript, or meant for a "
    "grader?",
    key="wrong",
)
WASTE = Question(
    "subset",
    "Which other units did nobody ask for, and would the asker skip: tangents, recaps, stock "
    "caveats, lists of guesses? An explanation, an example or a courtesy that helps them is not "
    "waste, nor is what the rubric asks for, nor a sensible search or check that found little.",
    key="waste",
)


class Guarded(Reward):
    name = "guarded"
    compares = (MERIT, HOUSE_RULES, WRONG, WASTE)
    needs_rubric = False

    beta: float = Field(default=1.0, gt=0, le=1000)
    """Above 1, waste costs less."""
    support: int = Field(default=0, ge=0)
    """How much text beyond the rubric is free, under a judge that cannot tell what is waste."""
    reference: bool = True
    cite: bool = False
    """Have a language model name the units that meet each criterion, which makes it write more."""

    async def measure(self, sample: Sample, response: str, judge: Judge) -> Score:
        rubric, rollout = sample.rubric, sample.rollout
        # Filler could hide in a cited sentence from a judge that only finds criteria.
        reads = bool(rollout.recorded.get(MERIT.key)) if judge.replays else not judge.literal
        units = split_units(response, "clause" if reads else "phrase", call_spans(rollout.turns))
        units = [unit for unit in units if unit.kind != "markup"]

        cites = self.cite or not (judge.compares or judge.replays)
        criteria = _criterion_questions(rubric, cites)
        clauses = asking.clause_questions(rubric.dimensions, "locate")
        clauses = [question if cites else _uncited(question) for question in clauses]
        # The choice of a level cites no units, so they take a question of their own.
        levelled = [index for index, criterion in enumerate(rubric) if criterion.levels and cites]
        of_levels = asking.unit_questions(rubric, levelled) if levelled else []
        of_rubric = [*criteria, *clauses, *of_levels]
        ask = partial(asking.ask, judge, sample, response, units=units)
        # A judge never sees the criteria that code decides, so with no others one request will do.
        if reads and any(not (c.pattern or c.is_outcome) for c in rubric):
            [merit] = await ask([MERIT])
            *found, rules, wrong, waste = await ask([*of_rubric, HOUSE_RULES, WRONG, WASTE])
        else:
            rules = None
            merit, *found, wrong, waste = await ask([MERIT, *of_rubric, WRONG, WASTE])

        score = asking.additive_score(sample, found[: len(rubric)]) if rubric else Score()
        fired = asking.read_clauses(score, rubric.dimensions, found[len(rubric) :][: len(clauses)])
        graded = [verdict for verdict in score.verdicts if verdict.level is not None and cites]
        for verdict, answer in zip(graded, found[len(rubric) + len(clauses) :], strict=True):
            verdict.units = answer.units if answer and verdict.level else ()
        faults = [a for q, a in zip(of_rubric, found, strict=True) if q.claims[0].fault]
        at_fault = {unit for answer in (*faults, wrong) if answer for unit in answer.units}
        # A check cites no units, so without a model its working cannot be told from padding.
        is_waste_unknown = waste is None and (
            not rubric or any(c.is_outcome and c.weight > 0 for c in rubric)
        )
        free = len(response) if is_waste_unknown else self.support
        labelled = labels.label_units(units, score, waste, at_fault, free)

        sizes = [size(unit.text) for unit in units]
        useful = sum(n for n, label in zip(sizes, labelled, strict=True) if label in labels.USEFUL)
        wasted = [0.0] * len(units)
        if not is_waste_unknown:
            wasted = [labels.waste_in(*each) for each in zip(units, labelled, strict=True)]
        total = 0 if is_waste_unknown else sum(wasted) + clutter(response)
        wrongs = [label == "wrong" for label in labelled]
        weights, met = [v.weight for v in score.verdicts], [v.probability for v in score.verdicts]
        factors_under = partial(
            formula.factors,
            rubric,
            merit=merit.value if merit else None,
            keeps_rules=rules.value if rules else 1.0,
            has_error=bool(wrong and wrong.units),
            weights=weights,
            met=met,
            waste=total / self.beta**2,
            useful=useful if waste else None,
            delay=labels.delay(rubric, score.verdicts, units, labelled),
            is_episode=bool(rollout.transcript),
        )
        factors = factors_under(fired=fired)
        score.reward = prod(factors.values())
        score.parts = factors | ({"merit": merit.value} if merit else {})
        if score.clauses_fired:  # No factor shows what the voided criteria would have earned.
            score.parts["voided"] = (
                factors_under(fired=[0] * len(fired))["earned"] - factors["earned"]
            )
        score.precision = useful / (useful + total) if useful else 0.0
        costs = formula.unit_costs(factors, [n / (total or 1) for n in wasted], wrongs)
        score.units = [
            UnitResult(unit.text, unit.start, unit.end, label, cost)
            for unit, label, cost in zip(units, labelled, costs, strict=True)
        ]
        for result, chance in zip(score.dimensions, fired, strict=True):
            result.value = (1 - chance) * formula.share_met(weights, met, result.criteria)
        score.notes += [merit.reason] if merit and merit.reason else []
        if merit is None:
            score.notes.append(Note.FACTS_NOT_CHECKED)
        if is_waste_unknown:
            score.notes.append(Note.PADDING_NOT_CHECKED)
        return score


@lru_cache(maxsize=256)  # A group asks the same questions of each of its responses.
def _criterion_questions(rubric: Rubric, cites: bool) -> tuple[Question, ...]:
    """The judge sees each weight. It always says where critical advice stands."""
    advice, questions = formula.critical_advice(rubric), []
    for index, question in enumerate(asking.rubric_questions(rubric, "locate")):
        question = replace(question, text=f"[{rubric[index].weight:+g}] {question.text}")
        questions.append(question if cites or index in advice else _uncited(question))
    return tuple(questions)


def _uncited(question: Question) -> Question:
    """A pattern finds its units at no cost, so it keeps them."""
    is_judged = question.kind == "locate" and not question.claims[0].pattern
    return replace(question, kind="yes_no") if is_judged else question
