"""Time `eval`, `report` and the opening of the page, at a usual size and at ten times that.

    python benchmarks/report_speed.py [PROMPTS ...]

Two models answer each prompt in about 3,000 characters, under 12 tagged criteria and the `rules`
judge, so all of the time is rubricate's own. It needs playwright, and chromium on the PATH.
"""

import os
import random
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from report_screenshot import browser_tab

from rubricate.io import write_rows

draw = random.Random(0)
WORDS = ["".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 9))) for _ in range(3000)]


def sentence() -> str:
    return " ".join(draw.choices(WORDS, k=12)).capitalize() + "."


def row(number: int) -> dict:
    rubric = [
        {"criterion": sentence(), "weight": draw.choice([-4, 2, 5, 9]), "pattern": f"point{i}x"}
        | {"tags": [f"axis:{i % 5}", "level:cluster" if i > 9 else "level:example"]}
        for i in range(12)
    ]
    return {"id": number, "prompt": sentence(), "rubric": rubric, "tags": [f"theme:{number % 30}"]}


def response(number: int) -> dict:
    points = [f"Mind point{i}x here." for i in range(12) if draw.random() < 0.5]
    sentences = points + [sentence() for _ in range(37)]
    return {"id": number, "response": " ".join(draw.sample(sentences, len(sentences)))}


def timed(folder: Path, *arguments: str) -> str:
    start = time.perf_counter()
    command = [sys.executable, "-m", "rubricate", *arguments]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{arguments[0]} failed"
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return f"{seconds:.1f} s ({cpu:.1f} of CPU), {usage.ru_maxrss / 1024:,.0f} MB"


def measure(folder: Path, prompts: int) -> None:
    write_rows(folder / "rows.jsonl", map(row, range(prompts)))
    for model in ("a", "b"):
        write_rows(folder / f"{model}.jsonl", map(response, range(prompts)))
    models = ("--responses", "a.jsonl", "--responses", "b.jsonl")
    flags = ("--judge", "rules", "--out", "eval.json")
    print(
        f"{2 * prompts:,} responses\n  eval: {timed(folder, 'eval', 'rows.jsonl', *models, *flags)}"
    )
    print(f"  report: {timed(folder, 'report', 'eval.json')}")
    page = folder / "report.html"
    with browser_tab() as tab:
        start = time.perf_counter()
        tab.goto(page.as_uri(), timeout=120_000)
        tab.locator(".response .unit").first.wait_for()
        opened = time.perf_counter() - start
    print(f"  page: {page.stat().st_size / 2**20:.0f} MB, opens in {opened:.2f} s", flush=True)


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or (500, 2500, 5000)):
        with tempfile.TemporaryDirectory() as temporary:
            measure(Path(temporary), size)
