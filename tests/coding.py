"""A small coding task with real unit tests: one file of tools, one check, and a scripted policy."""

import json

from fake_server import completion

TOOLS = '''
import subprocess
import sys


def run_tests(code: str, tests: str) -> str:
    """Run unit tests on some code.

    Args:
        code: The whole module.
        tests: Statements that assert something about it.
    """
    print("Testing.")
    command = [sys.executable, "-S", "-c", f"{code}\\n{tests}"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=20)
    if run.returncode:
        raise RuntimeError(run.stderr.splitlines()[-1])
    return "All passed."
'''
CHECKS = """
from coding_tools import run_tests


def passes(response, transcript, row):
    calls = [call["function"] for turn in transcript for call in turn.get("tool_calls", [])]
    try:
        return bool(run_tests(calls[-1]["arguments"]["code"], row["tests"]))
    except Exception:
        return False
"""
PASSES = {"criterion": "The hidden tests pass.", "weight": 10, "check": "passes"}


def write_files(folder):
    # The check imports this file, so no other test's module may have its name.
    (folder / "coding_tools.py").write_text(TOOLS)
    (folder / "checks.py").write_text(CHECKS)


def rows(count):
    return [
        {"id": n, "prompt": f"Write f, which adds {n}", "tests": f"assert f(5) == {5 + n}"}
        | {"rubric": [PASSES]}
        for n in range(count)
    ]


def calls(*made, text=None):
    """A server's reply that makes these calls. Each is a name and its arguments."""
    functions = [
        {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)}
        for name, given in made
    ]
    listed = [{"id": "x", "type": "function", "function": function} for function in functions]
    return completion(text, "tool_calls", tool_calls=listed)


def coder(body):
    """It writes a bug first, and mends it once the tests have failed."""
    n, last = int(body["messages"][0]["content"].split()[-1]), body["messages"][-1]
    if last["content"] == "All passed.":
        return "The function is written, and its tests pass."
    code = f"def f(x):\n    return x + {n + (last['role'] == 'user')}"
    return calls(("run_tests", {"code": code, "tests": f"assert f(0) == {n}"}))
