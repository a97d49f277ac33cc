"""CPU seconds for the demo's scoring, on one thread, as on a machine without bfloat16.

    python benchmarks/local_guarded.py examples/examples.jsonl

To compare with another version, run it at the same time with that one's `src` as PYTHONPATH.
"""

import json
import sys
from pathlib import Path
from time import process_time

import torch

from rubricate import Scorer
from rubricate.judges.local import checkpoint

torch.set_num_threads(1)
checkpoint.placement = lambda: ("cpu", torch.float32)
rows = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
scorer = Scorer("guarded", "local")
scorer.score([{"prompt": "Hi.", "response": "Hi.", "rubric": [{"criterion": "Hi.", "weight": 1}]}])

started, before = process_time(), scorer.usage
scorer.score(rows)
tokens = (scorer.usage - before).input_tokens
print(
    f"{process_time() - started:.1f} CPU seconds for {tokens:,} tokens, after {started:.1f} to load"
)
