"""An evaluation as tables, which the terminal and the page both show. Figures are out of 100."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rubricate.evaluate.result import (
    BenchmarkResult,
    Estimate,
    Metrics,
    ModelResult,
    SeedsResult,
)

MEANS = "Means, with 95% intervals"
AXES = ("score", "coverage", "appropriateness")
DETAILS = (
    "recall",
    "precision",
    "f1",
    "length",
    "presence",
    "absence",
    "reward",
    "answered",
    "style_controlled",
    "first_preferred",
)
HEADINGS = {"f1": "F1", "style_controlled": "at equal style", "first_preferred": "first shown won"}
TONES = {"hacking": "bad", "worse": "bad", "suspect": "warn", "trade": "warn", "better": "good"}


class Cell(NamedTuple):
    text: str
    aside: str = ""
    """The interval."""
    tone: str = ""
    link: str = ""
    """To a view of the page."""


class Statement(NamedTuple):
    title: str
    text: str
    tone: str = ""
    quote: str = ""
    link: str = ""


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def cell(
    figure: Estimate | None, metric: str = "", *, change: bool = False, scale: int = 100
) -> Cell:
    if figure is None:
        return Cell("-")
    form = "+" * change + (",.0f" if metric == "length" else ".1f" if scale > 1 else ".2f")
    scale = 1 if metric == "length" else scale
    ends = [format(scale * end, form) for end in (figure.low, figure.high) if end is not None]
    moved = change and metric != "length"
    tone = "good" if moved and figure.rose else "bad" if moved and figure.fell else ""
    return Cell(format(scale * figure.mean, form), " to ".join(ends), tone)


def headline(result: BenchmarkResult) -> list[str]:
    """The score is left out where it only repeats the one axis that there is."""
    figures = [model.metrics for model in result.models]
    axes = _present(AXES, figures)
    scored = [f for f in figures if f]
    if len(axes) == 3 and all(f["score"] == f.get("coverage") for f in scored):
        return axes[1:]
    if len(axes) == 2 and all(f["score"] == f.get(axes[1]) for f in scored):
        return axes[:1]
    return axes


def tables(result: BenchmarkResult) -> Iterator[Table]:
    """All but the slices. A table that would be empty is left out."""
    found = [*_means(result), *_seeds(result), *_comparisons(result), *_steps(result)]
    found += map(_necessity, result.models)
    return (made for made in found if made.rows and len(made.headings) > 1)


def slices(models: Sequence[ModelResult]) -> Table:
    """The largest first."""
    sizes = {tag: figure.n for model in models for tag, figure in model.slices.items()}
    rows = [
        [Cell(tag), Cell(f"{sizes[tag]:,}"), *(cell(model.slices.get(tag)) for model in models)]
        for tag in sorted(sizes, key=lambda tag: -sizes[tag])
    ]
    return Table("Score by tag", ["tag", "prompts", *(model.name for model in models)], rows)


def findings(result: BenchmarkResult) -> Iterator[Statement]:
    """One for each model. Seeds speak as one, and a series through its last checkpoint."""
    passed = {point.model for series in result.trajectories for point in series.points[:-1]}
    spoken_for = passed | {run for family in result.seeds if family.verdict for run in family.runs}
    families = [family for family in result.seeds if not passed.issuperset(family.runs)]
    subjects: list[SeedsResult | ModelResult] = [*families, *result.models]
    for subject in subjects:
        if subject.verdict and subject.name not in spoken_for:
            title = f"{subject.name} against {subject.baseline}"
            yield Statement(title, subject.verdict.text, TONES.get(subject.verdict.kind, ""))
    for series in result.trajectories:
        yield Statement(f"Keep {series.best}", series.reason)


def problems(result: BenchmarkResult) -> Iterator[str]:
    for model in result.models:
        if model.unscored or model.missing:
            counts = f"{model.unscored:,} unscored and {model.missing:,} missing"
            yield (
                f"{model.name}: {counts}. A response that broke the judge counts at its worst, "
                "and so does a prompt that it skipped and another model answered. The rest are in "
                "no mean."
            )
        yield from (f"{model.name}: {error}" for error in model.errors)
        if model.necessity and model.necessity.unscored:
            yield f"{model.name}: {model.necessity.unscored:,} unscored in the necessity check."


def _present(names: Sequence[str], figures: Sequence[Metrics]) -> list[str]:
    return [name for name in names if any(name in metrics for metrics in figures)]


def _figures(
    title: str,
    first: str,
    count: str,
    metrics: Sequence[str],
    rows: Sequence[tuple[str, Metrics]],
    change: bool = False,
) -> Table:
    shown = _present(metrics, [figures for _, figures in rows])
    lines = [
        [
            Cell(name),
            *[Cell(f"{figures['score'].n if figures else 0:,}")] * bool(count),
            *(cell(figures.get(metric), metric, change=change) for metric in shown),
        ]
        for name, figures in rows
    ]
    headings = [first, *[count] * bool(count), *(HEADINGS.get(name, name) for name in shown)]
    return Table(title, headings, lines)


def _against(name: str, baseline: str | None, baselines: set[str | None]) -> str:
    return name if len(baselines) == 1 else f"{name} vs {baseline}"


def _means(result: BenchmarkResult) -> Iterator[Table]:
    rows = [(model.name, model.metrics) for model in result.models]
    yield _figures(MEANS, "model", "prompts", headline(result), rows)
    compared = [model for model in result.models if model.baseline]
    baselines = {model.baseline for model in compared}
    changes = [(_against(m.name, m.baseline, baselines), m.differences) for m in compared]
    since = compared[0].baseline if len(baselines) == 1 else "the baseline"
    metrics = [*headline(result), "length"]
    yield _figures(f"Paired change from {since}", "model", "prompts", metrics, changes, True)
    yield _figures("In detail", "model", "", DETAILS, rows)


def _seeds(result: BenchmarkResult) -> Iterator[Table]:
    means = [(family.name, family.metrics) for family in result.seeds]
    yield _figures("Over seeds", "model", "seeds", headline(result), means)
    changes = [(f"{f.name} vs {f.baseline}", f.differences) for f in result.seeds if f.differences]
    yield _figures("Paired change over seeds", "model", "seeds", headline(result), changes, True)


def _comparisons(result: BenchmarkResult) -> Iterator[Table]:
    played = [
        (Cell(model.name + ", equal length" * comparison.equal_length), comparison)
        for model in result.models
        for comparison in model.comparisons
    ]
    rows = [
        [
            name,
            Cell(
                f"{c.wins:,} / {c.ties:,} / {c.losses:,}",
                f"{c.unscored:,} unscored" * bool(c.unscored),
            ),
            *map(cell, (c.win_rate, c.first_preferred, c.orders_agree)),
        ]
        for name, c in played
    ]
    headings = ["model", "won / tied / lost", "win rate", "first shown won", "orders agree"]
    yield Table("Blind comparison with the baseline", headings, rows)
    aspects = list(dict.fromkeys(aspect for _, c in played for aspect in c.ratings))
    rows = [
        [Cell(a), *(cell(c.ratings.get(a), change=True, scale=1) for _, c in played)]
        for a in aspects
    ]
    headings = ["rating", *(name.text for name, _ in played)]
    yield Table("Ratings from 1 to 7, less the baseline's", headings, rows)


def _steps(result: BenchmarkResult) -> Iterator[Table]:
    for series in result.trajectories:
        rows = [
            (f"{p.step:,}" + " (keep)" * (p.model == series.best), p.metrics) for p in series.points
        ]
        metrics = [*headline(result), "length"]
        yield _figures(f"Trajectory of {series.name}", "step", "prompts", metrics, rows)


def _necessity(model: ModelResult) -> Table:
    check = model.necessity
    rows = [
        [
            Cell(f"{r.share:.0%}"),
            cell(r.recall),
            cell(r.change, change=True),
            Cell(f"{r.length:,.0f}"),
        ]
        for r in (check.removals if check else ())
    ]
    title = f"Necessity check of {model.name}: recall holds to {check.holds_to if check else 0:.0%}"
    return Table(title, ["filler removed", "recall", "change", "length"], rows)
