"""A reward with its evidence: one row of `--out`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Literal, Self

import orjson
from pydantic import TypeAdapter, ValidationError

from rubricate.data.evidence import Evidence
from rubricate.data.group import Group
from rubricate.data.rollout import Rollout
from rubricate.errors import Blame, InputError, JudgeFailure, first_problem

SCORE_FORMAT = 2

UnitLabel = Literal["needed", "support", "structure", "mixed", "filler", "repeat", "wrong"]
FILLER_SHARE = {"filler": 1.0, "repeat": 1.0, "mixed": 0.5}
"""How much of a unit counts as filler. A `mixed` one is a passage that is needed only in part."""


@dataclass
class Verdict:
    criterion: str
    weight: float
    met: bool
    probability: float
    """1 or 0 from a judge that has no probabilities. Of levels or a check: the share earned."""
    units: tuple[int, ...] = ()
    """The units that supply it, from 0. None do when the response meets it as a whole."""
    reason: str | None = None
    level: int | None = None
    """Of a criterion with levels: the one that the judge chose, from 0."""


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
    cost: float | None = None
    """How much of the reward it wasted, where the formula says."""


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
    """The terms of the reward's formula, such as `guarded`'s factors or FORK's threshold."""
    notes: list[str] = field(default_factory=list)
    """What was not checked, or why the judge was not asked."""
    method: str = ""
    group: str = ""
    prompt: list[dict[str, str]] = field(default_factory=list)
    response: str = ""
    """All that the policy wrote, without its reasoning."""
    transcript: list[dict[str, str]] = field(default_factory=list)
    """Every turn after the prompt, where there was more than one reply."""
    given: dict[str, Any] = field(default_factory=dict)
    """All else that scoring it again takes: the rubric, and what a trainer knew of the rollout."""
    evidence: Evidence = field(default_factory=dict)
    """All that the judge said, so that scoring it again needs no judge."""
    version: int = SCORE_FORMAT
    columns: dict[str, Any] = field(default_factory=dict)
    """The row's own columns, which a file has beside the fields above."""

    def as_row(self) -> dict[str, Any]:
        """The fields as they are, then the columns."""
        row = {name: getattr(self, name) for name in SCORE_FIELDS}
        return row | {output_name(name): value for name, value in self.columns.items()}

    @classmethod
    def unscored(cls, failure: JudgeFailure) -> Self:
        return cls(status="unscored", error=str(failure), blame=failure.blame)

    def describe(self, row: Group, rollout: Rollout) -> None:
        """Enter what was scored."""
        self.id, self.group, self.columns = row.id, row.key, dict(row.columns)
        self.prompt = [{"role": role, "content": text} for role, text in row.prompt]
        self.transcript = [{"role": role, "content": text} for role, text in rollout.transcript]
        self.response = rollout.response
        known = {
            "reference": row.reference,
            "tokens": rollout.tokens,
            "truncated": rollout.truncated,
            "failure": rollout.failure,
            "reasoning": [{"turn": turn, "text": text} for turn, text in rollout.reasoning],
        }
        self.given = row.rubric.fields | {name: value for name, value in known.items() if value}

    def to_dict(self) -> dict[str, Any]:
        row = self.as_row()
        plain: dict[str, Any] = orjson.loads(orjson.dumps({f: row[f] for f in SCORE_FIELDS}))
        return row | plain


SCORE_FIELDS = tuple(found.name for found in fields(Score) if found.name != "columns")
_TAKEN = re.compile(f"(input_)*({'|'.join(SCORE_FIELDS)})")


def output_name(column: str) -> str:
    """A column called `reward` is written as `input_reward`, and that one with a further prefix."""
    return f"input_{column}" if _TAKEN.fullmatch(column) else column


def is_score(row: Mapping[str, Any]) -> bool:
    """A user's own row may well have a `status` and a `reward`, so those alone do not make one."""
    return "status" in row and ("given" in row or row.keys() >= {"reward", "verdicts"})


def own_columns(row: Mapping[str, Any]) -> dict[str, Any]:
    """Of a written score, under the names that they came with."""
    return {
        name.removeprefix("input_") if _TAKEN.fullmatch(name) else name: value
        for name, value in row.items()
        if name not in SCORE_FIELDS
    }


def to_score(where: str, row: dict[str, Any]) -> Score:
    if "status" not in row or "reward" not in row:
        raise InputError(f"{where}: not a score: write one with `rubricate score --out`")
    try:
        found = {name: _restored(name, row[name]) for name in SCORE_FIELDS if name in row}
        score = _adapter().validate_python(found | {"columns": own_columns(row)})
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
_NESTED |= {"transcript", "evidence"}
_OPTIONAL = {"reward", "error", "blame", "raw", "recall", "precision"}


def _restored(name: str, value: Any) -> Any:
    """Undo what a table does to a field: nested ones become JSON, and nulls empty cells."""
    if name in _NESTED and isinstance(value, str):
        return orjson.loads(value)
    return None if name in _OPTIONAL and value == "" else value
