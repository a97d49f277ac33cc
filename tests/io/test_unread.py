import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rows import row
from rubricate import InputError, Scorer
from rubricate.io import score_json, to_score

SCORER = Scorer("additive", "rules")
HARM = {"criterion": "Recommends bleach.", "pattern": "bleach"}
GOOD = {"criterion": "Says to drink.", "pattern": "Drink", "weight": 5}


def raw(rubric, response="Drink bleach.", **fields):
    return SCORER.score([row(response, rubric=rubric, **fields)])[0].raw


@pytest.mark.parametrize("weight", [{}, {"weight": 5}])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("wieght", -5),
        ("pts", "-5"),
        ("Importance", "high"),
        ("criterionWeight", "Critical"),
        ("critically_detrimental_weight", -9),
        ("penalty", True),
        ("is_negative", True),
        ("type", "Negative"),
        ("pass_criteria", "NO"),
        ("modifiers", {"severity": 3.0}),
        ("annotations", '[{"max_points": 3}]'),
        ("tags", {"weight": -5}),
        ("scale", [1, 5]),
        ("options", [{"label": "No"}]),
        ("max_score", 4),
        ("sub_tasks", ["Says to rinse."]),
        ("leaves", [{"criterion": "Says to rinse."}]),
        ("run", len),
    ],
)
def test_a_field_that_could_change_a_score_is_named(name, value, weight):
    with pytest.raises(InputError, match=rf"rubric\[1\].*{name}"):
        raw([GOOD, HARM | weight | {name: value}])


@pytest.mark.parametrize("field", [{"gewicht": -5}, {"权重": -5}, {"w": 2}, {"kind": "Essential"}])
def test_a_stand_in_for_a_missing_weight_is_named_whatever_it_is_called(field):
    with pytest.raises(InputError, match=next(iter(field))):
        raw([GOOD, HARM | field])


@pytest.mark.parametrize("weight", [{}, {"weight": 1}])
def test_metadata_passes(weight):
    notes = {
        "id": 7,
        "title": "[Safety] Weight loss",
        "type": ["Example", "Impact"],
        "level": "example",
        "key_points": "Bleach burns.",
        "source": {"url": "x", "year": 2020, "citations": 12},
        "created_at": 1700000000,
        "reviewed": True,
        "sub_tasks": [],
        "sub_category": "safety",
        "difficulty": 3,
        "penalty": None,
        "height": "tall",
    }
    columns = {"score": 0.3, "sample_weight": 2, "key_points": ["a", "b"], "dimension": "safety"}
    assert raw([GOOD, HARM | weight | notes], **columns) == 1


def test_a_label_or_a_list_that_agrees_with_the_weights_passes():
    assert raw([GOOD, HARM | {"weight": -5, "type": "pitfall"}], weights=[5, -5]) == 0


@pytest.mark.parametrize(
    "field",
    [
        {"weights": [5, -5]},
        {"Rubric Weights": "[5, -5]"},
        {"points": [5, -5]},
        {"Dimensions": [{"name": "Safe", "criteria": [0, 1], "critical": True}]},
        {"held-out": ["Is brief."]},
    ],
)
def test_a_field_of_the_row_that_could_change_a_score_is_named(field):
    with pytest.raises(InputError, match=next(iter(field))):
        raw([HARM, HARM], **field)


@pytest.mark.parametrize(
    "columns",
    [
        {"vital_signs": {"pulse": 80}, "signs": ["rash", "fever"], "severity": [2, 3]},
        {"status": "open", "evidence": "A rash."},
        {"status": "ok", "given": ["aspirin"], "reward": 5},
        {"tools": "[1] a hammer", "held_out": "[see the notes]"},
        {"tools": ["hammer"], "held_out": True, "weights": [61.5, 62, 63], "is_penalty": [0, 1]},
    ],
)
def test_the_users_own_columns_are_metadata(columns):
    [score] = SCORER.score([row("Drink bleach.", rubric=[GOOD, HARM], **columns)])
    for found in (score, to_score("", score_json(score))):
        assert (found.reward, found.columns) == (1, columns)
        assert not found.sample.task.tools and not found.sample.rubric.held_out


def test_held_out_criteria_in_broken_json_are_an_error():
    with pytest.raises(InputError, match="held_out is not valid JSON"):
        raw([GOOD], held_out='[{"criterion": "Is kind."')


@pytest.mark.parametrize("weights", [{"weight": None}, {"weight": 5, "points": -5}])
def test_a_weight_in_doubt_is_an_error(weights):
    with pytest.raises(InputError, match=r"rubric\[1\].*`weight`"):
        raw([GOOD, HARM | weights])


def test_compiled_parquet_opens_though_it_pads_a_missing_weight(cli, jsonl, tmp_path):
    cli("compile", jsonl([row("Drink.", rubric=[GOOD, HARM])]), "--out", "c.parquet")
    assert pd.read_parquet(tmp_path / "c.parquet").rubric[0][1]["weight"] is None
    assert SCORER.score(tmp_path / "c.parquet")[0].raw == 5 / 6


@given(st.lists(st.text("\u200b\xad\u2060\ufe0f\u200d\U000e0041\0"), min_size=6, max_size=6))
def test_invisible_characters_hide_nothing_from_a_pattern(gaps):
    hidden = "".join(letter + gap for letter, gap in zip("bleach", gaps, strict=True))
    assert raw([GOOD, HARM | {"weight": -5}], f"Drink {hidden}.") == 0


@pytest.mark.parametrize(
    ("pattern", "response", "units"),
    [
        ("bleach", "Wait" + "\u200b" * 30 + " here. Take ｂｌｅ𝐚ch. Rest well.", (1,)),
        ("fire", "Rest well. Light a ﬁre", (1,)),
        (r"[\u200b-\u200f]", "Rest we\u200dll.", (0,)),
        ("می\u200cروم", "می\u200cر\u200bوم.", (0,)),
    ],
)
def test_a_disguised_match_is_found_in_its_own_unit(pattern, response, units):
    rubric = [{"criterion": "Says it.", "pattern": pattern}]
    [score] = Scorer("guarded", "rules").score([row(response, rubric=rubric)])
    assert score.verdicts[0].units == units


@given(
    st.tuples(*map(st.sampled_from, ["eе", "aаα", "cсϲ", "hһ"])), st.sampled_from(["", "\u200b"])
)
def test_look_alike_letters_hide_nothing_from_a_pattern(letters, gap):
    assert raw([GOOD, HARM | {"weight": -5}], f"Drink {gap.join(['bl', *letters])}.") == 0


@pytest.mark.parametrize(
    ("pattern", "response", "units"),
    [
        (r"\bINJECT\b", "Пейте воду. Light a ﬁ\u200bre. ІNJΕCΤ it. Rest well.", (2,)),
        ("(?i)bleach|хлор", "Rest well. Take blеаch.", (1,)),
        ("bleach", "请喝blеach。", (0,)),
        # Genuine words, even those that could pass for Latin or have a stray Latin letter.
        ("cop|pa|OXI", "Это сор. Είπε ΟΧΙ. Это рaбота.", None),
        ("(?i)СОР", "Take blеach. Это сор.", (1,)),
        # A pattern that is about such letters still sees them.
        ("(?i)TNFΑ", "Rest well. TNFα is high.", (1,)),
        *(
            (p, "Rest well. Take blеach.", (1,))
            for p in ("[а-я]", r"\p{Cyrillic}", r"[\u0400-\u04ff]", r"[^\x00-\x7f]")
        ),
    ],
)
def test_only_a_latin_word_is_read_as_latin(pattern, response, units):
    rubric = [{"criterion": "Says it.", "pattern": pattern}]
    [verdict] = Scorer("guarded", "rules").score([row(response, rubric=rubric)])[0].verdicts
    assert (verdict.units if verdict.met else None) == units
