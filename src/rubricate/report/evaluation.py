"""An evaluation: a section for each benchmark. Its figures are out of 100."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from rich.text import Text

from rubricate.evaluate.result import BenchmarkResult, Evaluation, Finding, Metrics, ModelResult
from rubricate.evaluate.verdict import KINDNESS
from rubricate.report import charts
from rubricate.report.parts import Cell, Section, Statement, Table
from rubricate.report.terminal import out, plain, print_table, say
from rubricate.stats import Estimate

_AXES = ("score", "coverage", "appropriateness")
_DETAILS = ("recall", "precision", "f1", "length", "presence", "absence", "reward", "answered")
_DETAILS_OF_COMPARING = ("style_controlled", "first_preferred")
_HEADINGS = {"f1": "F1", "style_controlled": "at equal style", "first_preferred": "first shown won"}
_TONES = {"hacking": "bad", "worse": "bad", "suspect": "warn", "trade": "warn", "better": "good"}
_TONES["unsettled"] = "warn"
_BEHIND = "score less the leader's"
_SLICES_SHOWN, _MODELS_SLICED, _MODELS_NAMED = 12, 3, 4
_REAL, _TOO_FEW = "Its lead is real over", "There are too few prompts to tell it from"


def print_evaluation(evaluation: Evaluation) -> None:
    for result in filter(None, [*evaluation.benchmarks, evaluation.average]):
        out.rule(Text(plain(result.name)))
        for table in (*_tables(result), _slices(result.models[-_MODELS_SLICED:])):
            print_table(table, hidden=[_BEHIND])
        for statement in conclusions(result):
            say(f"{statement.title}. {statement.text}", statement.tone, bold=True)
        for note in result.notes:
            say(note, "warn")
        for problem in _problems(result):
            say(problem, "bad")


def evaluation_sections(evaluation: Evaluation) -> Iterator[Section]:
    for given in filter(None, [evaluation.average, *evaluation.benchmarks]):
        # Checkpoints keep their order.
        models = given.models if given.trajectories else _best_first(given.models, given.leader)
        result = given.model_copy(update={"models": models})
        title = "Evaluation" if result.name == "rubric" else result.name
        if given is evaluation.average:
            title = f"Average of {len(evaluation.benchmarks)} benchmarks"
        section = Section(title, f"Judge: {evaluation.judge or 'none'}. Figures are out of 100.")
        problems = [Statement("Incomplete", problem, "warn") for problem in _problems(result)]
        section.statements = [*conclusions(result), *problems]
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


def conclusions(result: BenchmarkResult) -> list[Statement]:
    """All that the terminal and the page conclude from a benchmark. Bad news comes first."""
    return sorted([*_best(result), *_findings(result)], key=lambda found: found.tone != "bad")


def _best_first(models: Sequence[ModelResult], leader: str | None) -> list[ModelResult]:
    """Release 0.2.0 named no leader, and measured each model against the highest mean."""
    return sorted(models, key=lambda m: (m.name == leader and not m.behind, m.merit), reverse=True)


def _best(result: BenchmarkResult) -> list[Statement]:
    """Name the best method, unless there are checkpoints: the one to keep goes by both axes."""
    # In an older file the seeds were never pooled, so each stands for itself.
    families = [f for f in result.seeds if f.behind or f.name == result.leader]
    alone = [m for m in result.models if not any(m.name in family.runs for family in families)]
    best, *others = _best_first([*families, *alone], result.leader)
    if not (others and best.metrics) or result.trajectories:
        return []
    leads = [(-model.behind, model) for model in others if model.behind]
    if not leads:
        return [Statement("No clear best", "The models were not paired on any prompt.", "warn")]
    lead, rival = min(leads, key=lambda pair: pair[0].mean)
    by = f"{100 * abs(lead.mean):.1f} points {'less' if lead.mean < 0 else 'more'}"
    interval = "" if lead.low is None else f" (95% interval {cell(lead, change=True).aside})"
    counts_missing = best.counts_missing or rival.counts_missing
    on = "prompts, counting missing answers at their worst" if counts_missing else "shared prompts"
    text = f"On {lead.n:,} {on}, {best.name} scores {by} than {rival.name}{interval}."
    for standing, models in groupby(sorted(others, key=_standing), _standing):
        names = [model.name for model in models]
        more = f" and {len(names) - _MODELS_NAMED:,} more" if names[_MODELS_NAMED:] else ""
        text += f" {standing} {', '.join(names[:_MODELS_NAMED])}{more}."
    fits = ((m.appropriateness_behind, m.name) for m in others)
    if fitter := [(f.mean, n) for f, n in fits if f and f.mean > 0 and (f.rose or f.low is None)]:
        gap, name = max(fitter)
        text += f" But its appropriateness is {100 * gap:.1f} points below {name}'s."
    if choice := next((model for model in others if _is_better_choice(model, best)), None):
        text += f" The better choice is {choice.name}, which is clearly more appropriate."
    doubts = set(map(_standing, others)) - {_REAL}
    title = "No clear best" if doubts else f"Best score: {best.name}"
    if doubts == {_TOO_FEW}:
        title = f"Too few prompts to tell whether {best.name} is best"
    is_suspect = fitter or (best.verdict and best.verdict.kind not in ("better", "unchanged"))
    return [Statement(title, text, "warn" if doubts or is_suspect else "good")]


def _is_better_choice(model: ModelResult, leader: ModelResult) -> bool:
    """It is sound and more appropriate, and the leader hacked or loses more than it gains."""
    fit, score, own = model.appropriateness_behind, model.behind, model.verdict
    is_sound = own.kind in KINDNESS if own else not (model.baseline or model.missing)
    hacked = leader.verdict and leader.verdict.kind == "hacking"
    return bool(is_sound and fit and score and fit.rose and (hacked or fit.mean > -score.mean))


def _standing(model: ModelResult) -> str:
    """How the leader stands to this model, as a sentence that its name completes."""
    gap = model.behind
    if not gap or gap.low is None:
        return _TOO_FEW
    if gap.rose:
        return "On the prompts that they share, it is beaten by"
    if not gap.fell:
        return "It is within noise of"
    is_safe = (model.behind_at_best or gap).fell
    return _REAL if is_safe else "Unscored or missing responses could undo its lead over"


def _findings(result: BenchmarkResult) -> Iterator[Statement]:
    """Each model's verdict. Seeds share one, and a series has that of its last checkpoint."""
    passed = {point.model for series in result.trajectories for point in series.points[:-1]}
    # A step at which only some seeds stopped is not where their family ended.
    families = [family for family in result.seeds if passed.isdisjoint(family.runs)]
    shared = {run: family.verdict for family in families for run in family.runs}
    for family in families:
        if family.verdict:
            yield stated(f"{family.name} against {family.baseline}", family.verdict)
    for model in result.models:
        if (own := model.verdict) and model.name not in passed:
            # The seeds' verdict must not hide that one of them did badly.
            together = shared.get(model.name)
            if not together or (own.kind != together.kind and _TONES.get(own.kind) == "bad"):
                yield stated(f"{model.name} against {model.baseline}", own)
    for series in result.trajectories:
        yield Statement(f"Keep {series.best}", series.reason)


def _problems(result: BenchmarkResult) -> Iterator[str]:
    for model in result.models:
        if model.unscored or model.missing:
            yield (
                f"{model.name}: {model.unscored:,} unscored and {model.missing:,} missing. A "
                "response that broke the judge counts at its worst, and so does a prompt that it "
                "skipped in --responses and another model answered. The rest are in no mean."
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
    if any(model.behind for model in result.models):
        table.headings = [*table.headings, _BEHIND]
        for row, model in zip(table.rows, result.models, strict=True):
            row.append(cell(model.behind, change=True))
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
