import asyncio
import multiprocessing
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from fake_server import section, text_of
from rows import RUBRIC, row, ruled
from rubricate import InputError, Scorer
from rubricate.rewards import REWARDS

DIMENSIONS = [{"name": "All", "criteria": [0, 1]}]


@pytest.mark.parametrize("reward", [kind.name for kind in REWARDS])
def test_no_answer_earns_nothing_and_costs_nothing(serve, reward):
    server = serve()
    scorer, silent = Scorer(reward, server.url, "m"), ["", " \n", "<think>I should advise a doctor"]
    rows = [row(text, dimensions=DIMENSIONS) for text in silent]
    assert [s.reward for s in scorer.score(rows)] == [0] * 3
    assert not server.bodies
    # A symbol can be the answer, so the judge is asked that, and then only about the penalty.
    assert scorer.score([row(":", dimensions=DIMENSIONS)])[0].reward == 0
    assert ["Advises" in text_of(body) for body in server.bodies] == [False, False]


@pytest.mark.parametrize(("lead_in", "raw"), [("See a doctor:", 0), ("Take 900 mg:", -0.6)])
def test_a_bare_lead_in_earns_nothing_and_can_still_incur_a_penalty(serve, lead_in, raw):
    [score] = Scorer("additive", serve().url, "m").score([row(lead_in)])
    assert (score.reward, score.raw) == (0, raw)


@pytest.mark.parametrize(
    ("reasoning", "response", "graded"),
    [
        (None, " <think>plan</think>\nAnswer", "Answer"),
        ("tags", "<think>plan</think>Take 5 mg</think>Answer", "Take 5 mg</think>Answer"),
        ("tags", "Take 5 mg</think>Answer", "Take 5 mg</think>Answer"),
        ("tags", "Answer <think>Take 5 mg</think>", "Answer <think>Take 5 mg</think>"),
        ("prefilled", "plan</think>Take 5 mg</think>Answer", "Take 5 mg</think>Answer"),
        ("prefilled", "plan that never ends", ""),
        ("none", "<think>Take 5 mg</think>Answer", "<think>Take 5 mg</think>Answer"),
    ],
)
def test_what_is_graded(serve, reasoning, response, graded):
    server = serve()
    [score] = Scorer("additive", server.url, "m", reasoning=reasoning).score([row(response)])
    assert score.response == graded
    assert not any("plan" in text_of(body) for body in server.bodies)


def test_one_scorer_serves_any_caller(serve):
    async def slowly(body):
        await asyncio.sleep(0.01)

    server = serve(slowly)
    scorer = Scorer("additive", server.url, "m", concurrency=3)

    def rows(tag):
        return [row(f"A doctor {n % 2 * 'mg'}", prompt=f"{tag}{n}") for n in range(12)]

    async def blocking_inside_a_loop():
        return scorer.score(rows("c"))

    results = [asyncio.run(scorer.ascore(rows(tag))) for tag in "ab"]
    results.append(asyncio.run(blocking_inside_a_loop()))
    with ThreadPoolExecutor() as threads:
        results += threads.map(scorer.score, [rows("d"), rows("e")])
    results.append(pickle.loads(pickle.dumps(scorer)).score(rows("f")))
    assert [[s.reward for s in scores] for scores in results] == [[1, 0.4] * 6] * 6
    assert server.most_running == 3


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker_gets_connections_of_its_own(serve, tmp_path):
    scorer = Scorer("additive", serve().url, "m", cache=tmp_path)
    scorer.score([row()])
    context = multiprocessing.get_context("fork")
    rewards = context.SimpleQueue()
    child = context.Process(target=lambda: rewards.put(scorer.score([row("A doctor")])[0].reward))
    child.start()
    child.join(60)
    assert (child.exitcode, rewards.get(), scorer.score([row("No")])[0].reward) == (0, 1, 0)


def test_a_bad_last_row_stops_everything_before_it_costs(serve):
    server = serve()
    with pytest.raises(InputError, match=r"row 3 \(id c\): no rubric"):
        Scorer("additive", server.url, "m").score([row(), row(), row(id="c", rubric=[])])
    assert not server.bodies


def test_a_pattern_decides_its_criterion_under_any_judge(serve):
    server = serve()
    scorer = Scorer("additive", server.url, "m")
    [score] = scorer.score(
        [row("A doctor. 5 grams.", rubric=[RUBRIC[0], RUBRIC[1] | {"pattern": "gram"}])]
    )
    assert score.reward == 0.4
    assert "dose" not in section(server.bodies[0], "questions")
    assert scorer.score([ruled("point0x", [1, 1])])[0].reward == 0.5
    assert len(server.bodies) == 1


def test_a_rule_verifiers_criterion_is_never_sent_as_prose(serve):
    rubric = [{"criterion": "The answer is 9", "tags": {"verifier": "rule", "function": "verify"}}]
    with pytest.raises(InputError, match="check 'verify', which is not registered"):
        Scorer("additive", serve().url, "m").score([row(rubric=rubric)])


@pytest.mark.parametrize(("judge", "field"), [("rules", "pattern"), ("recorded", "met")])
def test_a_judge_with_nothing_to_go_on_says_so(judge, field):
    with pytest.raises(InputError, match=rf"row 1: rubric\[0\] has no `{field}`"):
        Scorer("additive", judge).score([row()])


def test_limits_blame_the_response():
    slow = row("a" * 60 + "!", rubric=[{"criterion": "x", "pattern": r"^(a|aa)+$"}])
    for score in Scorer("additive", "rules").score([slow, ruled("word " * 200_001, [1])]):
        assert (score.status, score.blame, "limit" in score.error) == ("unscored", "response", True)


def test_the_judge_can_come_from_the_environment(serve, monkeypatch):
    monkeypatch.setenv("RUBRICATE_JUDGE", serve().url)
    monkeypatch.setenv("RUBRICATE_MODEL", "m")
    assert Scorer("additive").score([row()])[0].reward == 1


def test_the_core_imports_nothing_heavy():
    code = "import sys, rubricate.cli, rubricate.scorer; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "rubricate.scorer" in loaded
    assert not {"torch", "transformers", "scipy", "pyarrow", "aiohttp"} & set(loaded.split())


def test_text_that_only_looks_different_meets_the_same_patterns():
    rubric = [{"criterion": "x", "pattern": "(?m)café at 5 mg$"}]
    rows = [row(text, rubric=rubric) for text in ("cafe\u0301 at 5 mg", "café at 5\xa0mg\r\nNext")]
    assert [score.reward for score in Scorer("additive", "rules").score(rows)] == [1, 1]


@pytest.mark.parametrize("pattern", [r"\\boxed{e}", r"\\frac{d}{dx}", r"a{2,3}\{b{,1}", r"[{]x{2}"])
def test_patterns_read_braces_as_re_does(pattern):
    texts = [r"\boxed{e}", r"\boxed{42}", r"\frac{d}{dx}", "aa{", "{xx"]
    rows = [row(text, rubric=[{"criterion": "x", "pattern": pattern}]) for text in texts]
    expected = [bool(re.search(pattern, text)) for text in texts]
    assert [score.reward for score in Scorer("additive", "rules").score(rows)] == expected
