"""Training: the log that a run left, or several runs in one file."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import isfinite
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from rubricate.errors import InputError
from rubricate.evaluate.result import Finding, Metrics
from rubricate.evaluate.verdict import KINDNESS, find_verdict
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

_Seeds = list[dict[str, float]]
"""For each seed, those of the axes that it has at some step."""


class Entry(BaseModel):
    """One step of a run. All of its further figures are drawn."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)
    __pydantic_extra__: dict[str, float | None]
    step: int


class Run(BaseModel):
    name: str
    seed: int | str | None = None
    history: list[Entry] = Field(min_length=1)


class Training(BaseModel):
    version: int
    label: str = ""
    runs: list[Run] = Field(min_length=1)


class TrainerState(BaseModel):
    log_history: list[dict[str, Any]]


def runs_section(training: Training) -> Section:
    series = defaultdict(list)
    for run in sorted(training.runs, key=lambda run: str(run.seed)):
        series[run.name].append([entry.model_dump() for entry in run.history])
    series = {run.name: series[run.name] for run in training.runs}
    entries = [entry for runs in series.values() for run in runs for entry in run]
    measured = dict.fromkeys(name for entry in entries for name in entry)
    axes = [axis for axis in _AXES if axis in measured]
    others = [name for name in measured if name not in (*_AXES, "step")]
    section = Section("Training", training.label, colors=charts.colors(series), runs=list(series))
    for axis in _AXES[:2]:
        known = [entry for entry in entries if entry.get(axis) is not None]
        if any(round(entry[axis], 6) > 1 for entry in known):
            section.notes.append(f"The file's {axis} goes above 1, so it is read as out of 100.")
            for entry in known:
                entry[axis] /= 100
    section.charts = charts.paths(series, *_AXES[:2]) + charts.curves(series, axes + others)
    if any(len(runs) > 1 for runs in series.values()):
        section.notes.append(
            "Lines are means over the seeds that reached each step, which the bands and rings "
            "show. The verdicts rest on 95% intervals over seeds."
        )
    starts = {name: _entries_at(min, runs, axes) for name, runs in series.items()}
    ends = {name: _entries_at(max, runs, axes) for name, runs in series.items()}
    first, *rivals = series
    means = {name: _paired(own, [dict.fromkeys(axes, 0)] * len(own)) for name, own in ends.items()}
    changes, leads = dict[str, Metrics](), dict[str, Metrics]()
    pairs = [
        (name, ends[name], starts[name], changes) for name in series if starts[name] != ends[name]
    ]
    pairs += [(f"{name} against {first}", ends[name], ends[first], leads) for name in rivals]
    for title, ours, theirs, table in pairs:
        table[title] = _paired(ours, theirs)
        if table[title].keys() >= set(_AXES[:2]):
            section.statements.append(stated(title, _verdict(table[title], ours, theirs)))
    headings = ["run", "seeds"]
    section.tables = [
        figures_table("At the last step, with 95% intervals over seeds", headings, axes, means),
        figures_table("Paired change from the first step", headings, axes, changes, change=True),
        figures_table("Paired difference at their last steps", headings, axes, leads, change=True),
    ]
    return section


def _entries_at(end: Callable[..., int], runs: Sequence[charts.History], axes: list[str]) -> _Seeds:
    """Each seed's figures at the first or the last step at which any seed has an axis."""
    found: _Seeds = [{} for _ in runs]
    for axis in axes:
        known = [{e["step"]: e[axis] for e in run if e.get(axis) is not None} for run in runs]
        step = end((step for values in known for step in values), default=None)
        for figures, values in zip(found, known, strict=True):
            figures |= {axis: values[step]} if step in values else {}
    return found


def _paired(ours: _Seeds, theirs: _Seeds) -> Metrics:
    pairs = list(zip(ours, theirs, strict=False))
    found = {x: [a[x] - b[x] for a, b in pairs if x in a and x in b] for x in _AXES}
    return {axis: students_mean(changes) for axis, changes in found.items() if changes}


def _verdict(changes: Metrics, ours: _Seeds, theirs: _Seeds) -> Finding:
    """Bad news stands without the seeds that are missing, but good news must wait for them."""
    found, seeds = find_verdict(changes, "seeds"), max(len(ours), len(theirs))
    if (whole := min(changes[axis].n for axis in _AXES[:2])) < seeds:
        text = f"Only {whole} of {seeds} seeds have both figures to compare. {found.text}"
        if found.kind in KINDNESS:
            return Finding(kind="inconclusive", text=f"Inconclusive. {text}")
        found.text = text
    return found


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
