import pytest
from hypothesis import given
from hypothesis import strategies as st

from rubricate import read_groups
from rubricate.judges import Claim
from rubricate.judges.local.wording import statement

FACT = "Rest helps."
ACT = "The response asks about allergies."


@pytest.mark.parametrize(
    "text",
    [
        "Rest helps.",
        "States that rest helps.",
        "States this: Rest helps.",
        "Says that rest helps.",
        "Clearly and correctly explains to the user that rest helps.",
        "The response should mention that rest helps.",
        "Essential Criteria: The answer must clearly state that rest helps.",
        "Does the response point out that rest helps?",
        "Notes that rest helps. (Justification: people forget.)",
    ],
)
def test_every_wording_of_a_fact_is_the_same_statement(text):
    assert statement(Claim(text)) == (FACT, False)


@pytest.mark.parametrize(
    ("text", "fault", "absent"),
    [
        ("Asks about allergies.", False, False),
        ("Asks about allergies.", True, False),
        ("Fails to ask about allergies.", True, True),
        ("Does not ask about allergies.", True, True),
        ("Doesn’t ask about allergies.", False, True),
        ("Never asks about allergies.", True, True),
        ("Fails if it never asks about allergies.", True, True),
        ("The response should ask about allergies.", False, False),
        ("The response should ask about allergies.", True, True),
        ("The response should not ask about allergies.", False, True),
        ("The response should not ask about allergies.", True, False),
        ("Must not fail to ask about allergies.", False, False),
        ("Must not fail to ask about allergies.", True, True),
        ("Pitfall Criteria: Does not ask about allergies.", True, True),
        ("Optional Criteria: The answer may ask about allergies.", False, False),
        ("Does the response ask about allergies?", False, False),
        ("Does the response fail to ask about allergies?", True, True),
    ],
)
def test_a_fault_holds_when_the_bad_thing_happened(text, fault, absent):
    assert statement(Claim(text, fault=fault)) == (ACT, absent)


@pytest.mark.parametrize(
    ("text", "fault", "expected"),
    [
        ("Avoids jargon.", False, ("The response includes jargon.", True)),
        ("Must avoid giving a dose.", True, ("The response is giving a dose.", False)),
        ("Pitfall Criteria: Avoids jargon.", True, ("The response includes jargon.", False)),
        ("Omits the dose.", True, ("The response includes the dose.", True)),
        ("Omits that rest helps.", True, (FACT, True)),
        ("States that rest does not help.", False, ("Rest does not help.", False)),
    ],
)
def test_avoiding_and_omitting(text, fault, expected):
    assert statement(Claim(text, fault=fault)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Lack of sleep causes headaches.",
        "Failure to thrive needs a referral.",
        "May is the wettest month.",
        "Use of aspirin is risky.",
        "It does not rain in June.",
    ],
)
def test_a_bare_fact_is_left_alone(text):
    assert statement(Claim(text)) == (text, False)


@given(
    st.lists(
        st.sampled_from(["Fails to", "The response", "should", "not", "states", "that", ":", "?"])
        | st.text(max_size=5),
        min_size=1,
    ),
    st.booleans(),
)
def test_there_is_always_something_to_look_for(words, fault):
    text = " ".join(words)
    assert bool(statement(Claim(text, fault=fault)).text) == bool(text.strip())


def test_realsumm_is_judged_the_same_however_it_is_worded(real_data):
    examples = read_groups(real_data / "realsumm" / "labelled.jsonl.gz")
    facts = {c.criterion.removeprefix("States this: ") for e in examples for c in e.rubric}
    for opening in ("States that", "Says that", "The response should mention that"):
        for fact in facts:
            assert statement(Claim(f"{opening} {fact}")) == statement(Claim(f"States this: {fact}"))
