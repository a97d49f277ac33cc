"""Several kinds of task in one run, and the cap on the judges' tokens."""

import asyncio
import json
import pickle

import pytest

from rubricate import InputError, Scorer
from rubricate.errors import CapReached
from rubricate.io import read_scores
from rubricate.judges import make_judge

ROUTES = {"health": "additive", "gsm8k": "math_verify", "code": "pass"}


def health(response="See a doctor.", source="health"):
    rubric = ["Advises a doctor", "Advises rest"]
    return {"data_source": source, "prompt": "Help.", "response": response, "rubric": rubric}


def maths(response, truth="42"):
    reward_model = {"style": "rule", "ground_truth": truth}
    row = {"data_source": "gsm8k", "prompt": "6*7?", "reward_model": reward_model}
    return row | {"response": response}


CODE = {"data_source": "code", "prompt": "Sort.", "response": "sorted(x)"}
MIXED = [maths("It is 42."), health(), CODE, maths("41"), maths("41", truth=41)]


def test_a_file_of_three_sources(cli, jsonl, serve, tmp_path):
    server = serve()
    (tmp_path / "routes.yaml").write_text(json.dumps(ROUTES))
    command = ("score", jsonl(MIXED), "--routes", "routes.yaml", "--judge", f"{server.url}#m")
    rehearsed = cli(*command, "--dry-run")
    assert "a prefix cache would save" in rehearsed.stdout and "longest" in rehearsed.stdout
    assert not server.bodies and not server.probes
    run = cli(*command, "--out", "scores.jsonl")
    assert (run.returncode, run.stderr) == (0, "")
    assert "3 scored under math_verify, 1 scored under additive, 1 passed on" in run.stdout
    assert [s.reward for s in read_scores(tmp_path / "scores.jsonl")] == [1, 0.5, None, 0, 1]
    assert len(server.bodies) == 1
    again = Scorer(judge="recorded", routes=ROUTES).score(tmp_path / "scores.jsonl")
    assert [score.reward for score in again] == [1, 0.5, None, 0, 1]


def test_a_source_with_no_route_stops_the_run_beforehand_unless_there_is_a_default(serve):
    server, rows = serve(), [health(), health("Rest.", "other"), health("No.", None)]
    with pytest.raises(InputError, match="row 2: its `data_source` is 'other', which has no route"):
        Scorer(judge=server.url, model="m", routes=ROUTES).score(rows)
    assert not server.bodies
    scorer = Scorer(judge=server.url, model="m", routes=ROUTES | {"default": "ranked"})
    assert [score.method for score in scorer.score(rows)] == ["additive", "ranked", "ranked"]


def test_math_verify_needs_no_judge_and_refuses_a_row_without_its_answer():
    scorer = Scorer("math_verify:tolerance=0.1")
    assert [s.reward for s in scorer.score([maths("41"), maths("30"), maths("")])] == [1, 0, 0]
    with pytest.raises(InputError, match=r"row 1: .* needs reward_model\.ground_truth"):
        scorer.score([maths("41", truth="")])


def test_routes_that_name_one_judge_share_its_limits_and_cache(serve, tmp_path):
    async def slow(body):
        await asyncio.sleep(0.02)

    server = serve(slow)
    own = {"judge": f"{server.url}#m", "concurrency": 1}
    routes = {"a": own, "b": own | {"reasons": True}, "c": own | {"check_timeout": 9}}
    scorer = pickle.loads(pickle.dumps(Scorer("additive", routes=routes, cache=tmp_path)))
    scorer.score([health(f"Rest {n}.", source) for n in range(4) for source in "ab"])
    assert server.most_running == 1
    scorer.score([health("Rest 0.", "c")])
    assert (scorer.usage.requests, scorer.usage.cache_hits) == (8, 1)


def test_a_judge_object_is_counted_once(serve):
    scorer = Scorer(judge=make_judge(serve().url, "m"), routes={"a": "additive", "b": "holistic"})
    scorer.score([health(source="a")])
    assert scorer.usage.requests == 1


def test_no_secret_follows_a_route_to_another_server(serve, monkeypatch):
    first, second = serve(), serve()
    routes = {"a": {}, "b": {"judge": f"{second.url}#m"}}
    scorer = Scorer("additive", first.url, "m", routes=routes, headers={"X-Key": "secret"})
    scorer.score([health(source="a"), health(source="b")])
    assert "X-Key" in first.headers[0] and "X-Key" not in second.headers[0]
    monkeypatch.setenv("RUBRICATE_API_KEY", "secret")
    with pytest.raises(InputError, match="is one key"):
        Scorer("additive", first.url, "m", routes=routes)


@pytest.mark.parametrize(
    ("routes", "message"),
    [
        ("", "routes map each"),
        ("a: [", "not valid YAML"),
        ("a:", "the route 'a' must be"),
        ("a: [additive]", "the route 'a' must be"),
        ("a: nonsense", "the route 'a': unknown reward"),
        ("a: {jugde: rules}", "the route 'a': Scorer has no option 'jugde'"),
        ("a: {cache: here}", "which is for a whole run"),
        ("a: {concurrency: 2}\nb: additive", "give both the same"),
    ],
)
def test_bad_routes_are_refused(routes, message, tmp_path, serve):
    (tmp_path / "routes.yaml").write_text(routes)
    with pytest.raises(InputError, match=message):
        Scorer(judge=f"{serve().url}#m", routes=tmp_path / "routes.yaml")


def test_capped_runs_stay_under_the_cap_and_pay_for_nothing_twice(serve, tmp_path):
    server, cap = serve(), 6000
    rows = [health(f"Rest {n}.", "ab"[n % 2]) for n in range(60)]
    routes, stops = {"a": "additive", "b": {"reward": "additive", "reasons": True}}, 0
    for _ in rows:
        scorer = Scorer(
            judge=f"{server.url}#m", routes=routes, cache=tmp_path, max_judge_tokens=cap
        )
        try:
            scores = scorer.score(rows)
            break
        except CapReached:
            stops += 1
        finally:
            assert scorer.usage.input_tokens + scorer.usage.output_tokens <= cap
    assert stops and [score.reward for score in scores] == [0.5] * 60
    assert len(server.bodies) == 60


@pytest.mark.parametrize(
    "command",
    [
        ["score", "--out", "out.jsonl"],
        ["compile", "--out", "out.jsonl"],
        ["generate", "--out", "out.jsonl", "--field", "rubric=none"],
        ["eval", "--out", "out.jsonl"],
        ["audit"],
        ["agree", "--reference", "recorded"],
    ],
    ids=lambda command: command[0],
)
def test_each_command_stops_at_the_cap(command, cli, jsonl, serve, tmp_path):
    server, rubric = serve(), [{"criterion": f"Advises {w}", "met": True} for w in ("tea", "rest")]
    rows = jsonl([health() | {"rubric": rubric, "none": []}])
    run = cli(*command, rows, "--judge", f"{server.url}#m", "--max-judge-tokens", 10)
    assert run.returncode == 2 and "cap of 10" in " ".join(run.stderr.split())
    assert not (server.bodies or server.probes or (tmp_path / "out.jsonl").exists())
