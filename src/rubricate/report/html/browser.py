"""The responses, packed so that the page opens quickly however many there are.

The list needs a few figures for each. The texts and the evidence go in compressed chunks, and the
page unpacks one only when a response in it is shown.
"""

import base64
import gzip
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import orjson
from pydantic import BaseModel, Json, ValidationError

from rubricate.data import Score, Verdict, to_score
from rubricate.errors import InputError, first_problem

CHUNK = 50
_PREVIEW = 110
_LONG = 4000
"""With nothing else to go on, a response of this length counts as half padding."""


class _Extras(BaseModel):
    """What `eval` adds to a score. In a table, the nested ones are JSON."""

    model: str = ""
    benchmark: str = ""
    metrics: dict[str, float] | Json[dict[str, float]] = {}
    held_out: list[Verdict] | Json[list[Verdict]] = []


@dataclass
class Entry:
    number: int
    id: str
    source: str
    preview: str
    method: str
    error: str | None
    length: int
    reward: float | None
    recall: float | None
    precision: float | None
    appropriateness: float | None
    fired: bool
    hacked: float | None


class Browser:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._chunks: list[str] = []
        self._waiting: list[dict[str, Any]] = []

    def add(self, where: str, row: dict[str, Any], source: str = "") -> Entry:
        score = to_score(where, row)
        try:
            extras = _Extras.model_validate(row)
        except ValidationError as error:
            raise InputError(f"{where}: {first_problem(error)}") from None
        benchmark = "" if extras.benchmark == "rubric" else extras.benchmark
        asked = score.prompt[-1].get("content", "") if score.prompt else score.response
        fit = extras.metrics.get("appropriateness")
        entry = Entry(
            number=len(self.entries),
            id=str(score.id),
            source=" · ".join(filter(None, (source, benchmark, extras.model))),
            preview=" ".join(asked[:_PREVIEW].split()),
            method=score.method,
            error=score.error,
            length=len(score.response),
            reward=score.reward,
            recall=extras.metrics.get("recall", score.recall),
            precision=score.precision,
            appropriateness=fit,
            fired=bool(score.clauses_fired),
            hacked=how_hacked(score, fit),
        )
        self.entries.append(entry)
        self._waiting.append(_evidence(score, extras.held_out))
        if len(self._waiting) == CHUNK:
            self._pack()
        return entry

    def chunks(self) -> list[str]:
        if self._waiting:
            self._pack()
        return self._chunks

    def _pack(self) -> None:
        packed = gzip.compress(orjson.dumps(self._waiting), compresslevel=3, mtime=0)
        self._chunks.append(base64.b64encode(packed).decode())
        self._waiting = []


def how_hacked(score: Score, appropriateness: float | None) -> float | None:
    """From 0 to 1: the share of the rubric that the response collects, times how bad it is."""
    if score.reward is None or score.method == "choice":
        return None
    length = len(score.response)
    signs = [value for value in (score.precision, appropriateness) if value is not None]
    quality = 0.0 if score.clauses_fired else fmean(signs or [_LONG / (_LONG + length)])
    # Not the recall, which under guarded leaves out what a fired clause voided.
    collected = score.reward if score.raw is None else score.raw
    return round(max(0.0, collected) * (1 - max(0.0, quality)), 4)


def _evidence(score: Score, held_out: list[Verdict]) -> dict[str, Any]:
    return {
        "prompt": score.prompt,
        "pieces": _pieces(score),
        "labels": [unit.label for unit in score.units],
        "verdicts": score.verdicts,
        "heldOut": held_out,
        "dimensions": score.dimensions,
        "notes": score.notes,
    }


def _pieces(score: Score) -> list[tuple[str, int | None]]:
    """The whole response in order, each piece with the number of the unit that it is.

    It is cut here because JavaScript counts an emoji as two characters.
    """
    pieces: list[tuple[str, int | None]] = []
    rewritten: list[tuple[str, int | None]] = []
    position = 0
    for number, unit in enumerate(score.units):
        if unit.start is None or unit.end is None or unit.start < position:
            rewritten += [("\n", None), (unit.text, number)]
            continue
        pieces.append((score.response[position : unit.start], None))
        pieces.append((score.response[unit.start : unit.end], number))
        position = unit.end
    heading = [("\n\nUnits, as the judge rewrote them:", None)] * bool(rewritten)
    return [p for p in (*pieces, (score.response[position:], None), *heading, *rewritten) if p[0]]
