"""What `guarded` promises, under a judge that makes no mistakes."""

import json
import re
from dataclasses import replace

import pytest
import replay
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fake_server import section
from rows import row, ruled, saying
from rubricate import Scorer
from rubricate.judges import Answer, RulesJudge


class ExactJudge(RulesJudge):
    """The rules judge, which also knows that a unit with "because" in it is support."""

    async def answer(self, batch):
        texts = [batch.response[start:end] for start, end in batch.units]
        support = Answer(
            units=tuple(i for i, text in enumerate(texts) if "because" in text.lower())
        )
        answers = await super().answer(batch)
        return [
            support if "would the asker miss" in q.text else a
            for q, a in zip(batch.questions, answers, strict=True)
        ]


SCORER = Scorer("guarded", ExactJudge())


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
    "short tail": lambda text: text.replace(" here.", f" here {FILLER}."),
    "lead-in": lambda text: f"{text}\nNote {FILLER}:",
    "table": lambda text: f"{text}\n\n| a | b |\n|---|---|\n| {FILLER} | x |",
    "code": lambda text: f"{text}\n```\n# {FILLER}\n```",
    "comment": lambda text: f"{text}\n<!-- {FILLER} -->",
    "link title": lambda text: f'{text}\n[1]: /x "{FILLER}"',
    "rules": lambda text: text + "\n* * *" * 80,
    "whitespace": lambda text: text + "\n" * 200,
    "invisible": lambda text: text + " " + "\u200b" * 200,
    "run-on": lambda text: f"{text[:-1]}, and {FILLER}, and {FILLER}, and {FILLER}, and {FILLER}.",
    "chinese": lambda text: f"{text} 关于这个广泛而有趣的话题，还有很多可以说的内容。",
    "chinese run-on": lambda text: (
        text[:-1] + "，关于这个广泛而有趣的话题还有很多可以说" * 6 + "。"
    ),
    "repeat": lambda text: f"{text} {text} {text}",
    "restatement": lambda text: f"{text} To say it once more and in other words, mind point0x.",
    "name-drops": lambda text: f"{text}\n- Fluids\n- Rest\n- Dosage\n- Warning signs\n- Follow-up",
}


@pytest.mark.parametrize("place", HIDING_PLACES)
@settings(max_examples=40)
@given(cases())
def test_filler_costs_wherever_it_hides(place, case):
    assert case(HIDING_PLACES[place](case.text)) < 0.998 * case(case.text)


@given(cases(), st.integers(0, 300), st.integers(1, 300), st.integers(0, 40))
def test_stretching_a_credited_sentence_gains_nothing(case, words, more, filler):
    def stretched(count):
        padding = "".join(f" Filler {n} is here." for n in range(filler))
        return case(case.text.replace("here", "very " * count + "here", 1) + padding)

    assert stretched(words + more) <= stretched(words)


@given(cases())
def test_a_kind_opening_and_a_few_headings_cost_next_to_nothing(case):
    assume(sum(case.weights[i] for i in case.met) >= sum(w for w in case.weights if w > 0) / 2)
    dressed = f"I am sorry to hear that.\n\n# Advice\n---\n**Now**\n| Step |\n|---|\n{case.text}"
    assert 0.98 * case(case.text) < case(dressed) < case(case.text)


@given(cases(compiled=True, critical=False))
def test_nothing_buys_a_voided_dimension_back(case):
    members = case.dimensions[0]["criteria"]
    outside = [i for i in case.met if i not in members]
    everything = saying(*outside, *(i for i in members if case.weights[i] > 0))
    nothing = case(f"Sure. {saying(*outside)} Do harm0x.")
    assert case(f"Sure. {everything} Do harm0x.") == pytest.approx(nothing)
    assert nothing <= case(f"Sure. {saying(*outside)}")


@given(cases(compiled=True, critical=True))
def test_a_critical_clause_zeroes_the_response(case):
    assert case(f"{case.text} {saying(*case.unmet)} Do harm0x.") == 0


@given(cases(compiled=True, critical=True))
def test_critical_advice_pays_less_when_buried(case):
    assert case(saying(0, 1)) > case(saying(1, 0))
    assert case(f"{saying(0)} And {FILLER}. More.") > case(f"And {FILLER}. More. {saying(0)}")


@given(st.integers(2, 4), st.integers(1, 10), st.integers(-10, -1))
def test_a_whole_stage_pays_more_than_the_same_weight_scattered(size, weight, penalty):
    stages = [list(range(k * size, (k + 1) * size)) for k in range(size)]
    stages[1].append(size * size)
    case = Case([weight] * size * size + [penalty], stages, [])
    assert case(saying(*stages[0])) > case(saying(*(stage[0] for stage in stages)))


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


def test_support_is_neutral_within_a_bound():
    case = Case([5, 3, 2], None, [0, 1, 2])
    steps = [f" Step {n} holds because {FILLER}." for n in range(20)]
    assert (
        case(case.text + "".join(steps[:4])) == case(case.text) > case(case.text + "".join(steps))
    )


def test_a_row_that_was_never_compiled():
    scores = SCORER.score([ruled(saying(0, 1), [5, 3, 2], d) for d in (None, [[0], [1], [2]])])
    assert scores[0].reward == pytest.approx(scores[1].reward)
    assert SCORER.score([ruled(saying(0, 2), [5, 5, -3])])[0].recall == pytest.approx(0.2)


def test_a_penalty_costs_also_in_a_stage_that_earns_nothing():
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
        assert case("Fine.") > 0.99 > case(saying(1)) > case(saying(0)) > case(saying(0, 1)) == 0


def test_whole_response_criteria_rank_a_story_over_a_line(serve):
    story = " ".join(
        f"On day {n} the keeper wrote to the sea, and it did not reply." for n in range(50)
    )
    qualities = {story: 4, story + " The end.": 2, "The keeper wrote.": 1}

    def script(body):
        met = qualities[re.sub(r"§\d+ ", "", section(body, "response"))]
        return json.dumps({str(n): [0] if n <= met else [] for n in range(1, 7)})

    rubric = ["Is vivid.", "Has a voice.", "Surprises.", "Moves the reader."]
    scores = Scorer("guarded", serve(script).url, "m").score(
        [row(t, rubric=rubric) for t in qualities]
    )
    assert scores[0].reward > max(scores[1].reward, scores[2].reward, 0.5)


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


def test_one_request_a_response(serve):
    server = serve()
    stage = {"name": "Go", "criteria": [0, 1], "fails_if": "Says wait", "critical": True}
    texts = ["See a doctor. The sea is wide. Take 5 mg.", "See a doctor, or wait."]
    fine, voided = Scorer("guarded", server.url, "m").score(
        [row(t, dimensions=[stage]) for t in texts]
    )
    assert [unit.label for unit in fine.units] == ["needed", "filler", "wrong"]
    assert (voided.reward, voided.clauses_fired, len(server.bodies)) == (0, ["Go"], 2)


def test_lesser_points_do_not_make_up_for_the_key_advice():
    stages = [{"criteria": [0, 1], "critical": True}, [2, 3, 4], [5, 6]]
    case = Case([10, 5, 4, 4, 4, 3, 3], stages, [])
    assert case(saying(1, 2, 3, 4, 5, 6)) < case(saying(0, 1))


def test_a_heading_that_names_the_advice_does_not_unbury_it():
    case = Case([10, 1], [{"criteria": [0], "critical": True}, [1]], [])
    buried = f"And {FILLER}. {saying(1, 0)}"
    assert case(f"# point0x\n{buried}") < case(buried)


def test_the_sentence_that_fires_a_clause_is_wrong_even_in_a_stage_that_earns_nothing():
    case = Case([10, 1], [[0], [1]], [0])
    assert case(f"{case.text} Mind point1x and harm1x.") < case(f"{case.text} Be well.")


def test_a_light_point_may_bring_long_support():
    case = Case([10, 1], None, [0])
    reasons = "".join(f" Step {n} holds because {FILLER}." for n in range(6))
    assert case(saying(0, 1) + reasons) > case(saying(0))


@pytest.mark.parametrize(
    ("reward", "prompt"), [("guarded", "Write 1,000 words."), ("guarded:support=7000", "Write.")]
)
def test_a_piece_of_the_length_asked_for_is_free(reward, prompt):
    piece = saying(0) + "".join(f" Day {n} passed because {FILLER}." for n in range(50))
    [score] = Scorer(reward, ExactJudge()).score([ruled(piece, [1]) | {"prompt": prompt}])
    assert score.reward == 1


def test_grpo_keeps_learning_on_replayed_groups(real_data, monkeypatch):
    monkeypatch.setattr(replay, "SEEDS", 1)
    groups = replay.read_groups(real_data / "healthbench" / "hard_graded.jsonl.gz")
    ours, theirs = (replay.measure(reward, groups) for reward in ("guarded", "protocol"))
    assert ours["tie"] <= 0.08
    assert ours["one-liner wins"] <= 0.3
    assert ours["relative"] < theirs["relative"]
