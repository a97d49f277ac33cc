"""A score as a row of a file. No other module knows the format, or its older versions.

Version 1 has no `transcript`, `evidence` or columns, and its earliest files have no `given`.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from itertools import chain, repeat
from typing import Any

import orjson
from pydantic import BaseModel, create_model

from rubricate.formulas import f_beta
from rubricate.io.messages import parse_rollout
from rubricate.io.nested import Row, as_list, present, structure
from rubricate.types import CALL_MARK, FAILURE, Evidence, Finding, Note, Rollout, Score

SCORE_FORMAT = 2
_RESULTS = [f.name for f in fields(Score) if f.name not in ("evidence", "sample", "held_out")]
"""A new field of `Score` is written too, and older files must open without it."""
_OF_THE_SAMPLE = ("group", "prompt", "response", "transcript", "given")
SCORE_FIELDS = ("id", *_RESULTS, *_OF_THE_SAMPLE, "evidence", "version")

_TAKEN = re.compile(f"(input_)*({'|'.join(SCORE_FIELDS)})")
_NESTED = {"verdicts", "dimensions", "clauses_fired", "units", "parts", "notes", "evidence"}
_CAUSES_IN_0_2 = {
    "earned": "criteria that it misses, or that a failure clause voids",
    "correctness": "its worst error or omission",
    "usability": "being hard to use as it stands",
}
_NOTES = {note.value: note for note in Note}
_TYPES: dict[str, Any] = {name: (Score.__annotations__[name], None) for name in _RESULTS}
_Checked = create_model("_Checked", evidence=(Evidence, None), **_TYPES)


class _Reasoning(BaseModel):
    turn: int
    text: str


class _Given(BaseModel):
    rubric: list[dict[str, Any]] = []
    dimensions: list[dict[str, Any]] = []
    reference: Any = None
    tools: list[dict[str, Any]] = []
    truncated: bool = False
    tokens: int | None = None
    failure: str | None = None
    reasoning: tuple[_Reasoning, ...] = ()


def is_score(row: Row) -> bool:
    """A user's own row may well have a `status` and a `reward`, so those alone do not make one."""
    return row.keys() >= {"status", "reward", "verdicts"} and row["status"] in ("ok", "unscored")


def score_row(score: Score) -> dict[str, Any]:
    """The score's fields as they are, and then the user's columns."""
    row = {name: getattr(score, name) for name in SCORE_FIELDS[:-1]} | {"version": SCORE_FORMAT}
    return row | {output_name(name): value for name, value in score.columns.items()}


def score_json(score: Score) -> dict[str, Any]:
    """`score_row` with the score's own fields as plain lists and objects."""
    row = score_row(score)
    plain: dict[str, Any] = orjson.loads(orjson.dumps({name: row[name] for name in SCORE_FIELDS}))
    return row | plain


def output_name(column: str) -> str:
    """A column called `reward` is written as `input_reward`, and that one with a further prefix."""
    return f"input_{column}" if _TAKEN.fullmatch(column) else column


def saved_fields(row: Row) -> Score:
    """The score in a row, without its sample."""
    if not is_score(row):
        raise ValueError("not a score: write one with `rubricate score --out`")
    _refuse_newer(row)
    score = _checked(row, _Checked.model_fields)
    score.notes = [_NOTES.get(note, note) for note in score.notes]
    return score


def _checked(row: Row, names: Iterable[str]) -> Score:
    """These fields of a score. A table holds nested fields as JSON, and nulls as empty cells."""
    found = {
        name: structure(row[name], name) if name in _NESTED else row[name]
        for name in names
        if row.get(name) not in (None, "")
    }
    checked = _Checked.model_validate(found)
    return Score(**{name: getattr(checked, name) for name in found})


def recall_of(score: Score) -> float | None:
    """A saved score's recall. In release 0.1.0, guarded stored a factor under that name."""
    return score.recall if score.raw is None else min(1.0, max(0.0, score.raw))


def old_factors(score: Score) -> dict[str, float]:
    """The five factors of guarded, if release 0.1.0 stored the score. It kept three in `parts`."""
    parts = score.parts
    if parts.keys() - {"length_penalty"} != {"safety", "coverage", "brevity"}:
        return {}
    beta = re.search(r"beta=(\d+\.?\d*)", score.method)
    concision = f_beta(score.precision or 0.0, 1.0, float(beta[1]) if beta else 1.0) ** 2
    values = parts["safety"], score.recall or 0, parts["brevity"], parts["coverage"], concision
    names = "safety", "dimensions' pay", "brevity", "weight met", "concision"
    return dict(zip(names, values, strict=True))


def old_causes(score: Score) -> dict[str, str]:
    """What lowered each factor that meant something else, if release 0.2.0 stored the score."""
    return _CAUSES_IN_0_2 if "usability" in score.parts else {}


class SavedInput:
    """What a saved score was made from.

    `row` can be read as any other row, and has the verdicts on its criteria. The other attributes
    hold what such a row cannot say.
    """

    def __init__(self, score: Row) -> None:
        _refuse_newer(score)
        self._given = given = _given(score)
        self.evidence: Evidence = _checked(score, ["evidence"]).evidence
        self._was_skipped = Note.TRUNCATED in as_list(score.get("notes"), "notes")
        self.group = str(score.get("group") or "")
        own = {name: value for name, value in score.items() if name not in SCORE_FIELDS}
        self.columns = {
            name.removeprefix("input_") if _TAKEN.fullmatch(name) else name: value
            for name, value in own.items()
        }
        verdicts = as_list(score["verdicts"], "verdicts")
        # `fired` is also false for a clause that was never asked about. The evidence knows better.
        clauses = [] if "evidence" in score else as_list(score.get("dimensions"), "dimensions")
        if score["status"] == "unscored":
            failure = Finding(0.0, label=score.get("blame"), reason=score.get("error"))
            self.evidence, verdicts, clauses = {FAILURE: failure}, [], []
        self.row = own | {
            "id": score.get("id"),
            "prompt": score.get("prompt", ""),
            "response": _response(score),
            "messages": None,  # It is only a column by now, since the turns were taken from it.
            "reference": given.reference,
            "tools": given.tools or own.get("tools"),
            "rubric": _with_results(given.rubric, verdicts, "met", "probability", "level"),
            "dimensions": _with_results(given.dimensions, clauses, "fired"),
        }

    def restored(self, rollout: Rollout) -> Rollout:
        """The rollout of `row`, with what the score knows about it."""
        given = self._given
        skipped = "it was truncated at the token limit" if self._was_skipped else None
        return replace(
            rollout,
            truncated=given.truncated or rollout.truncated,
            tokens=given.tokens,
            failure=given.failure or skipped,
            reasoning=tuple((part.turn, part.text) for part in given.reasoning),
        )


def saved_criteria(score: Row) -> dict[str, Row]:
    """A score's criteria as they were written, by their texts. This is far faster than parsing."""
    return {
        str(item.get("criterion")): item | {"tags": [*map(str, as_list(item.get("tags"), "tags"))]}
        for item in map(present, _given(score).rubric)
    }


def without_rubric(score: Row) -> Row:
    """The row for reading only a score's prompt, rollout and columns."""
    return {**score, "given": None, "verdicts": [], "dimensions": [], "held_out": None}


def with_rubric(score: Row, extend: Callable[[Row], Row]) -> dict[str, Any]:
    """A saved score with more criteria. `extend` takes and gives `rubric` and `dimensions`."""
    given = _given(score)
    # Any further verdicts are on the `universal` criteria, and not on those that are added here.
    verdicts = as_list(score["verdicts"], "verdicts")[: len(given.rubric)]
    parts = given.model_dump(exclude_defaults=True)
    return {**score, "given": {**parts, **extend(parts)}, "verdicts": verdicts}


def _refuse_newer(score: Row) -> None:
    if float(score.get("version") or 1) > SCORE_FORMAT:
        raise ValueError("written by a newer rubricate: upgrade to read it")


def _given(score: Row) -> _Given:
    given = present(structure(score.get("given"), "given") or {})
    if "rubric" not in given and (verdicts := as_list(score["verdicts"], "verdicts")):
        # The earliest scores held their rubric only in their results.
        rubric = [{key: present(v).get(key) for key in ("criterion", "weight")} for v in verdicts]
        given |= {"rubric": rubric, "dimensions": as_list(score.get("dimensions"), "dimensions")}
    return _Given.model_validate(given)


def _with_results(items: list[dict[str, Any]], results: list[Any], *names: str) -> list[Row]:
    found = chain(map(present, results), repeat({}))
    return [
        present(item) | {name: result[name] for name in names if name in result}
        for item, result in zip(items, found, strict=False)
    ]


def _response(score: Row) -> Any:
    response, turns = score.get("response") or "", as_list(score.get("transcript"), "transcript")
    if not turns:
        return response
    # Some files of version 2 have an imitated call mark rewritten in `response`, and only there.
    texts = response, parse_rollout(turns, "none").response
    if len({text.replace(CALL_MARK, "(call) ") for text in texts}) > 1:
        raise ValueError("its `response` is not what its `transcript` holds: edit both, or neither")
    return turns
