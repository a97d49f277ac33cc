"""The win rate that is left when length and Markdown are equal: a Bradley–Terry regression."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rubricate.evaluate.items import ItemResult
from rubricate.evaluate.result import Estimate
from rubricate.stats import bootstrap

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
    scored = [outcome for outcome in outcomes if outcome.metrics]
    if len(scored) < FEWEST_PROMPTS:
        return None
    gaps = np.array([_gap(outcome.score.response, outcome.item.rival) for outcome in scored])
    # Scaled but not centred, so that the intercept is the advantage at no gap.
    spread = np.sqrt((gaps**2).mean(axis=0))
    features = gaps / np.where(spread, spread, 1)
    shares = np.array([outcome.metrics["score"] for outcome in scored])
    weights = np.array([outcome.weights["score"] for outcome in scored])

    def rate(rows: NDArray[np.intp]) -> float:
        return _win_rate(features[rows], shares[rows], weights[rows])

    low, high = bootstrap(rate, [len(scored)], RESAMPLES)
    return Estimate(mean=rate(np.arange(len(scored))), low=low, high=high, n=len(scored))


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
    from sklearn.linear_model import LogisticRegression

    if shares.min() == 1 or shares.max() == 0:
        return float(shares[0])
    # Each pair is a win and a loss, weighted by its share of the games.
    fit = LogisticRegression(C=1 / _RIDGE, tol=1e-6).fit(
        np.vstack([features, features]),
        np.repeat([1, 0], len(shares)),
        np.r_[weights * shares, weights * (1 - shares)],
    )
    return float(fit.predict_proba(np.zeros_like(features[:1]))[0, 1])
