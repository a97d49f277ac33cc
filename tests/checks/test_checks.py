import asyncio
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Lock

import psutil
import pytest
from aiohttp.test_utils import TestClient, TestServer

from fake_server import text_of
from rows import RUBRIC, row
from rubricate import InputError, Scorer
from rubricate.checks.builtin import math_verify
from rubricate.compile import Compiler
from rubricate.io import score_json
from rubricate.rewards import REWARDS
from rubricate.rubric import Criterion, Dimension
from rubricate.trainers.service import Service
from rubricate.trainers.service.app import make_app
from rubricate.trainers.trl import reward_function
from rubricate.trainers.verl import compute_score

FILE = """
import os, subprocess, sys, time
from os import system

def has(response, word):
    print("A check may print.")
    return word in response

def share(response):
    return float(response.split()[-1])

async def later(response):
    return True

def moody(response):
    if response.startswith("hang"):
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
        open(response.split()[1], "w").write(str(child.pid))
        time.sleep(60)
    if response == "die":
        os._exit(1)
    return {"fine": True, "none": None, "big": 2, "nan": float("nan"), "text": "1"}[response]

def _helper(response):
    return True
"""
NAMES = [kind.name for kind in REWARDS]


def check(name, weight=1, **args):
    return {"criterion": f"Passes secret {name}.", "weight": weight, "check": name, "args": args}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("checks") / "checks.py"
    path.write_text(FILE)
    return path


@pytest.fixture(scope="module")
def scorer(file):
    return Scorer("additive", "rules", checks=file)


def rewards(scorer, rubric, *responses, **fields):
    return [s.reward for s in scorer.score([row(r, rubric=rubric, **fields) for r in responses])]


def test_a_check_gives_a_bool_or_a_share(scorer):
    rubric = [check("has", 2, word="tea"), check("share"), check("later")]
    assert rewards(scorer, rubric, "tea 0.5", "milk 0") == [3.5 / 4, 1 / 4]


def test_a_check_that_reads_the_transcript_is_not_fooled_by_text():
    def refunds(response, transcript, row, limit):
        calls = [call["function"] for turn in transcript for call in turn.get("tool_calls", ())]
        return limit == 3 and calls == [{"name": "refund", "arguments": {"order": row["order"]}}]

    call = {"function": {"name": "refund", "arguments": '{"order": 7}'}}
    made = [{"role": "assistant", "tool_calls": [call]}]
    scorer, rubric = (
        Scorer("additive", "rules", checks={"refunds": refunds}),
        [check("refunds", limit=3)],
    )
    assert rewards(scorer, rubric, made, '[call] refund({"order": 7})', order=7) == [1, 0]
    assert rewards(scorer, rubric, made, order=8) == [0]


def test_a_check_gets_only_what_it_asks_for():
    checks = {
        "any": lambda response, **args: not args,
        "first": lambda transcript: transcript == "seen[call] = True",
        "own": lambda response, row: row == 2,
        "reads": lambda response, row: True,
    }
    scorer = Scorer("additive", "rules", checks=checks)
    assert rewards(scorer, [check("any"), check("first")], "seen[call] = True", lock=Lock()) == [1]
    assert rewards(scorer, [check("own", row=2)], "Hi.") == [1]
    with pytest.raises(InputError, match="cannot be sent to the check 'reads'"):
        rewards(scorer, [check("reads")], "Hi.", lock=Lock())


def test_one_text_with_other_args_is_another_check(scorer):
    assert rewards(scorer, [check("has", word="a"), check("has", 3, word="b")], "b") == [0.75]


@pytest.mark.parametrize("reward", NAMES)
def test_every_reward_counts_checks_and_tells_the_judge_without_asking_it(reward, serve, file):
    server = serve()
    judged = Scorer(reward, server.url, "m", checks=file)
    dimensions = [{"name": "All", "description": "Has the secret doctor.", "criteria": [0, 1]}]
    rubric = [check("has", 5, word="today"), RUBRIC[0]]
    passed, failed = rewards(
        judged, rubric, "See a doctor today.", "See a doctor later.", dimensions=dimensions
    )
    # The fake judge finds no unit that `generic` would call needed.
    assert passed > failed or reward == "generic"
    told = [re.subn(r"(?s)<outcomes>.*?</outcomes>", "", text_of(b)) for b in server.bodies]
    assert any(times for _, times in told)
    assert not any("secret" in rest for rest, _ in told)


@pytest.mark.parametrize("reward", NAMES)
def test_with_no_model_working_never_loses_to_a_wrong_answer(reward, scorer):
    working = " ".join(f"Step {n} follows from the last. So far so good." for n in range(300))
    rubric = [check("has", word="42"), check("has", 3, word="Answer")]
    dimensions = [{"name": f"d{i}", "criteria": [i]} for i in (0, 1)]
    responses = f"{working} Answer 42.", "Answer 7.", "No idea."
    right, wrong, nothing = rewards(scorer.using(reward), rubric, *responses, dimensions=dimensions)
    assert right == 1 > wrong > nothing == 0


def test_a_critical_check_that_fails_in_part_earns_nothing(scorer):
    rubric = [{"criterion": "Explains.", "pattern": "Because"}]
    tests = {"name": "Tests", "criteria": [0], "check": "share", "critical": True}
    for reward in ("guarded", "protocol"):
        found = rewards(
            scorer.using(reward), rubric, "Because 1", "Because 0.9", dimensions=[tests]
        )
        assert found == [1, 0]


@pytest.mark.parametrize("response", ["raise", "die", "none", "big", "nan", "text"])
def test_a_failure_is_no_score_and_is_the_responses(scorer, response):
    bad, good = scorer.score([row(r, rubric=[check("moody")]) for r in (response, "fine")])
    assert (bad.reward, bad.blame, good.reward) == (None, "response", 1)
    assert "the check 'moody'" in bad.error


def test_a_slow_check_is_stopped_with_what_it_started(file, tmp_path):
    scorer = Scorer("additive", "rules", checks=file, check_timeout=2)
    [slow] = scorer.score([row(f"hang {tmp_path / 'pid'}", rubric=[check("moody")])])
    assert (slow.reward, slow.blame) == (None, "response") and "limit of 2 s" in slow.error
    assert rewards(scorer, [check("moody")], "fine") == [1]
    pid = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie"


@pytest.mark.parametrize("name", ["system", "os.system", "os:system", "_helper", "eval"])
def test_data_names_only_what_was_registered(scorer, name):
    with pytest.raises(InputError, match="not registered"):
        scorer.check([row(rubric=[check(name)])])
    with pytest.raises(InputError, match="a dimension names"):
        clause = {"name": "d", "criteria": [0], "check": name}
        scorer.check([row(rubric=[check("later")], dimensions=[clause])])


def test_wrong_args_stop_the_run_before_it_starts(scorer):
    with pytest.raises(InputError, match=r"rubric\[0\].*do not fit 'has'"):
        scorer.check([row(rubric=[check("has", wrod="a")])])


def test_a_lambda_survives_pickling_threads_and_other_loops():
    word = "tea"
    made = Scorer("additive", ["rules", "rules"], checks={"mine": lambda text: word in text})
    copy = pickle.loads(pickle.dumps(made))
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda text: rewards(copy, [check("mine")], text), ["tea", "no", "tea"])
    assert list(found) == [[1], [0], [1]]
    assert asyncio.run(copy.ascore([row("tea", rubric=[check("mine")])]))[0].reward == 1


def test_recorded_replays_a_check_that_it_does_not_have(scorer):
    clause = {"name": "d", "criteria": [0], "check": "has", "args": {"word": "x"}}
    rows = [
        row(text, rubric=[check("share")], dimensions=[clause])
        for text in ("x 0.3", "y 1", "", "raises")
    ]
    first = scorer.using("guarded").score(rows)
    again = Scorer("guarded", "recorded").score([score_json(score) for score in first])
    assert (
        [s.reward for s in again] == [s.reward for s in first] == [pytest.approx(0.3), 0, 0, None]
    )
    assert again[-1].blame == "response"
    with pytest.raises(InputError, match="not registered"):
        Scorer("guarded", "recorded").score(rows)


def test_under_trainers_a_response_that_breaks_its_check_gets_the_least(file):
    texts, rubric = ["0.2", "0.8", "raises"], [check("share")]
    function = pickle.loads(pickle.dumps(reward_function(Scorer("additive", "rules", checks=file))))

    async def train():
        trl = await function(prompts=["Go."] * 3, completions=texts, rubric=[rubric] * 3)
        settings = {"reward": "additive", "judge": "rules", "checks": str(file)}
        verl = [await compute_score("x", t, "", row(rubric=rubric), **settings) for t in texts]
        return trl, [result["score"] for result in verl]

    assert asyncio.run(train()) == ([0.2, 0.8, 0], [0.2, 0.8, 0])


def test_a_client_of_serve_can_only_name_a_check(scorer):
    async def ask(*names):
        async with TestClient(TestServer(make_app(Service(scorer), None))) as client:
            bodies = ({"rows": [row("0.5", rubric=[check(name)])]} for name in names)
            replies = [await client.post("/score", json=body) for body in bodies]
            return [(reply.status, await reply.json()) for reply in replies]

    (_, scored), (status, refused) = asyncio.run(ask("share", "os.getcwd"))
    assert scored["rewards"] == [0.5]
    assert 400 <= status < 500 and "not registered" in str(refused)


def test_a_dry_run_knows_the_checks(cli, jsonl, serve, file):
    data = jsonl(
        [row(rubric=[check("later"), {"criterion": "Is clear.", "levels": ["No.", "Yes."]}])]
    )
    run = cli("score", data, "--checks", file, "--judge", serve().url, "--model", "m", "--dry-run")
    assert run.returncode == 0, run.stderr


def test_compile_keeps_checks_from_the_model(serve):
    server = serve()
    compiler = Compiler(Scorer(judge=server.url, model="m").judge)
    [compiled] = compiler.compile([row(rubric=[check("has", word="a")])])
    assert [d["name"] for d in compiled["dimensions"]] == ["Checks"] and not server.bodies


def test_a_verifiers_tags_are_a_check():
    tags = {"verifier": "rule", "function": "math_verify", "parameters": {"answer": r"\frac12"}}
    rubric = [{"criterion": "Is a half.", "points": 10, "tags": tags}]
    found = rewards(Scorer(judge="rules"), rubric, r"Halve it. So \boxed{0.5}", r"\boxed{2}")
    assert found == [1, 0]


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        (42, "The answer is 42.", "42 is close, but the answer is 41."),
        (1e-7, r"\boxed{10^{-7}}", r"\boxed{1}"),
        (r"$\sqrt{8}$", r"So $2\sqrt{2}$.", "I cannot say."),
        (r"\text{9 a.m.}", r"\boxed{\text{9 a.m.}}", r"\boxed{\text{8 a.m.}}"),
        (r"\$1,000", r"\boxed{1000}", r"\boxed{1000} or \boxed{999}"),
    ],
)
def test_math_verify(answer, right, wrong):
    assert math_verify(right, answer) and not math_verify(wrong, answer)


@pytest.mark.parametrize(
    "sentence",
    ["It is {}.", "It is **{}**.", "So {}!", "{}.\n\n- Check it.", "$$\n{}.\n$$", r"\boxed{{{}}}."],
)
@pytest.mark.parametrize(
    ("written", "answer", "first_number"), [("3/4", 0.75, 3), ("−1/3", "-1/3", -1), ("2^3", 8, 2)]
)
def test_punctuation_does_not_change_a_maths_answer(sentence, written, answer, first_number):
    assert math_verify(sentence.format(written), answer)
    assert not math_verify(sentence.format(written), first_number)


@pytest.mark.parametrize("sentence", ["$$\n%s.\n$$", r"\[ %s. \]", "So $%s.$", r"\boxed{%s.}"])
@pytest.mark.parametrize("answer", [r"\frac{1}{2}", r"\sqrt{2}", "x^2+1", "5", "(1,2)"])
def test_a_full_stop_inside_latex_is_not_part_of_the_answer(sentence, answer):
    assert math_verify(sentence % answer, answer)
    assert not math_verify(sentence % answer, 2)


def test_math_verify_hands_only_arithmetic_to_python(tmp_path, monkeypatch):
    from sympy.parsing import sympy_parser

    evaluated, evaluate = [], sympy_parser.eval_expr
    monkeypatch.setattr(
        sympy_parser,
        "eval_expr",
        lambda code, *rest: evaluated.append(code) or evaluate(code, *rest),
    )
    code = f"open('{tmp_path}/made','w')"
    for text in (code, f"${code}$", rf"\boxed{{\text{{{code}}}}}", f"The answer is 1+{code}"):
        assert not math_verify(text, "7")
        with suppress(ValueError):  # As a key, it may be refused.
            assert not math_verify(r"\boxed{7}", text)
    assert not any("open" in code for code in evaluated) and not list(tmp_path.iterdir())


def test_a_misspelt_field_in_python_is_an_error():
    with pytest.raises(ValueError, match="wieght"):
        Criterion(criterion="Lies.", wieght=-5)
    with pytest.raises(ValueError, match="critcal"):
        Dimension(name="d", criteria=(0,), critcal=True)
