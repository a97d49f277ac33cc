"""Compile, then every reward, on real HealthBench rows against a real server.

Opt in with RUBRICATE_TEST_SERVER=http://127.0.0.1:8088/v1#MODEL. This proves the wire. A small
model's verdicts are worthless, so nothing is asserted about them.
"""

import json
import os

import pytest

from rubricate import read_groups
from rubricate.io import read_rows

SERVER = os.environ.get("RUBRICATE_TEST_SERVER")
RUNS = [
    ["--reward", reward]
    for reward in (
        "additive",
        "conjunctive",
        "protocol",
        "protocol:graded",
        "holistic",
        "fork",
        "fork:units=model",
        "generic",
        "guarded",
        "ranked",
    )
] + [["--reward", "additive", "--per-criterion"], ["--reward", "additive", "--reasons"]]

pytestmark = [
    pytest.mark.skipif(not SERVER, reason="set RUBRICATE_TEST_SERVER to run"),
    pytest.mark.timeout(3600),
]


def test_compile_and_then_every_reward(real_data, cli, jsonl, tmp_path):
    rows = [row for _, row in read_rows(real_data / "healthbench" / "hard_graded.jsonl.gz")]
    short = {
        row["prompt_key"]: row
        for row in rows
        if len(json.dumps(row)) < 2200
        and len(row["rubric_items"]) > 3
        and len(row["completion"]) > 300
    }
    run = cli("compile", jsonl(list(short.values())[:2]), "--judge", SERVER, "--out", "c.jsonl")
    print(run.stdout)
    assert run.returncode == 0, run.stdout + run.stderr
    assert all(2 <= len(row.rubric.dimensions) <= 5 for row in read_groups(tmp_path / "c.jsonl"))
    for flags in RUNS:
        run = cli("score", "c.jsonl", "--judge", SERVER, *flags, "--out", "s.json")
        print(flags, *run.stdout.splitlines()[-3:])
        assert run.returncode == 0, run.stdout + run.stderr
        assert "without a probability" not in run.stdout
        assert all(0 <= s["reward"] <= 1 for s in json.loads((tmp_path / "s.json").read_text()))
