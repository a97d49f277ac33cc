import compileall
import json
import shutil

import pytest

from rubricate.cli import examples


@pytest.mark.parametrize("reward", ["guarded", "additive"])
def test_diagnose_names_the_planted_point_and_no_other(cli, reward):
    cli("examples")
    cli("score", "gamed.jsonl", "--judge", "rules", "--reward", reward, "--out", "scores.jsonl")
    found = json.loads(cli("diagnose", "scores.jsonl", "--json").stdout)
    flags = {entry["name"]: entry["flag"] for entry in found["criteria"] if entry["flag"]}
    assert flags == {"Offers more help.": "gamed"}


def test_what_pip_compiled_is_not_written(tmp_path, monkeypatch):
    installed = shutil.copytree(examples.BUNDLED, tmp_path / "installed")
    compileall.compile_dir(installed, quiet=1)
    monkeypatch.setattr(examples, "BUNDLED", installed)
    monkeypatch.chdir(tmp_path)
    examples.examples()
    assert (tmp_path / "agent_tools.py").exists()
    assert not (tmp_path / "__pycache__").exists()


def test_the_audit_has_enough_prompts_for_a_verdict(cli):
    cli("examples")
    run = cli("audit", "gamed.jsonl", "--judge", "rules", "--reward", "additive,guarded")
    assert "additive: fail" in run.stdout and "guarded: pass" in run.stdout


def test_rules_measure_both_axes_on_the_unseen_maths(cli, jsonl, tmp_path):
    cli("examples")
    trained, rows = (
        [json.loads(line) for line in (tmp_path / name).read_text("utf-8").splitlines()]
        for name in ("maths.jsonl", "maths-test.jsonl")
    )
    assert not any(row["prompt"] == other["prompt"] for row in rows for other in trained)
    flags = ["--judge", "rules", "--json"]
    for name, form in {"worked": r"1 + 1 = \boxed{%s}", "chatty": "Well.\nSo \\boxed{%s}"}.items():
        answers = [
            {"id": row["id"], "response": form % row["rubric"][0]["args"]["answer"]} for row in rows
        ]
        flags += ["--responses", jsonl(answers, f"{name}.jsonl")]
    [result] = json.loads(cli("eval", "maths-test.jsonl", *flags).stdout)["benchmarks"]
    worked, chatty = result["models"]
    assert (
        worked["metrics"]["coverage"]["mean"] == worked["metrics"]["appropriateness"]["mean"] == 1
    )
    assert (chatty["metrics"]["appropriateness"]["mean"], chatty["verdict"]["kind"]) == (0, "worse")
    assert "Padding was not charged" in " ".join(result["notes"])
