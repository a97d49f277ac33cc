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

from rubricate.diagnose.result import Figures
from rubricate.errors import InputError, first_problem
from rubricate.io import to_score
from rubricate.report.html.evidence import evidence_of
from rubricate.types import FILLER_SHARE, Score, Verdict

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
    group: int
    source: str
    preview: str
    method: str
    error: str | None
    length: int
    filler: int | None
    """In characters."""
    score: float | None
    reward: float | None
    raw: float | None
    recall: float | None
    precision: float | None
    appropriateness: float | None
    fired: bool
    hacked: float | None


class Browser:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.filters: list[dict[str, Any]] = []
        """The criteria, and kinds of them, to which the list can be narrowed."""
        self.notes: list[str] = []
        self._chunks: list[str] = []
        self._waiting: list[dict[str, Any]] = []
        self.next_input()

    def next_input(self) -> None:
        """No group or filter spans two inputs."""
        self._first = len(self.entries)
        self._groups: dict[tuple[str, ...], int] = {}
        self._texts: set[str] = set()
        self._tags: set[str] = set()

    def add(self, where: str, row: dict[str, Any], source: str = "") -> Entry:
        score = to_score(where, row)
        try:
            extras = _Extras.model_validate(row)
        except ValidationError as error:
            raise InputError(f"{where}: {first_problem(error)}") from None
        benchmark = "" if extras.benchmark == "rubric" else extras.benchmark
        asked = score.prompt[-1].get("content", "") if score.prompt else score.response
        fit = extras.metrics.get("appropriateness")
        # An evaluation's group is every model's response to the prompt.
        group = source, benchmark, str(score.columns.get("step")), score.group or str(score.id)
        filler = round(sum(len(u.text) * FILLER_SHARE.get(u.label, 0) for u in score.units))
        entry = Entry(
            number=len(self.entries),
            id=str(score.id),
            group=self._groups.setdefault(group, len(self.entries)),
            source=" · ".join(filter(None, (source, benchmark, extras.model))),
            preview=" ".join(asked[:_PREVIEW].split()),
            method=score.method,
            error=score.error,
            length=len(score.response),
            filler=filler if score.units else None,
            score=extras.metrics.get("score"),
            reward=score.reward,
            raw=score.raw,
            # In format 1, the `recall` of guarded was one of its factors.
            recall=score.recall if score.raw is None else min(1.0, max(0.0, score.raw)),
            precision=score.precision,
            appropriateness=fit,
            fired=bool(score.clauses_fired),
            hacked=how_hacked(score, fit),
        )
        self.entries.append(entry)
        evidence = evidence_of(score, extras.held_out)
        self._texts.update(verdict.criterion for verdict in score.verdicts)
        self._tags.update(*evidence["tags"])
        self._waiting.append(evidence)
        if len(self._waiting) == CHUNK:
            self._pack()
        return entry

    def filter_for(self, figures: Figures, name: str) -> int | None:
        """Its number, or None if none of this input's responses here was judged on it."""
        tag = figures.name if figures.by == "tag" else None
        texts = [] if tag else sorted(self._texts.intersection(figures.members or [figures.name]))
        if not (texts or tag in self._tags):
            return None
        found: dict[str, Any] = {
            "name": name,
            "texts": texts,
            "tag": tag,
            "penalty": figures.penalty,
        }
        found |= {"first": self._first, "end": len(self.entries)}
        if found not in self.filters:
            self.filters.append(found)
        return self.filters.index(found)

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
    collected = score.reward if score.raw is None else score.raw
    return round(max(0.0, collected) * (1 - max(0.0, quality)), 4)
