"""A protocol turns a sample into a score, and a score into figures.

This module has what the protocols share, and multiple choice. The other two are in `rubrics.py`
and `pairwise.py`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rubricate.errors import Blame, InputError, JudgeFailure
from rubricate.evaluate.result import Metrics
from rubricate.judges import Judge
from rubricate.types import FAILURE, Finding, Rollout, Sample, Score, Task

Progress = Callable[[Iterable[Any], int, str], Iterable[Any]]
"""Wraps the steps of some work, given their number and what is being done."""

NO_RESPONSE = "the model gave no response: "
"""Opens the error of a failed generation, which is how a saved row tells it from a judge's."""

# A letter that opens a word is no choice: "Answer: Because…" does not choose B.
_LETTER = re.compile(r"answer[ \t*]*:[ \t*$(]*([A-E])\b|\A\W*([A-E])\W*\Z", re.IGNORECASE)


def unanswered(why: str, blame: Blame) -> Rollout:
    """The rollout of a failed generation. `blame` is "response" if the model itself caused it."""
    return Rollout((), recorded={FAILURE: Finding(0.0, label=blame, reason=NO_RESPONSE + why)})


def failure_of(sample: Sample) -> JudgeFailure | None:
    """Why the model gave no response, if it gave none."""
    found = sample.rollout.recorded.get(FAILURE)
    if not (found and found.reason and found.reason.startswith(NO_RESPONSE)):
        return None
    return JudgeFailure(found.reason, "response" if found.label == "response" else "judge")


def needs_reader(judge: Judge, purpose: str) -> None:
    if judge.literal:
        raise InputError(
            f"{purpose} needs a judge that follows instructions, and {judge.name} only looks "
            "criteria up: pass --judge URL --model NAME"
        )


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
