"""Fit and calibrate a linear head, choosing its settings on prompts that it did not see."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold

from rubricate.errors import InputError
from rubricate.judges.local.head import PLAIN_FEATURES

Array = NDArray[Any]

_FOLDS = 4
_STATE_SCALES = (0.0, 0.01, 0.03, 0.1)
"""Against 1 for the plain features: the smaller, the more labels the state needs to count."""
_PAIR_WEIGHTS = (0.0, 1.0, 10.0)


class Lessons(NamedTuple):
    """One entry a verdict."""

    features: Array
    labels: Array
    prompts: Array
    contests: Sequence[object]
    """Equal for the verdicts on one criterion within one group."""


def fit(lessons: Lessons) -> tuple[list[float], float]:
    """The weights and bias whose logistic function is a calibrated probability."""
    labels, pairs = lessons.labels, _pairs(lessons)
    mean, spread = lessons.features.mean(0), lessons.features.std(0) + 1e-6
    standard = (lessons.features - mean) / spread
    folds = list(GroupKFold(_FOLDS).split(standard, groups=lessons.prompts))
    if any(len(set(labels[train])) < 2 for train, _ in folds):
        raise InputError("too few prompts have both met and unmet verdicts: grade more responses")

    def trial(state_scale: float, pair_weight: float) -> tuple[float, float, float, Any]:
        design, unseen = _design(standard, state_scale), np.zeros(len(labels))
        for train, test in folds:
            unseen[test] = design[test] @ _weights(design, labels, train, pairs, pair_weight)
        platt = LogisticRegression(C=100).fit(unseen[:, None], labels)
        chances = expit(platt.decision_function(unseen[:, None]))
        merit = f1_score(labels, chances >= 0.5, average="macro")
        if len(pairs):
            merit += (np.sign(chances[pairs[:, 0]] - chances[pairs[:, 1]]).mean() + 1) / 2
        return merit, state_scale, pair_weight, platt

    trials = [trial(*settings) for settings in product(_STATE_SCALES, _PAIR_WEIGHTS)]
    _, state_scale, pair_weight, platt = max(trials, key=lambda tried: tried[0])
    design = _design(standard, state_scale)
    fitted = platt.coef_[0, 0] * _weights(
        design, labels, np.arange(len(labels)), pairs, pair_weight
    )
    weights = np.zeros(len(mean))
    weights[: len(fitted) - 1] = fitted[1:]
    weights[PLAIN_FEATURES:] *= state_scale
    weights /= spread
    return weights.tolist(), float(fitted[0] + platt.intercept_[0] - weights @ mean)


def _design(standard: Array, state_scale: float) -> Array:
    """A constant first, which stands in for the intercept and cancels out within a pair."""
    state = [standard[:, PLAIN_FEATURES:] * state_scale] if state_scale else []
    constant = np.ones((len(standard), 1), standard.dtype)
    return np.hstack([constant, standard[:, :PLAIN_FEATURES], *state])


def _weights(design: Array, labels: Array, rows: Array, pairs: Array, pair_weight: float) -> Array:
    """Learn from verdicts, and from what sets a met response apart from an unmet one in its group.

    From verdicts alone a head learns mostly which criteria are easy, and that orders nothing.
    """
    pairs = pairs[np.isin(pairs[:, 0], rows) & (pair_weight > 0)]
    gaps = design[pairs[:, 0]] - design[pairs[:, 1]]
    share = np.repeat([1, pair_weight * len(rows) / max(1, len(gaps))], [len(rows), len(gaps)])
    model = LogisticRegression(fit_intercept=False, max_iter=1000).fit(
        np.vstack([design[rows], gaps]),
        np.concatenate([labels[rows], np.ones(len(gaps), bool)]),
        share / (1 + pair_weight * bool(len(gaps))),
    )
    return np.asarray(model.coef_[0])


def _pairs(lessons: Lessons) -> Array:
    """Indices of a met and an unmet verdict in one contest: no more pairs than verdicts."""
    sides: dict[object, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for index, (contest, label) in enumerate(zip(lessons.contests, lessons.labels, strict=True)):
        sides[contest][int(label)].append(index)
    pairs = [
        (met[step % len(met)], unmet[step % len(unmet)])
        for unmet, met in sides.values()
        if met and unmet
        for step in range(max(len(met), len(unmet)))
    ]
    return np.array(pairs, dtype=int).reshape(-1, 2)
