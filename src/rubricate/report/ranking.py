"""Which model of an evaluation is best, and whether its lead is real."""

from collections.abc import Iterator

from rubricate.evaluate.result import BenchmarkResult, Estimate, ModelResult
from rubricate.report.evaluation_tables import MEANS, Cell, Statement, Table, cell, headline


def best_first(result: BenchmarkResult) -> list[ModelResult]:
    return sorted(result.models, key=lambda model: model.merit, reverse=True)


def conclusion(result: BenchmarkResult) -> Iterator[Statement]:
    """None for checkpoints, of which the one to keep is chosen on both axes."""
    scored = [model for model in best_first(result) if "score" in model.metrics]
    if len(scored) < 2 or result.trajectories:
        return
    best, *others = scored
    title = f"Highest score: {best.name}, {cell(best.metrics['score']).text}"
    gaps = [(gap, model) for model in others if (gap := _behind(model, best))]
    if len(gaps) < len(others):
        text = "It was not paired with every other model, so its lead may not be real."
        yield Statement(title, text, "warn")
        return
    closest, rival = max(gaps, key=lambda pair: pair[0].mean)
    lead, level = cell(_negated(closest), change=True), sum(not gap.fell for gap, _ in gaps)
    interval = f" (95% interval {lead.aside})" if lead.aside else ""
    text = f"Its lead over {rival.name} is {lead.text}{interval}, on {closest.n:,} prompts. "
    if not lead.aside:
        text += "That is too few to tell whether it is real."
    elif level:
        text += "That is within noise." if not closest.fell else "That lead is real."
        text += f" Models within noise of the best: {level:,} of {len(others):,}." * bool(
            others[1:]
        )
    else:
        text += "The lead is real."
    yield Statement(title, text, "warn" if level else "good")


def table(result: BenchmarkResult) -> Table:
    best, metrics = best_first(result)[:1], headline(result)
    rows = [
        [
            Cell(model.name),
            Cell(f"{model.metrics['score'].n if 'score' in model.metrics else 0:,}"),
            *(cell(model.metrics.get(metric)) for metric in metrics),
            *[cell(_behind(model, best[0]), change=True)] * (len(result.models) > 1),
        ]
        for model in result.models
    ]
    gap = ["score less the best's"] * (len(result.models) > 1)
    return Table(MEANS, ["model", "prompts", *metrics, *gap], rows)


def _behind(model: ModelResult, best: ModelResult) -> Estimate | None:
    """An early result has only the differences from the baseline."""
    if model.baseline == best.name:
        return model.differences.get("score")
    if best.baseline == model.name and (lead := best.differences.get("score")):
        return _negated(lead)
    return model.behind


def _negated(figure: Estimate) -> Estimate:
    low, high = (None if end is None else 0 - end for end in (figure.high, figure.low))
    return Estimate(mean=0 - figure.mean, low=low, high=high, n=figure.n)
