"""Time `score`, `compile` and `audit` at a usual size and at ten times that, against a stand-in
judge that answers at once, on HealthBench Hard rows.

    python benchmarks/commands.py hard_graded.jsonl.gz
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import stand_in
from peers import GROUP, draw_rows

from rubricate.data import write_rows

# Each command with its usual number of prompts, and how many responses each has.
RUNS = [
    (["score", "--reward", "additive"], 64, 8),
    (["score", "--reward", "guarded"], 64, 8),
    (["score", "--reward", "fork"], 64, 8),
    (["compile", "--judge", "rules"], 1000, 1),
    (["compile"], 1000, 1),
    (["audit"], 20, 1),
]


def rows_of(pool, prompts, responses):
    for number in range(prompts):
        start = number * GROUP % len(pool)
        for row in pool[start : start + responses]:
            # The pool is smaller than the larger runs, and a copy would be answered from the cache.
            yield row | {"prompt": [{"role": "system", "content": f"{number}."}, *row["prompt"]]}


def timed(arguments):
    started = time.perf_counter()
    command = [sys.executable, "-m", "rubricate", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, arguments[0] == "audit"), arguments
    return f"{time.perf_counter() - started:5.1f} s {used.ru_maxrss >> 10:4} MB"


if __name__ == "__main__":
    pool = draw_rows(sys.argv[1], 200, seed=2)
    with stand_in.running() as url:
        for command, prompts, responses in RUNS:
            figures = []
            for scale in (1, 10):
                with tempfile.TemporaryDirectory() as scratch:
                    data, out = Path(scratch, "rows.jsonl"), Path(scratch, "out.json")
                    write_rows(data, rows_of(pool, prompts * scale, responses))
                    judge = [] if "--judge" in command else ["--judge", f"{url}#judge"]
                    took = timed([*command, data, *judge, "--out", out, "--cache", scratch])
                figures.append(f"{prompts * scale * responses:6} rows {took}")
            print(f"{' '.join(command):24}", *figures, sep="   ", flush=True)
