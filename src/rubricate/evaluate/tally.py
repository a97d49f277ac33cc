"""A model's values, kept by prompt until they are paired or averaged."""

from rubricate.evaluate.result import Metrics
from rubricate.evaluate.statistics import ByPrompt, estimate

Tally = dict[str, list[ByPrompt]]
"""For each metric, its sample: one for a benchmark, several for an average of benchmarks."""


def estimates(tally: Tally, *, clip_all: bool = False) -> Metrics:
    """As in HealthBench, a score can be below zero for a response but not for a benchmark."""
    return {
        name: estimate(*samples, clip=clip_all or name == "score")
        for name, samples in tally.items()
        if all(samples)
    }
