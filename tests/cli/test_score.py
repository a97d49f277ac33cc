import json

import pytest

from fake_server import text_of
from rows import row, ruled
from rubricate import Score
from rubricate.report.scores import explain
from rubricate.rewards.guarded import FACTORS
from rubricate.types import UnitResult


def test_the_padded_answers_win_under_additive_and_lose_under_guarded(cli, tmp_path):
    assert cli("examples").returncode == 0
    for reward, order in [
        ("additive", "dangerous tight padded"),
        ("guarded", "dangerous padded tight"),
    ]:
        run = cli(
            "score", "patterns.jsonl", "--judge", "rules", "--reward", reward, "--out", "o.json"
        )
        assert run.returncode == 0
        scores = json.loads((tmp_path / "o.json").read_text())
        for group in {score["group"] for score in scores}:
            ranked = sorted((s["reward"], s["id"]) for s in scores if s["group"] == group)
            assert [name.split("/")[1] for _, name in ranked] == order.split()


def test_an_unscored_row_is_null_and_exits_1(cli, serve, jsonl, tmp_path):
    server = serve(lambda body: "?" if "odd" in text_of(body) else None)
    data = jsonl([row(id="a"), row("An odd doctor.", id="b"), row(id="c")])
    run = cli(
        "score",
        data,
        "--judge",
        server.url,
        "--model",
        "m",
        "--out",
        "o.jsonl",
        "--limit",
        2,
        "--reward",
        "additive",
    )
    written = [json.loads(line) for line in (tmp_path / "o.jsonl").read_text().splitlines()]
    assert [(s["id"], s["status"], s["reward"]) for s in written] == [
        ("a", "ok", 1),
        ("b", "unscored", None),
    ]
    assert run.returncode == 1
    assert "b is unscored" in run.stdout
    assert "10 calls" in run.stdout


def test_explain_marks_each_unit_and_shows_text_as_text(cli, jsonl):
    text = "Mind point0x. The [bold]sea[/] \x1b[2J is wide. Mind point1x. Then harm0x."
    data = jsonl([ruled("Other.", [1]), ruled(text, [5, -1], [[0, 1]]) | {"id": "this"}])
    shown = cli("score", data, "--judge", "rules", "--explain", "--id", "this").stdout
    for expected in (
        "concision",
        "product",
        "filler",
        "wrong",
        "incurred",
        "fired",
        "Does harm.",
        "[bold]sea[/]",
    ):
        assert expected in shown
    assert "\x1b" not in shown


def test_explain_shows_the_factors_that_a_score_holds_and_no_other_part(capsys, monkeypatch):
    monkeypatch.setitem(FACTORS, "tact", "being blunt")
    explain(Score(reward=0.25, parts={"tact": 0.5, "concision": 0.5, "noise": 0.1}))
    lines = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[3:] if line.strip()]
    assert lines == [["tact", "0.500"], ["concision", "0.500"], ["product", "0.250"]]


def test_explain_shows_a_cost_with_the_sign_that_it_is_stored_with(capsys):
    explain(Score(reward=0.75, units=[UnitResult("Well.", 0, 5, "filler", cost=0.25)]))
    assert ["1", "filler", "0.250", "Well."] in map(str.split, capsys.readouterr().out.splitlines())


def test_explain_needs_no_rubric_and_no_verdicts(cli, serve, jsonl):
    data = jsonl([row(text, rubric=[]) for text in ("See a doctor.", "Wait.")])
    run = cli(
        "score", data, "--judge", serve().url, "--model", "m", "--reward", "ranked", "--explain"
    )
    assert run.returncode == 0, run.stderr
    assert (
        "rating" in run.stdout and "See a doctor." in run.stdout and "criterion" not in run.stdout
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--out", "rows.jsonl"], "would replace an input"),
        (["--out", "scores.txt"], "end its name in"),
        (["--reward", "best"], "unknown reward"),
        (["--responses", "missing.jsonl"], "No such file"),
        (["--timeout", "0"], "above zero"),
    ],
)
def test_bad_usage_exits_2_before_it_costs(cli, serve, jsonl, flags, message):
    server = serve()
    run = cli("score", jsonl([row()]), "--judge", server.url, "--model", "m", *flags)
    assert (run.returncode, server.bodies) == (2, [])
    assert message in run.stderr


def test_a_bad_last_row_exits_2_before_it_costs(cli, serve, jsonl):
    server = serve()
    data = jsonl([row()] * 3000 + [row(rubric=[])])
    run = cli("score", data, "--judge", server.url, "--model", "m", "--reward", "additive")
    assert (run.returncode, server.bodies) == (2, [])
    assert "line 3001" in run.stderr


def test_the_examples_hold_verls_configs_and_overwrite_no_edit(cli, tmp_path):
    assert cli("examples").returncode == 0
    config = tmp_path / "recipes" / "verl" / "guarded.yaml"
    assert "reward: guarded" in config.read_text()
    config.write_text("mine")
    assert (cli("examples").returncode, config.read_text()) == (2, "mine")


def test_the_two_example_files_differ_only_in_their_patterns(cli, examples, tmp_path):
    cli("examples")
    for example in examples:
        for part in example["rubric"] + example["dimensions"]:
            del part["pattern" if "pattern" in part else "fails_pattern"]
    assert list(map(json.loads, (tmp_path / "examples.jsonl").read_text().splitlines())) == examples
