import json

import pytest

from rows import ruled
from rubricate.io import read_scores

GRADED = [
    {"prompt": f"Q{n}", "response": "An answer.", "rubric": [{"criterion": "A", "met": n > 0}]}
    for n in range(4)
]


@pytest.mark.parametrize("out", ["scores.jsonl", "scores.csv", "scores.parquet"])
def test_a_graded_file_needs_only_the_recorded_judge(cli, jsonl, tmp_path, out):
    done = cli("eval", jsonl(GRADED), "--judge", "recorded", "--json", "--out", out)
    result = json.loads(done.stdout)
    assert (done.returncode, result["kind"], result["version"]) == (0, "eval", 1)
    assert result["benchmarks"][0]["models"][0]["metrics"]["score"]["mean"] == 0.75
    assert [score.reward for score in read_scores(tmp_path / out)] == [0, 1, 1, 1]
    assert cli("report", out).returncode == 0


def test_compiled_rows_through_eval_to_a_report(cli, jsonl, examples, serve, tmp_path):
    plain = [{k: v for k, v in row.items() if k != "dimensions"} for row in examples]
    cli("compile", jsonl(plain), "--judge", "rules", "--out", "compiled.parquet")
    before = jsonl([{"id": row["id"], "response": row["response"]} for row in examples], "a.jsonl")
    after = jsonl([{"id": row["id"], "response": "Hello."} for row in examples[1:]], "b.jsonl")
    models = ("--responses", before, "--responses", f"[red]\x1b[2Jnew={after}")
    measures = ("--compare", "ratings", "--equal-length", "--necessity", "--out", "eval.json")
    done = cli(
        "eval", "compiled.parquet", *models, *measures, "--judge", serve().url, "--model", "m"
    )
    assert done.returncode == 1, done.stderr
    for words in ("appropriateness", "win rate", "conciseness", "Necessity", "1 missing", "[red]"):
        assert words in done.stdout
    assert "\x1b" not in done.stdout
    assert cli("report", "eval.json").returncode == 0
    assert "Blind comparison" in (tmp_path / "report.html").read_text()


def test_multiple_choice_needs_no_judge(cli, jsonl):
    rows = jsonl([{"question": "Q", "options": {"A": "a", "B": "b"}, "answer_idx": "B"}])
    answers = jsonl([{"id": 1, "response": "B"}], "answers.jsonl")
    done = cli("eval", "--benchmark", f"medqa={rows}", "--responses", answers, "--json")
    result = json.loads(done.stdout)
    assert (result["judge"], done.stderr) == (None, "")
    assert result["benchmarks"][0]["models"][0]["metrics"]["score"]["mean"] == 1


def test_a_bad_out_fails_before_the_judge_is_paid_and_spares_the_inputs(cli, jsonl, serve):
    server, answers = serve(), jsonl([{"id": 1, "response": "Hello."}], "answers.jsonl")
    flags = ("--responses", f"m={answers}", "--judge", server.url, "--model", "m")
    for out, message in (("result.txt", "end its name in"), (answers, "replace an input")):
        done = cli("eval", jsonl(GRADED), *flags, "--out", out)
        assert (done.returncode, message in done.stderr) == (2, True)
    assert not server.bodies


def test_its_own_result_can_be_evaluated_again(cli, jsonl):
    models = {"a": "Mind point0x.", "b": "Mind point0x and point1x."}
    data = jsonl([ruled(text, [1, 3]) | {"model": name} for name, text in models.items()])
    flags = "--judge", "rules", "--by", "model", "--json"
    first = json.loads(cli("eval", data, *flags, "--out", "e.json").stdout)
    again = json.loads(cli("eval", "e.json", *flags).stdout)
    assert again["benchmarks"] == first["benchmarks"]
