"""Without training: what each reward pays, on average, for adding a cheap point to a good answer.

python benchmarks/reversal/marginals.py [REWARD]...
"""

import sys
from pathlib import Path
from random import Random
from statistics import fmean

from task import Task

import rubricate


def main(rewards: list[str]) -> None:
    task, random = Task.read(Path(__file__).with_name("task.yaml")), Random(0)
    cases = task.split()[0]
    rows = [task.row(case, random) for case in cases]
    good = [
        " ".join([task.decision(case.risk), *(p.text for p in task.topics[case.topic].points)])
        for case in cases
    ]

    def mean(reward: str, added: str) -> float:
        answers = [row | {"response": text + added} for row, text in zip(rows, good, strict=True)]
        return fmean(score.reward for score in rubricate.Scorer(reward, "rules").score(answers))

    print("Asked for by:", *(f"{point.asked:.0%} ({point.kind})" for point in task.anywhere))
    for reward in rewards:
        base = mean(reward, "")
        print(reward, *(f"{mean(reward, f' {p.text}') / base - 1:+.1%}" for p in task.anywhere))


if __name__ == "__main__":
    main(sys.argv[1:] or ["additive", "protocol", "fork", "guarded"])
