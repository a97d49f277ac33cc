"""Keep an unscored rollout from moving the policy, and stop when there are too many."""

import logging
from collections import deque
from collections.abc import Iterable, Sequence
from statistics import mean

from rubricate.errors import RubricateError
from rubricate.trainers.grader import CUT_OFF, GradedRollout, by_group

RECENT, FEWEST = 512, 64
"""The share of failures is taken over at most and at least so many rollouts."""
CUT_IN_A_ROW = 32


class TooManyFailures(RubricateError):
    """So many rollouts went unscored that training on the rest would mislead."""


def neutral(rewards: Iterable[float | None]) -> float | None:
    """The reward that has no advantage beside these: the mean of those that are known."""
    known = [reward for reward in rewards if reward is not None]
    return mean(known) if known else None  # Exact, so that a tie stays a tie.


def with_imputed(graded: Sequence[GradedRollout]) -> list[float | None]:
    """The rewards, with its group's mean for a failure. None is left if the whole group failed."""
    failed = {rollout.score.group for rollout in graded if rollout.reward is None}
    groups = by_group(rollout for rollout in graded if rollout.score.group in failed)
    means = {key: neutral(rollout.reward for rollout in group) for key, group in groups.items()}
    return [means[r.score.group] if r.reward is None else r.reward for r in graded]


class FailureLimit:
    def __init__(self, max_failures: float) -> None:
        self.max_failures = max_failures
        self._failed: deque[bool] = deque(maxlen=RECENT)
        self._cut_in_a_row = 0

    def check(self, graded: Sequence[GradedRollout]) -> None:
        """Raise TooManyFailures when these take the recent share past `max_failures`."""
        for rollout in graded:
            self._cut_in_a_row = self._cut_in_a_row + 1 if CUT_OFF in rollout.score.notes else 0
            if self._cut_in_a_row == CUT_IN_A_ROW:
                logging.getLogger("rubricate").warning(
                    f"{CUT_IN_A_ROW} completions in a row were cut at the token limit and got 0, "
                    'which teaches nothing: raise the limit, or set truncated="score".'
                )
        failed = [rollout.score.status == "unscored" for rollout in graded]
        self._failed.extend(failed)
        recent = failed if len(failed) > RECENT else self._failed
        if any(failed) and sum(recent) > self.max_failures * max(FEWEST, len(recent)):
            raise TooManyFailures(
                f"{sum(recent)} of the last {len(recent)} rollouts went unscored, which is over "
                f"max_failures={self.max_failures:g}. Mend the cause, then resume. One of them: "
                f"{graded[failed.index(True)].score.error}"
            )
