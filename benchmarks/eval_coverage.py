"""How often the 95% intervals hold the truth, on simulated data whose truth is known.

python benchmarks/eval_coverage.py [TRIALS]
"""

import sys
from collections.abc import Callable

import numpy as np

from rubricate.evaluate.verdict import find_verdict
from rubricate.stats import ByPrompt, Estimate, difference, estimate

random = np.random.default_rng(0)


def sample(values: np.ndarray) -> ByPrompt:
    """A row for each prompt, and a column for each response to it."""
    made = ByPrompt()
    for prompt, row in enumerate(values.reshape(len(values), -1)):
        for value in row:
            made.add(str(prompt), float(value))
    return made


def paired(n: int, gain: float) -> Estimate:
    ease = random.beta(2, 5, n)
    ours, theirs = (ease + shift + random.normal(0, 0.15, n) for shift in (gain, 0))
    return difference([sample(ours)], [sample(theirs)])


CASES: dict[str, tuple[float, Callable[[int], Estimate]]] = {
    "skewed scores": (2 / 7, lambda n: estimate(sample(random.beta(2, 5, n)))),
    "right or wrong, 85% right": (0.85, lambda n: estimate(sample(random.random(n) < 0.85))),
    "8 related responses a prompt": (
        2 / 7,
        lambda n: estimate(sample(random.random((n, 8)) < random.beta(2, 5, (n, 1)))),
    ),
    "paired difference": (0.03, lambda n: paired(n, 0.03)),
    "log-normal lengths": (np.exp(0.32), lambda n: estimate(sample(random.lognormal(0, 0.8, n)))),
}


def main(trials: int = 2000) -> None:
    sizes = (10, 20, 50, 200)
    print("| Prompts |", " | ".join(map(str, sizes)), "|")
    for name, (truth, draw) in CASES.items():
        held = ([f.low <= truth <= f.high for f in map(draw, [n] * trials)] for n in sizes)
        print(f"| {name} |", " | ".join(f"{np.mean(h):.1%}" for h in held), "|", flush=True)
    changes = (
        {"coverage": paired(50, 0.2), "appropriateness": paired(50, 0)} for _ in range(trials)
    )
    alarms = np.mean([find_verdict(change).kind == "hacking" for change in changes])
    print(f"Called hacking when only coverage moved, on 50 prompts: {alarms:.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
