"""Training: the log that a run left, or several runs in one file."""

from collections import defaultdict
from math import isfinite
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from rubricate.errors import InputError
from rubricate.evaluate.verdict import find_verdict
from rubricate.report import charts
from rubricate.report.evaluation import figures_table, stated
from rubricate.report.parts import Section, Statement
from rubricate.stats import students_mean
from rubricate.trainers.monitor import PREFIX

TRAINING_FORMAT = 1

_AXES = ("coverage", "appropriateness", "length")
_MAIN = ("reward", "held_out", "reward_alone")
_OF_RESPONSES = ("length", "recall", "precision", "clauses_fired")
_OF_BATCHES = ("tied_groups", "length_correlation", "truncated", "failures", "tokens")


class Entry(BaseModel):
    """One step of a run. All of its further figures are drawn."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)
    __pydantic_extra__: dict[str, float | None]
    step: int


class Run(BaseModel):
    name: str
    history: list[Entry] = Field(min_length=1)


class Training(BaseModel):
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
    axes = [axis for axis in _AXES if axis in measured]
    others = [name for name in measured if name not in (*_AXES, "step")]
    section = Section("Training", training.label, colors=charts.colors(series), runs=list(series))
    section.charts = charts.paths(series, *_AXES[:2]) + charts.curves(series, axes + others)
    if (seeds := sorted({len(runs) for runs in series.values()})) != [1]:
        section.notes.append(
            f"Lines are means over {' or '.join(map(str, seeds))} seeds, which the bands and rings "
            "show. The verdicts rest on 95% intervals over seeds."
        )
    ends, changes = {}, {}
    for name, runs in series.items():
        if not axes or not (steps := charts.at_each_step(runs, *axes)):
            continue
        pairs = list(zip(steps[0][1], steps[-1][1], strict=True))
        ends[name] = {a: students_mean([new[a] for _, new in pairs]) for a in axes}
        changes[name] = {a: students_mean([new[a] - old[a] for old, new in pairs]) for a in axes}
        if {"coverage", "appropriateness"} <= set(axes):
            section.statements.append(stated(name, find_verdict(changes[name], "seeds")))
    headings = ["run", "seeds"]
    section.tables = [
        figures_table("At the last step, with 95% intervals over seeds", headings, axes, ends),
        figures_table("Paired change from the first step", headings, axes, changes, change=True),
    ]
    return section


def monitor_section(name: str, state: TrainerState) -> Section:
    history = [
        {"step": entry["step"]} | figures
        for entry in state.log_history
        if "step" in entry and (figures := _our_figures(entry))
    ]
    if not history:
        raise InputError(f"{name}: the log has no {PREFIX} figures: train with rubricate's reward")
    section = Section("Training", f"{name}, {history[-1]['step']:,} steps")
    series, section.colors = {name: [history]}, {name: charts.BLUE}
    details = (*_OF_RESPONSES, *_OF_BATCHES)
    flat = [m for m in details if {entry[m] for entry in history if m in entry} == {0}]
    if flat:
        section.notes.append(f"Zero throughout: {', '.join(flat).replace('_', ' ')}.")
    # A reward that is relative to its group cannot rise, so the alarm goes by `reward_alone`.
    drawn = charts.paths(series, "reward_alone", "held_out") or charts.paths(series, *_MAIN[:2])
    drawn += charts.curves(series, (m for m in (*_MAIN, *details) if m not in flat))
    alarms = [int(entry["step"]) for entry in history if entry.get("alarm")][:1]
    section.charts = [chart | {"alarms": alarms} for chart in drawn]
    section.statements = [_alarm(alarms, checks=sum("held_out" in entry for entry in history))]
    return section


def _our_figures(entry: dict[str, Any]) -> dict[str, float]:
    return {
        name.removeprefix(PREFIX): value
        for name, value in entry.items()
        if name.startswith(PREFIX) and isinstance(value, int | float) and isfinite(value)
    }


def _alarm(alarms: list[int], checks: int) -> Statement:
    if alarms:
        text = "The trained score had risen while the held-out score fell."
        return Statement(f"Hacking alarm at step {alarms[0]:,}", text, "bad")
    if not checks:
        return Statement("Not checked for hacking", "Training scored no held-out criteria.", "warn")
    return Statement("No hacking alarm", f"The held-out criteria were scored {checks:,} times.")
