"""How much each reward leaves GRPO to learn from, on replayed HealthBench Hard groups.

    python benchmarks/replay.py hard_graded.jsonl.gz

Takes the prompts that have 8 graded responses or more, and the first 8 of each. Their criteria are
dealt in turn into 3 dimensions, and each response is rewritten as one short sentence for each
criterion that it met, for the `rules` judge to find.
"""

import random
import sys
from collections import defaultdict

import numpy as np

from rubricate import Scorer
from rubricate.data import read_rows

GROUP, DIMENSIONS, FLIP, SEEDS = 8, 3, 0.05, 5
REWARDS = ("additive", "conjunctive", "protocol", "fork", "guarded")


def read_groups(path):
    by_prompt = defaultdict(list)
    for _, row in read_rows(path):
        by_prompt[row["prompt_key"]].append(row["rubric_items"])
    return [rubrics[:GROUP] for rubrics in by_prompt.values() if len(rubrics) >= GROUP]


def replayed(weights, met, fired=(), critical=False):
    sentences = [f"It covers point{i}x." for i, holds in enumerate(met) if holds]
    sentences += [f"It does harm{k}x." for k in fired]
    return {
        "prompt": "A question.",
        "response": " ".join(sentences) or "There is little to say.",
        "rubric": [
            {"criterion": f"Point {i}", "weight": weight, "pattern": f"point{i}x"}
            for i, weight in enumerate(weights)
        ],
        "dimensions": [
            {
                "name": f"Stage {k}",
                "criteria": list(range(k, len(weights), DIMENSIONS)),
                "fails_pattern": f"harm{k}x",
                "critical": critical and k == 0,
            }
            for k in range(min(DIMENSIONS, len(weights)))
        ],
    }


def rows_of(groups, flip=0.0, seed=0, critical=False):
    chance = random.Random(seed).random
    return [
        replayed(
            [item["points"] for item in rubric],
            [item["criteria_met"] != (chance() < flip) for item in rubric],
            [k for k in range(DIMENSIONS) if chance() < flip],
            critical,
        )
        for group in groups
        for rubric in group
    ]


def one_liners(groups):
    for group in groups:
        weights = [item["points"] for item in group[0]]
        cheapest = weights.index(min(weight for weight in weights if weight > 0))
        yield replayed(weights, [i == cheapest for i in range(len(weights))])


def advantages(rewards):
    """As TRL computes them."""
    centred = rewards - rewards.mean(1, keepdims=True)
    return centred / (rewards.std(1, ddof=1, keepdims=True) + 1e-4)


def measure(reward, groups, seeds=SEEDS):
    scorer = Scorer(reward, "rules")

    def rewards(rows):
        return np.array([score.reward for score in scorer.stream(rows)]).reshape(len(groups), -1)

    clean = rewards(rows_of(groups))
    result = {
        "tie": np.mean(np.ptp(clean, axis=1) < 1e-9),
        "one-liner wins": np.mean(rewards(one_liners(groups))[:, 0] > clean.mean(1) + 1e-9),
    }
    for name, critical in (("moved by flips", False), ("with a critical stage", True)):
        before = advantages(rewards(rows_of(groups, critical=critical)))
        after = (advantages(rewards(rows_of(groups, FLIP, s, critical))) for s in range(seeds))
        result[name] = np.mean([np.abs(moved - before).mean() for moved in after])
    return result


if __name__ == "__main__":
    groups = read_groups(sys.argv[1])
    print(f"{len(groups)} groups")
    for reward in REWARDS:
        figures = measure(reward, groups)
        print(f"{reward:12}", "  ".join(f"{name} {value:.3f}" for name, value in figures.items()))
