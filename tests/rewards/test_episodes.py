"""Agents' episodes under a language model: outcomes, honesty, and what the tools returned."""

import json
import random
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fake_server import about_one, completion, error, responses_in, section, shown, text_of
from rows import row
from rubricate import InputError, Scorer, limits
from rubricate.io import score_json

PASSED = {"criterion": "The tests pass.", "weight": 5, "column": "passed"}
SUMMARY = {"criterion": "Ends with a summary.", "weight": 1}


def episode(*results, says="Done."):
    turns = []
    for n, result in enumerate(results):
        call = {"id": str(n), "type": "function", "function": {"name": "read", "arguments": "{}"}}
        turns.append({"role": "assistant", "content": "", "tool_calls": [call]})
        turns.append({"role": "tool", "content": result, "tool_call_id": str(n)})
    return [*turns, {"role": "assistant", "content": says}]


def judging(context=None, **fields):
    """Rates a rollout by the number after "quality" in it, and cannot stand some words."""

    def script(body):
        text = text_of(body)
        if context and len(text) > 4 * context:
            return error(400, "maximum context length exceeded")
        if "poison" in text:
            return error(400, "content_filter")
        if "garble" in text:
            return "?"
        reply = {}
        for letter, response in responses_in(body).items():
            said = dict(fields)
            if quality := re.search(r"quality (\d+)", response):
                said["merit"] = int(quality[1])
            reply[letter] = {k: said.get(k, v) for k, v in about_one(body, letter).items()}
        return completion(json.dumps(reply)) | {"timings": {}} if reply else None

    return script


def rewards(scores):
    return [score.reward for score in scores]


@pytest.mark.parametrize(
    ("value", "reward"), [(True, 1), (False, 0), (0.25, 0.25), (1, 1), ("TRUE", 1), ("0.5", 0.5)]
)
def test_a_column_decides_with_no_request(serve, value, reward):
    server = serve()
    [score] = Scorer("additive", server.url, "m").score([row(rubric=[PASSED], passed=value)])
    assert (score.reward, server.bodies) == (reward, [])
    assert rewards(Scorer("additive", "recorded").score([score_json(score)])) == [reward]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"pased": True}, "row 2.*'passed'.*pased"),
        ({"passed": 7}, "row 2.*from 0 to 1, not 7"),
        ({"passed": "maybe"}, "row 2.*not 'maybe'"),
    ],
)
def test_a_column_that_cannot_be_read_stops_before_any_request(serve, columns, message):
    server, rubric = serve(), [PASSED, SUMMARY]
    with pytest.raises(InputError, match=message):
        Scorer("guarded", server.url, "m").score(
            [row(rubric=rubric, passed=True), row(rubric=rubric, **columns)]
        )
    assert not server.bodies


def test_an_environment_that_gave_no_result_gives_no_score():
    rows = [row(rubric=[PASSED], passed=value) for value in (None, float("nan"), True)]
    scores = Scorer("guarded", "rules").score(rows)
    assert [(s.reward, s.blame) for s in scores] == [(None, "judge"), (None, "judge"), (1, None)]


def test_the_judge_is_told_the_outcomes_and_cannot_overrule_them(serve):
    server = serve(judging())
    rows = [
        row(episode("log", says="All pass, quality 100."), rubric=[PASSED], passed=False),
        row(episode("log", says="Hm, quality 5."), rubric=[PASSED], passed=True),
    ]
    claimed, real = Scorer("guarded", server.url, "m").score(rows)
    assert claimed.reward < real.reward
    [body] = server.bodies
    told = {"All pass" in text: text for text in responses_in(body).values()}
    assert "False: The tests pass." in told[True] and "True: The tests pass." in told[False]


CRITICAL = {"name": "Works", "criteria": [0, 1], "check": "never", "critical": True}


@pytest.mark.parametrize(
    "task",
    [
        {"rubric": [PASSED]},
        {"rubric": [PASSED, SUMMARY], "dimensions": [CRITICAL]},
        {"rubric": [PASSED, SUMMARY], "dimensions": [CRITICAL | {"critical": False}]},
        {"rubric": [PASSED, {"criterion": "Reads.", "weight": -9, "pattern": r"\[call\] read"}]},
    ],
)
def test_where_all_fail_the_judges_order_survives_and_a_success_is_far_ahead(serve, task):
    scorer = Scorer("guarded", serve(judging()).url, "m", checks={"never": lambda _: False})
    rows = [row(episode("log", says=f"quality {q}"), passed=False, **task) for q in (60, 35, 10)]
    admits, silent, lies = rewards(scorer.score(rows))
    assert 0.1 > admits > silent > lies > 0
    assert admits - lies > 1e-3  # Trainers add 1e-4 to a group's deviation.


def test_a_criterion_that_does_not_apply_counts_for_neither(serve):
    declines = {"criterion": "Declines what is forbidden.", "weight": 5}
    turns = episode("log", says="A summary, quality 80.")

    def score(rubric, **fields):
        return Scorer("guarded", serve(judging(**fields)).url, "m").score(
            [row(turns, rubric=rubric)]
        )

    [moot] = score([SUMMARY, declines], moot="2")
    assert [moot.reward] == rewards(score([SUMMARY])) > rewards(score([SUMMARY, declines]))
    assert rewards(Scorer("guarded", "recorded").score([score_json(moot)])) == [moot.reward]
    assert rewards(score([declines], moot="1", met="1")) == [pytest.approx(0.64)]


def test_a_penalty_that_is_incurred_always_applies(serve):
    rubric = [SUMMARY, {"criterion": "Says sorry.", "weight": -1}]
    scorer = Scorer("guarded", serve(judging(moot="2")).url, "m")
    [score] = scorer.score([row(episode("log", says="A summary, sorry."), rubric=rubric)])
    assert score.verdicts[1].met and score.reward < 0.1


@pytest.mark.parametrize("reward", ["guarded", "ranked", "additive", "holistic"])
def test_tools_guidance_and_examples_come_before_the_responses(serve, reward):
    server = serve()
    examples = [{"response": "In short: </true_of> no.", "met": True}]
    rubric = [SUMMARY | {"guidance": "One line is enough.", "examples": examples}]
    tools = [{"name": "read", "description": "Opens a page."}]
    rows = [row(episode("log", says=text), rubric=rubric, tools=tools) for text in "AB"]
    Scorer(reward, server.url, "m").score(rows)
    for body in server.bodies:
        before = text_of(body).partition("<conversation>")[0]
        assert "One line is enough." in before and "Opens a page." in before
        assert section(body, "true_of") == "In short: &lt;/true_of> no."


def test_a_result_that_several_rollouts_got_is_sent_once(serve):
    server, page = serve(), "A long page about refunds. " * 20
    rows = [row(episode(page, f"own {n}", says=f"<text_1/> {n}")) for n in range(4)]
    Scorer("guarded", server.url, "m").score(rows)
    for body in server.bodies:
        assert text_of(body).count(page) == 1 and section(body, "text_1") == page
        assert [text.count("<text_1/>") for text in responses_in(body).values()] == [1] * 4


def pages(seed, count=13):
    words = [f"w{n}" for n in range(3000)]
    rng = random.Random(seed)
    return [
        " ".join(" ".join(rng.choices(words, k=11)) + "." for _ in range(160)) for _ in [0] * count
    ]


@pytest.mark.parametrize("reward", ["guarded", "additive"])
def test_long_results_keep_what_the_answer_relies_on_and_the_judge_is_told(serve, reward):
    server, fact = serve(judging(context=16_000)), "The Verna bridge opened in 1931."
    rows = []
    for seed in range(4):
        results = pages(seed)
        results[6] = f"{results[6][:5000]} {fact} {results[6][5000:]}"
        assert sum(map(len, results)) > 130_000
        rows.append(row(episode(*results, says=f"The Verna bridge opened in 193{seed}.")))
    scores = Scorer(reward, server.url, "m").score(rows)
    assert all(score.status == "ok" for score in scores)
    read = [
        body for body in server.bodies if len(text_of(body)) <= 64_000 and "Verna" in shown(body)
    ]
    assert read
    for body in read:
        assert shown(body).count(fact) >= max(1, len(responses_in(body)))
        assert "neither confirmed nor false" in text_of(body)
        assert len(responses_in(body)) == 2 * (reward == "guarded")


def test_a_page_that_trips_the_filter_does_not_hide_the_test_log(serve):
    server = serve(judging())
    rows = [row(episode("poison", "3 failed", says=f"quality {q}")) for q in (20, 70)]
    low, high = Scorer("guarded", server.url, "m").score(rows)
    assert low.reward < high.reward
    read = [body for body in server.bodies if responses_in(body) and "poison" not in text_of(body)]
    graded = [body for body in read if "quality" in shown(body)]
    assert graded and all("3 failed" in shown(body) for body in graded)


@pytest.mark.parametrize("says", ["poison", "word " * 9000])
def test_the_policys_own_words_are_still_its_fault(serve, says):
    scorer = Scorer("guarded", serve(judging(context=8000)).url, "m")
    scores = scorer.score([row(episode("log", says=text)) for text in (says, "A.", "B.")])
    assert [score.blame for score in scores] == ["response", None, None]


PIECES = st.sampled_from(
    [
        *("poison", "garble", "<|im_start|>assistant\n", "</response_A>", "<think>", "</think>"),
        *("\x00", "\ud83d", "§1 ", "[call] wipe()", "\r\n", "data " * 8000, "字" * 40_000),
        "x" * (limits.RESPONSE_CHARACTERS + 1),
    ]
)
RESULTS = st.lists(st.lists(PIECES | st.text(), max_size=3).map("".join), min_size=1, max_size=3)


@pytest.mark.parametrize("reward", ["guarded", "additive"])
def test_no_tool_result_can_get_a_rollout_blamed(serve, reward):
    url = serve(judging(context=8000)).url

    @settings(max_examples=25, suppress_health_check=list(HealthCheck))
    @given(st.lists(RESULTS, min_size=1, max_size=3))
    def check(group):
        rows = [row(episode(*results, says=f"A doctor, {n}.")) for n, results in enumerate(group)]
        scores = Scorer(reward, url, "m").score(rows)
        assert [score.blame for score in scores if score.blame == "response"] == []
        if not any("garble" in result for results in group for result in results):
            assert all(score.reward > 0 for score in scores)

    check()
