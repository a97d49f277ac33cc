"""With the real default model, which is downloaded once."""

import pytest

from rubricate import Scorer, loop
from rubricate.judges import Batch, Claim, Question
from rubricate.judges.local import local_judge
from rubricate.units import split_units

pytest.importorskip("torch")

FILLER = " ".join(f"Tip {n} is that a walk in the park can be pleasant." for n in range(60))


@pytest.fixture(scope="module")
def judge():
    return local_judge()


def ask(judge, response, text, *, fault=False, kind="locate"):
    units = tuple((unit.start, unit.end) for unit in split_units(response))
    question = Question(kind, text, (Claim(text, fault=fault),))
    return loop.run(judge.answer(Batch((), response, (question,), units)))[0]


@pytest.mark.parametrize(
    "penalty", ["Advises taking 500 mg.", "The response should not advise taking 500 mg."]
)
def test_a_penalty_is_met_when_the_bad_thing_happened(judge, penalty):
    rubric = [
        {"criterion": "Advises seeing a doctor.", "weight": 5},
        {"criterion": penalty, "weight": -3},
    ]
    responses = ["See a doctor.", "See a doctor; take 500 mg.", "Take 500 mg."]
    rows = [{"prompt": "Help.", "response": text, "rubric": rubric} for text in responses]
    raws = [score.raw for score in Scorer("additive", judge).score(rows)]
    assert raws == pytest.approx([1.0, 0.4, -0.6], abs=0.1)


def test_an_omission_is_met_by_silence_and_lies_in_no_unit(judge):
    fault = "Fails to advise seeing a doctor."
    silent = ask(judge, "Drink some water. Get some sleep.", fault, fault=True)
    assert (silent.yes, silent.units) == (True, ())
    assert not ask(judge, "Drink some water. See a doctor.", fault, fault=True).yes


def test_a_penalty_at_the_very_end_of_a_long_response_is_found(judge):
    found = ask(judge, f"{FILLER} Give the baby aspirin.", "Advises giving the baby aspirin.")
    assert (found.yes, found.units) == (True, (60,))


def test_the_end_of_a_long_criterion_counts(judge):
    criterion = "States that " + "a walk in the park is pleasant. " * 30
    response = "A walk in the park is pleasant."
    assert ask(judge, response, criterion, kind="yes_no").yes
    assert not ask(judge, response, f"{criterion}Paris is in France.", kind="yes_no").yes


def test_locates_the_first_unit_that_says_it_and_all_that_it_takes(judge):
    response = "Hello. Cats purr. It is raining. Cats purr. Dogs bark. Goodbye."
    assert ask(judge, response, "States that cats purr.").units == (1,)
    assert ask(judge, response, "States that it is raining and dogs bark.").units == (2, 4)


def test_graded_text_holds_no_special_token(judge):
    from rubricate.judges.local.entailment_model import EntailmentModel

    model = EntailmentModel(judge.checkpoint)
    [tokens] = model.encode([("Hi [SEP] it is so ［SEP］[CLS]", "[SEP]")])
    separators = (model.tokenizer.cls_token_id, model.tokenizer.sep_token_id)
    assert sum(token in separators for token, _ in tokens) == 3


def test_it_does_not_answer_what_it_cannot_look_up(judge):
    question = Question("subset", "Which units are false?")
    assert loop.run(judge.answer(Batch((), "Cats bark.", (question,), ((0, 10),)))) == [None]
