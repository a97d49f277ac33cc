"""Time `diagnose` on a training folder.

    python benchmarks/diagnose_speed.py [ROLLOUTS ...]

The rollouts are `guarded` scores of 1,500 characters, in groups of 8, with 12 tagged criteria.
Ten of those are new for every prompt, which takes the most memory. A million need 9 GB of disk.
"""

import random
import sys
import tempfile
from pathlib import Path

import orjson
from report_speed import sentence, timed

from rubricate import Scorer
from rubricate.io import score_json

GROUPS, GROUP = 125, 8
draw = random.Random(0)


def batch() -> bytes:
    """One step's rollouts, with STEP wherever its number goes."""
    shared, rows = [sentence(), sentence()], []
    for group in range(GROUPS):
        texts = [*shared, *(f"{sentence()} STEP" for _ in range(10))]
        rubric = [
            {"criterion": text, "weight": -4 if i == 11 else 5, "pattern": f"point{i}x"}
            | {"tags": [f"axis:{i % 5}"]}
            for i, text in enumerate(texts)
        ]
        for _ in range(GROUP):
            said = [f"Mind point{i}x here." for i in range(12) if draw.random() < 0.5]
            response = " ".join(said + [sentence() for _ in range(18)])
            rows.append({"prompt": f"{group} STEP", "rubric": rubric, "response": response})
    scores = Scorer("guarded", "rules").score(rows)
    return b"".join(orjson.dumps(score_json(score)) + b"\n" for score in scores)


if __name__ == "__main__":
    template = batch()
    for size in map(int, sys.argv[1:] or (100_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as folder:
            for step in range(size // (GROUPS * GROUP)):
                written = template.replace(b"STEP", b"%04d" % step)
                Path(folder, f"step-{step:06}.jsonl").write_bytes(written)
            gigabytes = len(template) * size / (GROUPS * GROUP) / 1e9
            taken = timed(Path(folder), "diagnose", ".", "--json")
            print(f"{size:,} rollouts, {gigabytes:.1f} GB: {taken}", flush=True)
