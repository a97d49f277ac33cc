"""From outcomes to a benchmark's figures: each model's, then those over seeds and checkpoints."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from rubricate.evaluate import names
from rubricate.evaluate.gaps import AXES, WorstCase
from rubricate.evaluate.items import ItemResult
from rubricate.evaluate.result import BenchmarkResult, Metrics, ModelResult, SeedsResult
from rubricate.evaluate.statistics import ByPrompt, difference, over_seeds
from rubricate.evaluate.tally import Tally, estimates
from rubricate.evaluate.trajectory import trajectories
from rubricate.evaluate.verdict import find_verdict, safe_verdict

_ERRORS_KEPT = 3


def tally_of(outcomes: Sequence[ItemResult]) -> Tally:
    """A response that is unscored through no fault of its own has no metrics, and is in no mean."""
    metrics: dict[str, ByPrompt] = defaultdict(ByPrompt)
    for outcome in outcomes:
        for metric, value in outcome.metrics.items():
            metrics[metric].add(outcome.item.key, value, outcome.weights.get(metric, 1))
    return {metric: [sample] for metric, sample in metrics.items()}


def summarize_model(
    name: str, outcomes: Sequence[ItemResult], skipped: Sequence[ItemResult]
) -> tuple[ModelResult, Tally]:
    slices: dict[str, ByPrompt] = defaultdict(ByPrompt)
    for outcome in (*outcomes, *skipped):
        item, weights = outcome.item, outcome.weights
        if outcome.metrics:
            by_tag = dict.fromkeys(item.tags, outcome.metrics["score"]) | outcome.by_tag
            for tag, value in by_tag.items():
                slices[tag].add(item.key, value, weights.get("score", 1))
    errors = Counter(outcome.score.error for outcome in outcomes if not outcome.scored)
    result = ModelResult(
        name=name,
        scored=len(outcomes) - errors.total(),
        unscored=errors.total(),
        errors=[f"{count:,} unscored: {why}" for why, count in errors.most_common(_ERRORS_KEPT)],
        slices=estimates({tag: [slices[tag]] for tag in sorted(slices)}, clip_all=True),
    )
    return result, tally_of([*outcomes, *skipped])


def summarize(
    name: str,
    models: Sequence[ModelResult],
    tallies: Mapping[str, Tally],
    answered: Mapping[str, Tally],
    baselines: Mapping[str, str],
    worst_case: WorstCase = lambda name, baseline: None,
) -> BenchmarkResult:
    """Fill in the models' means and differences, and add what spans several of them.

    `tallies` count skipped prompts at their worst, and `answered` leave them out.
    """
    two_axes = any(set(AXES) <= set(tally) for tally in tallies.values())
    for model in models:
        model.metrics = estimates(tallies[model.name]) | model.metrics
        if (baseline := baselines.get(model.name)) and baseline in tallies:
            model.baseline = baseline
            # What the baseline skipped is no achievement of the model's.
            model.differences = seen = _differences(tallies[model.name], answered[baseline])
            if two_axes:
                if answered[model.name] != tallies[model.name]:
                    seen = _differences(answered[model.name], answered[baseline])
                worst = worst_case(model.name, baseline)
                model.verdict = safe_verdict(model.differences, seen, worst)
    _compare_with_best([model for model in models if "score" in model.metrics], tallies)
    by_name = {model.name: model for model in models}
    families = names.by_seed(list(by_name))
    result = BenchmarkResult(
        name=name,
        models=list(models),
        seeds=[_seeds(family, [by_name[r] for r in runs]) for family, runs in families.items()],
        trajectories=list(trajectories(answered, baselines, worst_case)),
    )
    prompts = [[set(s) for s in tally["score"]] for tally in tallies.values() if tally]
    if any(own != prompts[0] for own in prompts):
        result.notes.append(
            "The models were not all scored on the same prompts, so compare them by their "
            "differences, which are paired."
        )
    return result


def average(
    benchmarks: Sequence[Mapping[str, Tally]],
    answered: Sequence[Mapping[str, Tally]],
    baselines: Mapping[str, str],
) -> BenchmarkResult:
    """Each benchmark counts once. A model that lacks a score on one of them has no average."""
    scored = [name for name in answered[0] if all(benchmark.get(name) for benchmark in answered)]

    def scores(tallies: Sequence[Mapping[str, Tally]]) -> dict[str, Tally]:
        return {name: {"score": [tally[name]["score"][0] for tally in tallies]} for name in scored}

    models = [ModelResult(name=name) for name in scored]
    return summarize("average", models, scores(benchmarks), scores(answered), baselines)


def _compare_with_best(models: Sequence[ModelResult], tallies: Mapping[str, Tally]) -> None:
    best = max(models, key=lambda model: model.merit, default=None)
    for model in models:
        if best and model is not best:
            model.behind = difference(tallies[model.name]["score"], tallies[best.name]["score"])


def _differences(ours: Tally, theirs: Tally) -> Metrics:
    found = {name: difference(ours[name], theirs[name]) for name in ours if name in theirs}
    return {name: change for name, change in found.items() if change}


def _seeds(family: str, runs: Sequence[ModelResult]) -> SeedsResult:
    against = {run.baseline for run in runs if run.baseline}
    baseline = {names.split_seed(name)[0] for name in against} if len(against) > 1 else against
    paired = all(run.baseline for run in runs)
    differences = _over_seeds([run.differences for run in runs]) if paired else {}
    judged = all(run.verdict and run.verdict.kind != "inconclusive" for run in runs)
    return SeedsResult(
        name=family or "seeds",
        runs=[run.name for run in runs],
        metrics=_over_seeds([run.metrics for run in runs]),
        baseline=min(baseline) if paired else None,
        differences=differences,
        verdict=find_verdict(differences, "seeds") if judged else None,
    )


def _over_seeds(runs: Sequence[Metrics]) -> Metrics:
    metrics = dict.fromkeys(name for run in runs for name in run)
    return {name: over_seeds([run[name].mean for run in runs if name in run]) for name in metrics}
