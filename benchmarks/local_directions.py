"""How often the local judge, and its model alone, tell a statement from its opposite.

    python benchmarks/local_directions.py benchmarks/data/directions.jsonl

A model wrote and labelled those cases, and nothing was tuned on them.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from rubricate import loop
from rubricate.judges import Batch, Claim, Question
from rubricate.judges.local import local_judge

judge, errors = local_judge(), Counter()
cases = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
for case in cases:
    question = Question("yes_no", case["criterion"], (Claim(case["criterion"]),))
    batch = Batch((), case["response"], (question,))
    for name, read in ("judge", judge.answer), ("model", judge.read):
        [answer] = loop.run(read(batch))
        errors[name, case["met"]] += (answer.value >= 0.5) != case["met"]

for name in "judge", "model":
    print(
        f"Of {len(cases)} cases, the {name} accepts {errors[name, False]} false ones, "
        f"and misses {errors[name, True]} true ones."
    )
