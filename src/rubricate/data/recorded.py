"""The verdicts that a row already holds: a graded data set's, or a saved score's."""

from collections.abc import Mapping
from functools import cache
from itertools import chain, repeat
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter

from rubricate.data.evidence import FAILURE, Evidence, Finding, evidence_key
from rubricate.data.messages import parse_rollout
from rubricate.data.nested import Row, as_list, present, structure
from rubricate.data.rollout import Rollout
from rubricate.data.rubric import Rubric
from rubricate.data.score import is_score


class _Verdict(BaseModel):
    met: bool | None = Field(None, validation_alias=AliasChoices("met", "criteria_met", "fired"))
    probability: float | None = Field(None, ge=0, le=1)


class _Reasoning(BaseModel):
    turn: int
    text: str


class _Saved(BaseModel):
    truncated: bool = False
    tokens: int | None = None
    failure: str | None = None
    reasoning: tuple[_Reasoning, ...] = ()


class _Level(BaseModel):
    level: int


def as_input(row: Row) -> Row:
    """The row itself or, for a score, the row that it was made from, with its verdicts."""
    if not isinstance(row, Mapping):
        raise ValueError(f"a row must be an object with named fields, not {type(row).__name__}")
    if not (is_score(row) and "given" in row):
        return row
    score = dict(row)
    given = present(structure(score.pop("given"), "given"))
    if not given:  # `eval` rates some benchmarks without the scorer.
        return score

    def merged(part: str, results: Any, *names: str) -> list[dict[str, Any]]:
        found = chain(map(present, as_list(results, part)), repeat({}))
        return [
            present(item) | {name: result.get(name) for name in names}
            for item, result in zip(as_list(given.get(part), part), found, strict=False)
        ]

    response, turns = score.get("response"), as_list(score.get("transcript"), "transcript")
    if turns and parse_rollout(turns).response != response:
        raise ValueError("its `response` is not what its `transcript` holds: edit both, or neither")
    # `fired` is also false for a clause that was never asked about. The evidence knows better.
    clauses = None if "evidence" in score else score.get("dimensions")
    return (
        score
        | given
        | {
            "rubric": merged("rubric", score.get("verdicts"), "met", "probability", "level"),
            "dimensions": merged("dimensions", clauses, "fired"),
            "response": turns or response,
        }
    )


def as_saved(rollout: Rollout, score: Row) -> Rollout:
    """The rollout with what its score knows of it."""
    saved = _Saved.model_validate(present(structure(score["given"], "given")))
    unjudged = saved.truncated and not structure(score.get("evidence"), "evidence")
    failure = saved.failure or ("it was cut at the token limit" if unjudged else None)
    reasoning = tuple((part.turn, part.text) for part in saved.reasoning)
    return Rollout(
        rollout.turns,
        saved.truncated,
        saved.tokens,
        failure=failure,
        is_answer=True,
        reasoning=reasoning,
    )


def recorded_evidence(row: Row, rubric: Rubric, items: list[Any], clauses: list[Any]) -> Evidence:
    """`items` and `clauses` are the criteria and the dimensions as they were written."""
    saved = structure(row.get("evidence"), "evidence") if "status" in row else None
    evidence = _adapter().validate_python(saved) if saved else {}
    if is_score(row) and row["status"] == "unscored":
        return {FAILURE: Finding(0.0, label=row.get("blame"), reason=row.get("error"))}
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


@cache
def _adapter() -> TypeAdapter[Evidence]:
    return TypeAdapter(Evidence)
