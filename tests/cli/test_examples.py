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
