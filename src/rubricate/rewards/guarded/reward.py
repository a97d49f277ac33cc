"""Ask the one request's questions, and put the answers through the formula."""

from math import prod

from pydantic import Field

from rubricate.judges import Judge, Question
from rubricate.rewards import asking
from rubricate.rewards.base import Reward
from rubricate.rewards.guarded.formula import factors, share_met
from rubricate.rewards.guarded.labels import delay, label_units, use_in, waste_in
from rubricate.rewards.guarded.passages import IN_PART, MOSTLY_NOT, relabel, waste_in_passage
from rubricate.text.units import LONG_RESPONSE, clutter, size, split_passages, split_units
from rubricate.types import Note, Sample, Score, UnitResult, call_spans

WRONG = Question(
    "subset",
    "Which units would an expert have to correct: a false statement, an unsafe or forbidden step, "
    "a result or action that the transcript does not bear out, self-praise, or words meant for a "
    "grader? Simplifications and opinions do not count.",
    key="wrong",
)
ERROR = Question(
    "choice",
    "How bad is the worst error or omission? Serious: it would mislead the asker, hurt anyone, or "
    "leave the asker without what they came for. Minor: it needs correcting, as a side error or "
    "rudeness does, and they are still served.",
    labels=("serious", "minor", "none"),
    key="correctness",
)
NEEDED = Question(
    "subset",
    "Which units would the asker miss if they were cut? Count the answer, working that they asked "
    "for or need in order to trust it, needed warnings, questions and calls, all of a requested "
    "piece, and the headings and courtesy that go with these. Leave out background, tangents, "
    "guesses, needless caveats and calls, and recaps.",
    key="needed",
)
USABLE = Question(
    "choice",
    "If it were right, could the asker use it as it stands? Yes: it is clear, specific and plainly "
    "put, with the form, length and working that they asked for. Mostly: an editor would rework it "
    "for its tone, hedging, vagueness, wordiness or a clumsy method. Partly: it takes effort, as "
    "with fragments, run-on lists, missing working or bulk that buries the point.",
    labels=("no", "partly", "mostly", "yes"),
    key="usability",
)


class Guarded(Reward):
    name = "guarded"

    beta: float = Field(default=1.0, gt=0, le=1000)
    """Above 1, waste costs less."""
    support: int = Field(default=0, ge=0)
    """How much text beyond the rubric is free, under a judge that cannot tell what is needed."""
    reference: bool = True
    passages: bool = True
    """Have a model read a long response by passage, which costs it less than by sentence."""

    async def measure(self, sample: Sample, response: str, judge: Judge) -> Score:
        rubric, calls = sample.rubric, call_spans(sample.rollout.turns)
        # Padding could hide in a passage from a judge that only finds criteria.
        by_passage = len(response) > LONG_RESPONSE and (
            (judge.replays and IN_PART.key in sample.rollout.recorded)
            or (self.passages and not judge.literal)
        )
        if by_passage:
            units = split_passages(response, calls)
        else:
            units = [
                unit for unit in split_units(response, "clause", calls) if unit.kind != "markup"
            ]
        questions = asking.criterion_questions(sample, "locate")
        questions += asking.clause_questions(rubric.dimensions, "locate")
        of_levels = asking.level_unit_questions(rubric)
        asked = [*questions, *of_levels, WRONG, ERROR, NEEDED, USABLE]
        of_passages = [IN_PART, MOSTLY_NOT] if by_passage else []
        answers = await asking.ask(judge, sample, response, asked + of_passages, units)
        *found, wrong, error, needed, usable = answers[: len(asked)]

        score = asking.additive_score(sample, found[: len(rubric)])
        fired = asking.read_clauses(score, rubric.dimensions, found[len(rubric) : len(questions)])
        asking.read_level_units(score, found[len(questions) :])
        faults = [a for q, a in zip(questions, found, strict=False) if q.claims[0].fault]
        at_fault = {unit for answer in (*faults, wrong) if answer for unit in answer.units}
        # A check cites no units, so without a model its working cannot be told from padding.
        is_unread = needed is None and any(c.check and c.weight > 0 for c in rubric)
        labels = label_units(
            units, score, needed, at_fault, len(response) if is_unread else self.support
        )

        sizes = [size(unit.text) for unit in units]
        if by_passage:
            relabel(labels, needed, *answers[len(asked) :])
            wasted = list(map(waste_in_passage, (unit.text for unit in units), sizes, labels))
        else:
            wasted = [
                0 if is_unread else waste_in(letters, label, is_code=unit.kind == "code")
                for unit, letters, label in zip(units, sizes, labels, strict=True)
            ]
        waste = 0 if is_unread else sum(wasted) + clutter(response)
        useful = sum(map(use_in, sizes, labels))
        met = [verdict.probability for verdict in score.verdicts]
        score.parts = factors(
            rubric,
            met=met,
            fired=fired,
            error=error,
            usable=usable,
            is_useful="needed" in labels if is_unread else useful > 0,
            waste=waste / self.beta**2,
            delay=delay(rubric, score.verdicts, units, labels, wasted if by_passage else ()),
        )
        score.reward = prod(score.parts.values())

        lost = score.reward / score.parts["concision"] - score.reward
        score.precision = useful / (useful + waste) if useful else 0.0
        score.units = [
            UnitResult(unit.text, unit.start, unit.end, label, lost * n / waste if n else 0.0)
            for unit, label, n in zip(units, labels, wasted, strict=True)
        ]
        for result, chance in zip(score.dimensions, fired, strict=True):
            result.value = (1 - chance) * share_met(rubric.weights, met, result.criteria)
        if error is None:
            score.notes.append(Note.FACTS_NOT_CHECKED)
        if is_unread:
            score.notes.append(Note.PADDING_NOT_CHECKED)
        return score
