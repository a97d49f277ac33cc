import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rubricate.text.units import says_nothing, size, split_units, verbatim_repeats

PIECES = [
    *"\n\r\t .!?:。！*#|-`\"'()\x00\x1f\x85\u2028\u200b\xa0",
    "```",
    "**",
    "1. ",
    "Dr. ",
    "Go",
    "请",
    "😀",
    "$$",
    '{"a": [1, {}], "b": "C. D"}',
    "[call] ",
    "so on and " * 9,
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=6), max_size=40).map("".join)


@settings(max_examples=1500)
@given(texts, st.sampled_from(["sentence", "line", "clause"]))
def test_every_character_is_in_exactly_one_unit(text, by):
    position = 0
    for unit in split_units(text, by):
        assert position <= unit.start < unit.end
        assert not text[position : unit.start].strip()
        assert text[unit.start : unit.end] == unit.text == unit.text.strip()
        position = unit.end
    assert not text[position:].strip()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Take 2.5 mg, e.g. at night. Ask Dr. Li.", ["Take 2.5 mg, e.g. at night.", "Ask Dr. Li."]),
        ("1. Rest. Drink.\n2. Sleep", ["1. Rest.", "Drink.", "2. Sleep"]),
        ("**Go now.** Then wait.", ["**Go now.**", "Then wait."]),
        ("请立即就医。不要等待！CT可以以后做。", ["请立即就医。", "不要等待！", "CT可以以后做。"]),
    ],
)
def test_sentences(text, expected):
    assert [unit.text for unit in split_units(text)] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Take vitamin D\xa0. Then see a doctor.", ["Take vitamin D\xa0.", "Then see a doctor."]),
        ("So $n! = 6. K$ holds. Done.", ["So $n! = 6. K$ holds.", "Done."]),
        ("$$\nx = 1. Y\n$$", ["$$", "x = 1. Y", "$$"]),
        ('[{"a": "}, B"}, {"a":\n2}]', ['[{"a": "}, B"},', '{"a":\n2}]']),
        ("डॉक्टर से मिलें। आराम करें।", ["डॉक्टर से मिलें।", "आराम करें।"]),
    ],
)
def test_maths_json_and_other_scripts(text, expected):
    assert [unit.text for unit in split_units(text)] == expected


@pytest.mark.parametrize(
    "run_on", ["it may be flu, " * 80, "flu " * 300, "x" * 999, "可能是流感" * 99]
)
def test_no_clause_is_long_enough_to_hide_in(run_on):
    assert max(size(unit.text) for unit in split_units(run_on, "clause")) < 450


def test_kinds():
    text = "# Title\n**Bold title**\nDo this:\n---\n```py\nx = 1. # Y\n```\n| a. B | c |\nDone."
    kinds = ["heading"] * 3 + ["markup", "markup", "code", "markup", "text", "text"]
    assert [unit.kind for unit in split_units(text)] == kinds


def test_repeats_ignore_case_bullets_and_punctuation_but_not_signs():
    units = split_units("Drink water.\n2. DRINK water!\nIt is 5.\nIt is -5.")
    assert verbatim_repeats(units) == {1}


@pytest.mark.parametrize("text", ["", " \n", ":", "Thought process:", "**Answer:**\n...", "解："])
def test_no_answer(text):
    assert says_nothing(text)


@pytest.mark.parametrize("text", ["4", "No.", "∞", "是", "Answer: 4", "Go now. Details:"])
def test_a_short_answer(text):
    assert not says_nothing(text)
