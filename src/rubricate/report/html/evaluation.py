"""An evaluation: a section for each benchmark."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from rubricate.evaluate.names import split_seed
from rubricate.evaluate.result import BenchmarkResult, Estimate, Evaluation
from rubricate.report import evaluation_tables as tables
from rubricate.report import ranking
from rubricate.report.evaluation_tables import Cell, Statement, Table
from rubricate.report.html import charts
from rubricate.report.html.section import Chart, Section

_OPEN_ROWS, _OPEN_FINDINGS = 16, 5


def evaluation_sections(evaluation: Evaluation) -> Iterator[Section]:
    for given in filter(None, [evaluation.average, *evaluation.benchmarks]):
        # Checkpoints keep their order.
        models = given.models if given.trajectories else ranking.best_first(given)
        result = given.model_copy(update={"models": models})
        title = "Evaluation" if result.name == "rubric" else result.name
        section = Section(title, f"Judge: {evaluation.judge or 'none'}. Figures are out of 100.")
        if given is evaluation.average:
            section.title = f"Average of {len(evaluation.benchmarks)} benchmarks"
        section.statements = list(ranking.conclusion(result))
        findings = list(tables.findings(result))
        if len(findings) > _OPEN_FINDINGS:
            rows = [[Cell(found.title), Cell(found.text, tone=found.tone)] for found in findings]
            section.folded.append(Table("Every verdict", ["model", "verdict"], rows))
        section.statements += findings[:_OPEN_FINDINGS]
        section.statements += (Statement("Incomplete", p, "warn") for p in tables.problems(result))
        section.tables = [ranking.table(result)]
        for table in (made for made in tables.tables(result) if made.title != tables.MEANS):
            (section.tables if len(table.rows) <= _OPEN_ROWS else section.folded).append(table)
        section.folded.append(tables.slices(result.models))
        section.notes = result.notes + evaluation.notes
        (_draw_series if result.trajectories else _draw_models)(section, result)
        yield section


def _draw_series(section: Section, result: BenchmarkResult) -> None:
    series = defaultdict(list)
    for run in result.trajectories:
        history = [{"step": p.step} | {m: e.mean for m, e in p.metrics.items()} for p in run.points]
        series[split_seed(run.name)[0] or "checkpoints"].append(history)
    section.colors = charts.colors(series)
    # Seeds of one series may each have another checkpoint to keep.
    keep = {
        split_seed(run.name)[0] or "checkpoints": point.step
        for run in result.trajectories
        for point in run.points
        if point.model == run.best and len(series) == len(result.trajectories)
    }
    two_axes = charts.paths(series, "coverage", "appropriateness")
    metrics = ["coverage", "appropriateness"] if two_axes else ["score", "precision"]
    drawn = two_axes + charts.curves(series, [*metrics, "length"])
    section.runs = list(series)
    section.charts = [chart | {"keep": keep} for chart in drawn]


def _draw_models(section: Section, result: BenchmarkResult) -> None:
    family = {model.name: split_seed(model.name)[0] or model.name for model in result.models}
    baselines = [family[model.baseline] for model in result.models if model.baseline]
    section.colors = charts.colors(dict.fromkeys(f for f in family.values() if f not in baselines))
    section.colors = dict.fromkeys(baselines, charts.GREY) | section.colors

    def intervals(metric: str) -> list[Chart]:
        points = [
            {"name": family[model.name], "label": model.name} | _span("x", figure, metric)
            for model in result.models
            if (figure := model.metrics.get(metric))
        ]
        chart = {"type": "intervals", "title": charts.title_of(metric), "points": points}
        return [chart] if len(points) > 1 else []

    points = [
        {"name": family[model.name], "label": model.name, "from": model.baseline}
        | _span("x", model.metrics["coverage"])
        | _span("y", model.metrics["appropriateness"])
        for model in result.models
        if {"coverage", "appropriateness"} <= model.metrics.keys()
    ]
    main = intervals("score")
    if points:
        main = [{"type": "models", "title": "Appropriateness against coverage", "points": points}]
    beside = [chart for metric in ("recall", "precision", "length") for chart in intervals(metric)]
    section.charts = main + (beside if len(result.models) <= 6 else [])


def _span(axis: str, figure: Estimate, metric: str = "") -> dict[str, Any]:
    ends = {axis: figure.mean, f"{axis}1": figure.low, f"{axis}2": figure.high}
    scale = charts.scale_of(metric)
    return {name: scale * (figure.mean if end is None else end) for name, end in ends.items()}
