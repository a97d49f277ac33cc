"""Read a review sheet: one question about a response on each line, and a rater's answer.

A spreadsheet program may change any text, so an exported line is never read from the cells that a
rater sees. Its column `data` holds the question and the samples, packed and with a checksum.
"""

import json
import zlib
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any

from pydantic import BaseModel

from rubricate import limits
from rubricate.agreement.opinion import Key, Opinion
from rubricate.errors import InputError, input_at
from rubricate.io import Dataset, Layout, Row, pick, read_rows, score_json, to_sample
from rubricate.io.rows import ID, PROMPT, RESPONSE, RUBRIC
from rubricate.io.sheets import whole_text
from rubricate.rubric import WEIGHT_FIELDS
from rubricate.types import Sample, Score

SHEET_FORMAT = 1

_Question = tuple[str, list[Any], Sequence[int]]
"""The kind of answer, the rows that it is about, and the index of any criterion or dimension."""


class _Answer(BaseModel):
    met: bool


def packed(key: Key, samples: Sequence[Sample]) -> str:
    rows = [score_json(Score(sample=sample)) for sample in samples]
    detail = [] if key.kind == "merit" else [key.part]
    text = json.dumps([SHEET_FORMAT, key.kind, rows, detail], default=str)
    return b64encode(zlib.compress(text.encode())).decode()


def is_sheet(data: Dataset) -> bool:
    """An exported sheet is known by its `data`, whichever other columns a rater has deleted."""
    line = {name.lower(): row[name] for _, row in islice(read_rows(data.data), 1) for name in row}
    return line.keys().isdisjoint(RUBRIC) and (_is_packed(line) or {"criterion", "met"} <= {*line})


def _is_packed(line: Row) -> bool:
    return str(line.get("data")).startswith("eJ")  # This is zlib's header in base64.


def read_sheet(data: Dataset) -> tuple[list[Sample], Opinion]:
    """The responses on a sheet's lines, and each rater's answers. A blank answer is a gap."""
    rubrics: dict[str, list[Row]] = defaultdict(list)
    rows: dict[str, tuple[int, str, dict[str, Any]]] = {}
    answers: dict[Key, dict[str, bool]] = defaultdict(dict)
    for _, where, written in Layout(fields=data.layout.fields).rows(data.data, data.limit):
        line = {name.lower(): cell for name, cell in written.items() if cell is not None}
        with input_at(where):
            is_exported = "other_response" in line or _is_packed(line)
            if is_exported and "met" not in map(str.lower, written):
                raise ValueError("the sheet has lost its column `met`: put the answers under it")
            kind, about, detail = _unpacked(line) if is_exported else _typed(line, rubrics)
            # A typed line's rubric is still growing, and its id may only number the line.
            names = [str(row if is_exported else (row["prompt"], row["response"])) for row in about]
            for name, row in zip(names, about, strict=True):
                rows.setdefault(name, (len(rows), where, row))
            if said := str(line.get("met", "")).strip():
                met, rater = _Answer.model_validate({"met": said}).met, line.get("rater") or where
                key = Key(kind, *(rows[name][0] for name in names), *detail)
                if answers[key].setdefault(rater, met) != met:
                    raise ValueError(f"{rater} has answered this otherwise on another line")
    if not answers:
        raise InputError(f"{data.data}: no line has an answer: write yes or no under `met`")
    labels = Opinion("the sheet's labels", {key: (*own.values(),) for key, own in answers.items()})
    samples = []
    for number, where, row in rows.values():
        with input_at(where):
            row = data.layout.with_shared(row, number + 1)
        samples.append(to_sample(row, number + 1, where, data.reasoning))
    return samples, labels.with_rewards(samples)


def _unpacked(line: Row) -> _Question:
    try:
        text = zlib.decompressobj().decompress(
            b64decode(whole_text(line, "data")), limits.ROW_BYTES
        )
        version, kind, rows, detail = json.loads(text)
    except (ValueError, zlib.error):
        raise ValueError("its `data` is missing or changed: copy it from the first sheet") from None
    if version > SHEET_FORMAT:
        raise ValueError("written by a newer rubricate: upgrade to read it")
    return kind, rows, detail


def _typed(line: Row, rubrics: dict[str, list[Row]]) -> _Question:
    """A line that a person wrote. A prompt's rubric is all the criteria on its lines."""
    row = {"id": pick(line, ID), "prompt": pick(line, PROMPT), "response": pick(line, RESPONSE)}
    criterion = {name: line[name] for name in ("criterion", *WEIGHT_FIELDS) if name in line}
    if criterion not in (rubric := rubrics[str(row["prompt"])]):
        rubric.append(criterion)
    return "criteria", [row | {"rubric": rubric}], [rubric.index(criterion)]
