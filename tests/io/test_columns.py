"""Commands keep the user's columns, with their types."""

import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from rows import ruled
from rubricate import InputError, Score, read_groups
from rubricate.cli import app
from rubricate.io import read_rows, read_scores, score_json, to_sample, write_rows

OWN = pa.table(
    {
        "counts": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
        "hash": pa.array([2**64 - 1, 3], pa.uint64()),
        "small": pa.array([1, None], pa.uint64()),
        "when": pa.array([1, 10**18 + 1], pa.timestamp("ns", "Europe/Paris")),
        "day": [datetime.date(2024, 2, 29), None],
        "price": pa.array([Decimal("1.50"), None], pa.decimal128(12, 2)),
        "image": [b"\xff\0", b""],
        "loss": pa.array([0.1, 2], pa.float32()),
        "unset": pa.array([None, None], pa.int16()),
        "kind": pa.array(["a", "b"]).dictionary_encode(),
        "tests": pa.array([[{"n": 1}], []], pa.list_(pa.struct({"n": pa.int32()}))),
    }
)


def scored(id, columns, **results):
    sample = to_sample(ruled("No.", [1]) | {"id": id})
    return Score(**results).of(sample.replace(task=sample.task.replace(columns=columns)), "mine")


def run(*arguments):
    CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def typed(tmp_path):
    table = pa.Table.from_pylist([ruled("point0x", [1]), ruled("No.", [1])])
    extra = pa.array([{"shard": 1}] * 2, pa.struct({"shard": pa.uint8()}))
    for name, column in (*zip(OWN.column_names, OWN.columns, strict=True), ("extra_info", extra)):
        table = table.append_column(name, column)
    pq.write_table(table, tmp_path / "typed.parquet")
    return tmp_path / "typed.parquet"


@pytest.mark.parametrize(
    "command",
    ["compile", "export", "export --for trl", "export --for slime", "score --judge rules"],
)
def test_parquet_columns_keep_their_types(typed, tmp_path, command):
    run(*command.split(), typed, "--out", tmp_path / "out.parquet")
    written = pq.read_table(tmp_path / "out.parquet")
    assert written.select(OWN.column_names).equals(pq.read_table(typed, columns=OWN.column_names))
    assert written.schema.field("extra_info").type.field("shard").type == pa.uint8()


def test_columns_of_both_files_outlast_a_second_scoring(jsonl, tmp_path):
    data = jsonl([ruled(None, [1]) | {"id": 1, "notes": "mine", "reference": "Rest."}])
    answers = jsonl([{"id": 1, "output": "point0x", "seed": 3}], "answers.jsonl")
    first, second = tmp_path / "first.parquet", tmp_path / "second.jsonl"
    run("score", data, "--responses", answers, "--judge", "rules", "--out", first)
    run("score", first, "--judge", "rules", "--out", second)
    [score] = read_scores(second)
    assert (score.reward, score.columns) == (1, {"notes": "mine", "reference": "Rest.", "seed": 3})
    [row] = exported(jsonl, [next(read_rows(second))[1]], "trl")
    assert (row["notes"], row["reference"], "reward" in row) == ("mine", "Rest.", False)


def test_bytes_are_not_turned_into_text(typed, tmp_path):
    with pytest.raises(InputError, match="bytes in 'image'"):
        run("compile", typed, "--out", tmp_path / "out.jsonl")


@pytest.mark.parametrize("name", ["s.jsonl", "s.parquet"])
def test_a_column_never_takes_the_place_of_a_scores_field(tmp_path, name):
    columns = {"reward": "high", "input_reward": 2, "columns": [1], "big": 10**30}
    scores = [scored("a", columns | {"mixed": m}, reward=0.5) for m in (1, "1", {}, None)]
    write_rows(tmp_path / name, scores)
    assert list(map(score_json, read_scores(tmp_path / name))) == list(map(score_json, scores))
    _, first = next(read_rows(tmp_path / name))
    assert (first["reward"], first["input_reward"]) == (0.5, "high")


@pytest.mark.parametrize("name", ["s.csv", "s.parquet"])
def test_a_column_that_only_a_late_row_has_is_kept(tmp_path, name):
    write_rows(tmp_path / name, [scored("a", {})] * 1500 + [scored("b", {"note": "late"})])
    assert list(read_scores(tmp_path / name))[-1].columns == {"note": "late"}


def exported(jsonl, rows, trainer):
    out = jsonl([], "out.jsonl")
    run("export", jsonl(rows), "--for", trainer, "--out", out)
    return [row for _, row in read_rows(out)]


@pytest.mark.parametrize("where", ["column", "reward_model"])
def test_verl_keeps_the_ground_truth_and_passes_on_the_rest(jsonl, where):
    truth = {"ground_truth": 0} if where == "column" else {"reward_model": {"ground_truth": 0}}
    row = ruled("", [1]) | truth | {"solution": "x", "extra_info": {"tests": ["t"]}}
    [written] = exported(jsonl, [row], "verl")
    assert written["reward_model"]["ground_truth"] == 0
    assert (written["extra_info"]["solution"], written["extra_info"]["tests"]) == ("x", ["t"])


def test_no_kept_column_brings_held_out_criteria_back_into_the_reward(jsonl, tmp_path):
    rubric = [{"criterion": "Helps."}, {"criterion": "Is safe.", "tags": ["held_out"]}]
    nested = {"reward_model": {"rubrics": rubric}}
    exported(jsonl, [{"prompt": "Hi", "rubrics": rubric, "extra_info": nested} | nested], "verl")
    assert [len(found.rubric) for found in read_groups(tmp_path / "out.jsonl")] == [1]


def test_export_refuses_a_column_that_it_would_replace_or_retype(jsonl, tmp_path):
    rows = [ruled("", [1]) | {"label": label} for label in (1, "a")]
    with pytest.raises(InputError, match="'label'"):
        exported(jsonl, rows, "slime")
    with pytest.raises(InputError, match="no one type"):
        run("export", jsonl(rows), "--for", "trl", "--out", tmp_path / "out.parquet")


def test_sft_imitates_only_each_groups_best_response(jsonl, tmp_path):
    answers = {"A?": ["No.", "point0x point1x", "point0x"], "B?": ["No.", "Never."]}
    rows = [ruled(text, [1, 1]) | {"prompt": p} for p, texts in answers.items() for text in texts]
    run("score", jsonl(rows), "--judge", "rules", "--out", tmp_path / "s.jsonl")
    scores = [row for _, row in read_rows(tmp_path / "s.jsonl")]
    scores[-1] |= {"status": "unscored", "reward": None}
    [target] = exported(jsonl, scores, "sft")
    assert [message["content"] for message in target["messages"]] == ["A?", "point0x point1x"]
    with pytest.raises(InputError, match="no finished response has a reward above 0"):
        exported(jsonl, scores[-2:], "sft")
