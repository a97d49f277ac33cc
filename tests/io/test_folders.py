import subprocess
import sys

import pytest

from rows import ruled
from rubricate import InputError, Scorer
from rubricate.compile import Compiler
from rubricate.io import read_rows, write_rows

ROWS = [ruled("point0x", [1, 2])]


@pytest.fixture
def folder(tmp_path):
    write_rows(tmp_path / "shards" / "a.jsonl", ROWS)
    return tmp_path / "shards"


def test_a_folder_may_hold_notes_and_markers(folder):
    for name in ("README.md", "_SUCCESS", ".a.crc"):
        (folder / name).write_text("x")
    write_rows(folder / "b.parquet", ROWS)
    assert len(list(read_rows(folder))) == 2


@pytest.mark.parametrize("name", ["more/b.jsonl", "b.xlsx", "b.jsonl.zst", "a.json"])
def test_nothing_in_a_folder_is_skipped_or_read_twice(folder, name):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes((folder / "a.jsonl").read_bytes())
    with pytest.raises(InputError, match=name.split("/")[0]):
        list(read_rows(folder))


@pytest.mark.parametrize("command", [Scorer("additive", "rules").score, Compiler().compile])
def test_an_earlier_output_in_a_folder_is_named(folder, command):
    write_rows(folder / "out.jsonl", command(ROWS))
    with pytest.raises(InputError, match=r"out\.jsonl holds"):
        list(read_rows(folder))


@pytest.mark.parametrize(("command", "name"), [("compile", "a.jsonl"), ("export", "new.jsonl")])
def test_an_output_stays_out_of_an_input_folder(cli, folder, command, name):
    assert cli(command, folder, "--out", folder / name).returncode == 2
    assert [found for _, found in read_rows(folder)] == ROWS


def test_compile_does_not_replace_a_file_that_holds_more_than_rows(cli, tmp_path):
    text = '{"score": 0.4, "data": [{"prompt": "Help.", "rubric": ["Helps."]}]}'
    (tmp_path / "results.json").write_text(text)
    assert cli("compile", "results.json", "--out", "results.json").returncode == 2
    assert (tmp_path / "results.json").read_text() == text


def test_a_column_name_is_no_formula(tmp_path):
    write_rows(tmp_path / "a.csv", [{"id": "a", "=1+1": "b"}])
    assert (tmp_path / "a.csv").read_text("utf-8-sig").startswith("id,'=1+1")
    assert next(read_rows(tmp_path / "a.csv"))[1] == {"id": "a", "=1+1": "b"}


@pytest.mark.parametrize("name", ["s.jsonl", "s.csv", "s.parquet"])
def test_a_full_disk_is_a_clear_error_that_leaves_the_old_file(jsonl, tmp_path, name):
    resource = pytest.importorskip("resource")
    (tmp_path / name).write_text("old")
    command = ["score", jsonl(ROWS * 40), "--judge", "rules", "--no-cache", "--out", name]
    run = subprocess.run(
        [sys.executable, "-B", "-m", "rubricate", *command],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    assert (run.returncode, "Traceback" in run.stderr) == (2, False)
    assert f"cannot write {name}" in run.stderr
    assert (tmp_path / name).read_text() == "old"


def test_documented_submodules_need_no_import_of_their_own():
    names = "compile.Compiler", "audit.audit", "evaluate.Plan", "judges.Judge", "rewards.Reward"
    code = "import rubricate; " + "; ".join(f"rubricate.{name}" for name in names)
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
