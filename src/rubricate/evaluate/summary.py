"""From graded models to a benchmark's figures: each model's, then over seeds and checkpoints."""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from math import hypot, isclose

from rubricate.evaluate import names
from rubricate.evaluate.grading import AXES, Graded, Tally
from rubricate.evaluate.result import (
    BenchmarkResult,
    Metrics,
    ModelResult,
    Point,
    SeedsResult,
    Trajectory,
)
from rubricate.evaluate.verdict import FEWEST, safe_verdict
from rubricate.stats import Estimate, difference, over_seeds, students_mean

TOLERANCE = 0.02
"""How much appropriateness a checkpoint may have lost since the start, and still be kept."""
_BEHIND = ("score", "appropriateness")
_FOLLOWED = ("score", "coverage", "appropriateness", "precision", "length")

Models = Mapping[str, Graded]
Baselines = Mapping[str, str]


def summarize(name: str, models: Models, baselines: Baselines, notes: list[str]) -> BenchmarkResult:
    """Fill in the models' means and differences, and add what spans several of them."""
    has_both_axes = any(set(AXES) <= set(model.counted) for model in models.values())
    for model in models.values():
        result = model.result
        result.metrics = model.counted.estimates() | result.metrics
        result.counts_missing = model.answered != model.counted
        if baseline := models.get(baselines.get(result.name, "")):
            result.baseline = baseline.result.name
            # What the baseline skipped is no achievement of the model's.
            result.differences = model.counted.minus(baseline.answered)
            if has_both_axes:
                seen, worst = _observed(model, baseline), model.worst_case(baseline)
                result.verdict = safe_verdict(result.differences, seen, worst)
    families = names.series(names.split_seed, models)
    seeds = [_seeds(family, runs, models) for family, runs in families.items()]
    scored = [model for model in models.values() if model.counted]
    methods = [_pooled(family, [models[run] for run in family.runs]) for family in seeds]
    methods += [m for m in scored if not any(m.result.name in family.runs for family in seeds)]
    leader = _leader([method for method in methods if method.counted]) if scored else None
    for method in methods:
        if leader and method is not leader:
            result, lead = method.result, _across_seeds(_lead, leader, method)
            result.behind, result.appropriateness_behind = (
                -lead[m] if m in lead else None for m in _BEHIND
            )
            if at_worst := _across_seeds(Graded.worst_case, leader, method).get("score"):
                result.behind_at_best = -at_worst
    notes = notes + [note for model in models.values() for note in sorted(model.caveats)]
    if len({tuple(map(frozenset, model.counted["score"])) for model in scored}) > 1:
        notes.append(
            "The models were not all scored on the same prompts, so compare them by their "
            "differences, which are paired."
        )
    series = names.series(names.split_step, [name for name in models if models[name].answered])
    trajectories = (_trajectory(run, steps, models, baselines) for run, steps in series.items())
    return BenchmarkResult(
        name=name,
        models=[model.result for model in models.values()],
        leader=leader.result.name if leader else None,
        seeds=seeds,
        trajectories=list(filter(None, trajectories)),
        notes=list(dict.fromkeys(notes)),
    )


def _observed(model: Graded, baseline: Graded) -> Metrics:
    """The differences on the prompts that both answered."""
    result = model.result
    return model.answered.minus(baseline.answered) if result.counts_missing else result.differences


def _pooled(result: ModelResult, runs: list[Graded]) -> Graded:
    kinds = zip(*((m.answered, m.counted, m.at_worst, m.at_best) for m in runs), strict=True)
    answered, counted, worst, best = map(Tally.pooled, kinds)
    prompts = {prompt for run in runs for prompt in run.prompts}
    return Graded(result, answered, counted, worst, best, prompts, seeds=runs)


def _lead(ours: Graded, theirs: Graded) -> Metrics:
    return Tally({m: ours.counted[m] for m in _BEHIND if m in ours.counted}).minus(theirs.counted)


def _across_seeds(
    minus: Callable[[Graded, Graded], Metrics | None], ours: Graded, theirs: Graded
) -> Metrics:
    """A difference between methods must stand out from the noise of both prompts and seeds."""
    found = minus(ours, theirs) or {}
    if not (found and (ours.seeds or theirs.seeds)):
        return found
    count = max(len(ours.seeds), len(theirs.seeds))
    pairs = zip(range(count), cycle(ours.seeds or [ours]), cycle(theirs.seeds or [theirs]))
    runs = [minus(a, b) or _lead(a, b) for _, a, b in pairs]
    for metric, figure in found.items():
        spread = students_mean([run[metric].mean for run in runs if metric in run] or [0])
        found[metric] = figure.widened(spread.margin).as_share()
    return found


def _leader(models: Sequence[Graded]) -> Graded:
    """Each model challenges the leader so far on the prompts that they share.

    A model's own mean would reward it for having only the easy prompts. A tie goes to the model
    with more prompts.
    """
    leader, *others = sorted(models, key=lambda model: -sum(map(len, model.counted["score"])))
    for model in others:
        lead = difference(model.counted["score"], leader.counted["score"])
        if lead and round(lead.mean, 9) > 0:
            leader = model
    return leader


def average(benchmarks: Sequence[Models], baselines: Baselines) -> BenchmarkResult:
    """Each benchmark counts once. A model that lacks a score on one of them has no average."""
    models = {}
    for name in benchmarks[0]:
        own = [benchmark[name] for benchmark in benchmarks]
        if all(model.answered for model in own):
            kinds = zip(*((m.answered, m.counted, m.at_worst, m.at_best) for m in own), strict=True)
            tallies = (Tally(score=[tally["score"][0] for tally in kind]) for kind in kinds)
            answered, counted, worst, best = tallies
            prompts = {prompt for model in own for prompt in model.prompts}
            models[name] = Graded(ModelResult(name=name), answered, counted, worst, best, prompts)
    return summarize("average", models, baselines, [])


def _seeds(family: str, members: list[tuple[int, str]], models: Models) -> SeedsResult:
    runs = [models[name].result for _, name in members]
    against = {run.baseline for run in runs if run.baseline}
    baseline = {names.split_seed(name)[0] for name in against} if len(against) > 1 else against
    paired = all(run.baseline for run in runs)
    differences = _over_seeds([run.differences for run in runs]) if paired else {}
    verdict = None
    if all(run.verdict and run.verdict.kind != "inconclusive" for run in runs):
        pairs = [(models[run.name], models[run.baseline or ""]) for run in runs]
        seen = _over_seeds([_observed(*pair) for pair in pairs])
        worst = _over_seeds([a.worst_case(b) or a.result.differences for a, b in pairs])
        verdict = safe_verdict(differences, seen, worst, "seeds")
    return SeedsResult(
        name=family or "seeds",
        runs=[run.name for run in runs],
        scored=sum(run.scored for run in runs),
        unscored=sum(run.unscored for run in runs),
        missing=sum(run.missing for run in runs),
        counts_missing=any(run.counts_missing for run in runs),
        metrics=_over_seeds([run.metrics for run in runs]),
        baseline=min(baseline) if paired else None,
        differences=differences,
        verdict=verdict,
    )


def _over_seeds(runs: Sequence[Metrics]) -> Metrics:
    """Seeds can agree by chance, so the noise of their prompts sets a floor on the interval."""
    found = over_seeds([{metric: figure.mean for metric, figure in run.items()} for run in runs])
    for metric, figure in found.items():
        own = [run[metric] for run in runs if metric in run]
        floor = hypot(*(run.margin for run in own)) / len(own)
        figure = figure.widened(floor) if metric == "length" else figure.widened(floor).as_share()
        is_thin = any(run.low is None for run in own)
        found[metric] = Estimate(mean=figure.mean, n=figure.n) if is_thin else figure
    return found


def _trajectory(
    run: str, steps: list[tuple[int, str]], models: Models, baselines: Baselines
) -> Trajectory | None:
    """Follow a series of checkpoints, and pick the one to keep."""
    first_step, first = steps[0]
    baseline = baselines.get(first, first)
    is_untrained = baseline in models and not names.split_step(baseline)[1]
    if first_step and is_untrained and models[baseline].answered:
        steps = [(0, baseline), *steps]
    shared = _on_shared_prompts([models[name].answered for _, name in steps])
    points = [
        Point(model=name, step=step, metrics=tally.estimates())
        for (step, name), tally in zip(steps, shared, strict=True)
    ]
    start, candidates = points[0], list(points)
    if "score" not in start.metrics:
        return None
    best, reason = _choose(candidates)
    while best is not start and _could_have_fallen(models[best.model], models[start.model]):
        candidates.remove(best)
        best, reason = _choose(candidates)
    if passed_over := [point.model for point in points if point not in candidates]:
        reason += f" Too many responses are unscored or missing to pick {', '.join(passed_over)}."
    if (prompts := start.metrics["score"].n) < FEWEST["prompts"]:
        reason += f" That rests on too few prompts to trust: {prompts}."
    return Trajectory(name=run or "checkpoints", points=points, best=best.model, reason=reason)


def _could_have_fallen(model: Graded, start: Graded) -> bool:
    change = (model.worst_case(start) or {}).get("appropriateness")
    return bool(change and change.mean < -TOLERANCE)


def _on_shared_prompts(tallies: Sequence[Tally]) -> list[Tally]:
    """Each metric that all of them have, on the prompts for which all of them have it."""
    shared = [Tally() for _ in tallies]
    for metric in _FOLLOWED:
        for samples in zip(*(tally.get(metric, ()) for tally in tallies), strict=False):
            prompts = set(samples[0]).intersection(*samples[1:])
            for tally, sample in zip(shared, samples, strict=True):
                tally.setdefault(metric, []).append(sample.on(prompts))
    return shared


def _choose(points: Sequence[Point]) -> tuple[Point, str]:
    """The checkpoint to keep, and why. Among equals it is the earliest."""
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
