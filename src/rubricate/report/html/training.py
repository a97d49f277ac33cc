"""Training: a folder that `rubricate train` left, or several runs in one file."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from rubricate.evaluate.statistics import over_seeds
from rubricate.evaluate.verdict import find_verdict
from rubricate.report.evaluation_tables import TONES, Cell, Statement, Table, cell
from rubricate.report.html import charts
from rubricate.report.html.section import Section

_PREFIX = "rubricate/"
_AXES = ("coverage", "appropriateness", "length")
_MONITORED = (
    "reward",
    "held_out",
    "length",
    "recall",
    "precision",
    "clauses_fired",
    "tied_groups",
    "length_correlation",
    "truncated",
    "failures",
    "tokens",
)


class Entry(BaseModel):
    """Any further figures are drawn too."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)
    __pydantic_extra__: dict[str, float | None]
    step: int


class Run(BaseModel):
    name: str
    history: list[Entry] = Field(min_length=1)


class Training(BaseModel):
    kind: Literal["training"]
    version: int
    label: str = ""
    runs: list[Run] = Field(min_length=1)


class TrainerState(BaseModel):
    log_history: list[dict[str, Any]]


def runs_section(training: Training) -> Section:
    series = defaultdict(list)
    for run in training.runs:
        series[run.name].append([entry.model_dump() for entry in run.history])
    measured = dict.fromkeys(name for run in training.runs for e in run.history for name, _ in e)
    section = Section("Training", training.label, colors=charts.colors(series), runs=list(series))
    section.charts = charts.paths(series, *_AXES[:2]) + charts.curves(series, _AXES)
    section.more_charts = charts.curves(series, (m for m in measured if m not in (*_AXES, "step")))
    seeds = sorted({len(runs) for runs in series.values()})
    if seeds != [1]:
        section.notes.append(
            f"Lines are means over {' or '.join(map(str, seeds))} seeds, which the bands and rings "
            "show. The verdicts rest on 95% intervals over seeds."
        )
    axes = [axis for axis in _AXES if axis in measured]
    ends, changes = [], []
    for name, runs in series.items():
        if not (steps := charts.at_each_step(runs, *axes)):
            continue
        first, last = steps[0][1], steps[-1][1]
        change = {
            a: over_seeds([z[a] - y[a] for y, z in zip(first, last, strict=True)]) for a in axes
        }
        start = [Cell(name), Cell(str(len(last)))]
        ends.append([*start, *(cell(over_seeds([e[a] for e in last]), a) for a in axes)])
        changes.append([*start, *(cell(change[a], a, change=True) for a in axes)])
        if {"coverage", "appropriateness"} <= change.keys():
            verdict = find_verdict(change, "seeds")
            section.statements.append(Statement(name, verdict.text, TONES.get(verdict.kind, "")))
    headings = ["run", "seeds", *axes]
    section.tables = [
        Table("At the last step, with 95% intervals over seeds", headings, ends),
        Table("Paired change from the first step", headings, changes),
    ]
    return section


def monitor_section(name: str, state: TrainerState) -> Section | None:
    """None if the trainer logged nothing of ours."""
    history = [
        {"step": entry["step"]} | figures
        for entry in state.log_history
        if "step" in entry and (figures := _ours(entry))
    ]
    if not history:
        return None
    series = {name: [history]}
    section = Section(
        "Training", f"{name}, {history[-1]['step']:,} steps", colors={name: charts.BLUE}
    )
    flat = [m for m in _MONITORED[2:] if {entry[m] for entry in history if m in entry} == {0}]
    if flat:
        section.notes.append(f"Zero throughout: {', '.join(flat).replace('_', ' ')}.")
    drawn = charts.paths(series, "reward", "held_out")
    drawn += charts.curves(series, (metric for metric in _MONITORED if metric not in flat))
    alarms = [int(entry["step"]) for entry in history if entry.get("alarm")]
    drawn = [chart | {"alarms": alarms[:1]} for chart in drawn]
    section.charts, section.more_charts = drawn[:4], drawn[4:]
    section.statements = [_alarm(alarms, history)]
    return section


def _ours(entry: Mapping[str, Any]) -> dict[str, float]:
    return {
        name.removeprefix(_PREFIX): value
        for name, value in entry.items()
        if name.startswith(_PREFIX) and isinstance(value, int | float) and isfinite(value)
    }


def _alarm(alarms: Sequence[int], history: charts.History) -> Statement:
    if alarms:
        text = "The trained score had risen while the held-out score fell."
        return Statement(f"Hacking alarm at step {alarms[0]:,}", text, "bad")
    checks = sum("held_out" in entry for entry in history)
    if not checks:
        return Statement("Not checked for hacking", "Training scored no held-out criteria.", "warn")
    return Statement("No hacking alarm", f"The held-out criteria were scored {checks:,} times.")
