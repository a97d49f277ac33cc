"""Time whole commands at a usual size and at ten times that, against a stand-in judge that answers
at once, on HealthBench Hard rows. The times are CPU seconds, the start of Python included.

    python benchmarks/commands.py hard_graded.jsonl.gz [WORD ...]

With words, only the runs that have one of them in their name.
"""

import json
import os
import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import stand_in
from peers import GROUP, draw_rows

from rubricate.io import write_rows

# Each command with its usual number of prompts, and how many responses each has.
RUNS = [
    ("score ROWS --reward additive JUDGE --out out.jsonl", 64, 8),
    ("score ROWS --reward guarded JUDGE --out out.jsonl", 64, 8),
    ("diagnose SCORES --json", 64, 8),
    ("export SCORES --for dpo --out out.jsonl", 64, 8),
    ("score ROWS --reward fork JUDGE --out out.jsonl", 64, 8),
    ("score ROWS --dry-run JUDGE", 64, 8),
    ("score TURNS JUDGE --out out.jsonl", 8, 8),
    ("score LONGER JUDGE --out out.jsonl", 8, 8),
    ("generate PROMPTS JUDGE --out out.jsonl", 200, 4),
    ("compile ROWS --judge rules --out out.jsonl", 500, 1),
    ("compile ROWS JUDGE --out out.jsonl", 500, 1),
    ("audit ROWS JUDGE --out out.json", 20, 1),
]


def rows_of(pool, prompts, responses):
    for number in range(prompts):
        start = number * GROUP % len(pool)
        for row in pool[start : start + responses]:
            # The pool is smaller than the larger runs, and a copy would be answered from the cache.
            yield row | {"prompt": [{"role": "system", "content": f"{number}."}, *row["prompt"]]}


def as_agent(row, turns):
    """With so many turns of the policy: each a line of its response, a call and its result."""
    lines, messages = [line for line in row["response"].splitlines() if line.strip()], []
    for turn, line in zip(range(turns - 1), cycle(lines)):
        function = {"name": "search", "arguments": json.dumps({"query": line[:40], "page": turn})}
        call = {"id": str(turn), "type": "function", "function": function}
        messages.append({"role": "assistant", "content": line[:100], "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": str(turn), "content": line[:200]})
    return row | {"response": [*messages, {"role": "assistant", "content": row["response"]}]}


def data_for(kind, pool, prompts, responses, scale):
    """TURNS are transcripts of 100 turns. Of LONGER, it is the turns that grow and not the rows."""
    if kind == "LONGER":
        return (as_agent(row, 100 * scale) for row in rows_of(pool, prompts, responses))
    rows = rows_of(pool, prompts * scale, responses)
    if kind == "PROMPTS":
        return ({"prompt": row["prompt"], "response": row["response"]} for row in rows)
    return (as_agent(row, 100) for row in rows) if kind == "TURNS" else rows


def timed(command, url, folder):
    command = command.replace("JUDGE", f"--judge {url}#judge --cache .")
    process = subprocess.Popen(
        [sys.executable, "-m", "rubricate", *command.split()],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, used = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, command.startswith("audit")), command
    return f"{used.ru_utime + used.ru_stime:5.1f} s {used.ru_maxrss >> 10:4} MB"


if __name__ == "__main__":
    pool, words = draw_rows(sys.argv[1], 200, seed=2), sys.argv[2:]
    with stand_in.running() as url, tempfile.TemporaryDirectory() as kept:
        for command, prompts, responses in RUNS:
            if words and not any(word in command for word in words):
                continue
            kind, figures = command.split()[1], []
            for scale in (1, 10):
                with tempfile.TemporaryDirectory() as folder:
                    rows, scores = Path(folder, "rows.jsonl"), Path(kept, f"{scale}.jsonl")
                    write_rows(rows, data_for(kind, pool, prompts, responses, scale))
                    if kind == "SCORES" and not scores.exists():
                        timed(f"score {rows} JUDGE --out {scores}", url, folder)
                    data = scores if kind == "SCORES" else rows
                    figures.append(timed(command.replace(kind, str(data)), url, folder))
            print(f"{command:52} {prompts * responses:5} rows", *figures, sep="   ", flush=True)
