"""The win rate that is left when length and Markdown are equal: a Bradley–Terry regression."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rubricate.evaluate.items import ItemResult
from rubricate.evaluate.result import Estimate

FEWEST_PROMPTS = 30
RESAMPLES = 200
_RIDGE = 0.1
"""Keeps the fit finite when style explains every verdict."""
_MARKDOWN = tuple(
    re.compile(pattern, re.MULTILINE)
    for pattern in (r"^#{1,6}\s", r"^[ \t]*(?:[-*+]|\d+\.)\s", r"\*\*[^*\n]+\*\*|__[^_\n]+__")
)

Array = NDArray[np.float64]


def style_controlled(outcomes: Sequence[ItemResult]) -> Estimate | None:
    """Of outcomes under the pairwise protocol. None if they are too few to fit."""
    from scipy import stats

    scored = [outcome for outcome in outcomes if outcome.scored]
    if len(scored) < FEWEST_PROMPTS:
        return None
    gaps = np.array([_gap(outcome.score.response, outcome.item.rival) for outcome in scored])
    # Scaled but not centred, so that the intercept is the advantage at no gap.
    spread = np.sqrt((gaps**2).mean(axis=0))
    features = np.column_stack([np.ones(len(scored)), gaps / np.where(spread, spread, 1)])
    shares = np.array([outcome.metrics["score"] for outcome in scored])
    weights = np.array([outcome.weights["score"] for outcome in scored])

    def rate(rows: NDArray[np.intp]) -> float:
        return _win_rate(features[rows], shares[rows], weights[rows])

    rows = np.arange(len(scored))
    low, high = stats.bootstrap(
        [rows], rate, n_resamples=RESAMPLES, method="percentile", rng=np.random.default_rng(0)
    ).confidence_interval
    return Estimate(mean=rate(rows), low=low, high=high, n=len(scored))


def _gap(ours: str, theirs: str) -> Array:
    """In length, and in headings, list items and bold for each token of about four characters."""
    a, b = (
        np.array([tokens, *(len(pattern.findall(text)) / tokens for pattern in _MARKDOWN)])
        for text in (ours, theirs)
        for tokens in [1 + len(text) / 4]
    )
    gap: Array = (a - b) / (a + b + [0, 1, 1, 1])
    return gap


def _win_rate(features: Array, shares: Array, weights: Array) -> float:
    from scipy import optimize, special

    def loss(coefficients: Array) -> tuple[float, Array]:
        logits, slopes = features @ coefficients, np.r_[0, coefficients[1:]]
        value = weights @ (np.logaddexp(0, logits) - shares * logits) + _RIDGE * slopes @ slopes / 2
        return value, features.T @ (weights * (special.expit(logits) - shares)) + _RIDGE * slopes

    fit = optimize.minimize(loss, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B")
    return float(special.expit(fit.x[0]))
