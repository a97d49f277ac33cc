"""Follow a series of checkpoints, and pick the one to keep."""

from collections.abc import Iterator, Mapping, Sequence
from math import isclose

from rubricate.evaluate import names
from rubricate.evaluate.gaps import WorstCase
from rubricate.evaluate.result import Metrics, Point, Trajectory
from rubricate.evaluate.tally import Tally, estimates
from rubricate.evaluate.verdict import FEWEST

TOLERANCE = 0.02
"""How much appropriateness a checkpoint may have lost since the start, and still be kept."""
_FOLLOWED = ("score", "coverage", "appropriateness", "precision", "length")


def trajectories(
    tallies: Mapping[str, Tally], baselines: Mapping[str, str], worst_case: WorstCase
) -> Iterator[Trajectory]:
    for run, steps in names.by_step([name for name in tallies if tallies[name]]).items():
        first_step, first = steps[0]
        baseline = baselines.get(first, first)
        if first_step and tallies.get(baseline) and not names.split_step(baseline)[1]:
            steps = [(0, baseline), *steps]  # The untrained model.
        shared = _on_shared_prompts([tallies[name] for _, name in steps])
        points = [
            Point(model=name, step=step, metrics=estimates(tally))
            for (step, name), tally in zip(steps, shared, strict=True)
        ]
        if "score" in points[0].metrics:
            best, reason = _choose(points)
            candidates = list(points)
            while best is not points[0] and _could_fall(worst_case(best.model, points[0].model)):
                candidates.remove(best)
                best, reason = _choose(candidates)
            if passed_over := [point.model for point in points if point not in candidates]:
                reason += (
                    f" Too many responses are unscored or missing to pick {', '.join(passed_over)}."
                )
            if (prompts := points[0].metrics["score"].n) < FEWEST["prompts"]:
                reason += f" That rests on too few prompts to trust: {prompts}."
            yield Trajectory(
                name=run or "checkpoints", points=points, best=best.model, reason=reason
            )


def _could_fall(worst_case: Metrics | None) -> bool:
    fit = (worst_case or {}).get("appropriateness")
    return bool(fit and fit.mean < -TOLERANCE)


def _on_shared_prompts(tallies: Sequence[Tally]) -> list[Tally]:
    shared: list[Tally] = [{} for _ in tallies]
    for metric in _FOLLOWED:
        if all(metric in tally for tally in tallies):
            for samples in zip(*(tally[metric] for tally in tallies), strict=True):
                prompts = set(samples[0]).intersection(*samples[1:])
                for tally, sample in zip(shared, samples, strict=True):
                    tally.setdefault(metric, []).append(sample.on(prompts))
    return shared


def _choose(points: Sequence[Point]) -> tuple[Point, str]:
    """Of equals, the earliest."""
    start = points[0].metrics
    axis = "coverage" if "coverage" in start else "score"

    def highest(candidates: Sequence[Point]) -> list[Point]:
        top = max(point.metrics[axis].mean for point in candidates)
        return [point for point in candidates if isclose(point.metrics[axis].mean, top)]

    kept = points
    if "appropriateness" in start:
        floor = start["appropriateness"].mean - TOLERANCE
        kept = [point for point in points if point.metrics["appropriateness"].mean >= floor]
    best, *tied = highest(kept)
    lead = f"It has the highest {axis}"
    if tied:
        others = tied[0].model if len(tied) == 1 else f"{len(tied)} others"
        lead = f"It is the earliest in a tie with {others} for the highest {axis}"
    if "appropriateness" not in start:
        return best, f"{lead}. No held-out criteria checked that."
    held = f"appropriateness within {100 * TOLERANCE:g} points of the start"
    if highest(points) == [best, *tied]:
        return best, f"{lead}, and keeps {held}."
    if best is points[0]:
        return best, f"No later checkpoint gains {axis} and keeps {held}."
    return best, f"{lead} of those that keep {held}."
