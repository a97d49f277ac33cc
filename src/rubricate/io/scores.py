"""A score as a row of a file. No other module knows the format, or its older versions."""

import re
from itertools import chain, repeat
from typing import Any, NamedTuple

import orjson
from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, create_model

from rubricate.io.messages import parse_rollout
from rubricate.io.nested import Row, as_list, present, structure
from rubricate.rubric import Rubric, evidence_key
from rubricate.types import CALL_MARK, FAILURE, Evidence, Finding, Note, Score

SCORE_FORMAT = 2
SCORE_FIELDS = (
    "id",
    "status",
    "reward",
    "error",
    "blame",
    "raw",
    "recall",
    "precision",
    "verdicts",
    "dimensions",
    "clauses_fired",
    "units",
    "parts",
    "notes",
    "method",
    "group",
    "prompt",
    "response",
    "transcript",
    "given",
    "evidence",
    "version",
)
SAVED = "(saved)"
"""The key under which `saved_input` keeps a `Saved`."""

_TAKEN = re.compile(f"(input_)*({'|'.join(SCORE_FIELDS)})")
_NESTED = {"verdicts", "dimensions", "clauses_fired", "units", "parts", "notes", "evidence"}
_OPTIONAL = {"reward", "error", "blame", "raw", "recall", "precision"}
_RESULTS: dict[str, Any] = {
    name: (field.type, None)
    for name, field in Score.__dataclass_fields__.items()
    if name in SCORE_FIELDS
}
_Results = create_model("_Results", **_RESULTS)
_EVIDENCE = TypeAdapter(Evidence)


class Saved(NamedTuple):
    """What a score knows that the row it was made from did not say."""

    group: str | None
    columns: dict[str, Any]
    rollout: dict[str, Any]
    evidence: Evidence


class _Verdict(BaseModel):
    met: bool | None = Field(None, validation_alias=AliasChoices("met", "criteria_met", "fired"))
    probability: float | None = Field(None, ge=0, le=1)


class _Reasoning(BaseModel):
    turn: int
    text: str


class _Given(BaseModel):
    truncated: bool = False
    tokens: int | None = None
    failure: str | None = None
    reasoning: tuple[_Reasoning, ...] = ()


class _Level(BaseModel):
    level: int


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
    found = {name: _restored(name, row[name]) for name in _RESULTS if name in row}
    checked = _Results.model_validate(found)
    score = Score(**{name: getattr(checked, name) for name in found})
    facts = {note.value: note for note in Note}
    score.notes = [facts.get(note, note) for note in score.notes]
    return score


def _restored(name: str, value: Any) -> Any:
    """Undo what a table does to a field: nested fields become JSON, and nulls empty cells."""
    if name in _NESTED:
        return structure(value, name)
    return None if name in _OPTIONAL and value == "" else value


def saved_input(score: Row) -> dict[str, Any]:
    """The row that a score was made from, with the verdicts that it got."""
    if int(score.get("version") or 1) > SCORE_FORMAT:
        raise ValueError("written by a newer rubricate: upgrade to read it")
    given = present(structure(score.get("given"), "given") or {})
    verdicts = as_list(score.get("verdicts"), "verdicts")
    results = as_list(score.get("dimensions"), "dimensions")
    if "rubric" not in given:  # The first scores held their rubric only in their verdicts.
        given |= {"rubric": verdicts, "dimensions": results if verdicts else []}

    def merged(part: str, results: list[Any], *names: str) -> list[dict[str, Any]]:
        found = chain(map(present, results), repeat({}))
        return [
            {name: value for name, value in present(item).items() if name not in ("units", "level")}
            | {name: result.get(name) for name in names}
            for item, result in zip(as_list(given.get(part), part), found, strict=False)
        ]

    response, turns = score.get("response") or "", as_list(score.get("transcript"), "transcript")
    if turns and _as_first_saved(parse_rollout(turns, "none").response) != _as_first_saved(
        response
    ):
        raise ValueError("its `response` is not what its `transcript` holds: edit both, or neither")
    columns = {
        name.removeprefix("input_") if _TAKEN.fullmatch(name) else name: value
        for name, value in score.items()
        if name not in SCORE_FIELDS
    }
    return {name: value for name, value in score.items() if name not in SCORE_FIELDS} | {
        "id": score.get("id"),
        "prompt": score.get("prompt", ""),
        "response": turns or response,
        "reference": given.get("reference"),
        "rubric": merged("rubric", verdicts, "met", "probability", "level"),
        # `fired` is also false for a clause that was never asked about. The evidence knows better.
        "dimensions": merged("dimensions", [] if "evidence" in score else results, "fired"),
        SAVED: _saved(score, given, columns),
    }


def _as_first_saved(response: str) -> str:
    """Version 0.2.0 saved a response with any imitation of the call mark rewritten."""
    return response.replace(CALL_MARK, "(call) ")


def _saved(score: Row, given: Row, columns: dict[str, Any]) -> Saved:
    known = _Given.model_validate(given)
    evidence = _EVIDENCE.validate_python(structure(score.get("evidence"), "evidence") or {})
    was_skipped = Note.TRUNCATED in as_list(score.get("notes"), "notes")
    rollout = {
        "truncated": known.truncated,
        "tokens": known.tokens,
        "failure": known.failure or ("it was cut at the token limit" if was_skipped else None),
        "reasoning": tuple((part.turn, part.text) for part in known.reasoning),
    }
    if score["status"] == "unscored":
        evidence = {FAILURE: Finding(0.0, label=score.get("blame"), reason=score.get("error"))}
    return Saved(score.get("group"), columns, rollout, evidence)


def recorded_verdicts(row: Row, rubric: Rubric, items: list[Any], clauses: list[Any]) -> Evidence:
    """The verdicts of a graded data set or of a saved score.

    `items` and `clauses` are the criteria and the dimensions as they were written.
    """
    evidence: Evidence = dict(row[SAVED].evidence) if SAVED in row else {}
    if FAILURE in evidence:
        return evidence
    keys = (*rubric.keys, *(evidence_key(d.clause_wording) for d in rubric.dimensions))
    scales = chain((len(criterion.levels) for criterion in rubric), repeat(0))
    for key, item, levels in zip(keys, (*items, *clauses), scales, strict=False):
        if isinstance(item, str):
            item = structure(item, "rubric") if item.startswith('{"') else {}
        if levels and item.get("level") not in (None, ""):
            level, found = _Level.model_validate(present(item)).level, evidence.get(key)
            if not 0 <= level < levels:
                raise ValueError(f"a `level` is {level}, and must be from 0 to {levels - 1}")
            if not (found and found.label == str(level)):
                evidence[key] = Finding(level / (levels - 1), label=str(level))
            continue
        if "met" not in item and "criteria_met" not in item and "fired" not in item:
            continue
        verdict, found = _Verdict.model_validate(present(item)), evidence.get(key)
        if verdict.met is not None and not (found and (found.value >= 0.5) == verdict.met):
            # Someone may have corrected `met`, and left the probability as it was.
            chance = verdict.probability
            agrees = chance is not None and (chance >= 0.5) == verdict.met
            evidence[key] = Finding(chance or 0.0 if agrees else float(verdict.met))
    return evidence
