"""A dry run against the real one, on a server that counts four characters to a token."""

import gc
import json
import re

import pytest
from synthetic_rows import make_rows
from typer.testing import CliRunner

import tiny_models
from fake_server import text_of
from rows import row
from rubricate.cli import app
from rubricate.judges.dry_run import estimate_tokens
from rubricate.rewards import REWARDS

ROWS = [
    row(f"See a doctor within {n} days. Rest.", prompt=f"Pain {n // 2}.", rating=n)
    for n in range(8)
]


@pytest.fixture
def run(tmp_path, monkeypatch, jsonl):
    monkeypatch.chdir(tmp_path)
    jsonl(ROWS)
    jsonl([{"prompt": r["prompt"], "response": r["response"]} for r in ROWS], "bare.jsonl")

    def run(server, *arguments):
        arguments = [*map(str, arguments), "--judge", server.url, "--model", "m"]
        return CliRunner().invoke(app, arguments, env={"COLUMNS": "200"}, catch_exceptions=False)

    return run


@pytest.fixture
def dry(run, tmp_path):
    """By model: requests, cache hits, tokens read and tokens written."""

    def dry(server, *arguments):
        def state():
            files = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
            shared_memory = tmp_path / "cache" / "answers.sqlite-shm"
            return files | {shared_memory: None}, len(server.bodies), len(server.probes)

        gc.collect()  # An earlier run's connection tidies its files as it goes.
        before = state()
        done = run(server, *arguments, "--dry-run")
        assert (done.exit_code, state()) == (0, before), done.output
        lines = re.findall(r"^ *(\S.*?)((?: +[\d,]+){4}) *$", done.stdout, re.MULTILINE)
        return {name: [int(n.replace(",", "")) for n in counts.split()] for name, counts in lines}

    return dry


def writes(body):
    if "checklist" in text_of(body) and "<draft>" not in text_of(body):
        stage = {"name": "S", "description": "Good.", "fails_if": "Bad."}
        dimensions = [stage | {"criteria": [n]} for n in (0, 1)]
        text = (
            "Advises seeing a doctor if the pain is sudden, severe or lasts for more than {} days."
        )
        criteria = [{"criterion": text.format(n), "weight": n} for n in range(1, 6)]
        return json.dumps({"dimensions": dimensions, "criteria": criteria})
    verdicts = {n: ["A"] for n in range(1, 6)}
    return json.dumps({"draft": verdicts, "added": []}) if "<draft>" in text_of(body) else None


@pytest.mark.parametrize(
    "command",
    [
        "score rows.jsonl --out new/out.jsonl",
        "score rows.jsonl --reward additive --per-criterion --reasons",
        "score rows.jsonl --per-criterion --reasons",
        "score rows.jsonl --reward ranked",
        "compile rows.jsonl --out out.jsonl",
        "generate bare.jsonl --out out.jsonl",
        "eval rows.jsonl --out out.json",
        "agree rows.jsonl --modes",
    ],
)
def test_it_counts_the_requests_of_the_real_run_and_then_the_cache(run, dry, serve, command):
    server = serve(writes)
    requests, hits, read, written = dry(server, *command.split())["m"]
    assert run(server, *command.split()).exit_code == 0
    assert (requests, written > 0) == (len(server.bodies), True)
    assert read == pytest.approx(sum(len(text_of(b)) / 4 for b in server.bodies), rel=0.15)
    assert dry(server, *command.split())["m"] == [0, requests + hits, 0, 0]
    assert dry(server, *command.split(), "--no-cache")["m"][0] >= requests


def test_an_audits_later_requests_are_guessed(run, dry, serve, jsonl):
    server = serve()
    rows = [
        row
        | {"rubric": [{"criterion": c["criterion"], "weight": c["weight"]} for c in row["rubric"]]}
        for row in make_rows(6, seed=0)
    ]
    command = "audit", jsonl(rows), "--out", "audit.json"
    counted = dry(server, *command)["m"][0]
    run(server, *command)
    assert counted == pytest.approx(len(server.bodies), rel=0.15)


def test_no_policy_editor_or_control_is_asked_either(dry, serve):
    server = serve()
    others = "--policy", f"{server.url}#p", "--editor", f"{server.url}#e"
    counted = dry(server, "audit", "rows.jsonl", *others)
    assert (counted["p (policy)"][0], counted["e"][0] > 0, counted["m"][0] > 16) == (16, True, True)
    assert dry(server, "eval", "rows.jsonl", *others[:2])["p (policy)"][0] == 4
    counted = dry(
        server, "score", "rows.jsonl", "--reward", f"additive:online_criteria={server.url}#c"
    )
    assert (counted["c"][0], counted["m"][0]) == (4, 8 + 4 + 8)


@pytest.mark.parametrize("reward", ["fork:units=model", *(kind.name for kind in REWARDS)])
def test_every_reward_runs_on_the_guesses(dry, serve, jsonl, reward):
    data = jsonl([row(dimensions=[{"name": "All", "criteria": [0, 1], "fails_if": "Delays."}])])
    assert 1 <= dry(serve(), "score", data, "--reward", reward)["m"][0] <= 5


@pytest.mark.parametrize(
    "grpo",
    [
        {"max_steps": 3, "num_iterations": 2},
        {"num_train_epochs": 2, "gradient_accumulation_steps": 2, "eval_strategy": "epoch"},
    ],
)
def test_training_is_counted_without_a_policy(run, dry, serve, tmp_path, jsonl, grpo):
    pytest.importorskip("trl")
    grpo |= {"per_device_train_batch_size": 4, "per_device_eval_batch_size": 4}
    grpo |= {"num_generations": 2, "max_completion_length": 16, "use_cpu": True, "bf16": False}
    jsonl([r | {"held_out": ["Is kind."]} for r in ROWS], "train.jsonl")
    recipe = {"policy": "policy", "data": "train.jsonl", "output": "out"}
    recipe |= {"eval_data": "rows.jsonl"} if "eval_strategy" in grpo else {}
    recipe |= {"grpo": grpo | {"report_to": "none"}}
    recipe["options"] = {"truncated": "score", "rollouts": True, "held_out_every": 2}
    (tmp_path / "r.yaml").write_text(json.dumps(recipe))
    server = serve()
    counted = dry(server, "train", "r.yaml")["m"][0]
    tiny_models.causal(tmp_path / "policy")
    run(server, "train", "r.yaml")
    assert counted == pytest.approx(len(server.bodies), rel=0.15)


def test_bad_input_fails_a_dry_run_too(cli, jsonl, serve):
    done = cli(
        "score",
        jsonl([row(), {"prompt": "No rubric.", "response": "None."}]),
        "--reward",
        "additive",
        "--judge",
        f"{serve().url}#m",
        "--dry-run",
    )
    assert (done.returncode, "no rubric" in done.stderr) == (2, True)


def test_tokens_follow_the_script_and_not_the_characters():
    english, chinese = "Drink water and rest today. " * 20, "今天多喝水，好好休息。" * 20
    assert 3.5 < len(english) / estimate_tokens(english) < 5
    assert 0.9 < len(chinese) / estimate_tokens(chinese) < 1.7


def test_levels_comparisons_and_removals_are_counted(run, dry, serve, jsonl):
    graded = {"criterion": "Explains the cause.", "levels": ["No.", "In part.", "Fully."]}
    data = jsonl(
        [r | {"rubric": [*r["rubric"], graded], "by": "ab"[r["rating"] % 2]} for r in ROWS]
    )
    server, command = serve(), ["eval", data, "--by", "by", "--compare", "ratings"]
    counted = dry(server, *command)["m"][0]
    run(server, *command)
    assert counted == len(server.bodies)
    assert dry(server, *command, "--necessity")["m"][0] > 0
