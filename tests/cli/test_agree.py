import json

import pytest

import tiny_models
from fake_server import error, responses_in, section
from rows import RUBRIC, row

RESPONSES = ["See a doctor.", "See a doctor. Take 500 mg.", "Take 500 mg. Then rest a good while."]


@pytest.fixture
def graded(jsonl):
    def labelled(text):
        met = ("doctor" in text, "mg" in text)
        return row(text, rubric=[c | {"met": m} for c, m in zip(RUBRIC, met, strict=True)])

    return jsonl(map(labelled, RESPONSES))


def test_compares_a_servers_modes_with_the_labels_and_each_other(cli, serve, graded):
    done = cli("agree", graded, "--judge", serve().url, "--model", "m", "--modes", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["kind"], result["version"]) == (0, "agree", 1)
    assert [judge["order"]["reward"]["auc"] for judge in result["judges"]] == [1.0] * 4
    assert result["length"]["reward"]["auc"] == 0.0
    assert [cost["usage"]["requests"] for cost in result["costs"]] == [3, 6, 3, 6]
    assert len(result["between"]) == 6


def test_compares_units_with_a_reference_and_lets_no_pattern_answer_for_a_model(cli, serve, jsonl):
    rubric = [RUBRIC[0] | {"pattern": "rest"}, RUBRIC[1] | {"pattern": "mg"}]
    data, judge = jsonl(row(text, rubric=rubric) for text in RESPONSES), f"{serve().url}#m"
    flags = ("--judge", judge, "--judge", judge, "--panel", "--reference", "rules")
    done = cli("agree", data, *flags, "--reward", "guarded:cite", "--json")
    judges = json.loads(done.stdout)["judges"]
    assert [judge["name"] for judge in judges] == ["m (1)", "m (2)", "mean of m, m"]
    assert (judges[0]["criteria"]["kappa"], judges[0]["correct"]["kappa"]) == (0.0, 1.0)
    assert judges[0]["needed"]["pairs"] == 5


def test_a_failure_is_left_out_and_reported(cli, serve, graded):
    refusal = "This model's maximum context length is 8 tokens."
    server = serve(
        lambda body: error(400, refusal) if "rest" in section(body, "response") else None
    )
    done = cli("agree", graded, "--judge", server.url, "--model", "m")
    assert done.returncode == 1
    assert done.stdout.index("longer is better") < done.stdout.index("macro-F1")
    assert "m left 1 responses unscored" in done.stdout


def test_a_limit_counts_rows_of_the_data_as_in_score(cli, serve, jsonl):
    answers = [{"id": n, "response": text} for n in (1, 2) for text in RESPONSES]
    files = (jsonl([row(None)] * 2), "--responses", jsonl(answers, "answers.jsonl"))
    judge = f"{serve().url}#m"
    done = cli("agree", *files, "--judge", judge, "--reference", judge, "--limit", 1, "--json")
    assert json.loads(done.stdout)["judges"][0]["criteria"]["pairs"] == 6


def test_nothing_to_compare_with_is_an_error(cli, serve, jsonl):
    server = serve()
    done = cli("agree", jsonl([row()]), "--judge", server.url, "--model", "m")
    assert (done.returncode, server.bodies) == (2, [])
    assert "--reference" in done.stderr


def test_distill_writes_a_judge_and_its_measured_agreement(cli, jsonl, graded, tmp_path):
    pytest.importorskip("torch")
    rows = [json.loads(line) for line in graded.read_text().splitlines()]
    data = jsonl([r | {"prompt": f"Question {n}"} for n in range(10) for r in rows], "many.jsonl")
    model = tiny_models.entailment(tmp_path / "model")
    done = cli("distill", data, "--judge", f"local:{model}", "--out", "mine")
    assert (done.returncode, done.stderr) == (0, "")
    assert "--judge local:mine" in done.stdout
    saved = json.loads((tmp_path / "mine" / "judge.json").read_text())
    assert (saved["version"], saved["agreement"]["prompts"]) == (1, 2)


def test_a_reward_that_compares_gets_each_prompts_rated_responses_as_one_group(cli, serve, jsonl):
    rated = {"See a doctor.": 9, "Rest.": 5, "Take 500 mg.": 5}
    rows = [row(text, prompt=f"Q{n}", rating=r) for text, r in rated.items() for n in range(2)]
    server = serve()
    done = cli("agree", jsonl(rows), "--judge", f"{server.url}#m", "--reward", "ranked", "--json")
    [ranking] = json.loads(done.stdout)["rewards"]
    assert [set(responses_in(body).values()) for body in server.bodies] == [set(rated)] * 2
    assert ranking["pairs"] == {"pairs": 4, "auc": 1, "interval": None}
