from hypothesis import given
from hypothesis import strategies as st

from rubricate import loop
from rubricate.judges.local.entailment import MOST_UNITS, supplying_units


def locate(*sufficient, statement="", texts=("",) * 20, asked=None):
    async def supplies(sets):
        if asked is not None:
            asked.extend(sets)
        return [any(needed <= set(some) for needed in sufficient) for some in sets]

    return loop.run(supplying_units(statement, dict(enumerate(texts)), supplies))


@given(st.sets(st.integers(0, 19), min_size=1, max_size=7))
def test_finds_exactly_the_needed_units_or_leaves_it_to_the_whole(needed):
    assert locate(needed) == (sorted(needed) if len(needed) <= MOST_UNITS else [])


def test_prefers_one_unit_and_then_the_earliest():
    assert locate({0, 1}, {15}, {9}) == [9]
    assert locate({2, 12}, {4, 7}) == [4, 7]


def test_asks_only_about_the_units_that_have_the_words():
    texts, asked = [*["Hello."] * 20, "Do cats purr?", "Goodbye.", "Cats purr."], []
    assert locate({22}, statement="Cats purr.", texts=texts, asked=asked) == [22]
    assert asked == [[20], [22]]


def test_a_paraphrase_wins_over_a_unit_that_only_has_some_of_the_words():
    texts = ["Cats are pets.", "Hello.", "Felines rumble."]
    assert locate({2}, statement="Cats purr.", texts=texts) == [2]
