"""FORK's baseline: the judge says directly whether each unit is necessary and correct."""

from rubricate.judges import Question
from rubricate.rewards import asking
from rubricate.rewards.fork import Ask, UnitPrecision
from rubricate.text.units import Unit
from rubricate.types import Note, Sample, Score, UnitLabel

NECESSARY = "Which units does a good answer to this conversation need?"
INCORRECT = "Which units make a claim that is false, or that you cannot tell to be true?"


class Generic(UnitPrecision):
    name = "generic"

    async def label(
        self, sample: Sample, units: list[Unit], ask: Ask, score: Score
    ) -> list[UnitLabel]:
        # A model is asked without the rubric. The claims are for a judge that has nothing else.
        claims = asking.good_response(sample.rubric, range(len(sample.rubric)))
        wanted = tuple(claim for claim in claims if not claim.fault)
        faults = tuple(claim for claim in claims if claim.fault)
        questions = [
            Question("subset", NECESSARY, wanted, open_ended=True),
            Question("subset", INCORRECT, faults, open_ended=True),
        ]
        necessary, incorrect = await ask(questions)
        labels: list[UnitLabel] = ["filler"] * len(units)
        for index in necessary.units if necessary else ():
            labels[index] = "needed"
        for index in incorrect.units if incorrect else ():
            labels[index] = "wrong"
        if incorrect is None:
            score.notes.append(Note.FACTS_NOT_CHECKED)
        return labels
