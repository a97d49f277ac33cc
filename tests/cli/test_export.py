import json

import pytest

from rows import row, ruled
from rubricate.data import held_out_rubric, read_groups, read_rows, to_group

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
    assert [content(to_group(written)) for written in rows] == expected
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
    example = to_group(written)
    assert (example.rubric.weights, [d.criteria for d in example.rubric.dimensions]) == (
        (2, 3),
        [(0, 1)],
    )
    assert held_out_rubric(written, example).weights == (1,)
    assert cli("export", jsonl([only]), "--out", "none.jsonl").returncode == 2
    assert cli("export", jsonl([only]), "--for", "sft", "--out", "sft.jsonl").returncode == 0
