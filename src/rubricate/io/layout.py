"""Where a file keeps its parts (`--field`), and the criteria that its rows share (`--rubric`).

A layout rewrites each row under our own names, so that whatever is written from it is complete.
"""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from rubricate.errors import InputError, input_at
from rubricate.io.criteria import as_object, rubric_items
from rubricate.io.extending import with_parts
from rubricate.io.files import numbered_rows, read_rows
from rubricate.io.nested import Row, as_list, is_null, pick, present, structure
from rubricate.io.paths import Each, follow, has, renamed
from rubricate.io.rows import DIMENSIONS, REFERENCE, RUBRIC, parse_id
from rubricate.io.scores import is_score

FIELDS = ("id", "prompt", "response", "rubric", "criterion", "weight", "reference", "met")
_MET = {"met": True, "unmet": False}

Numbered = tuple[int, str, dict[str, Any]]


class Layout:
    """
    Args:
        rubric: A file of criteria for every row or, where they have an `id`, for those rows.
        fields: For any of FIELDS, its path in a row. `criterion` and `weight` are in a criterion.
    """

    def __init__(
        self, rubric: str | PathLike[str] | None = None, fields: Mapping[str, str] | None = None
    ) -> None:
        self.fields, self.shared = dict(fields or {}), None
        for name, path in self.fields.items():
            if name not in FIELDS or not path:
                raise InputError(f"--field takes NAME=PATH, and NAME is one of {', '.join(FIELDS)}")
        if rubric is not None:
            from rubricate.io.shared_rubric import SharedRubric

            self.shared = SharedRubric(Path(rubric), self.fields)

    def __bool__(self) -> bool:
        return bool(self.fields or self.shared)

    def rows(self, path: str | PathLike[str], limit: int | None = None) -> Iterator[Numbered]:
        """Like `numbered_rows`. One that lists several responses comes once for each."""
        unused = set(self.shared.ids if self.shared else ())
        for number, where, row in self.apply(islice(numbered_rows(path), limit)):
            if unused:
                unused.discard(_id(row, number))
            yield number, where, row
        if self.shared and unused and limit is None:
            raise InputError(
                f"{self.shared.path}: no row of {path} has the id {min(unused)!r}. An `id` there "
                "names the row that a criterion is for: correct it, or take it out"
            )

    def located(
        self, path: str | PathLike[str], limit: int | None = None
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        """Like `read_rows`."""
        return ((where, row) for _, where, row in self.rows(path, limit))

    def apply(self, rows: Iterable[Numbered]) -> Iterator[Numbered]:
        for number, where, row in rows:
            with input_at(where):
                laid_out = self._rewritten(row, number) if self else [row]
            yield from ((number, where, each) for each in laid_out)

    def without_response(self) -> "Layout":
        """For the data, when the responses are in a second file."""
        other = copy(self)
        other.fields = {name: path for name, path in self.fields.items() if name != "response"}
        return other

    def responses(self, path: str | PathLike[str]) -> Iterator[tuple[str, dict[str, Any]]]:
        """The rows of that second file, whose id may also be under one of our names."""
        for number, (where, row) in enumerate(read_rows(path), 1):
            own = {
                n: p
                for n, p in self.fields.items()
                if n == "response" or (n == "id" and has(row, p))
            }
            yield from ((where, r) for _, _, r in Layout(fields=own).apply([(number, where, row)]))

    def _rewritten(self, row: dict[str, Any], number: int) -> list[dict[str, Any]]:
        if is_score(row) and "given" in row:  # It is under our names already.
            return [self._score_with_shared(row, number)]
        paths = {n: p for n, p in self.fields.items() if n not in ("criterion", "weight")}
        found = {name: follow(row, path) for name, path in paths.items()}
        for name in found.keys() & {"id", "prompt", "response", "rubric"}:
            # Otherwise a field under another of our names would be read in its place.
            if is_null(found[name]) and not (name == "rubric" and self.shared):
                raise ValueError(f"its {paths[name]!r} is null: set it, or take the row out")
        response, verdicts = found.pop("response", None), found.pop("met", None)
        if "reference" in found:
            found[REFERENCE[0]] = found.pop("reference")
        written = found["rubric"] if "rubric" in found else pick(row, RUBRIC)
        if self.fields.keys() & {"rubric", "criterion", "weight", "met"}:
            found["rubric"] = items = rubric_items(written)
            if self.fields.keys() & {"criterion", "weight"} and not row.get("compiled"):
                found["rubric"] = [renamed(as_object(item), self.fields) for item in items]
        row = _with(row, found)
        rows = [row] if response is None else _with_responses(row, response, number)
        if verdicts is not None:
            each = as_list(verdicts, "met") if _is_several(response) else [verdicts]
            if len(each) != len(rows):
                raise ValueError(f"it has verdicts on {len(each)} of {len(rows)} responses")
            rows = list(map(_with_verdicts, rows, each))
        is_rewritten = self.shared or "rubric" in found
        return [self.with_shared(row, number) for row in rows] if is_rewritten else rows

    def with_shared(self, row: dict[str, Any], number: int) -> dict[str, Any]:
        parts = {"rubric": rubric_items(pick(row, RUBRIC))}
        if self.shared:
            own = as_list(pick(row, DIMENSIONS), "dimensions")
            parts["rubric"], dimensions = self.shared.added_to(
                _id(row, number), parts["rubric"], own
            )
            parts |= {"dimensions": dimensions} if dimensions else {}
        return with_parts(row, **parts)

    def _score_with_shared(self, row: dict[str, Any], number: int) -> dict[str, Any]:
        if not self.shared:
            return row
        given = present(structure(row["given"], "given"))
        # Verdicts past its own criteria are on `universal` ones, and not on those added here.
        verdicts = as_list(row.get("verdicts"), "verdicts")[: len(given.get("rubric", ()))]
        added = self.with_shared(given | {"id": row.get("id")}, number)
        return row | {"given": added, "verdicts": verdicts}


def _id(row: Row, number: int) -> str:
    return str(number if (identifier := parse_id(row)) is None else identifier)


def _with(row: dict[str, Any], found: dict[str, Any]) -> dict[str, Any]:
    """A column that is in the way is kept, with `input_` before its name."""
    kept = {
        f"input_{name}": row[name]
        for name, value in found.items()
        if not is_null(row.get(name)) and row[name] != value
    }
    return kept | row | found


def _is_several(response: Any) -> bool:
    return isinstance(response, Each) or (
        isinstance(response, list) and all(isinstance(item, str) for item in response)
    )


def _with_responses(row: dict[str, Any], response: Any, number: int) -> list[dict[str, Any]]:
    if not _is_several(response):
        return [_with(row, {"response": response})]
    if not response or any(map(is_null, response)):
        raise ValueError("its list of responses is empty, or has a null")
    row = row if parse_id(row) is not None else row | {"id": number}
    return [_with(row, {"response": each}) for each in response]


def _with_verdicts(row: dict[str, Any], verdicts: Any) -> dict[str, Any]:
    items, verdicts = row["rubric"], as_list(verdicts, "met")
    if len(verdicts) != len(items):
        raise ValueError(f"it has {len(verdicts)} verdicts on {len(items)} criteria")
    met = (_MET.get(str(verdict).lower(), verdict) for verdict in verdicts)
    return row | {"rubric": [{**as_object(item), "met": next(met)} for item in items]}
