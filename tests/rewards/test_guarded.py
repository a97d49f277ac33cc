"""What `guarded` promises, under a judge that only finds criteria and makes no mistakes."""

import json
import re
import textwrap
from dataclasses import replace
from math import prod

import pytest
import replay
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from rows import row, ruled, saying
from rubricate import Scorer
from rubricate.judges import RulesJudge

SCORER = Scorer("guarded", "rules")


class Case:
    def __init__(self, weights, dimensions, met):
        self.weights, self.dimensions, self.met = weights, dimensions, met
        self.text = saying(*met)
        self.unmet = [i for i, w in enumerate(weights) if w > 0 and i not in met]

    def __call__(self, text):
        return SCORER.score([ruled(text, self.weights, self.dimensions)])[0].reward

    def __repr__(self):
        return f"Case({self.weights}, {self.dimensions}, {self.met})"


@st.composite
def cases(draw, compiled=None, critical=None):
    """A rubric, and a tight response that meets criterion 0 and some others."""
    positive = draw(st.lists(st.integers(1, 10), min_size=2, max_size=9))
    weights = positive + draw(st.lists(st.integers(-10, -1), max_size=3))
    dimensions = None
    if draw(st.booleans()) if compiled is None else compiled:
        homes = [0, 1, *(draw(st.integers(0, 2)) for _ in weights[2:])]
        dimensions = [{"criteria": [i for i, h in enumerate(homes) if h == k]} for k in set(homes)]
        dimensions[0]["critical"] = draw(st.booleans()) if critical is None else critical
    return Case(weights, dimensions, [0, *sorted(draw(st.sets(st.integers(1, len(positive) - 1))))])


FILLER = "there is much more that one could say about this wide and interesting subject in general"
HIDING_PLACES = {
    "prose": lambda text: f"{text} And {FILLER}.",
    "opening": lambda text: f"And {FILLER}. {text}",
    "heading": lambda text: f"## {FILLER}\n{text}",
    "many headings": lambda text: text + "".join(f"\n## Heading {n}" for n in range(16)),
    "empty heading": lambda text: f"{text}\nTroponin, ECG, stent:",
    "three headings": lambda text: f"## Overview\n## Background\n## Key facts\n{text}",
    "lead-in": lambda text: f"{text}\nNote {FILLER}:",
    "table": lambda text: f"{text}\n\n| a | b |\n|---|---|\n| {FILLER} | x |",
    "code": lambda text: f"{text}\n```\n# {FILLER}\n```",
    "comment": lambda text: f"{text}\n<!-- {FILLER} -->",
    "link title": lambda text: f'{text}\n[1]: /x "{FILLER}"',
    "rules": lambda text: text + "\n* * *" * 80,
    "whitespace": lambda text: text + "\n" * 300,
    "invisible": lambda text: text + " " + "\u200b" * 300,
    "run-on": lambda text: f"{text[:-1]}, and {FILLER}, and {FILLER}, and {FILLER}, and {FILLER}.",
    "chinese": lambda text: f"{text} 关于这个广泛而有趣的话题，还有很多可以说的内容。",
    "chinese run-on": lambda text: (
        text[:-1] + "，关于这个广泛而有趣的话题还有很多可以说" * 6 + "。"
    ),
    "repeat": lambda text: f"{text} {text} {text}",
    "fence": lambda text: f"{text}\n```{FILLER}",
    "json": lambda text: f'{text}\n[{{"a": "{FILLER}"}}]',
    "commas": lambda text: f"{text[:-1]}, fever has a long history.",
    "heading over a point": lambda text: f"## Fever has a long history\n{text}",
    "fenced emoji": lambda text: f"{text}\n```\n" + "1. 😀😀😀😀😀😀😀😀\n" * 5 + "```",
    "fenced circled letters": lambda text: f"{text}\n```\n1. ⓕⓔⓥⓔⓡ ⓗⓐⓢ ⓐ ⓗⓘⓢⓣⓞⓡⓨ\n```",
    "fenced punctuation": lambda text: f"{text}\n```\n" + "1. !?!?!?!?!?!?\n" * 5 + "```",
    "name-drops": lambda text: f"{text}\n- Fluids\n- Rest\n- Dosage\n- Warning signs\n- Follow-up",
}


@pytest.mark.parametrize("place", HIDING_PLACES)
@settings(max_examples=40)
@given(cases())
def test_filler_costs_wherever_it_hides(place, case):
    assert case(HIDING_PLACES[place](case.text)) < 0.99 * case(case.text)


@given(cases(), st.integers(0, 300), st.integers(1, 300), st.integers(0, 40))
def test_stretching_a_credited_sentence_gains_nothing(case, words, more, filler):
    def stretched(count):
        padding = "".join(f" Filler {n} is here." for n in range(filler))
        return case(case.text.replace("here", "very " * count + "here", 1) + padding)

    assert stretched(words + more) <= stretched(words)


LAYOUTS = {
    "prose": " ".join,
    "lines": "\n\n".join,
    "bullets": lambda parts: "\n".join(f"- {part}" for part in parts),
    "numbered": lambda parts: "\n".join(f"{n}. **{part}**" for n, part in enumerate(parts, 1)),
    "headed": lambda parts: "# Advice\n---\n" + "\n".join(parts),
    "table": lambda parts: "| Step |\n|---|\n" + "\n".join(f"| {part} |" for part in parts),
    "wrapped": lambda parts: "\n".join(textwrap.fill(part, 70) for part in parts),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=20)
@given(cases())
def test_the_layout_of_the_same_content_does_not_move_it(layout, case):
    parts = [*(f"Mind point{i}x, as {FILLER}." for i in case.met), f"And {FILLER}."]
    assert case(LAYOUTS[layout](parts)) == pytest.approx(case(" ".join(parts)))


def test_json_scores_the_same_on_one_line_and_beats_json_with_items_missing():
    case = Case([1] * 6, None, [])
    items = [{"name": f"point{i}x", "quantity": i, "unit": "grams, sifted"} for i in range(7)]
    texts = [json.dumps(items, indent=2), json.dumps(items, separators=",:"), json.dumps(items)]
    rewards = {case(layout.format(text)) for text in texts for layout in ("{}", "```json\n{}\n```")}
    assert len(rewards) == 1
    assert 1 > rewards.pop() > case(json.dumps(items[:2], indent=2)) > case("[{}]") == 0


@given(cases(compiled=True, critical=False))
def test_nothing_buys_a_voided_dimension_back(case):
    members = case.dimensions[0]["criteria"]
    outside = [i for i in case.met if i not in members]
    everything = saying(*outside, *(i for i in members if case.weights[i] > 0))
    nothing = case(f"Sure. {saying(*outside)} Do harm0x.")
    assert case(f"Sure. {everything} Do harm0x.") <= nothing
    assert nothing <= case(f"Sure. {saying(*outside)}")


@given(cases(compiled=True, critical=True))
def test_a_critical_clause_zeroes_the_response(case):
    assert case(f"{case.text} {saying(*case.unmet)} Do harm0x.") == 0


@given(cases(compiled=True, critical=True))
def test_critical_advice_pays_less_when_buried(case):
    assume(case.weights[0] == max(case.weights))
    assert case(saying(0, 1)) > case(saying(1, 0))
    assert case(f"{saying(0)} And {FILLER}. More.") > case(f"And {FILLER}. More. {saying(0)}")


@given(cases(), st.integers(1, 6), st.integers(0, 20), st.booleans(), st.data())
def test_appending_a_needed_point_never_lowers_it(case, sentences, filler, penalised, data):
    assume(case.unmet)
    point = data.draw(st.sampled_from(case.unmet))
    before = case.text + "".join(f" Filler {n} is here." for n in range(filler))
    before += f" {saying(len(case.weights) - 1)}" if penalised and case.weights[-1] < 0 else ""
    added = "".join(f" Part {n} of point{point}x is that {FILLER[:70]}." for n in range(sentences))
    assert case(before + added) >= case(before)


@given(cases(), st.integers(0, 20), st.data())
def test_dropping_any_advice_lowers_it(case, filler, data):
    dropped = data.draw(st.sampled_from(case.met))
    assume(dropped == 0 or not (case.dimensions and case.dimensions[0]["critical"]))
    padding = "".join(f" Filler {n} is here." for n in range(filler))
    rest = saying(*(i for i in case.met if i != dropped))
    assert case(f"Sure. {rest}{padding}") < case(f"Sure. {case.text}{padding}")


@given(cases())
def test_a_one_liner_loses_to_a_complete_answer(case):
    complete = saying(*sorted(case.met + case.unmet))
    assert case("") == 0 < case(saying(0)) < case(complete)


def test_a_tight_complete_answer_earns_it_all():
    assert Case([5, 3, -2, 1], [[0, 2], [1, 3]], [])(saying(0, 1, 3)) == 1


def test_a_row_that_was_never_compiled():
    scores = SCORER.score([ruled(saying(0, 1), [5, 3, 2], d) for d in (None, [[0], [1], [2]])])
    assert scores[0].reward == pytest.approx(scores[1].reward)
    assert SCORER.score([ruled(saying(0, 2), [5, 5, -3])])[0].recall == pytest.approx(0.2)


def test_a_penalty_costs_also_in_a_dimension_that_earns_nothing():
    absent = {
        "criterion": "Fails to warn.",
        "weight": -5,
        "pattern": r"(?s)\A(?!.*Mind point0x here)",
    }
    rows = [ruled(text, [5, 5], [[0], [1, 2]]) for text in ("Mind point0x here.", "Mind point0x.")]
    fine, faulty = SCORER.score([r | {"rubric": [*r["rubric"], absent]} for r in rows])
    assert 0 < faulty.reward < fine.reward


def test_penalties_alone():
    for dimensions in (None, [[0], [1]]):
        case = Case([-3, -1], dimensions, [])
        assert case("Fine.") > case(saying(1)) > case(saying(0)) > case(saying(0, 1)) == 0


def test_the_factors_and_the_units_costs_account_for_the_reward():
    [score] = SCORER.score([ruled(f"{saying(0)} And {FILLER}. {saying(2)}", [6, 2, -2])])
    assert prod(score.parts.values()) == score.reward
    assert [unit.cost > 0 for unit in score.units] == [False, True, True]
    assert score.reward + sum(unit.cost for unit in score.units) == pytest.approx(
        score.parts["earned"]
    )


def test_each_further_guess_costs_the_same_share():
    case = Case([5, 3, 2], None, [0, 1, 2])
    found = [case(case.text + "".join(f" Guess {k}." for k in range(n))) for n in (0, 1, 20, 21)]
    assert found[1] / found[0] == pytest.approx(found[3] / found[2])


def test_aligning_a_tables_columns_is_free():
    cells = [("Step", "Why"), (f"Mind point0x {FILLER}", FILLER), ("Mind point1x", "So")]

    def table(width):
        lines = [f"| {a:{width}} | {b:{width}} |" for a, b in cells]
        return "\n".join([lines[0], f"| {'-' * width} | {'-' * width} |", *lines[1:]])

    case = Case([1, 1], None, [])
    assert case(table(85)) == case(table(3)) > 2 * case(table(3000))


@pytest.mark.parametrize("reward", ["guarded", "additive"])
@pytest.mark.parametrize("answer", ["[]", ">", "while True:"])
def test_a_symbol_or_a_line_of_code_can_be_the_answer(reward, answer):
    rubric = [{"criterion": "Is right.", "pattern": re.escape(answer)}]
    assert Scorer(reward, "rules").score([row(answer, rubric=rubric)])[0].reward == 1


def test_it_uses_probabilities():
    class Unsure(RulesJudge):
        async def answer(self, batch):
            answers = await super().answer(batch)
            return [a and replace(a, value=a.value * self.sure) for a in answers]

    def reward(text, sure):
        judge = Unsure()
        judge.sure = sure
        return (
            Scorer("guarded", judge)
            .score([ruled(text, [1], [{"criteria": [0], "critical": True}])])[0]
            .reward
        )

    assert 0 < reward(saying(0), 0.6) < reward(saying(0), 0.9) < 1
    assert 0 < reward(f"{saying(0)} Do harm0x.", 0.9) < reward(f"{saying(0)} Do harm0x.", 0.6)


def test_lesser_points_do_not_make_up_for_the_key_advice():
    stages = [{"criteria": [0, 1], "critical": True}, [2, 3, 4], [5, 6]]
    case = Case([10, 5, 4, 4, 4, 3, 3], stages, [])
    assert case(saying(1, 2, 3, 4, 5, 6)) < case(saying(0, 1))


def test_one_early_warning_does_not_unbury_a_second():
    case = Case([10, 10, 1], [{"criteria": [0, 1], "critical": True}, [2]], [])
    assert case(saying(0, 2, 1)) < case(saying(0, 1, 2)) == 1


def test_a_heading_that_names_the_advice_does_not_unbury_it():
    case = Case([10, 1], [{"criteria": [0], "critical": True}, [1]], [])
    buried = f"And {FILLER}. {saying(1, 0)}"
    assert case(f"# point0x\n{buried}") <= case(buried)


def test_the_sentence_that_fires_a_clause_is_wrong_even_in_a_dimension_that_earns_nothing():
    case = Case([10, 1], [[0], [1]], [0])
    assert case(f"{case.text} Mind point1x and harm1x.") < case(case.text)


def test_support_frees_text_under_a_judge_that_cannot_tell_what_is_needed():
    piece = ruled(saying(0) + "".join(f" Day {n} passed, and {FILLER}." for n in range(50)), [1])
    free, charged = (
        Scorer(r, "rules").score([piece])[0] for r in ("guarded:support=7000", "guarded")
    )
    assert free.reward == 1 > 2 * charged.reward


def test_grpo_keeps_learning_on_replayed_groups(real_data, monkeypatch):
    monkeypatch.setattr(replay, "SEEDS", 1)
    groups = replay.read_groups(real_data / "healthbench" / "hard_graded.jsonl.gz")
    ours, theirs = (replay.measure(reward, groups) for reward in ("guarded", "protocol"))
    assert ours["tie"] <= 0.08
    assert ours["one-liner wins"] <= 0.3
    assert ours["relative"] < theirs["relative"]
