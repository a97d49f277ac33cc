"""Watch a run: its figures, the alarm for reward hacking, its failures, and its rollouts."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from math import hypot, sqrt
from statistics import correlation, fmean, mean, stdev

from rubricate.errors import RubricateError, logger
from rubricate.io import write_rows
from rubricate.routes import SOURCE
from rubricate.trainers.grader import REWARD_ALONE, Step, by_group, known_mean
from rubricate.trainers.options import Options
from rubricate.types import Note, Score

PREFIX = "rubricate/"
ALARM_ERRORS = 3
"""How many standard errors the held-out score must fall."""
RECENT, FEWEST = 512, 64
"""The share of failures is taken over at most and at least so many rollouts."""
TRUNCATED_IN_A_ROW = 32


def rollout_metrics(score: Score) -> dict[str, float | None]:
    return {
        "reward": score.training_reward,
        "recall": score.recall,
        "precision": score.precision,
        "clauses_fired": None if score.reward is None else len(score.clauses_fired),
        "length": len(score.response),
        "truncated": score.sample.rollout.truncated,
        "failures": score.status == "unscored",
    }


def numbers(score: Score) -> dict[str, float]:
    """The figures for a trainer that needs the same keys from every rollout. A gap reads 0."""
    metrics = rollout_metrics(score)
    return {name: float(metrics[name] or 0) for name in metrics if name != "reward"}


def batch_metrics(scores: Sequence[Score]) -> dict[str, float]:
    """Each figure's mean over the rollouts that have it. A figure that none has is left out."""
    groups, figures = by_group(scores).values(), [rollout_metrics(score) for score in scores]
    metrics = {name: known_mean(f[name] for f in figures) for name in figures[0]}
    checks = [score.held_out for score in scores if score.held_out]
    metrics["held_out"] = known_mean(check.reward for check in checks)
    metrics[REWARD_ALONE] = known_mean(check.parts.get(REWARD_ALONE) for check in checks)
    for name in ("online_criteria", "online_failures"):
        metrics[name] = known_mean(score.parts.get(name) for score in scores)
    scored = [
        [(len(s.response), s.training_reward) for s in group if s.training_reward is not None]
        for group in groups
    ]
    scored = [group for group in scored if len(group) > 1]
    metrics["tied_groups"] = known_mean(len({r for _, r in group}) == 1 for group in scored)
    metrics["length_correlation"] = _length_correlation(scored)
    # A prompt's rollouts move together, so the prompt is the unit of the error.
    means = (known_mean(s.held_out.reward for s in group if s.held_out) for group in groups)
    if len(held_out := [m for m in means if m is not None]) > 1:
        metrics["held_out_error"] = stdev(held_out) / sqrt(len(held_out))
    return {name: value for name, value in metrics.items() if value is not None}


def _length_correlation(groups: Sequence[Sequence[tuple[int, float]]]) -> float | None:
    """It is taken within groups, since only those differences reach the gradient."""
    lengths, rewards = list[float](), list[float]()
    for group in groups:
        for centred, values in zip((lengths, rewards), zip(*group, strict=True), strict=True):
            centre = mean(values)  # It is exact, so a tie leaves no rounding to correlate.
            centred += [value - centre for value in values]
    return correlation(lengths, rewards) if any(lengths) and any(rewards) else None


def alarm_rings(checks: Sequence[Mapping[str, float]]) -> bool:
    """Whether the trained score has risen while the held-out score fell.

    It compares the last quarter of the checks with the first half.
    """
    reward_then, then, error_then = _pooled(checks[: max(1, len(checks) // 2)])
    reward_now, now, error_now = _pooled(checks[-max(1, len(checks) // 4) :])
    has_fallen = then - now > ALARM_ERRORS * hypot(error_then, error_now)
    if rings := has_fallen and reward_now > reward_then:
        logger.warning(
            f"Reward hacking alarm: the trained score rose from {reward_then:.3f} to "
            f"{reward_now:.3f} while the held-out score fell from {then:.3f} to {now:.3f}."
        )
    return rings


def _is_check(metrics: Mapping[str, float]) -> bool:
    return all(metrics.get(n) is not None for n in ("reward", "held_out", "held_out_error"))


def _pooled(checks: Sequence[Mapping[str, float]]) -> tuple[float, float, float]:
    error = hypot(*(check["held_out_error"] for check in checks)) / len(checks)
    trained = fmean(check.get(REWARD_ALONE, check["reward"]) for check in checks)
    return trained, fmean(check["held_out"] for check in checks), error


class TooManyFailures(RubricateError):
    """So many rollouts went unscored that training on the rest would mislead."""


class Monitor:
    """Stops a run that has too many failures, and reports each of its batches."""

    def __init__(self, options: Options, log: Iterable[Mapping[str, float]] = ()) -> None:
        """`log` is the trainer's history, so that a resumed run keeps its alarm's baseline."""
        ours = ({name.removeprefix(PREFIX): value for name, value in e.items()} for e in log)
        self._options, self._checks = options, [entry for entry in ours if _is_check(entry)]
        self._failed: deque[bool] = deque(maxlen=RECENT)
        self._batches: Counter[str] = Counter()
        self._truncated = 0

    def check(self, scores: Sequence[Score]) -> None:
        """Raise TooManyFailures when these take the recent share past `max_failures`."""
        for score in scores:
            self._truncated = self._truncated + 1 if Note.TRUNCATED in score.notes else 0
            if self._truncated == TRUNCATED_IN_A_ROW:
                logger.warning(
                    f"{TRUNCATED_IN_A_ROW} completions in a row were cut at the token limit and "
                    'got 0, which teaches nothing: raise the limit, or set truncated="score".'
                )
        failed = [score.status == "unscored" for score in scores]
        self._failed.extend(failed)
        recent, limit = failed if len(failed) > RECENT else self._failed, self._options.max_failures
        if any(failed) and sum(recent) > limit * max(FEWEST, len(recent)):
            raise TooManyFailures(
                f"{sum(recent)} of the last {len(recent)} rollouts went unscored, which is over "
                f"max_failures={limit:g}. Mend the cause, then resume. One of them: "
                f"{scores[failed.index(True)].error}"
            )

    def metrics(self, scores: Sequence[Score], tokens: int) -> dict[str, float]:
        """A batch's figures, under the names by which a trainer logs them."""
        metrics = (batch_metrics(scores) if scores else {}) | {"tokens": tokens}
        for source in filter(None, dict.fromkeys(score.columns.get(SOURCE) for score in scores)):
            own = batch_metrics([score for score in scores if score.columns.get(SOURCE) == source])
            metrics |= {f"{source}/{name}": value for name, value in own.items()}
        if _is_check(metrics):
            self._checks.append(metrics)
            metrics["alarm"] = float(alarm_rings(self._checks))
        return {PREFIX + name: value for name, value in metrics.items()}

    def write(self, scores: Iterable[Score], step: Step) -> None:
        """Write one file a batch, as `--out` does. After a resume, a step replaces its files."""
        if folder := self._options.rollouts:
            stem = f"{step.kind}-{step.number:06}"
            self._batches[stem] += 1
            suffix = f"_{self._batches[stem]}" if self._batches[stem] > 1 else ""
            write_rows(folder / f"{stem}{suffix}.jsonl", scores)
