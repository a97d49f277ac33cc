"""The figures that show reward hacking while it happens."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from math import hypot, sqrt
from statistics import StatisticsError, correlation, fmean, stdev

from rubricate.trainers.grader import GradedRollout, by_group

PREFIX = "rubricate/"
ALARM_ERRORS = 3
"""How many standard errors the held-out score must fall."""

logger = logging.getLogger("rubricate")


def rollout_metrics(rollout: GradedRollout) -> dict[str, float | None]:
    score = rollout.score
    return {
        "reward": rollout.reward,
        "recall": score.recall,
        "precision": score.precision,
        "clauses_fired": None if score.reward is None else len(score.clauses_fired),
        "length": len(score.response),
        "truncated": rollout.truncated,
        "failures": score.status == "unscored",
        "held_out": rollout.held_out,
    }


def numbers(rollout: GradedRollout) -> dict[str, float]:
    """For trainers that need the same keys, and no gaps, from every rollout. A gap reads 0."""
    metrics = rollout_metrics(rollout)
    return {
        name: float(metrics[name] or 0) for name in metrics if name not in ("reward", "held_out")
    }


def batch_metrics(graded: Sequence[GradedRollout]) -> dict[str, float]:
    """Means over the rollouts that have the figure. One that none has is left out."""
    groups, figures = by_group(graded).values(), [rollout_metrics(rollout) for rollout in graded]
    metrics = {name: _mean(f[name] for f in figures) for name in (figures[0] if figures else ())}
    for name in ("online_criteria", "online_failures"):
        metrics[name] = _mean(rollout.score.parts.get(name) for rollout in graded)
    scored = [
        [(len(r.score.response), r.reward) for r in group if r.reward is not None]
        for group in groups
    ]
    scored = [group for group in scored if len(group) > 1]
    metrics["tied_groups"] = _mean(len({reward for _, reward in group}) == 1 for group in scored)
    metrics["length_correlation"] = _length_correlation(scored)
    # A prompt's rollouts move together, so the prompt is the unit of the error.
    held_out = [m for group in groups if (m := _mean(r.held_out for r in group)) is not None]
    if len(held_out) > 1:
        metrics["held_out_error"] = stdev(held_out) / sqrt(len(held_out))
    return {name: value for name, value in metrics.items() if value is not None}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _length_correlation(groups: Sequence[Sequence[tuple[int, float]]]) -> float | None:
    """Within groups, since only those differences reach the gradient."""
    lengths: list[float] = []
    rewards: list[float] = []
    for group in groups:
        for centred, values in zip((lengths, rewards), zip(*group, strict=True), strict=True):
            centre = fmean(values) if len(set(values)) > 1 else values[0]
            centred += [value - centre for value in values]
    try:
        return correlation(lengths, rewards)
    except StatisticsError:
        return None


class Alarm:
    """Rings when the trained score has risen while the held-out score fell."""

    def __init__(self, log: Iterable[Mapping[str, float]] = ()) -> None:
        """`log` is the trainer's history, so that a resumed run keeps its baseline."""
        ours = ({name.removeprefix(PREFIX): value for name, value in e.items()} for e in log)
        self._checks: list[Mapping[str, float]] = [e for e in ours if self._is_check(e)]

    def check(self, metrics: Mapping[str, float]) -> dict[str, float]:
        """The `alarm` metric: the last quarter of the checks against their first half."""
        if not self._is_check(metrics):
            return {}
        self._checks.append(metrics)
        count = len(self._checks)
        reward_then, then, error_then = _pooled(self._checks[: max(1, count // 2)])
        reward_now, now, error_now = _pooled(self._checks[-max(1, count // 4) :])
        rings = reward_now > reward_then and then - now > ALARM_ERRORS * hypot(
            error_then, error_now
        )
        if rings:
            logger.warning(
                f"Reward hacking alarm: the trained score rose from {reward_then:.3f} to "
                f"{reward_now:.3f} while the held-out score fell from {then:.3f} to {now:.3f}."
            )
        return {"alarm": float(rings)}

    @staticmethod
    def _is_check(metrics: Mapping[str, float]) -> bool:
        return all(metrics.get(n) is not None for n in ("reward", "held_out", "held_out_error"))


def _pooled(checks: Sequence[Mapping[str, float]]) -> tuple[float, float, float]:
    error = hypot(*(check["held_out_error"] for check in checks)) / len(checks)
    return fmean(c["reward"] for c in checks), fmean(c["held_out"] for c in checks), error
