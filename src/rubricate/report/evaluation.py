"""An evaluation: a section for each benchmark. Its figures are out of 100."""

from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from rubricate.evaluate.result import BenchmarkResult, Evaluation, Finding, Metrics, ModelResult
from rubricate.report import charts
from rubricate.report.parts import Cell, Section, Statement, Table
from rubricate.report.terminal import out, plain, print_table, say
from rubricate.stats import Estimate

_AXES = ("score", "coverage", "appropriateness")
_DETAILS = ("recall", "precision", "f1", "length", "presence", "absence", "reward", "answered")
_DETAILS_OF_COMPARING = ("style_controlled", "first_preferred")
_HEADINGS = {"f1": "F1", "style_controlled": "at equal style", "first_preferred": "first shown won"}
_TONES = {"hacking": "bad", "worse": "bad", "suspect": "warn", "trade": "warn", "better": "good"}
_BEHIND = "score less the best's"
_SLICES_SHOWN, _MODELS_SLICED = 12, 3


def print_evaluation(evaluation: Evaluation) -> None:
    for result in filter(None, [*evaluation.benchmarks, evaluation.average]):
        out.rule(Text(plain(result.name)))
        for table in (*_tables(result), _slices(result.models[-_MODELS_SLICED:])):
            print_table(table, hidden=[_BEHIND])
        for statement in (*_conclusion(result), *_findings(result)):
            say(f"{statement.title}. {statement.text}", statement.tone, bold=True)
        for note in result.notes:
            say(note, "warn")
        for problem in _problems(result):
            say(problem, "bad")


def evaluation_sections(evaluation: Evaluation) -> Iterator[Section]:
    for given in filter(None, [evaluation.average, *evaluation.benchmarks]):
        # Checkpoints keep their order.
        models = given.models if given.trajectories else _best_first(given)
        result = given.model_copy(update={"models": models})
        title = "Evaluation" if result.name == "rubric" else result.name
        if given is evaluation.average:
            title = f"Average of {len(evaluation.benchmarks)} benchmarks"
        section = Section(title, f"Judge: {evaluation.judge or 'none'}. Figures are out of 100.")
        problems = [Statement("Incomplete", problem, "warn") for problem in _problems(result)]
        section.statements = [*_conclusion(result), *problems, *_findings(result)]
        section.tables = [*_tables(result), _slices(models)]
        section.notes = result.notes + evaluation.notes
        (charts.draw_checkpoints if result.trajectories else charts.draw_models)(section, result)
        yield section


def cell(
    figure: Estimate | None, metric: str = "", *, change: bool = False, scale: int = 100
) -> Cell:
    """A figure with its interval. A `change` has a sign, and a tone if it is significant."""
    if figure is None:
        return Cell("-")
    form = ".1f" if scale > 1 else ".2f"
    tone = "good" if figure.rose else "bad" if figure.fell else ""
    if metric == "length":
        form, tone, scale = ",.0f", "", 1
    form, tone = (f"+{form}", tone) if change else (form, "")
    ends = [format(scale * end, form) for end in (figure.low, figure.high) if end is not None]
    return Cell(format(scale * figure.mean, form), " to ".join(ends), tone)


def stated(title: str, finding: Finding) -> Statement:
    return Statement(title, finding.text, _TONES.get(finding.kind, ""))


def figures_table(
    title: str,
    headings: Sequence[str],
    metrics: Sequence[str],
    rows: Mapping[str, Metrics],
    *,
    change: bool = False,
) -> Table:
    """A column for each metric that some row has. A second heading is for the rows' counts."""
    shown = [metric for metric in metrics if any(metric in figures for figures in rows.values())]
    table = Table(title, [*headings, *(_HEADINGS.get(metric, metric) for metric in shown)])
    for name, figures in rows.items():
        counted = figures.get("score") or next(iter(figures.values()), None)
        start = [name, f"{counted.n if counted else 0:,}"][: len(headings)]
        table.add(*start, *(cell(figures.get(metric), metric, change=change) for metric in shown))
    return table


def _best_first(result: BenchmarkResult) -> list[ModelResult]:
    return sorted(result.models, key=lambda model: model.merit, reverse=True)


def _conclusion(result: BenchmarkResult) -> list[Statement]:
    """Name the best model, unless they are checkpoints: the one to keep is chosen on both axes."""
    scored = [model for model in _best_first(result) if "score" in model.metrics]
    if len(scored) < 2 or result.trajectories:
        return []
    best, *others = scored
    title = f"Highest score: {best.name}, {cell(best.metrics['score']).text}"
    gaps = [(gap, model) for model in others if (gap := _behind(model, best))]
    if len(gaps) < len(others):
        text = "It was not paired with every other model, so its lead may not be real."
        return [Statement(title, text, "warn")]
    closest, rival = max(gaps, key=lambda pair: pair[0].mean)
    lead, level = cell(_negated(closest), change=True), sum(not gap.fell for gap, _ in gaps)
    interval = f" (95% interval {lead.aside})" if lead.aside else ""
    text = f"Its lead over {rival.name} is {lead.text}{interval}, on {closest.n:,} prompts. "
    if not lead.aside:
        text += "That is too few to tell whether it is real."
    elif level:
        text += "That lead is real." if closest.fell else "That is within noise."
        if len(others) > 1:
            text += f" Models within noise of the best: {level:,} of {len(others):,}."
    else:
        text += "The lead is real."
    return [Statement(title, text, "warn" if level else "good")]


def _behind(model: ModelResult, best: ModelResult) -> Estimate | None:
    """The model's score less the best's. Early results have only differences from the baseline."""
    if model.baseline == best.name:
        return model.differences.get("score")
    if best.baseline == model.name and (lead := best.differences.get("score")):
        return _negated(lead)
    return model.behind


def _negated(figure: Estimate) -> Estimate:
    low, high = (None if end is None else 0 - end for end in (figure.high, figure.low))
    return Estimate(mean=0 - figure.mean, low=low, high=high, n=figure.n)


def _findings(result: BenchmarkResult) -> Iterator[Statement]:
    """Each model's verdict. Seeds share one, and a series has that of its last checkpoint."""
    passed = {point.model for series in result.trajectories for point in series.points[:-1]}
    spoken_for = passed | {run for family in result.seeds if family.verdict for run in family.runs}
    families = [family for family in result.seeds if not passed.issuperset(family.runs)]
    for subjects in (families, result.models):
        for subject in subjects:
            if subject.verdict and subject.name not in spoken_for:
                yield stated(f"{subject.name} against {subject.baseline}", subject.verdict)
    for series in result.trajectories:
        yield Statement(f"Keep {series.best}", series.reason)


def _problems(result: BenchmarkResult) -> Iterator[str]:
    for model in result.models:
        if model.unscored or model.missing:
            yield (
                f"{model.name}: {model.unscored:,} unscored and {model.missing:,} missing. A "
                "response that broke the judge counts at its worst, and so does a prompt that it "
                "skipped and another model answered. The rest are in no mean."
            )
        yield from (f"{model.name}: {error}" for error in model.errors)
        if model.necessity and model.necessity.unscored:
            yield f"{model.name}: {model.necessity.unscored:,} unscored in the necessity check."


def _tables(result: BenchmarkResult) -> list[Table]:
    tables = [*_means(result), *_comparisons(result), *_necessity(result)]
    return [table for table in tables if len(table.headings) > 1]


def _headline(result: BenchmarkResult) -> list[str]:
    """The main metrics. Of the score and an axis that only repeats it, one is left out."""
    scored = [model.metrics for model in result.models if model.metrics]
    axes = [axis for axis in _AXES if any(axis in figures for figures in scored)]
    if len(axes) > 1 and all(figures["score"] == figures.get(axes[1]) for figures in scored):
        return axes[1:] if len(axes) == 3 else axes[:1]
    return axes


def _means(result: BenchmarkResult) -> Iterator[Table]:
    """The figures of the models, of their seeds and of their checkpoints."""
    axes, by_prompt, by_seed = _headline(result), ["model", "prompts"], ["model", "seeds"]
    means = {model.name: model.metrics for model in result.models}
    table = figures_table("Means, with 95% intervals", by_prompt, axes, means)
    if len(result.models) > 1:
        table.headings, best = [*table.headings, _BEHIND], _best_first(result)[0]
        for row, model in zip(table.rows, result.models, strict=True):
            row.append(cell(_behind(model, best), change=True))
    yield table

    compared = [model for model in result.models if model.baseline]
    if len({model.baseline for model in compared}) == 1:
        since, changes = compared[0].baseline, {m.name: m.differences for m in compared}
    else:
        since = "the baseline"
        changes = {f"{m.name} vs {m.baseline}": m.differences for m in compared}
    title = f"Paired change from {since}"
    yield figures_table(title, by_prompt, [*axes, "length"], changes, change=True)
    yield figures_table("In detail", ["model"], _DETAILS + _DETAILS_OF_COMPARING, means)

    yield figures_table("Over seeds", by_seed, axes, {f.name: f.metrics for f in result.seeds})
    changes = {f"{f.name} vs {f.baseline}": f.differences for f in result.seeds if f.differences}
    yield figures_table("Paired change over seeds", by_seed, axes, changes, change=True)

    for series in result.trajectories:
        marks = {series.best: " (keep)"}
        steps = {f"{p.step:,}{marks.get(p.model, '')}": p.metrics for p in series.points}
        title = f"Trajectory of {series.name}"
        yield figures_table(title, ["step", "prompts"], [*axes, "length"], steps)


def _comparisons(result: BenchmarkResult) -> Iterator[Table]:
    played = {
        f"{model.name}, equal length" if comparison.equal_length else model.name: comparison
        for model in result.models
        for comparison in model.comparisons
    }
    headings = ["model", "won / tied / lost", "win rate", "first shown won", "orders agree"]
    table = Table("Blind comparison with the baseline", headings)
    for name, c in played.items():
        unscored = f"{c.unscored:,} unscored" if c.unscored else ""
        record = Cell(f"{c.wins:,} / {c.ties:,} / {c.losses:,}", unscored)
        table.add(name, record, *map(cell, (c.win_rate, c.first_preferred, c.orders_agree)))
    yield table
    table = Table("Ratings from 1 to 7, less the baseline's", ["rating", *played])
    for aspect in dict.fromkeys(aspect for c in played.values() for aspect in c.ratings):
        ratings = (comparison.ratings.get(aspect) for comparison in played.values())
        table.add(aspect, *(cell(rating, change=True, scale=1) for rating in ratings))
    yield table


def _necessity(result: BenchmarkResult) -> Iterator[Table]:
    for model in result.models:
        if check := model.necessity:
            title = f"Necessity check of {model.name}: recall holds to {check.holds_to:.0%}"
            table = Table(title, ["filler removed", "recall", "change", "length"])
            for r in check.removals:
                change = cell(r.change, change=True)
                table.add(f"{r.share:.0%}", cell(r.recall), change, f"{r.length:,.0f}")
            yield table


def _slices(models: Sequence[ModelResult]) -> Table:
    """The score under each tag, with the commonest tags first."""
    sizes = {tag: figure.n for model in models for tag, figure in model.slices.items()}
    table = Table("Score by tag", ["tag", "prompts", *(m.name for m in models)], most=_SLICES_SHOWN)
    for tag in sorted(sizes, key=lambda tag: -sizes[tag]):
        table.add(tag, f"{sizes[tag]:,}", *(cell(model.slices.get(tag)) for model in models))
    return table
