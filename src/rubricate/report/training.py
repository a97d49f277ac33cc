"""Training: the log that a run left, or several runs in one file."""

from collections.abc import Callable, Sequence
from math import isfinite
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from rubricate.errors import InputError
from rubricate.evaluate.result import Metrics
from rubricate.evaluate.verdict import KINDNESS, find_verdict
from rubricate.report import charts
from rubricate.report.evaluation import figures_table, stated
from rubricate.report.parts import Section, Statement
from rubricate.stats import over_seeds
from rubricate.trainers.monitor import PREFIX

TRAINING_FORMAT = 1

_AXES = ("coverage", "appropriateness")
_TABULATED = (*_AXES, "length")
_MAIN = ("reward", "held_out", "reward_alone")
_OF_RESPONSES = ("length", "recall", "precision", "clauses_fired")
_OF_BATCHES = ("tied_groups", "length_correlation", "truncated", "failures", "tokens")

Values = dict[str, float]
Seeds = Sequence[charts.History]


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


class _TrainerState(BaseModel):
    log_history: list[dict[str, Any]]


def runs_section(training: Training) -> Section:
    section = Section("Training", training.label)
    series: dict[str, list[list[dict[str, Any]]]] = {run.name: [] for run in training.runs}
    for run in sorted(training.runs, key=lambda run: str(run.seed)):
        series[run.name].append([entry.model_dump(exclude_none=True) for entry in run.history])
    entries = [entry for runs in series.values() for run in runs for entry in run]
    for axis in _AXES:
        if any(round(entry.get(axis, 0), 6) > 1 for entry in entries):
            section.notes.append(f"The file's {axis} goes above 1, so it is read as out of 100.")
            for entry in (entry for entry in entries if axis in entry):
                entry[axis] /= 100
    others = (name for entry in entries for name in entry if name != "step")
    charts.draw_series(section, series, _AXES, dict.fromkeys([*_TABULATED, *others]))
    if len(series) < len(training.runs):
        section.notes.append(
            "Lines are means over the seeds that reached each step, which the bands and rings "
            "show. The verdicts rest on 95% intervals over seeds."
        )

    ends = {name: _at_step(max, runs, runs) for name, runs in series.items()}
    means = {name: over_seeds(own) for name, own in ends.items()}
    changes = {}
    for name, runs in series.items():
        if len({entry["step"] for run in runs for entry in run}) > 1:
            changes[name] = _paired(ends[name], _at_step(min, runs, runs))
            section.statements += _verdict(name, changes[name], runs, runs)
    first, *rivals = series
    for name in rivals:
        title, ours, theirs = f"{name} against {first}", series[name], series[first]
        changes[title] = _paired(_at_step(max, ours, theirs), _at_step(max, theirs, ours))
        section.statements += _verdict(title, changes[title], ours, theirs)
    headings = ["run", "seeds"]
    title = "Paired change from the first step, and between runs at their last shared step"
    section.tables = [
        figures_table("At the last step, with 95% intervals", headings, _TABULATED, means),
        figures_table(title, headings, _TABULATED, changes, change=True),
    ]
    return section


def _steps(runs: Seeds, metric: str) -> set[int]:
    return {entry["step"] for run in runs for entry in run if metric in entry}


def _at_step(pick: Callable[[set[int]], int], runs: Seeds, others: Seeds) -> list[Values]:
    """Each seed's values at the first or the last step at which both sides have the metric."""
    picked = {(m, pick(both)) for m in _TABULATED if (both := _steps(runs, m) & _steps(others, m))}
    return [{m: e[m] for e in run for m in e if (m, e["step"]) in picked} for run in runs]


def _paired(ours: list[Values], theirs: list[Values]) -> Metrics:
    pairs = zip(ours, theirs, strict=False)
    return over_seeds([{m: a[m] - b[m] for m in a if m in b} for a, b in pairs])


def _verdict(title: str, changes: Metrics, ours: Seeds, theirs: Seeds) -> list[Statement]:
    """Bad news stands without the seeds or steps that are missing, but good news must wait."""
    if not changes.keys() >= set(_AXES):
        return []
    found, gaps = find_verdict(changes, "seeds"), ""
    step = min(max(_steps(ours, axis) & _steps(theirs, axis)) for axis in _AXES)
    if step < (last := min(max(_steps([*ours, *theirs], axis)) for axis in _AXES)):
        gaps = f"They are compared at step {step:,}, though one goes on to {last:,}. "
    if (whole := min(changes[axis].n for axis in _AXES)) < (seeds := max(len(ours), len(theirs))):
        rest = f"The rest stopped before step {step:,}, or have no counterpart to compare."
        gaps += f"Only {whole} of {seeds} seeds count. {rest} "
    found.text = gaps + found.text
    if gaps and found.kind in KINDNESS:
        found.kind, found.text = "inconclusive", f"Inconclusive. {found.text}"
    return [stated(title, found)]


def monitor_section(name: str, state: object) -> Section:
    """`state` is what trainer_state.json holds."""
    history = [
        {"step": entry["step"]} | figures
        for entry in _TrainerState.model_validate(state).log_history
        if "step" in entry and (figures := _our_figures(entry))
    ]
    if not history:
        raise InputError(f"{name}: the log has no {PREFIX} figures: train with rubricate's reward")
    section = Section("Training", f"{name}, {history[-1]['step']:,} steps")
    details = (*_OF_RESPONSES, *_OF_BATCHES)
    flat = [m for m in details if {entry[m] for entry in history if m in entry} == {0}]
    if flat:
        section.notes.append(f"Zero throughout: {', '.join(flat).replace('_', ' ')}.")
    # A reward that is relative to its group cannot rise, so the alarm goes by `reward_alone`.
    trained = "reward_alone" if any("reward_alone" in entry for entry in history) else "reward"
    alarms = [int(entry["step"]) for entry in history if entry.get("alarm")][:1]
    metrics = (metric for metric in (*_MAIN, *details) if metric not in flat)
    charts.draw_series(section, {name: [history]}, (trained, "held_out"), metrics, alarms=alarms)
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
