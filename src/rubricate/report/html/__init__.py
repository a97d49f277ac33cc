"""One self-contained page from any output of `score`, `eval`, `audit` or `train`.

This module tells what each input is, and turns it into sections. `page` lays those out.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from rubricate.audit.result import AUDIT_FORMAT, Audit
from rubricate.diagnose import NoVerdicts, diagnose
from rubricate.errors import InputError, input_at
from rubricate.evaluate.result import CLOSING, EVAL_FORMAT, OPENING, Evaluation
from rubricate.io import read_rows, replacing, runs
from rubricate.report import training
from rubricate.report.audit import audit_section
from rubricate.report.diagnosis import diagnosis_section
from rubricate.report.evaluation import evaluation_sections
from rubricate.report.html.page import render
from rubricate.report.html.responses import Responses, scores_section
from rubricate.report.parts import Section

_FORMATS = {"eval": EVAL_FORMAT, "audit": AUDIT_FORMAT, "training": training.TRAINING_FORMAT}
_ROLLOUT_FILES = 12
_EVALUATION = b'{"kind":"eval"'
_DAMAGED = "the file is cut short or damaged: run `rubricate eval` again"


def write_report(
    inputs: Sequence[str | PathLike[str]], out: str | PathLike[str], title: str | None = None
) -> None:
    paths, responses = [Path(path) for path in inputs], Responses()
    with replacing(out) as file:
        sections: list[Section] = []
        for path in paths:
            responses.next_input()
            if path.is_dir():
                sections += _read_run(path, responses)
            else:
                sections += _read_file(path, responses, path.name if len(paths) > 1 else "")
        title = title or ", ".join(path.resolve().name for path in paths)
        for piece in render(title, sections, responses):
            file.write(piece.encode(errors="replace"))


def _read_file(path: Path, responses: Responses, source: str) -> list[Section]:
    document = _load(path)
    kind, version = str(document.get("kind")), document.get("version")
    if kind in _FORMATS and isinstance(version, int) and version > _FORMATS[kind]:
        raise InputError(f"{path}: written by a newer rubricate: upgrade to read it")
    with input_at(str(path)):
        if kind == "eval":
            evaluation = Evaluation.model_validate(document)
            for number, row in enumerate(document.get("responses") or (), 1):
                responses.add(f"response {number}", row, source)
            return list(evaluation_sections(evaluation))
        if kind == "audit":
            return [audit_section(Audit.model_validate(document))]
        if kind == "training":
            return [training.runs_section(training.Training.model_validate(document))]
        if "log_history" in document:
            return [training.monitor_section(path.resolve().parent.name, document)]
    entries = [responses.add(where, row, source) for where, row in read_rows(path)]
    if not entries:
        raise InputError(f"{path}: the file has no rows")
    return [scores_section(path.name, entries), *_diagnose(path, responses)]


def _read_run(folder: Path, responses: Responses) -> Iterator[Section]:
    state, files = runs.latest_state(folder), runs.rollout_files(folder)
    name = folder.resolve().name
    if not (state or files):
        raise InputError(
            f"{folder}: no {runs.STATE} or rollouts: pass a folder that training wrote"
        )
    if state:
        with input_at(str(state)):
            yield training.monitor_section(name, _load(state))
    count = min(len(files), _ROLLOUT_FILES)
    for index in range(count):
        file = files[round(index * (len(files) - 1) / max(1, count - 1))]
        step = runs.step_of(file)
        for where, row in read_rows(file):
            responses.add(where, row, f"{name} · {f'step {step}' if step else file.stem}")
    if count < len(files):
        responses.notes.append(f"Of {name}: {count} evenly spaced batches out of {len(files):,}.")
    if files:
        yield from _diagnose(folder, responses)


def _diagnose(path: Path, responses: Responses) -> Iterator[Section]:
    """The input's responses must have been added, so that its criteria can link to them."""
    with suppress(NoVerdicts):
        section = diagnosis_section(diagnose(path), responses.link_to)
        section.subtitle = f"{path.resolve().name}: {section.subtitle}"
        yield section


def _load(path: Path) -> dict[str, Any]:
    """A .json file's one object. Any other file is left to the reader of rows, and its errors."""
    if not (path.suffix.lower() == ".json" and path.is_file()):
        return {}
    with path.open("rb") as file:
        text = file.readline()
        is_in_lines = text.startswith(_EVALUATION) and text.endswith(OPENING)
        text += CLOSING if is_in_lines else file.read()
    try:
        document = json.loads(text)  # orjson would refuse a NaN in a trainer's log.
    except (ValueError, RecursionError):
        if text.startswith(_EVALUATION):
            raise InputError(f"{path}: {_DAMAGED}") from None
        return {}
    if is_in_lines:
        document["responses"] = _responses_in(path)
    return document if isinstance(document, dict) else {}


def _responses_in(path: Path) -> Iterator[dict[str, Any]]:
    """An evaluation's responses, one at a time. Parsed at once, they take five times its size."""
    with path.open("rb") as file, suppress(ValueError):
        for line in islice(file, 1, None):
            if line.strip() == CLOSING.strip():
                return
            yield json.loads(line.removeprefix(b","))
    raise InputError(f"{path}: {_DAMAGED}")
