import json

import pytest

import agents
from rows import row, ruled
from rubricate.io import read_groups, read_rows, to_task

RUBRIC_HUB = {
    "prompt": [{"role": "user", "content": "Help."}],
    "data_source": "Medical",
    "reward_model": {"rubrics": [{"criterion": "Is kind.", "points": 3}]},
}


def content(example):
    return example.prompt, example.rubric, example.rubric.dimensions


@pytest.mark.parametrize("trainer", ["verl", "trl", "slime"])
def test_compiled_rows_of_mixed_formats_survive_the_export(cli, jsonl, tmp_path, trainer):
    data = jsonl([row(id="a"), ruled("", [2, -1], [[0], [1]]), RUBRIC_HUB])
    assert cli("compile", data, "--judge", "rules", "--out", "c.jsonl").returncode == 0
    assert cli("export", "c.jsonl", "--for", trainer, "--out", "o.parquet").returncode == 0
    rows = [written for _, written in read_rows(tmp_path / "o.parquet")]
    rows = [json.loads(written["label"]) if trainer == "slime" else written for written in rows]
    expected = [content(example) for example in read_groups(tmp_path / "c.jsonl")]
    assert [content(to_task(written)) for written in rows] == expected
    assert all(dimensions for *_, dimensions in expected)


def test_sft_needs_an_answer_in_every_row(cli, jsonl, tmp_path):
    run = cli("export", jsonl([row(), RUBRIC_HUB]), "--for", "sft", "--out", "o.parquet")
    assert run.returncode == 2
    assert "reference_answer" in run.stderr
    assert not (tmp_path / "o.parquet").exists()


def test_consensus_criteria_move_out_of_the_trained_rubric(cli, jsonl, tmp_path):
    mixed, only = ruled("", [1, 2, 3], [[0], [1, 2]]), ruled("An answer.", [1])
    mixed["rubric"][0]["tags"] = only["rubric"][0]["tags"] = ["level:cluster"]
    run = cli("export", jsonl([mixed, only]), "--for", "trl", "--out", "o.jsonl")
    assert "left out 1 of 2 rows" in run.stderr
    [(_, written)] = read_rows(tmp_path / "o.jsonl")
    example = to_task(written)
    assert (example.rubric.weights, [d.criteria for d in example.rubric.dimensions]) == (
        (2, 3),
        [(0, 1)],
    )
    assert example.rubric.held_out.weights == (1,)
    assert cli("export", jsonl([only]), "--out", "none.jsonl").returncode == 2
    assert cli("export", jsonl([only]), "--for", "sft", "--out", "sft.jsonl").returncode == 0


def after_calling(**arguments):
    call = {"type": "function", "function": {"name": "refund", "arguments": arguments}}
    earlier = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "Done."}]
    return agents.ROW | {"prompt": [*agents.ROW["prompt"], *earlier, *agents.ROW["prompt"]]}


@pytest.mark.parametrize("trainer", ["verl", "verl-validation", "trl", "openrlhf", "slime"])
def test_the_policy_is_shown_a_prompts_calls_as_they_were_made(cli, jsonl, tmp_path, trainer):
    datasets = pytest.importorskip("datasets")
    calls = [{"order": 7}, {"order": "7", "items": [1]}, {}]
    data = jsonl([agents.ROW, *(after_calling(**arguments) for arguments in calls)])
    assert cli("export", data, "--for", trainer, "--out", "o.jsonl").returncode == 0
    files = {"data_files": str(tmp_path / "o.jsonl"), "cache_dir": tmp_path / "hf"}
    _, *rows = datasets.load_dataset("json", split="train", **files)
    tokenizer = agents.tokenizer(agents.shipped_templates()["qwen2_5"])
    for loaded, arguments in zip(rows, calls, strict=True):
        shown = tokenizer.apply_chat_template(loaded["prompt"], tokenize=False)
        assert agents.calling("refund", **arguments) in shown


@pytest.mark.parametrize("out", ["o.parquet", "o.csv"])
@pytest.mark.parametrize("trainer", ["verl", "slime"])
def test_a_table_cannot_hold_a_prompts_calls(cli, jsonl, tmp_path, trainer, out):
    data = jsonl([agents.ROW, after_calling(order=7)])
    run = cli("export", data, "--for", trainer, "--out", out)
    assert run.returncode == 2 and "write .jsonl" in run.stderr
    assert not (tmp_path / out).exists()


def test_calls_late_in_a_large_file_still_load(cli, jsonl, tmp_path):
    datasets = pytest.importorskip("datasets")
    rows = [agents.ROW | {"notes": "x" * 2**16}] * 170 + [after_calling(order=7) | {"notes": ""}]
    assert cli("export", jsonl(rows), "--for", "trl", "--out", "o.jsonl").returncode == 0
    files = {"data_files": str(tmp_path / "o.jsonl"), "cache_dir": tmp_path / "hf"}
    prompts = datasets.load_dataset("json", split="train", **files)["prompt"]
    assert sorted(map(len, prompts)) == [1] * 170 + [4]


def test_a_row_with_several_responses_is_left_out_once(cli, jsonl, tmp_path):
    rows = [ruled(["A.", "B."], [1]) | {"id": name} for name in ("held", "kept")]
    rows[0]["rubric"][0]["tags"] = ["held_out"]
    flags = "--field", "response=response", "--for", "trl", "--out", "o.jsonl"
    run = cli("export", jsonl(rows), *flags)
    assert run.returncode == 0 and "left out 1 of 2 rows" in run.stderr
    assert {written["id"] for _, written in read_rows(tmp_path / "o.jsonl")} == {"kept"}


@pytest.mark.parametrize("trainer", ["verl", "trl"])
def test_a_row_with_no_rubric_is_written_with_its_columns(cli, jsonl, tmp_path, trainer):
    own = {"question": "Why?", "control": "Because."}
    run = cli("export", jsonl([own]), "--for", trainer, "--out", "o.jsonl")
    assert "no rubric" in run.stderr
    [(_, written)] = read_rows(tmp_path / "o.jsonl")
    assert written.items() >= own.items() and not to_task(written).rubric
