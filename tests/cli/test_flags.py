"""What holds for the flags of every command."""

import pytest
import typer
from typer.testing import CliRunner

from rows import row
from rubricate.cli import app
from rubricate.evaluate.benchmarks import BENCHMARKS

COMMANDS = typer.main.get_command(app).commands


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), env={"COLUMNS": "200"})


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"examples"}))
def test_a_flag_that_takes_one_value_is_refused_twice(command):
    options = [p for p in COMMANDS[command].params if p.opts[0].startswith("--")]
    single = [option.opts[0] for option in options if not (option.multiple or option.is_flag)]
    assert single
    for flag in single:
        done = run(command, flag, "1", f"{flag}=2")
        assert (done.exit_code, f"{command} takes one {flag}:" in done.output) == (2, True)


def test_compile_takes_no_grading_flag(jsonl, tmp_path):
    grading = ["--reasons", "--per-criterion", "--vote", "--reasoning"]
    listed = run("compile", "--help").output
    assert [flag for flag in ("--model", *grading) if flag in listed] == ["--model"]
    for flag in grading:
        assert run("compile", jsonl([row()]), "--out", tmp_path / "out.jsonl", flag).exit_code == 2


def test_compile_does_not_drop_a_second_judge(jsonl, tmp_path):
    judges = ("--judge", "rules", "--judge", "recorded")
    done = run("compile", jsonl([row()]), "--out", tmp_path / "out.jsonl", *judges)
    assert "takes one --judge" in str(done.exception)


def test_the_help_names_every_benchmark():
    [flag] = (option for option in COMMANDS["eval"].params if "--benchmark" in option.opts)
    assert set(BENCHMARKS) <= {word.strip(",.") for word in flag.help.split()}
