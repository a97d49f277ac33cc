import pytest

from rubricate.judges.local.wording import reversal


@pytest.mark.parametrize(
    ("statement", "turned"),
    [
        (
            "The response advises adding the acid slowly to water.",
            "The response advises adding water slowly to the acid.",
        ),
        (
            "The response says to merge main into the feature branch, then test.",
            "The response says to merge the feature branch into main, then test.",
        ),
        ("Heat flows from the ice to the drink.", "Heat flows from the drink to the ice."),
        ("Salt should be added to water.", "water should be added to Salt."),
    ],
)
def test_exchanges_the_two_things(statement, turned):
    assert reversal(statement).text == turned


@pytest.mark.parametrize("statement", ["", "Cats purr.", "The response advises going to bed."])
def test_most_statements_have_no_reverse(statement):
    assert reversal(statement) is None


def test_only_a_sentence_with_the_other_order_alone_is_suspect():
    reverse = reversal("The response advises pouring water into the acid.")
    assert reverse.may_be_in("Add acids to cold water.")
    assert not reverse.may_be_in("Add water to the acid.")
    assert not reverse.may_be_in("Add acid to water, or water to the acid.")
