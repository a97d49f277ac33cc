"""A reward with its evidence: one row of `--out`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from os import PathLike
from typing import Any, Literal

import orjson
from pydantic import TypeAdapter, ValidationError

from rubricate.data.files import read_rows
from rubricate.errors import Blame, InputError, first_problem

SCORE_FORMAT = 1

UnitLabel = Literal["needed", "support", "structure", "filler", "repeat", "wrong"]


@dataclass
class Verdict:
    criterion: str
    weight: float
    met: bool
    probability: float
    """1 or 0 from a judge that has no probabilities."""
    units: tuple[int, ...] = ()
    """The units that supply it, from 0. None do when the response meets it as a whole."""
    reason: str | None = None


@dataclass
class DimensionResult:
    name: str
    value: float
    """The share of its weight that the dimension earned."""
    fired: bool = False
    clause: str | None = None
    critical: bool = False
    reason: str | None = None
    criteria: tuple[int, ...] = ()


@dataclass
class UnitResult:
    text: str
    start: int | None
    """The span in `Score.response`. A unit that a model rewrote has none."""
    end: int | None
    label: UnitLabel


@dataclass
class Score:
    id: str | int = ""
    status: Literal["ok", "unscored"] = "ok"
    reward: float | None = None
    error: str | None = None
    blame: Blame | None = None
    """Of an unscored row: whether the response caused the failure, or the judge failed."""
    raw: float | None = None
    recall: float | None = None
    precision: float | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    dimensions: list[DimensionResult] = field(default_factory=list)
    clauses_fired: list[str] = field(default_factory=list)
    units: list[UnitResult] = field(default_factory=list)
    parts: dict[str, float] = field(default_factory=dict)
    """Other terms of the reward's formula, such as FORK's threshold."""
    notes: list[str] = field(default_factory=list)
    """What was not checked, or why the judge was not asked."""
    method: str = ""
    group: str = ""
    prompt: list[dict[str, str]] = field(default_factory=list)
    response: str = ""
    """The text that was graded, without reasoning."""
    given: dict[str, Any] = field(default_factory=dict)
    """The row's `rubric` and `dimensions`, so that a score can be scored again."""
    version: int = SCORE_FORMAT

    def to_dict(self) -> dict[str, Any]:
        row: dict[str, Any] = orjson.loads(orjson.dumps(self))
        return row


def read_scores(path: str | PathLike[str]) -> Iterator[Score]:
    """The scores in a file that `--out` wrote."""
    return (to_score(where, row) for where, row in read_rows(path))


def to_score(where: str, row: dict[str, Any]) -> Score:
    if "status" not in row or "reward" not in row:
        raise InputError(f"{where}: not a score: write one with `rubricate score --out`")
    try:
        score = _adapter().validate_python({k: _restored(k, v) for k, v in row.items()})
    except ValidationError as error:
        raise InputError(f"{where}: {first_problem(error)}") from None
    except orjson.JSONDecodeError as error:
        raise InputError(f"{where}: the evidence is not valid JSON: {error}") from None
    if score.version > SCORE_FORMAT:
        raise InputError(f"{where}: written by a newer rubricate: upgrade to read it")
    return score


@cache
def _adapter() -> TypeAdapter[Score]:
    return TypeAdapter(Score)


_NESTED = {"verdicts", "dimensions", "clauses_fired", "units", "parts", "notes", "prompt", "given"}
_OPTIONAL = {"reward", "error", "blame", "raw", "recall", "precision"}


def _restored(name: str, value: Any) -> Any:
    """Undo what a table does to a field: nested ones become JSON, and nulls empty cells."""
    if name in _NESTED and isinstance(value, str):
        return orjson.loads(value)
    return None if name in _OPTIONAL and value == "" else value
