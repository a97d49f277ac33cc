"""The data of the charts that several kinds of input share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import cycle
from statistics import fmean
from typing import Any

from rubricate.report.html.section import Chart

History = Sequence[Mapping[str, Any]]
"""A run's figures by name, with `step`, in the order of training."""
Series = Mapping[str, Sequence[History]]
"""For each name, the runs of its seeds."""

GREY, BLUE = "#7a8291", "#1c64d9"
_PALETTE = ("#d9480f", "#e0a100", "#9256c9", "#12947f", BLUE, "#c9458a", "#6b8e23", "#8a5a36")
_SHARES = frozenset({"reward", "held_out", "score", "coverage", "appropriateness", "recall"})
_SHARES |= {"precision", "tied_groups", "failures", "truncated"}
_TITLES = {
    "length": "Length, in characters",
    "held_out": "Held-out score",
    "tied_groups": "Tied groups, %",
    "length_correlation": "Correlation of length with reward",
    "clauses_fired": "Clauses fired per response",
    "failures": "Judge failures, %",
    "truncated": "Cut off, %",
    "tokens": "Judge tokens",
}


def colors(names: Collection[str]) -> dict[str, str]:
    """A few series get the colours that are furthest apart."""
    palette = _PALETTE if len(names) > 3 else (_PALETTE[0], BLUE, _PALETTE[3])
    return dict(zip(names, cycle(palette)))


def title_of(metric: str) -> str:
    return _TITLES.get(metric, metric.replace("_", " ").capitalize())


def scale_of(metric: str) -> int:
    """Our own shares are shown out of 100, and any other figure as it is."""
    return 100 if metric in _SHARES else 1


def at_each_step(
    runs: Sequence[History], *metrics: str
) -> list[tuple[int, list[Mapping[str, Any]]]]:
    """The steps at which every run has the metrics: a mean of fewer seeds would jump."""
    known = [
        {entry["step"]: entry for entry in run if all(entry.get(m) is not None for m in metrics)}
        for run in runs
    ]
    known = [run for run in known if run]
    steps = set(known[0]).intersection(*known[1:]) if known else ()
    return [(step, [run[step] for run in known]) for step in sorted(steps)]


def curves(series: Series, metrics: Iterable[str]) -> list[Chart]:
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


def paths(series: Series, x: str, y: str) -> list[Chart]:
    """The way that each series took across the two axes. No chart if it has only one."""
    points, ends = [], []
    for name, runs in series.items():
        steps = at_each_step(runs, x, y)
        for step, entries in steps:
            mean_x, mean_y = (100 * fmean(entry[axis] for entry in entries) for axis in (x, y))
            points.append({"name": name, "step": step, "x": mean_x, "y": mean_y})
        if steps and len(last := steps[-1][1]) > 1:
            ends += [{"name": name, "x": 100 * entry[x], "y": 100 * entry[y]} for entry in last]
    title = f"{title_of(y)} against {title_of(x).lower()}"
    chart = {"type": "paths", "title": title, "x": title_of(x), "y": title_of(y), "seeds": ends}
    return [chart | {"points": points}] if points else []
