"""Tell what an input is, and turn it into sections."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from rubricate.audit.result import AUDIT_FORMAT, Audit
from rubricate.diagnose.source import rollout_files
from rubricate.errors import InputError, first_problem
from rubricate.evaluate.names import split_step
from rubricate.evaluate.result import EVAL_FORMAT, Evaluation
from rubricate.evaluate.saving import read_saved
from rubricate.io import read_rows
from rubricate.report.html import training
from rubricate.report.html.audit import audit_section
from rubricate.report.html.browser import Browser
from rubricate.report.html.diagnosis import diagnosis_sections
from rubricate.report.html.evaluation import evaluation_sections
from rubricate.report.html.scores import scores_section
from rubricate.report.html.section import Section

M = TypeVar("M", bound=BaseModel)

STATE = "trainer_state.json"
_FORMATS = {"eval": EVAL_FORMAT, "audit": AUDIT_FORMAT, "training": 1}
_ROLLOUT_FILES = 12


def read_input(path: Path, browser: Browser, among_others: bool) -> Iterator[Section]:
    """Any responses go into the browser."""
    source = path.name if among_others else ""
    browser.next_input()
    if path.is_dir():
        yield from _training_folder(path, browser)
        return
    document = _load(path) if path.suffix.lower() == ".json" else {}
    kind, version = str(document.get("kind")), document.get("version")
    if kind in _FORMATS and isinstance(version, int) and version > _FORMATS[kind]:
        raise InputError(f"{path}: written by a newer rubricate: upgrade to read it")
    if kind == "eval":
        evaluation = _checked(Evaluation, document, path)
        for number, row in enumerate(document.get("responses") or (), 1):
            browser.add(f"{path}, response {number}", row, source)
        yield from evaluation_sections(evaluation)
    elif kind == "audit":
        yield audit_section(_checked(Audit, document, path))
    elif kind == "training":
        yield training.runs_section(_checked(training.Training, document, path))
    elif "log_history" in document:
        yield _monitor(path, path.resolve().parent.name)
    else:
        entries = [browser.add(where, row, source) for where, row in read_rows(path)]
        if not entries:
            raise InputError(f"{path}: the file has no rows")
        yield scores_section(path.name, entries)
        yield from diagnosis_sections(path, browser)


def _training_folder(folder: Path, browser: Browser) -> Iterator[Section]:
    # A run that is going on, or was killed, has its latest state in a checkpoint.
    saved = sorted(
        folder.glob(f"checkpoint-*/{STATE}"), key=lambda p: split_step(p.parent.name)[1] or 0
    )
    states = [path for path in (*saved[-1:], folder / STATE) if path.is_file()]
    files, name = rollout_files(folder), folder.resolve().name
    if not (states or files):
        raise InputError(f"{folder}: no {STATE} or rollouts: pass a folder that training wrote")
    if states:
        yield _monitor(max(states, key=lambda path: _load(path).get("global_step", 0)), name)
    count = min(len(files), _ROLLOUT_FILES)
    for index in range(count):
        file = files[round(index * (len(files) - 1) / max(1, count - 1))]
        for where, row in read_rows(file):
            browser.add(where, row, f"{name} · {file.stem}")
    if count < len(files):
        browser.notes.append(f"Of {name}: {count} evenly spaced batches out of {len(files):,}.")
    if files:
        yield from diagnosis_sections(folder, browser)


def _monitor(state: Path, name: str) -> Section:
    section = training.monitor_section(name, _checked(training.TrainerState, _load(state), state))
    if section is None:
        raise InputError(
            f"{state}: the log has no rubricate/ figures: train with rubricate's reward"
        )
    return section


def _load(path: Path) -> dict[str, Any]:
    """The file's one JSON object. Anything else is left to the reader of rows, and its errors."""
    try:
        # Not orjson, as a trainer's log may hold NaN.
        document = read_saved(path) or json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _checked(shape: type[M], document: dict[str, Any], path: Path) -> M:
    try:
        return shape.model_validate(document)
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}") from None
