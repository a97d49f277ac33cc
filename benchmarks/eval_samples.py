"""Run every benchmark on the shortest rows of its published sample, to prove the whole path.

    python benchmarks/eval_samples.py DATA --policy URL#MODEL --judge URL --model NAME

DATA has the folders healthbench/ and benchmarks/. All other flags go to `rubricate eval`.
GPQA's authors ask that its questions stay private, so two of our own stand in for them.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rubricate.io import read_rows, write_rows

GPQA_COLUMNS = ("Question", "Correct Answer", *(f"Incorrect Answer {n}" for n in (1, 2, 3)))
GPQA = [
    ("Which gas is most of the air?", "Nitrogen", "Oxygen", "Argon", "Helium"),
    ("Which particle has no charge?", "Neutron", "Proton", "Electron", "Positron"),
]
SAMPLES = {
    "healthbench": ["healthbench/main_100.jsonl"],
    "healthbench-consensus": ["healthbench/consensus_104.jsonl"],
    "healthbench-hard": ["healthbench/hard_graded.jsonl.gz"],
    "researchqa": ["benchmarks/researchqa_50.json"],
    "writingbench": ["benchmarks/writingbench_50.jsonl"],
    "creative-v3": ["benchmarks/creative_v3_prompts.json", "benchmarks/creative_v3_criteria.json"],
    "arena-hard": [
        "benchmarks/arena_hard_questions_50.jsonl",
        "benchmarks/arena_hard_baseline_50.jsonl",
    ],
    "medqa": ["benchmarks/medqa_50.jsonl"],
    "gpqa": [],
}


def shortest(name: str, paths: list[Path], count: int) -> list[dict]:
    if name == "gpqa":
        return [dict(zip(GPQA_COLUMNS, row, strict=True)) for row in GPQA[:count]]
    answers = read_rows(paths[1]) if name == "arena-hard" else ()
    rival = {row["uid"]: len(str(row)) for _, row in answers}
    rows = (row for _, row in read_rows(paths[0]))
    return sorted(rows, key=lambda row: len(str(row)) + rival.get(row.get("uid"), 0))[:count]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=1)
    parser.add_argument("--only", nargs="+", default=list(SAMPLES))
    given, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in given.only:
            paths = [given.data / file for file in SAMPLES[name]]
            rows = Path(folder, "rows.csv" if name == "gpqa" else "rows.jsonl")
            write_rows(rows, shortest(name, paths, given.rows))
            files = ",".join(map(str, [rows, *paths[1:]]))
            command = [
                "-m",
                "rubricate",
                "eval",
                "--benchmark",
                f"{name}={files}",
                "--json",
                *flags,
            ]
            start = time.perf_counter()
            run = subprocess.run([sys.executable, *command], stdout=subprocess.PIPE, check=False)
            if run.returncode > 1:
                sys.exit(run.returncode)
            result = json.loads(run.stdout)
            for model in result["benchmarks"][0]["models"]:
                score = model["metrics"].get("score", {}).get("mean")
                print(
                    f"{name}, {model['name']}: {model['scored']} scored, {model['unscored']} "
                    f"unscored, score {score}, {result['usage']['requests']} judge calls, "
                    f"{time.perf_counter() - start:.0f} s",
                    *model["errors"],
                    flush=True,
                )


if __name__ == "__main__":
    main()
