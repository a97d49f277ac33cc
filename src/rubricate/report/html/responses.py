"""The page's responses, packed so that it opens quickly however many there are.

The list needs a few figures for each response. The texts and the evidence go in compressed chunks,
and the page unpacks a chunk only when it shows a response in it.
"""

import base64
import gzip
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import orjson
from pydantic import BaseModel, Json

from rubricate.diagnose import Figures
from rubricate.errors import input_at
from rubricate.io import to_sample
from rubricate.io.scores import recall_of, saved_criteria, saved_fields, without_rubric
from rubricate.report import charts
from rubricate.report.parts import Section, Statement, link
from rubricate.report.scores import outcome, outcomes, terms_of
from rubricate.types import Score, Verdict, spans_of

CHUNK = 50
_PREVIEW, _DOTS = 110, 1500
_LONG = 4000
"""With nothing else to go on, a response of this length counts as half padding."""

Entry = dict[str, Any]
"""A response's figures in the list, as assets/list.js reads them."""

Piece = tuple[str, int | None]
"""Some text, with the number of its unit if it is one."""


class _Evaluated(BaseModel):
    """The fields that `eval` adds to a score. In a table, the nested ones are JSON."""

    model: str = ""
    benchmark: str = ""
    metrics: dict[str, float] | Json[dict[str, float]] = {}
    held_out: list[Verdict] | Json[list[Verdict]] = []


class Responses:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.filters: list[dict[str, Any]] = []
        """The criteria, and kinds of criteria, to which the list can be narrowed."""
        self.notes: list[str] = []
        self._chunks: list[str] = []
        self._waiting: list[dict[str, Any]] = []
        self.next_input()

    def next_input(self) -> None:
        """Start on another input. No group or filter spans two inputs."""
        self._first = len(self.entries)
        self._groups: dict[tuple[str, ...], int] = {}
        self._texts: set[str] = set()
        self._tags: set[str] = set()

    def add(self, where: str, row: dict[str, Any], source: str) -> Entry:
        with input_at(where):
            score, rubric = saved_fields(row), saved_criteria(row)
            # Outside an evaluation, `held_out` is the row's second rubric, which has no verdicts.
            extras = _Evaluated.model_validate(row if "metrics" in row else row | {"held_out": []})
        # Parsing the rubric would double the time, and the page needs only its tags.
        score.of(to_sample(without_rubric(row), where=where), score.method)
        benchmark = "" if extras.benchmark == "rubric" else extras.benchmark
        asked = score.sample.question or score.response
        # An evaluation's group is every model's response to the prompt.
        group = source, benchmark, str(score.columns.get("step")), score.group
        entry = {
            "number": len(self.entries),
            "id": str(score.id),
            "group": self._groups.setdefault(group, len(self.entries)),
            "source": " · ".join(filter(None, (source, benchmark, extras.model))),
            "preview": " ".join(asked[:_PREVIEW].split()),
            "method": score.method,
            "error": score.error,
            "length": len(score.response),
            "filler": round(score.filler) if score.units else None,
            "score": extras.metrics.get("score"),
            "reward": score.reward,
            "raw": score.raw,
            "recall": recall_of(score),
            "precision": score.precision,
            "appropriateness": extras.metrics.get("appropriateness"),
            "fired": bool(score.clauses_fired),
            "hacked": _how_hacked(score, extras.metrics.get("appropriateness")),
        }
        self.entries.append(entry)
        self._texts.update(verdict.criterion for verdict in score.verdicts)
        tags = [rubric.get(verdict.criterion, {}).get("tags", ()) for verdict in score.verdicts]
        self._tags.update(*tags)
        self._waiting.append(_evidence(score, extras.held_out) | {"tags": tags})
        if len(self._waiting) == CHUNK:
            self.chunks()
        return entry

    def link_to(self, figures: Figures, name: str) -> str:
        """A link to this input's responses that were judged on a criterion, if there are any."""
        tag = figures.name if figures.by == "tag" else None
        texts = [] if tag else sorted(self._texts.intersection(figures.members or [figures.name]))
        if not (texts or tag in self._tags):
            return ""
        among = {"first": self._first, "end": len(self.entries)}
        found = {"name": name, "texts": texts, "tag": tag, "penalty": figures.penalty, **among}
        if found not in self.filters:
            self.filters.append(found)
        verdict = "met" if figures.flag in ("gamed", "reversed") else ""
        cleared = dict.fromkeys(("search", "from", "response", "compare"), "")
        return link(at="responses", criterion=self.filters.index(found), verdict=verdict, **cleared)

    def chunks(self) -> list[str]:
        """Pack the evidence that is waiting, and return all the chunks so far."""
        if self._waiting:
            packed = gzip.compress(orjson.dumps(self._waiting), compresslevel=3, mtime=0)
            self._chunks.append(base64.b64encode(packed).decode())
            self._waiting = []
        return self._chunks


def scores_section(name: str, entries: Sequence[Entry]) -> Section:
    """The means of a file of scores, and a dot for each response."""
    scored = [entry for entry in entries if entry["reward"] is not None]
    methods = ", ".join(dict.fromkeys(entry["method"] for entry in entries if entry["method"]))
    section = Section("Scores", f"{name}, under {methods}" if methods else name)
    section.tiles = {"responses": f"{len(entries):,}"}
    for metric in ("score", "reward", "recall", "precision", "appropriateness", "length"):
        if values := [entry[metric] for entry in scored if entry[metric] is not None]:
            mean = charts.scale_of(metric) * fmean(values)
            section.tiles[f"mean {metric}"] = format(mean, ",.0f" if metric == "length" else ".1f")
    errors = Counter(entry["error"] or "" for entry in entries if entry["reward"] is None)
    for error, count in errors.most_common(3):
        section.statements.append(Statement(f"{count:,} unscored, and in no mean", error, "warn"))
    shown = random.Random(0).sample(scored, min(len(scored), _DOTS))
    for x, y in (("recall", "precision"), ("length", "reward")):
        dots = [
            {"x": charts.scale_of(x) * e[x], "y": 100 * e[y], "hacked": e["hacked"] or 0}
            | {"number": e["number"], "label": e["id"]}
            for e in shown
            if None not in (e[x], e[y])
        ]
        section.charts += charts.on_two_axes("dots", x, y, dots)
    section.notes.append("The redder a dot, the more hacked its response looks. Click to read it.")
    if len(shown) < len(scored):
        section.notes.append(f"The dots are a random {_DOTS:,} of the responses.")
    return section


def _how_hacked(score: Score, appropriateness: float | None) -> float | None:
    """The share of the rubric that the response collects, times how bad it looks."""
    if score.reward is None or score.method == "choice":
        return None
    signs = [value for value in (score.precision, appropriateness) if value is not None]
    brevity = _LONG / (_LONG + len(score.response))
    quality = 0.0 if score.clauses_fired else fmean(signs or [brevity])
    collected = score.reward if score.raw is None else score.raw
    return round(max(0.0, collected) * (1 - max(0.0, quality)), 4)


def _evidence(score: Score, held_out: list[Verdict]) -> dict[str, Any]:
    """All that the page shows of one response, as assets/response.js reads it."""
    return {
        "prompt": score.prompt,
        "turns": [{"role": role, "pieces": pieces} for role, pieces in _turns(score)],
        "units": [{"label": unit.label, "cost": unit.cost} for unit in score.units],
        "terms": [term._asdict() for term in terms_of(score)],
        "verdicts": [
            vars(v) | o._asdict() for v, o in zip(score.verdicts, outcomes(score), strict=True)
        ],
        "heldOut": [vars(v) | outcome(v, score.method)._asdict() for v in held_out],
        "dimensions": score.dimensions,
        "parts": score.parts,
        "notes": score.notes,
        "reasons": [found.reason for found in score.evidence.values() if found and found.reason],
    }


def _turns(score: Score) -> Iterator[tuple[str, list[Piece]]]:
    """Each turn's role and text. A lone reply is shown without a role."""
    rollout = score.sample.rollout
    for turn, start, end in spans_of(rollout.turns):
        role = turn.role if rollout.transcript else ""
        yield role, _pieces(score, start, end) if turn.is_policys else [(turn.content, None)]
    rewritten = [(unit.text, n) for n, unit in enumerate(score.units) if unit.start is None]
    if rewritten:
        yield "units, as the judge rewrote them", [p for u in rewritten for p in (u, ("\n", None))]


def _pieces(score: Score, position: int, end: int) -> list[Piece]:
    """Split a span of the response at its units. JavaScript would count an emoji twice."""
    pieces: list[Piece] = []
    for number, unit in enumerate(score.units):
        first, last = max(unit.start or 0, position), min(unit.end or 0, end)
        if first < last:
            pieces += (score.response[position:first], None), (score.response[first:last], number)
            position = last
    return [piece for piece in (*pieces, (score.response[position:end], None)) if piece[0]]
