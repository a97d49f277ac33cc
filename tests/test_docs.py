"""Run the manual's examples.

`sh` and `python` blocks run as written, a page at a time, in a folder that holds the bundled
examples. `$URL` and `$MODEL` name a fake server. A block that needs a GPU, a download or the
reader's own files is fenced as `bash` or `py`, and only its flags or its syntax are checked.
"""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from synthetic_rows import make_rows

from rubricate.cli import app
from rubricate.io import write_rows

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in found if language in languages]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "sh", "python")], ids=lambda p: p.stem
)
def test_the_examples_run(page, serve, tmp_path, monkeypatch):
    write_rows(tmp_path / "rows.jsonl", make_rows(24, seed=0))
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    names = {"URL": serve().url, "MODEL": "judge"}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    monkeypatch.chdir(tmp_path)
    for language, code in blocks(page, "sh", "python"):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            environment = os.environ | {"PATH": path, "URL": names["URL"], "MODEL": "judge"}
            run = subprocess.run(
                ["bash", "-ec", code], env=environment, capture_output=True, text=True
            )
            assert run.returncode == 0, code + run.stdout + run.stderr


@each_page
def test_the_other_examples_use_real_flags_and_parse(page):
    commands = typer.main.get_command(app).commands
    for language, code in blocks(page, "bash", "py"):
        if language == "py":
            ast.parse(code)
            continue
        for name, rest in re.findall(r"\brubricate (\w+)(.*)", code.replace("\\\n", " ")):
            flags = {flag for option in commands[name].params for flag in option.opts}
            used = {word for word in shlex.split(rest, comments=True) if word.startswith("--")}
            assert used <= flags


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_frameworks_page_links_the_tested_files():
    linked = re.findall(r"frameworks/(\w+\.py)\)", (ROOT / "docs" / "frameworks.md").read_text())
    assert set(linked) == {path.name for path in (ROOT / "examples" / "frameworks").glob("*.py")}


def test_every_commands_help_has_an_example():
    for command in typer.main.get_command(app).commands.values():
        assert f"rubricate {command.name}" in command.help
