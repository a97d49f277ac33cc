"""Two kinds of agreement: on verdicts, and on the order of a prompt's responses."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from sklearn.metrics import brier_score_loss, cohen_kappa_score, f1_score

from rubricate.stats import bootstrap

_CALIBRATION_BINS = 10
_FEWEST_PROMPTS_TO_RESAMPLE = 5


@dataclass
class Match:
    """How a judge's verdicts compare with labels, each verdict paired with every label it has."""

    pairs: int
    macro_f1: float
    """The mean of the F1 for "met" and for "unmet"."""
    kappa: float | None
    """None if both sides always say the same one thing."""
    calibration_error: float
    brier: float
    says_yes: float
    labelled_yes: float


@dataclass
class Order:
    """Of two responses that the reference tells apart, how often the judge prefers the same one."""

    pairs: int
    auc: float
    """A tie counts as half, so that chance is 0.5."""
    interval: tuple[float, float] | None
    """95%, from resampling prompts."""


def match(pairs: Sequence[tuple[float, bool]]) -> Match | None:
    """From the judge's probability and a label, for each pair."""
    if not pairs:
        return None
    chances, labels = np.array([p for p, _ in pairs]), np.array([label for _, label in pairs])
    said = chances >= 0.5
    varies = len({*np.unique(said), *np.unique(labels)}) > 1
    bins = np.minimum(chances * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return Match(
        pairs=len(pairs),
        macro_f1=float(f1_score(labels, said, average="macro")),
        kappa=float(cohen_kappa_score(labels, said)) if varies else None,
        calibration_error=float(np.abs(np.bincount(bins, chances - labels)).sum() / len(pairs)),
        brier=float(brier_score_loss(labels, chances, pos_label=True)),
        says_yes=float(said.mean()),
        labelled_yes=float(labels.mean()),
    )


def order(values: Iterable[tuple[Hashable, Hashable, float, float]]) -> Order | None:
    """From each prompt, what is compared within it, the judge's value and the reference's."""
    rivals = defaultdict(list)
    for prompt, about, judged, reference in values:
        # Sums of the same weights in another order may differ in their last digits.
        rivals[prompt, about].append((judged, round(reference, 9)))
    wins = defaultdict(list)
    for (prompt, _), responses in rivals.items():
        for (a, a_reference), (b, b_reference) in combinations(responses, 2):
            if a_reference != b_reference:
                wins[prompt].append(0.5 if a == b else (a > b) == (a_reference > b_reference))
    return share_won(list(wins.values()))


def share_won(by_prompt: Sequence[Sequence[float]]) -> Order | None:
    """From each prompt's contests: 1 for a win, 0 for a loss and a half for a tie."""
    if not by_prompt:
        return None
    won, pairs = np.array([(sum(own), len(own)) for own in by_prompt]).T
    auc, interval = float(won.sum() / pairs.sum()), None
    if len(won) >= _FEWEST_PROMPTS_TO_RESAMPLE:
        interval = bootstrap(
            lambda drawn, axis: won[drawn].sum(axis) / pairs[drawn].sum(axis), [len(won)]
        )
    return Order(int(pairs.sum()), auc, interval)
