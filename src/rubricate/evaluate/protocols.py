"""A protocol turns a sample into a score, and a score into figures.

This module has the two protocols that need no rubric. The third is in `rubrics.py`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rubricate.errors import JudgeFailure
from rubricate.evaluate import pairwise
from rubricate.evaluate.policies import failure_of
from rubricate.evaluate.result import Metrics
from rubricate.judges import Judge
from rubricate.stats import Estimate, bootstrap
from rubricate.types import Rollout, Sample, Score, Task

STRONG_WIN = 3
"""How many times Arena-Hard counts a verdict of "by far"."""

_FEWEST_TO_FIT_STYLE = 30
_STYLE_RESAMPLES = 200
_RIDGE = 0.1
"""The penalty keeps the fit finite when style explains every verdict."""
_MARKDOWN = (r"(?m)^#{1,6}\s", r"(?m)^[ \t]*(?:[-*+]|\d+\.)\s", r"\*\*[^*\n]+\*\*|__[^_\n]+__")

# A letter that opens a word is no choice: "Answer: Because…" does not choose B.
_LETTER = re.compile(r"answer[ \t*]*:[ \t*$(]*([A-E])\b|\A\W*([A-E])\W*\Z", re.IGNORECASE)


class Protocol(ABC):
    def check(self, task: Task) -> None:  # noqa: B027
        """Raise InputError if the task cannot be graded, so that a run fails before it costs."""

    async def score(self, sample: Sample) -> Score:
        """The sample's score. It is unscored if the model gave no response or the judge failed."""
        try:
            if failure := failure_of(sample):
                raise failure
            return await self.measure(sample)
        except JudgeFailure as failure:
            return Score.unscored(failure).of(sample, "")

    @abstractmethod
    async def measure(self, sample: Sample) -> Score:
        """Grade a response, or raise JudgeFailure."""

    @abstractmethod
    def metrics(self, score: Score) -> dict[str, float]:
        """The figures of one response, which include `score`.

        An unscored response gets the lowest figures that any response to its task could get.
        """

    def weight(self, score: Score, metric: str) -> float:
        """How many times this response counts in the metric's mean."""
        return 1.0

    def slices(self, score: Score, value: float) -> dict[str, float]:
        """The response's score under each tag, given its score on the whole task."""
        return dict.fromkeys(score.sample.task.tags, value)

    def overall(self, scores: Sequence[Score]) -> Metrics:
        """A model's figures that are not a mean over its responses."""
        return {}


class Choice(Protocol):
    """Grades a multiple-choice answer against the task's column `letter`. It asks no judge."""

    async def measure(self, sample: Sample) -> Score:
        chosen, right = _chosen_letter(sample.rollout.response), sample.task.columns["letter"]
        note = f"Chose {chosen or 'no option'}; the right one is {right}."
        return Score(reward=float(chosen == right), notes=[note]).of(sample, "choice")

    def metrics(self, score: Score) -> dict[str, float]:
        if score.reward is None:
            return {"score": 0.0}
        return {"score": score.reward, "answered": float(bool(_chosen_letter(score.response)))}


def _chosen_letter(response: str) -> str | None:
    """The first letter that is given counts."""
    found = _LETTER.search(response)
    return (found.group(1) or found.group(2)).upper() if found else None


class Arena(Protocol):
    """Plays a response against the task's column `rival`, by Arena-Hard's rule.

    Each order is a battle, a tie is half a win, and a strong win counts as three battles.
    """

    def __init__(self, judge: Judge, official: pairwise.Referee | None = None) -> None:
        self.judge = judge
        self.referee = official or partial(pairwise.by_verdict, judge, pairwise.FIVE_LEVELS)

    def check(self, task: Task) -> None:
        pairwise.needs_reader(self.judge, "a comparison")

    async def measure(self, sample: Sample) -> Score:
        ours, theirs = sample.rollout, Rollout.of(sample.task.columns["rival"])
        settled, games = pairwise.without_asking(ours, theirs), []
        if settled is None:
            games = await pairwise.both_orders(self.referee, sample.task, ours, theirs)
        leads = [games[0].lead, -games[1].lead] if games else [2.0 * (settled or 0)] * 2
        battles = [STRONG_WIN if abs(lead) == 2 else 1 for lead in leads]
        share = float(np.average((np.sign(leads) + 1) / 2, weights=battles))
        verdicts = " and ".join(pairwise.FIVE_LEVELS[int(lead) + 2] for lead in leads)
        note = f"With this response as A and the baseline's as B, the two orders gave {verdicts}."
        first, decided = pairwise.position_bias(games)
        parts = {"battles": sum(battles), "decided": decided, "first_preferred": first}
        return Score(reward=share, parts=parts, notes=[note]).of(sample, "pairwise")

    def metrics(self, score: Score) -> dict[str, float]:
        metrics = {"score": score.reward or 0.0}
        if score.parts.get("decided"):
            metrics["first_preferred"] = score.parts["first_preferred"]
        return metrics

    def weight(self, score: Score, metric: str) -> float:
        if metric == "score":  # An unscored response loses both orders by far.
            return score.parts.get("battles", 2 * STRONG_WIN)
        return score.parts["decided"] if metric == "first_preferred" else 1.0

    def overall(self, scores: Sequence[Score]) -> Metrics:
        """The win rate at equal length and Markdown, from a Bradley–Terry regression."""
        from sklearn.linear_model import LogisticRegression

        if len(scores) < _FEWEST_TO_FIT_STYLE:
            return {}
        ours = np.array([_style(score.response) for score in scores])
        theirs = np.array([_style(score.sample.task.columns["rival"]) for score in scores])
        gaps = (ours - theirs) / (ours + theirs + [0, 1, 1, 1])
        # The gaps are scaled but not centred, so that the intercept is the advantage at no gap.
        spread = np.sqrt((gaps**2).mean(axis=0))
        features = gaps / np.where(spread, spread, 1)
        shares = np.array([score.reward or 0.0 for score in scores])
        weights = np.array([self.weight(score, "score") for score in scores])

        def win_rate(rows: NDArray[np.intp]) -> float:
            won, battles = shares[rows], weights[rows]
            if won.min() == 1 or won.max() == 0:
                return float(won[0])
            # Each pair enters as a win and as a loss, weighted by its share of the battles.
            fit = LogisticRegression(C=1 / _RIDGE, tol=1e-6).fit(
                np.vstack([features[rows], features[rows]]),
                np.repeat([1, 0], len(rows)),
                np.r_[battles * won, battles * (1 - won)],
            )
            return float(fit.predict_proba(np.zeros_like(features[:1]))[0, 1])

        low, high = bootstrap(win_rate, [len(scores)], _STYLE_RESAMPLES)
        mean = win_rate(np.arange(len(scores)))
        return {"style_controlled": Estimate(mean=mean, low=low, high=high, n=len(scores))}


def _style(text: str) -> list[float]:
    """The length in tokens of four characters, then headings, list items and bold per token."""
    tokens = 1 + len(text) / 4
    return [tokens, *(len(re.findall(pattern, text)) / tokens for pattern in _MARKDOWN)]
