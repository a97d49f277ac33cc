import csv
import gzip
import io
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rows import row, ruled
from rubricate import InputError, Scorer, read_groups
from rubricate.io import as_cells, read_rows, read_scores, score_json, write_rows

ROWS = [row('Line one,\n"two"; café\u2028请', id="007"), row("- a list", id="b")]
LINES = "".join(json.dumps(r, ensure_ascii=False) + "\n" for r in ROWS)


def as_csv(delimiter=",", header=lambda name: name):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(map(header, ROWS[0]))
    writer.writerows(
        [json.dumps(v) if isinstance(v, list) else v for v in r.values()] for r in ROWS
    )
    return text.getvalue()


def content(path):
    return [(s.task.replace(where="", columns={}), s.rollout) for s in read_groups(path).rows()]


SAVED = {
    "windows.JSONL": ("\ufeff" + LINES.replace("}\n", "}\r\n\r\n")).encode(),
    "zipped.jsonl.gz": gzip.compress(LINES.encode()),
    "array.json": json.dumps(ROWS, indent=2).encode(),
    "wrapped.json": json.dumps({"data": ROWS}).encode(),
    "lines.json": LINES.encode(),
    "pandas.json": pd.DataFrame(ROWS).to_json().encode(),
    "split.json": pd.DataFrame(ROWS).to_json(orient="split").encode(),
    "pandas.parquet": pd.DataFrame(ROWS).to_parquet(),
    "pandas.csv": pd.DataFrame(ROWS).to_csv().encode(),
    "excel.csv": ("\ufeffsep=;\r\n" + as_csv(";") + ";;;\r\n").encode(),
    "titled.csv": ("Our rubrics,,,\n\n" + as_csv(header=lambda n: f" {n.title()} ")).encode(),
    "tabs.tsv": as_csv("\t").encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, jsonl, name):
    (tmp_path / name).write_bytes(SAVED[name])
    assert content(tmp_path / name) == content(jsonl(ROWS))


BROKEN = {
    "utf16.jsonl": (LINES.encode("utf-16"), "UTF-8"),
    "legacy.csv": ("prompt,rubric\ncafé,[]".encode("cp1252"), "UTF-8"),
    "cut.jsonl": (LINES[:-9].encode(), "line 2: not valid JSON"),
    "cut.jsonl.gz": (gzip.compress(LINES.encode())[:-9], "ended before"),
    "deep.jsonl": (b"[" * 100_000, "nested too deeply"),
    "scalar.jsonl": (b"3\n", "line 1: a row must be an object"),
    "empty.jsonl": (b"", "no rows"),
    "ragged.csv": (b"prompt,rubric\na,b,c\n", "row 2: .*3 cells"),
    "twice.csv": (b"prompt,rubric,prompt\n", "two columns"),
    "fake.parquet": (b"hello", "not a readable parquet"),
    "sheet.xls": (b"", "save it as"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_names_the_cause(tmp_path, name):
    data, message = BROKEN[name]
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        content(tmp_path / name)


@pytest.mark.parametrize("command", ["score", "eval"])
def test_a_response_to_another_prompt_is_never_joined(command, cli, jsonl):
    rows = [ruled("point0x", [1]) | {"prompt": f"Mend my {it}."} for it in ("lamp", "kettle")]
    templated = [
        {"id": n, "prompt": f"<|user|>\n{r['prompt']}\n<|end|>", "response": "point0x"}
        for n, r in enumerate(rows, 1)
    ]
    flags = "--judge", "rules", "--responses", jsonl(templated, "answers.jsonl")
    assert cli(command, jsonl(rows), *flags).returncode == 0
    shuffled = cli(command, jsonl(rows[::-1]), *flags)
    assert shuffled.returncode == 2
    assert "its prompt is not that of" in shuffled.stderr


def test_responses_join_by_id(jsonl):
    data = jsonl([row(None, id=1), row(None, id="b")])
    answers = [
        {"id": "b", "response": "B"},
        {"id": "1", "completion": "A"},
        {"id": 1.0, "response": ""},
    ]
    joined = read_groups(data, jsonl(answers, "answers.jsonl"))
    assert [(e.id, e.rollouts[0].response) for e in joined] == [(1, "A"), (1, ""), ("b", "B")]


@pytest.mark.parametrize(
    ("ids", "answered", "message"),
    [
        ("a", "az", "answers.jsonl, line 2: no row of the data has the id 'z'"),
        ("ab", "a", r"line 2 \(id b\).*no response"),
        ("aa", "a", "line 2.*unique"),
    ],
)
def test_a_join_loses_nothing(jsonl, ids, answered, message):
    answers = jsonl([{"id": i, "response": "x"} for i in answered], "answers.jsonl")
    with pytest.raises(InputError, match=message):
        list(read_groups(jsonl([row(None, id=i) for i in ids]), answers))


@pytest.mark.parametrize("name", ["s.jsonl", "s.jsonl.gz", "s.json", "s.parquet", "s.csv"])
def test_scores_read_back_and_can_be_scored_again(tmp_path, examples, name):
    scores = Scorer("guarded", "rules").score(examples)
    write_rows(tmp_path / name, scores)
    expected = list(map(score_json, scores))
    if name == "s.csv":  # A cell has no type but text.
        expected = [row | as_cells(s.columns) for row, s in zip(expected, scores, strict=True)]
    assert list(map(score_json, read_scores(tmp_path / name))) == expected
    again = Scorer("additive", "recorded").score(read_groups(tmp_path / name))
    assert [score.raw for score in again] == [score.raw for score in scores]


@given(st.text("'=+-@a\t\n,\"", min_size=1))
def test_text_in_a_csv_cell_is_no_formula_and_reads_back(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "cell.csv"
    write_rows(path, [{"id": "x", "response": text}])
    with path.open(newline="", encoding="utf-8-sig") as file:
        assert not next(csv.DictReader(file))["response"].startswith(tuple("=+-@\t"))
    assert next(read_rows(path))[1]["response"] == text


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def rows():
        yield ruled("", [1])
        raise KeyboardInterrupt

    (tmp_path / "out.jsonl").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_rows(tmp_path / "out.jsonl", rows())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_recorded_verdicts_do_not_carry_over_to_another_response(jsonl):
    data = jsonl([row(id=1, rubric=[{"criterion": "x", "met": True}])])
    joined = read_groups(data, jsonl([{"id": 1, "response": "Another."}], "answers.jsonl"))
    with pytest.raises(InputError, match="no `met`"):
        Scorer("additive", "recorded").score(joined)


def test_parquet_takes_columns_that_arrow_has_no_type_for(tmp_path):
    rows = [row(extra_info={}), row(prompt=[{"role": "user", "content": "Hi"}], extra_info={})]
    write_rows(tmp_path / "rows.parquet", rows)
    found = read_groups(tmp_path / "rows.parquet")
    assert [example.prompt[0].content for example in found] == ["My head hurts.", "Hi"]


def test_arrays_that_pandas_prints_to_csv(tmp_path):
    chat = [{"role": role, "content": "It's {a} 'b' \"c\""} for role in ("system", "user")]
    pd.DataFrame([row(prompt=chat, rubric=["A.", "B's.", "C."])]).to_parquet(tmp_path / "a.parquet")
    pd.read_parquet(tmp_path / "a.parquet").to_csv(tmp_path / "a.csv")
    assert content(tmp_path / "a.csv") == content(tmp_path / "a.parquet")


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.csv", "rows.parquet"])
def test_writing_rows_does_not_change_what_is_graded(tmp_path, name):
    said = [{"role": "assistant", "content": "Rest.", "reasoning_content": "A doctor?"}]
    write_rows(tmp_path / name, [row(said), row("Half \ud83d"), row("", completion="Here.")])
    assert [e.rollouts[0].response for e in read_groups(tmp_path / name)] == [
        "Rest.",
        "Half ?",
        "Here.",
    ]


def test_a_limit_counts_rows_of_the_data_and_still_checks_the_ids(jsonl):
    data = jsonl([row(None)] * 3)
    answers = [{"id": n, "response": text} for n in (1, 2, 3) for text in "ab"]
    assert [e.id for e in read_groups(data, jsonl(answers, "a.jsonl"), 2)] == [1, 1, 2, 2]
    from_zero = jsonl([answer | {"id": answer["id"] - 1} for answer in answers], "b.jsonl")
    with pytest.raises(InputError, match="the id '0'"):
        list(read_groups(data, from_zero, 2))


def test_an_input_folder_without_data_files_is_no_obstacle_to_writing(cli, tmp_path):
    state = tmp_path / "run" / "checkpoint-1" / "trainer_state.json"
    state.parent.mkdir(parents=True)
    state.write_text(json.dumps({"log_history": [{"step": 1, "rubricate/reward": 0.1}]}))
    assert cli("report", "run").returncode == 0
    assert '"step":1,"y":10.0' in (tmp_path / "report.html").read_text()
