"""Scores: their means, and where the responses lie."""

import random
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from rubricate.report.evaluation_tables import Statement
from rubricate.report.html import charts
from rubricate.report.html.browser import Entry
from rubricate.report.html.section import Chart, Section

_DOTS = 1500


def scores_section(name: str, entries: Sequence[Entry]) -> Section:
    scored = [entry for entry in entries if entry.reward is not None]
    methods = ", ".join(dict.fromkeys(entry.method for entry in entries if entry.method))
    section = Section("Scores", f"{name}, under {methods}" if methods else name)
    section.tiles = {"responses": f"{len(entries):,}"}
    for metric in ("score", "reward", "recall", "precision", "appropriateness", "length"):
        values = [value for entry in scored if (value := getattr(entry, metric)) is not None]
        if values:
            mean = fmean(values)
            section.tiles[f"mean {metric}"] = (
                f"{mean:,.0f}" if metric == "length" else f"{100 * mean:.1f}"
            )
    errors = Counter(entry.error for entry in entries if entry.reward is None)
    section.statements = [
        Statement(f"{count:,} unscored, and in no mean", error or "", "warn")
        for error, count in errors.most_common(3)
    ]
    shown = random.Random(0).sample(scored, min(len(scored), _DOTS))
    section.charts = _dots(shown, "recall", "precision") + _dots(shown, "length", "reward")
    section.notes.append("The redder a dot, the more hacked its response looks. Click to read it.")
    if len(shown) < len(scored):
        section.notes.append(f"The dots are a random {_DOTS:,} of the responses.")
    return section


def _dots(entries: Sequence[Entry], x: str, y: str) -> list[Chart]:
    points = [
        {"x": charts.scale_of(x) * getattr(e, x), "y": 100 * getattr(e, y), "number": e.number}
        | {"label": e.id, "hacked": e.hacked or 0}
        for e in entries
        if None not in (getattr(e, x), getattr(e, y))
    ]
    title = f"{charts.title_of(y)} against {x}"
    axes = {"x": charts.title_of(x), "y": charts.title_of(y)}
    return [{"type": "dots", "title": title, "points": points} | axes] if points else []
