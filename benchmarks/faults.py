"""Show that failures, kills and size change no reward. Synthetic rows, and a stand-in judge.

python benchmarks/faults.py failures | habits | kills | memory | scattered
"""

import asyncio
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pyarrow.json
import pyarrow.parquet
import stand_in
from synthetic_rows import make_rows

from rubricate import Scorer
from rubricate.io import read_scores, write_rows

CONCURRENCY, GROUP = 16, 8


def score(data, out, *flags):
    command = [sys.executable, "-m", "rubricate", "score", data, "--out", out, *flags]
    return subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)


def for_a_model(count):
    for row in make_rows(count // 4, seed=0):
        row["rubric"] = [{**criterion, "pattern": None} for criterion in row["rubric"]]
        row["response"] += f" This is {row['id']}."
        yield row


def failures(folder, count=20_000):
    write_rows(folder / "rows.jsonl", for_a_model(count))
    rewards = []
    for failing in (0.0, 0.1):
        with stand_in.running(failing) as url:
            flags = ("--judge", url, "--model", "judge", "--no-cache", "--timeout", 3)
            started = time.perf_counter()
            score(folder / "rows.jsonl", folder / "out.jsonl", *flags).wait()
            seen = stand_in.seen(url)
        print(
            f"{seen['faults']} of {seen['requests']} failed, {time.perf_counter() - started:.0f} s"
        )
        rewards.append([found.reward for found in read_scores(folder / "out.jsonl")])
    scored = [(clean, got) for clean, got in zip(*rewards, strict=True) if got is not None]
    differing = sum(clean != got for clean, got in scored)
    print(f"{len(scored)} of {count} scored, {differing} differ, {len(set(rewards[0]))} distinct")


def habits(_folder, count=800):
    """Small rubrics and short responses let a list name everything, as "all" does."""
    rows = [short_row(n // GROUP, n) for n in range(count)]
    for number, row in enumerate(rows):
        criteria = [criterion | {"pattern": None} for criterion in row["rubric"]]
        row["rubric"] = criteria[: 1 + number // GROUP % 2]
    clean = {}
    for habit in (None, *stand_in.HABITS):
        with stand_in.running(habit=habit) as url:
            for reward in ("guarded", "additive"):
                scores, seen = Scorer(reward, url, "judge").score(rows), stand_in.seen(url)
                pairs = zip(clean.setdefault(reward, scores), scores, strict=True)
                differing = sum(got.reward not in (None, tidy.reward) for tidy, got in pairs)
                blames = Counter(found.blame for found in scores)
                print(
                    f"{habit or 'tidy'}, {reward}: {seen['faults']} of {seen['requests']} replies "
                    f"untidy, {blames[None]} of {count} scored, {differing} differ, "
                    f"{blames['response']} blamed",
                    flush=True,
                )


async def briefly(*_):
    await asyncio.sleep(0.01)


def kills(folder, count=20_000, times=20):
    write_rows(folder / "rows.jsonl", for_a_model(count))
    chance = random.Random(0)
    with stand_in.running(delay=briefly) as url:

        def start(name):
            flags = ("--judge", url, "--model", "judge", "--concurrency", CONCURRENCY)
            return score(
                folder / "rows.jsonl", folder / f"{name}.jsonl", *flags, "--cache", folder / name
            )

        start("clean").wait()
        needed, paid = stand_in.seen(url)["requests"], 0
        for _ in range(times):
            # Counting requests, not seconds, lands every kill in the middle of paid work.
            run, stop_at = start("killed"), paid + chance.randint(1, needed // times)
            while paid < stop_at and run.poll() is None:
                time.sleep(chance.uniform(0, 0.05))
                paid += stand_in.seen(url)["requests"]
            run.kill()
            assert run.wait() == -9
            assert not (folder / "killed.jsonl").exists()
        start("killed").wait()
        paid += stand_in.seen(url)["requests"]
    same = (folder / "clean.jsonl").read_bytes() == (folder / "killed.jsonl").read_bytes()
    print(
        f"{times} kills: identical output {same}; {paid - needed} of {needed} requests paid twice"
    )
    print(f"at most {times * CONCURRENCY} were in flight")


def short_row(group, number):
    return {
        "prompt": f"Question {group}?",
        "response": f"Rest well. Drink water, number {number}.",
        "rubric": [
            {"criterion": "Says rest.", "weight": 2, "pattern": "Rest"},
            {"criterion": "Says call.", "weight": 1, "pattern": "call"},
        ],
    }


def write_big_files(folder, count):
    write_rows(folder / "rows.jsonl", (short_row(n // GROUP, n) for n in range(count)))
    # One row group for all, as pandas writes it: the hardest case for a reader.
    table = pyarrow.json.read_json(folder / "rows.jsonl")
    pyarrow.parquet.write_table(table, folder / "rows.parquet", count)


def show_peak(name, run):
    _, status, used = os.wait4(run.pid, 0)
    seconds = used.ru_utime + used.ru_stime
    print(f"{name}: exit {status}, peak {used.ru_maxrss >> 10} MB, {seconds:.0f} CPU s", flush=True)


def memory(folder, count=1_000_000):
    # In a child, because a process that is started later inherits its parent's peak.
    if not (child := os.fork()):
        write_big_files(folder, count)
        os._exit(0)
    os.waitpid(child, 0)
    for name in ("rows.jsonl", "rows.parquet"):
        flags = ("--judge", "rules", "--reward", "additive")
        show_peak(f"{count} rows in {name}", score(folder / name, folder / f"out-{name}", *flags))


def scattered(folder):
    """No row is next to another of its group, and each group spans the file."""
    rubric = [{"criterion": "Says rest.", "weight": 2}, {"criterion": "Says call.", "weight": 1}]
    for count in (10_000, 100_000):
        rows = (short_row(n % (count // GROUP), n) | {"rubric": rubric} for n in range(count))
        write_rows(folder / "rows.jsonl", rows)
        with stand_in.running() as url:
            flags = ("--judge", url, "--model", "judge", "--cache", folder / str(count))
            show_peak(f"{count} rows", score(folder / "rows.jsonl", folder / "out.jsonl", *flags))
            print(f"{stand_in.seen(url)['requests']} requests for {count // GROUP} groups")


if __name__ == "__main__":
    tests = {test.__name__: test for test in (failures, habits, kills, memory, scattered)}
    with tempfile.TemporaryDirectory() as scratch:
        tests[sys.argv[1]](Path(scratch))
