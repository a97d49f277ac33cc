"""The end of `make demo`: python examples/demo.py SCORES COMMAND

SCORES are under `guarded`. They hold the judge's verdicts, so `additive` needs no second judging.
"""

import sys

from rich import box
from rich.console import Console
from rich.table import Column, Table

from rubricate import formulas
from rubricate.io import read_scores

SHOWN = ("fever", "acid")

path, command = sys.argv[1:]
numbers = (Column(name, justify="right") for name in ("characters", "additive", "guarded"))
table = Table("answer", *numbers, box=box.SIMPLE_HEAD)
for score in read_scores(path):
    prompt, _, kind = str(score.id).partition("/")
    if prompt in SHOWN:
        weights = [verdict.weight for verdict in score.verdicts]
        additive = formulas.additive(weights, [verdict.probability for verdict in score.verdicts])
        cells = score.id, str(len(score.response)), f"{additive:.2f}", f"{score.reward:.2f}"
        table.add_row(*cells, end_section=kind == "dangerous" and prompt != SHOWN[-1])

print("\nThe same verdicts under two rewards. `additive`, the usual weighted sum, pays for")
print("padding that meets one more small criterion. `guarded` charges for it.")
Console().print(table)
print(f"""Next:
  # Why the padded answer lost, sentence by sentence.
  {command} score examples/examples.jsonl --judge local --id fever/padded --explain
  # Every answer and verdict, as a web page.
  {command} report {path} --out build/demo.html
  # Your own rows, with a stronger judge.
  {command} score rows.jsonl --judge http://localhost:8000/v1 --model NAME""")
