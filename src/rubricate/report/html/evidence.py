"""All that the page shows of one response, as assets/response.js reads it."""

from collections.abc import Iterator
from typing import Any

from rubricate.report.html.explanation import terms_of
from rubricate.types import Message, Score, Verdict, spans_of

Piece = tuple[str, int | None]
"""Some text, with the number of the unit that it is."""


def evidence_of(score: Score, held_out: list[Verdict]) -> dict[str, Any]:
    return {
        "prompt": score.prompt,
        "turns": [{"role": role, "pieces": pieces} for role, pieces in _turns(score)],
        "units": [{"label": unit.label, "cost": unit.cost} for unit in score.units],
        "terms": [term._asdict() for term in terms_of(score)],
        "verdicts": score.verdicts,
        "tags": tags_of(score),
        "heldOut": held_out,
        "dimensions": score.dimensions,
        "notes": score.notes,
    }


def tags_of(score: Score) -> list[list[str]]:
    """For each verdict."""
    rubric = score.given.get("rubric")
    items = [item for item in rubric if isinstance(item, dict)] if isinstance(rubric, list) else []
    tags = {str(item.get("criterion")): list(map(str, item.get("tags") or ())) for item in items}
    return [tags.get(verdict.criterion, []) for verdict in score.verdicts]


def _turns(score: Score) -> Iterator[tuple[str, list[Piece]]]:
    if not score.transcript:
        yield "", _pieces(score, 0, len(score.response))
    turns = (Message(turn.get("role", ""), turn.get("content", "")) for turn in score.transcript)
    for turn, start, end in spans_of(turns):
        yield turn.role, _pieces(score, start, end) if turn.is_policys else [(turn.content, None)]
    rewritten = [(unit.text, n) for n, unit in enumerate(score.units) if unit.start is None]
    if rewritten:
        yield "units, as the judge rewrote them", [p for u in rewritten for p in (u, ("\n", None))]


def _pieces(score: Score, position: int, end: int) -> list[Piece]:
    """That span of the response, cut here because JavaScript counts an emoji as two characters."""
    pieces: list[Piece] = []
    for number, unit in enumerate(score.units):
        first, last = max(unit.start or 0, position), min(unit.end or 0, end)
        if first < last:
            pieces += (score.response[position:first], None), (score.response[first:last], number)
            position = last
    return [piece for piece in (*pieces, (score.response[position:end], None)) if piece[0]]
