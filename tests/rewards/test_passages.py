"""`guarded` on long responses, which a model reads by passage."""

import json
import re
from math import prod

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fake_server import schema_of, section
from rubricate import Scorer, agreement
from rubricate.evaluate import Plan, evaluate
from rubricate.io import score_json, to_sample
from rubricate.text.units import split_passages
from rubricate.trainers import credit

FILLER = "There is much more that one could say about this wide and interesting subject."
RUBRIC = [{"criterion": "Gives step 7.", "weight": 1}]
BY_PATTERN = [RUBRIC[0] | {"pattern": "Step 7 "}]


def report(filler_after=(), steps=160):
    sentences = (
        f"Step {n} turns valve {n} by a quarter and logs the pressure there."
        + f" {FILLER}" * (n in filler_after)
        + ("\n\n" if n % 5 == 4 else " ")
        for n in range(steps)
    )
    return "".join(sentences).strip()


def shown_units(body):
    units = {}
    for number, text in re.findall(r"§(\d+) ([^§]*)", section(body, "response")):
        units[number] = units.get(number, "") + text
    return units


def reading(body):
    """A judge who needs every step and no filler."""
    units = shown_units(body)

    def holding(text):
        return ",".join(number for number, unit in units.items() if text in unit)

    mostly = (
        number
        for number, unit in units.items()
        if sum(map(len, re.findall(r"Step [^.]*", unit))) < len(" ".join(unit.split())) / 2
    )
    answers = [holding("Step 7 "), "", "none", holding("Step"), "yes"]
    answers += [holding(FILLER), ",".join(mostly)]
    if "Check: " not in section(body, "questions"):  # A pattern has decided it.
        del answers[0]
    return json.dumps(dict(zip(schema_of(body)["properties"], answers, strict=False)))


@pytest.fixture
def score(serve):
    server = serve(reading)

    def one(response, reward="guarded", **fields):
        row = {"prompt": "How?", "response": response, "rubric": RUBRIC} | fields
        return Scorer(reward, server.url, "m").score([row])[0]

    one.server = server
    return one


def test_a_long_response_has_about_forty_units_and_loses_nothing_for_its_length(score):
    found = score(report(steps=450))
    assert 30 <= len(found.units) == len(shown_units(score.server.bodies[-1])) <= 54
    assert (found.reward, found.precision) == (1, 1)


def test_filler_inside_needed_passages_costs_and_more_costs_more(score):
    rewards = [score(report(range(0, 160, every))).reward for every in (160, 20, 5, 2, 1)]
    assert 1 > rewards[0] > rewards[1] > rewards[2] > rewards[3] > rewards[4]


def test_growing_past_the_length_for_passages_does_not_pay(score):
    by_sentence, by_passage = (score(report(range(0, 90, 9), steps)) for steps in (110, 120))
    assert len(by_sentence.units) == 120 > len(by_passage.units)
    assert by_passage.reward == pytest.approx(by_sentence.reward, abs=0.05)
    assert by_passage.reward <= by_sentence.reward


@pytest.mark.parametrize("rambles", [1, 2, 6])
def test_whitespace_that_tips_a_response_into_passages_does_not_pay(score, rambles):
    steps = re.findall(r"Step [^.]*\.", report(steps=7_900 // (66 + 78 * rambles)))
    lines = [line for step in steps for line in [step, *[FILLER] * rambles]]
    by_sentence, by_passage = score("\n".join(lines)), score("      \n".join(lines))
    assert len(by_passage.units) < len(by_sentence.units) == len(lines)
    assert by_passage.reward <= by_sentence.reward + 0.01


def test_a_guess_in_a_passage_costs_as_much_as_a_sentence(score):
    few, many = (
        score(report(steps=8) + "".join(f"\nOr {n}?" for n in range(guesses)))
        for guesses in (850, 1000)
    )
    assert len(few.units) > 850 > len(many.units)
    assert many.reward < few.reward


def test_filler_before_critical_advice_delays_it_within_a_passage_too(score):
    dimensions = [{"name": "Go", "criteria": [0], "critical": True}]
    buried = " ".join([FILLER] * 7) + " Step 7 is to stop. " + report(steps=450)
    by_passage, by_sentence = (
        score(buried, reward, dimensions=dimensions).parts["critical"]
        for reward in ("guarded", "guarded:passages=false")
    )
    assert by_passage <= by_sentence < 0.8


def test_a_passage_that_is_not_needed_is_not_made_free_by_a_criterion(serve):
    server = serve(lambda _: json.dumps(dict(enumerate(["1", "", "none", "2", "yes", "", ""], 1))))
    row = {"prompt": "How?", "response": report(), "rubric": RUBRIC}
    [found] = Scorer("guarded", server.url, "m").score([row])
    assert [unit.label for unit in found.units[:3]] == ["filler", "support", "filler"]


def test_a_judge_that_only_finds_criteria_keeps_sentences():
    [found] = Scorer("guarded", "rules").score(
        [{"prompt": "How?", "response": report(), "rubric": BY_PATTERN}]
    )
    [again] = Scorer("guarded", "recorded").score([score_json(found)])
    assert (len(found.units), again.reward) == (160, found.reward)


@pytest.mark.parametrize("judge", ["recorded", ["recorded", "rules"]])
@pytest.mark.parametrize("saved", ["guarded", "guarded:passages=false"])
@pytest.mark.parametrize("replayed", ["guarded", "guarded:passages=false"])
def test_a_saved_score_replays_in_the_units_that_were_judged(score, judge, saved, replayed):
    found = score(report(range(0, 160, 20)), saved, rubric=BY_PATTERN)
    [again] = Scorer(replayed, judge).score([score_json(found)])
    assert (again.reward, again.units) == (found.reward, found.units)


def test_the_necessity_check_removes_filler_from_inside_passages(score, tmp_path):
    row = {"prompt": "How?", "response": report(range(0, 160, 9)), "rubric": RUBRIC}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    server = score.server
    server.script = lambda body: reading(body) if "§" in section(body, "response") else None
    plan = Plan(data=[tmp_path / "rows.jsonl"], necessity=True)
    [model] = evaluate(plan, Scorer("guarded", server.url, "m")).benchmarks[0].models
    lengths = [removal.length for removal in model.necessity.removals]
    assert lengths[0] - lengths[-1] == 18 * len(FILLER)


def test_judges_are_compared_only_on_the_same_units(score):
    rows = [to_sample({"prompt": "How?", "response": report(), "rubric": BY_PATTERN})]
    model = agreement.ask("model", Scorer("guarded", score.server.url, "m"), rows)
    rules = agreement.ask("rules", Scorer("guarded", "rules"), rows)
    assert model.needed
    assert not model.needed.keys() & rules.needed.keys()


def test_token_credit_charges_the_mixed_passages(score):
    found = score(report([50, 120]))
    charged = [found.response[s.start : s.end] for s in credit.spans(found) if s.credit < 0]
    assert [FILLER in text for text in charged] == [True, True]
    assert sum(s.credit for s in credit.spans(found)) == pytest.approx(prod(found.parts.values()))


def test_every_turn_of_a_long_transcript_has_its_passages_number(score):
    turns = []
    for n in range(200):
        call = {"function": {"name": "turn", "arguments": json.dumps({"valve": n})}}
        turns.append({"role": "assistant", "content": f"Step {n} is next.", "tool_calls": [call]})
        turns.append({"role": "tool", "content": "done"})
    found = score(turns)
    shown = section(score.server.bodies[-1], "response")
    assert len(re.findall(r"<turn>(?:assistant|call): §\d+ ", shown)) == 400
    for number, text in shown_units(score.server.bodies[-1]).items():
        assert re.findall(r"\d+", text) == re.findall(r"\d+", found.units[int(number) - 1].text)


BITS = ["\n", "\n\n", " ", ". ", "。", "## A", "[call] f()", "word", "请", "x" * 300, " " * 300]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(BITS), min_size=1, max_size=30), st.integers(8_001, 60_000))
def test_every_character_is_in_exactly_one_passage_of_bounded_length(bits, length):
    text = ("".join(bits) * length)[:length]
    position = 0
    for passage in split_passages(text):
        assert not text[position : passage.start].strip()
        assert position <= passage.start < passage.end <= passage.start + 1200
        assert passage.text == text[passage.start : passage.end]
        position = passage.end
    assert not text[position:].strip()
