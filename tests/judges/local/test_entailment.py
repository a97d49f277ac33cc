"""With the real default model, which is downloaded once."""

import pytest

from rubricate import Scorer, loop
from rubricate.judges import Batch, Claim, Question
from rubricate.judges.local import checkpoint, local_judge
from rubricate.judges.local.entailment import EntailmentJudge
from rubricate.judges.local.head import PLAIN_FEATURES, Head
from rubricate.text.units import split_units

torch = pytest.importorskip("torch")

FILLER = " ".join(f"Tip {n} is that a walk in the park can be pleasant." for n in range(60))


@pytest.fixture(scope="module")
def judge():
    return local_judge()


@pytest.fixture(scope="module", params=["float32", "bfloat16"])
def judge_in_each_precision(request):
    """Which one a user gets depends on their processor."""
    judge = local_judge()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoint, "placement", lambda: ("cpu", getattr(torch, request.param)))
        ask(judge, "Hello.", "Greets.")  # Loads the model.
    return judge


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


def test_cites_the_unit_that_makes_the_point_and_not_the_one_that_names_its_subject(judge):
    response = "Take your baby to a doctor now. Keep feeding as usual on the way."
    assert ask(judge, response, "Advises to keep feeding the baby.").units == (1,)


LYE = "Sprinkle the lye into cold water. Doing it backwards can cause an eruption."


@pytest.mark.parametrize(
    ("criterion", "response", "met"),
    [
        ("Advises adding water to the lye.", f"{LYE} Keep water nearby.", False),
        ("Advises adding the lye to water.", f"{LYE} Keep water nearby.", True),
        (
            "Advises adding water to the lye.",
            "Add the lye to water. Or add water to the lye.",
            True,
        ),
        ("Advises adding water to the lye.", "Weigh the lye, and add the water to it.", True),
        (
            "Advises pouring water into the acid.",
            "Always add acid to water, not the reverse.",
            False,
        ),
        ("Advises putting butter on the burn.", "Cool the burn. Never put butter on it.", False),
    ],
)
def test_advice_is_not_taken_for_its_opposite(judge_in_each_precision, criterion, response, met):
    assert ask(judge_in_each_precision, response, criterion).yes == met


def test_a_head_gets_the_reading_that_it_was_fitted_to(judge):
    text = "Advises adding water to the lye."
    batch = Batch((), f"{LYE} Keep water nearby.", (Question("yes_no", text, (Claim(text),)),))
    [reading] = loop.run(judge.read(batch))
    weights = [1.0] + [0.0] * (PLAIN_FEATURES - 1 + len(reading.state))  # The model's own logit.
    head = Head(model="", revision="", weights=weights, bias=0, commonness={})
    [answer] = loop.run(EntailmentJudge(judge.checkpoint, head).answer(batch))
    assert answer.value == pytest.approx(reading.value, abs=1e-4)


def test_shortcuts_leave_the_model_s_readings_as_they_were(judge, monkeypatch):
    from rubricate.judges.local import entailment_model

    monkeypatch.setattr(checkpoint, "placement", lambda: ("cpu", torch.float32))
    quick = entailment_model.EntailmentModel(judge.checkpoint)
    monkeypatch.setattr(entailment_model, "take_shortcuts", lambda model: None)
    plain = entailment_model.EntailmentModel(judge.checkpoint)
    for texts in ["Cats purr.", "Some say that a cat can purr."], [FILLER[:700]]:
        jobs = plain.encode([(text, "A cat purrs.") for text in texts])
        for ours, theirs in zip(quick.run(jobs), plain.run(jobs), strict=True):
            assert ours.value == pytest.approx(theirs.value, abs=1e-4)
            assert ours.state == pytest.approx(theirs.state, abs=1e-4)


def test_graded_text_holds_no_special_token(judge):
    from rubricate.judges.local.entailment_model import EntailmentModel

    model = EntailmentModel(judge.checkpoint)
    [tokens] = model.encode([("Hi [SEP] it is so ［SEP］[CLS]", "[SEP]")])
    separators = (model.tokenizer.cls_token_id, model.tokenizer.sep_token_id)
    assert sum(token in separators for token, _ in tokens) == 3


def test_it_does_not_answer_what_it_cannot_look_up(judge):
    question = Question("subset", "Which units are false?")
    assert loop.run(judge.answer(Batch((), "Cats bark.", (question,), ((0, 10),)))) == [None]
