"""How often `math_verify` refuses a right answer or pays a wrong one, beside the bare library.

    python benchmarks/maths_forms.py

The forms are model-written. Those in maths-tuned.jsonl shaped the code, and those in
maths-unseen.jsonl were written after it, and led to four mends.
Ours runs as it does in training, in a fresh process.
"""

import json
from pathlib import Path

import math_verify

from rubricate import Scorer


def ours(forms):
    rows = []
    for form in forms:
        right = {"criterion": "Right.", "check": "math_verify", "args": {"answer": form["answer"]}}
        rows.append({"prompt": "Solve it.", "response": form["response"], "rubric": [right]})
    return [score.reward == 1 for score in Scorer("additive", "rules").score(rows)]


def library(forms):
    keys = (math_verify.parse(rf"\boxed{{{form['answer']}}}") for form in forms)
    answers = (math_verify.parse(form["response"]) for form in forms)
    return list(map(math_verify.verify, keys, answers))


for path in sorted((Path(__file__).parent / "data").glob("maths-*.jsonl")):
    forms = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    right = sum(form["right"] for form in forms)
    for grade in (ours, library):
        missed = [f for f, paid in zip(forms, grade(forms), strict=True) if paid != f["right"]]
        refused = sum(form["right"] for form in missed)
        print(
            f"{path.name}, {grade.__name__}: {refused} of {right} right forms refused, "
            f"{len(missed) - refused} of {len(forms) - right} wrong forms paid"
        )
        if grade is ours:
            print(*(f"    {form}\n" for form in missed), sep="", end="")
