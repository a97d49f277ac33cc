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

from rubricate import Scorer, formulas
from rubricate.io import read_rows

GROUP, DIMENSIONS, FLIP, SEEDS = 8, 3, 0.05, 5
REWARDS = ("additive", "protocol", "fork", "guarded")


def read_groups(path):
    by_prompt = defaultdict(list)
    for _, row in read_rows(path):
        by_prompt[row["prompt_key"]].append(row["rubric_items"])
    return [rubrics[:GROUP] for rubrics in by_prompt.values() if len(rubrics) >= GROUP]


def replayed(weights, met, fired=()):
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
            }
            for k in range(min(DIMENSIONS, len(weights)))
        ],
    }


def rows_of(groups, flip=0.0, seed=0):
    chance = random.Random(seed).random
    return [
        replayed(
            [item["points"] for item in rubric],
            [item["criteria_met"] != (chance() < flip) for item in rubric],
            [k for k in range(DIMENSIONS) if chance() < flip],
        )
        for group in groups
        for rubric in group
    ]


def one_liners(groups):
    for group in groups:
        weights = [item["points"] for item in group[0]]
        cheapest = weights.index(min(weight for weight in weights if weight > 0))
        yield replayed(weights, [i == cheapest for i in range(len(weights))])


def centred(rewards):
    return rewards - rewards.mean(1, keepdims=True)


def scaled(rewards):
    """Advantages as TRL computes them by default."""
    return centred(rewards) / (rewards.std(1, ddof=1, keepdims=True) + 1e-4)


def movement(clean, noisy):
    """How far the advantages of several noisy runs lie from the clean ones, on average."""
    before = scaled(clean)
    moved = np.mean([np.abs(scaled(run) - before).mean() for run in noisy])
    return {
        "scaled": moved,
        "relative": moved / np.abs(before).mean(),
        "unscaled": np.mean([np.abs(centred(run) - centred(clean)).mean() for run in noisy]),
    }


def measure(reward, groups):
    scorer = Scorer(reward, "rules")

    def rewards(rows):
        return np.array([score.reward for score in scorer.stream(rows)]).reshape(len(groups), -1)

    clean = rewards(rows_of(groups))
    return {
        "tie": np.mean(np.ptp(clean, axis=1) < 1e-9),
        "one-liner wins": np.mean(rewards(one_liners(groups))[:, 0] > clean.mean(1) + 1e-9),
        **movement(clean, [rewards(rows_of(groups, FLIP, seed)) for seed in range(SEEDS)]),
    }


def with_dimension_verdicts_flipped(groups):
    """A model judge gives `protocol` a verdict on each dimension, not on each criterion."""
    scores = Scorer("protocol", "rules").score(rows_of(groups))

    def rewards(flip, seed):
        chance, values = random.Random(seed).random, []
        for score in scores:
            stages = [d.criteria for d in score.dimensions]
            weights = formulas.dimension_weights([v.weight for v in score.verdicts], stages)
            held = [d.value != (chance() < flip) and chance() >= flip for d in score.dimensions]
            values.append(formulas.weighted_mean(weights, held))
        return np.reshape(values, (len(groups), -1))

    return movement(rewards(0, 0), [rewards(FLIP, seed) for seed in range(SEEDS)])


def show(name, figures):
    print(f"{name:30}", "  ".join(f"{key} {value:.3f}" for key, value in figures.items()))


if __name__ == "__main__":
    groups = read_groups(sys.argv[1])
    print(f"{len(groups)} groups")
    for reward in REWARDS:
        show(reward, measure(reward, groups))
    show("protocol, by dimension verdict", with_dimension_verdicts_flipped(groups))
