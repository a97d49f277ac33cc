"""The data of the page's charts. html/assets/charts.js draws them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from rubricate.evaluate.names import split_seed
from rubricate.evaluate.result import BenchmarkResult, ModelResult
from rubricate.report.parts import Chart, Section
from rubricate.stats import Estimate

History = Sequence[Mapping[str, Any]]
"""A run's figures by name, with `step`, in the order of training."""
Series = Mapping[str, Sequence[History]]
"""Each name has one run for each of its seeds."""

_GREY, _BLUE = "#7a8291", "#1c64d9"
_PALETTE = ("#d9480f", "#e0a100", "#9256c9", "#12947f", _BLUE, "#c9458a", "#6b8e23", "#8a5a36")
_SHARES = frozenset({"reward", "held_out", "score", "coverage", "appropriateness", "recall"})
_SHARES |= {"precision", "tied_groups", "failures", "truncated", "reward_alone"}
_TITLES = {
    "length": "Length, in characters",
    "held_out": "Held-out score",
    "reward_alone": "Reward, scored alone",
    "tied_groups": "Tied groups, %",
    "length_correlation": "Correlation of length with reward",
    "clauses_fired": "Clauses fired per response",
    "failures": "Judge failures, %",
    "truncated": "Cut off, %",
    "tokens": "Judge tokens",
}


def colors(names: Collection[str]) -> dict[str, str]:
    """A few series get the colours that are furthest apart, and many get evenly spaced hues."""
    few = [_BLUE] if len(names) == 1 else [_PALETTE[0], _BLUE, _PALETTE[3]]
    palette = list(_PALETTE) if len(names) > 3 else few
    if (count := len(names)) > len(palette):
        palette = [f"hsl({360 * n / count:.1f}, 70%, {48 - 18 * (n % 2)}%)" for n in range(count)]
    return dict(zip(names, palette, strict=False))


def title_of(metric: str) -> str:
    return _TITLES.get(metric, metric.replace("_", " ").capitalize())


def scale_of(metric: str) -> int:
    """Our own shares are shown out of 100, and any other figure as it is."""
    return 100 if metric in _SHARES else 1


def at_each_step(runs: Sequence[History], *metrics: str) -> list[tuple[int, History]]:
    """The steps at which every run that is under way has the metrics, with those runs' entries.

    A mean of whichever seeds were measured would jump about. One that stopped holds no others back.
    """
    known = [
        {entry["step"]: entry for entry in run if all(entry.get(m) is not None for m in metrics)}
        for run in runs
    ]
    spans = [(min(run), max(run), run) for run in known if run]
    steps = sorted({step for run in known for step in run})
    under_way = {
        step: [run for first, last, run in spans if first <= step <= last] for step in steps
    }
    whole = (step for step in steps if all(step in run for run in under_way[step]))
    return [(step, [run[step] for run in under_way[step]]) for step in whole]


def _curves(series: Series, metrics: Iterable[str]) -> list[Chart]:
    """A chart for each metric that was measured: the mean over seeds, and their range."""
    charts = []
    for metric in metrics:
        steps = [
            (name, step, [entry[metric] for entry in entries])
            for name, runs in series.items()
            for step, entries in at_each_step(runs, metric)
        ]
        scale = scale_of(metric) if all(max(values) <= 1 for *_, values in steps) else 1
        points = [
            {"name": name, "step": step}
            | {key: scale * f(values) for key, f in (("y", fmean), ("low", min), ("high", max))}
            for name, step, values in steps
        ]
        if points:
            charts.append({"type": "curves", "title": title_of(metric), "points": points})
    return charts


def _paths(series: Series, x: str, y: str) -> list[Chart]:
    """The path that each series took across two axes. There is no chart unless it has both."""
    points, ends = [], []
    for name, runs in series.items():
        steps = at_each_step(runs, x, y)
        for step, entries in steps:
            mean_x, mean_y = (100 * fmean(entry[axis] for entry in entries) for axis in (x, y))
            points.append({"name": name, "step": step, "x": mean_x, "y": mean_y})
        if steps and len(last := steps[-1][1]) > 1:
            ends += [{"name": name, "x": 100 * entry[x], "y": 100 * entry[y]} for entry in last]
    return on_two_axes("paths", x, y, points, seeds=ends)


def draw_series(
    section: Section, series: Series, axes: Sequence[str], metrics: Iterable[str], **marks: Any
) -> None:
    """Draw each series' path across two axes, and then a curve for each metric."""
    section.colors, section.runs = colors(series), list(series)
    section.charts = [chart | marks for chart in _paths(series, *axes) + _curves(series, metrics)]


def on_two_axes(kind: str, x: str, y: str, points: Sequence[object], **more: Any) -> list[Chart]:
    """One chart of the metric `y` against the metric `x`, or none if there are no points."""
    title = f"{title_of(y)} against {title_of(x).partition(',')[0].lower()}"
    chart = {"type": kind, "title": title, "x": title_of(x), "y": title_of(y), "points": points}
    return [chart | more] if points else []


def draw_checkpoints(section: Section, result: BenchmarkResult) -> None:
    series, keep = defaultdict(list), {}
    for run in result.trajectories:
        name = split_seed(run.name)[0] or "checkpoints"
        history = [{"step": p.step} | {m: e.mean for m, e in p.metrics.items()} for p in run.points]
        series[name].append(history)
        keep[name] = next((p.step for p in run.points if p.model == run.best), None)
    if len(series) < len(result.trajectories):
        keep = {}  # The seeds of one series may each have a different checkpoint to keep.
    axes = ["coverage", "appropriateness"]
    metrics = axes if _paths(series, *axes) else ["score", "precision"]
    draw_series(section, series, axes, [*metrics, "length"], keep=keep)


def draw_models(section: Section, result: BenchmarkResult) -> None:
    family = {model.name: split_seed(model.name)[0] or model.name for model in result.models}
    baselines = [family[model.baseline] for model in result.models if model.baseline]
    others = dict.fromkeys(name for name in family.values() if name not in baselines)
    section.colors = dict.fromkeys(baselines, _GREY) | colors(others)

    means = {model.name: model.metrics for model in result.models}

    def start(model: ModelResult, axes: Iterable[str]) -> str | None:
        """An arrow between means over different prompts would not show the paired change."""
        paired, ours, theirs = model.differences, model.metrics, means.get(model.baseline or "", {})
        errors = (ours[m].mean - theirs[m].mean - paired[m].mean for m in axes if m in paired)
        return model.baseline if max(map(abs, errors), default=1) < 0.01 else None

    def points(**axes: str) -> list[dict[str, Any]]:
        """A point, with its intervals, for each model that has all of these metrics."""
        return [
            {"name": family[model.name], "label": model.name, "from": start(model, axes.values())}
            | {k: v for axis, metric in axes.items() for k, v in _span(axis, metric, model.metrics)}
            for model in result.models
            if model.metrics.keys() >= set(axes.values())
        ]

    def intervals(metric: str) -> list[Chart]:
        chart = {"type": "intervals", "title": title_of(metric), "points": points(x=metric)}
        return [chart] if len(chart["points"]) > 1 else []

    x, y = "coverage", "appropriateness"
    section.charts = on_two_axes("models", x, y, points(x=x, y=y)) or intervals("score")
    if len(result.models) <= 6:
        section.charts += [*intervals("recall"), *intervals("precision"), *intervals("length")]


def _span(axis: str, metric: str, figures: Mapping[str, Estimate]) -> list[tuple[str, float]]:
    figure, scale = figures[metric], scale_of(metric)
    ends = {axis: figure.mean, f"{axis}1": figure.low, f"{axis}2": figure.high}
    return [(name, scale * (figure.mean if end is None else end)) for name, end in ends.items()]
