"""Where a file keeps its parts (`--field`), and the criteria that its rows share (`--rubric`).

A layout gives each row under our own names, so that a file written from it needs no flag.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from copy import copy
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from rubricate.errors import InputError, input_at, logger
from rubricate.io import criteria, scores
from rubricate.io.criteria import as_object, parse_criteria, parse_dimensions, rubric_items
from rubricate.io.episodes import Turns, with_turns
from rubricate.io.extending import with_id, with_parts
from rubricate.io.files import Placed, read_rows
from rubricate.io.nested import Each, Row, as_list, decoded, first_key, follow, is_null, pick
from rubricate.io.rows import DIMENSIONS, RUBRIC, parse_id
from rubricate.rubric import WEIGHT_FIELDS, Criterion

_OF_A_CRITERION = ("criterion", "weight")
_OF_A_RESPONSE = ("response", "messages")
FIELDS = ("id", "prompt", *_OF_A_RESPONSE, "rubric", *_OF_A_CRITERION, "reference", "met")
_MET = {"met": True, "unmet": False}

Numbered = tuple[int, str, dict[str, Any]]


class Layout:
    """
    Args:
        rubric: A file of criteria for every row or, where they have an `id`, for those rows.
        fields: For any of FIELDS, its path in a row. `criterion` and `weight` are in a criterion.
        turns: Which of the assistant's turns in `messages` are graded.
    """

    def __init__(
        self,
        rubric: str | PathLike[str] | None = None,
        fields: Mapping[str, str] | None = None,
        turns: Turns | None = None,
    ) -> None:
        self.fields, self.turns = dict(fields or {}), turns
        if not all(name in FIELDS and path for name, path in self.fields.items()):
            raise InputError(f"--field takes NAME=PATH, and NAME is one of {', '.join(FIELDS)}")
        self.shared = None if rubric is None else SharedRubric(Path(rubric), self.fields)

    def __bool__(self) -> bool:
        return bool(self.fields or self.shared or self.turns)

    def rows(self, path: str | PathLike[str], limit: int | None = None) -> Iterator[Numbered]:
        """Each row with its number and place. A row with several responses comes once for each."""
        number, unused = 0, set(self.shared.ids if self.shared else ())
        for number, (where, written) in enumerate(islice(read_rows(path), limit), 1):
            with input_at(where):
                rows = self._rewritten(written, number) if self else [written]
                if unused:
                    unused.discard(_id(rows[0], number))
            yield from ((number, where, row) for row in rows)
        if not number and limit != 0:
            raise InputError(f"{path}: the file has no rows")
        if self.shared and unused and limit is None:
            raise InputError(
                f"{self.shared.path}: no row of {path} has the id {min(unused)!r}. An `id` there "
                "names the row that a criterion is for: correct it, or take it out"
            )

    def located(self, path: str | PathLike[str], limit: int | None = None) -> Placed:
        """Each row with its place, as `read_rows` gives them."""
        return ((where, row) for _, where, row in self.rows(path, limit))

    def without_response(self) -> "Layout":
        """For the data, when the responses are in a second file."""
        other = copy(self)
        other.fields = {name: p for name, p in self.fields.items() if name not in _OF_A_RESPONSE}
        return other

    def responses(self, path: str | PathLike[str]) -> Placed:
        """The rows of that second file, whose id may also be under one of our names."""
        for number, (where, row) in enumerate(read_rows(path), 1):
            own = {name: self.fields[name] for name in self.fields.keys() & {"id", *_OF_A_RESPONSE}}
            if "id" in own and first_key(row, own["id"]) is None:
                del own["id"]
            with input_at(where):
                rows = Layout(fields=own, turns=self.turns)._rewritten(row, number)
            yield from ((where, each) for each in rows)

    def with_shared(self, row: dict[str, Any], number: int) -> dict[str, Any]:
        """The row with the criteria of `--rubric` after its own."""
        if self.shared is None:
            return row
        extend = partial(self.shared.added_to, _id(row, number))
        if scores.is_score(row):
            return scores.with_rubric(row, extend)
        return with_parts(row, **extend(row))

    def _rewritten(self, row: dict[str, Any], number: int) -> list[dict[str, Any]]:
        rows = [row] if scores.is_score(row) else self._renamed(with_turns(row, self.turns), number)
        return [self.with_shared(each, number) for each in rows]

    def _renamed(self, row: dict[str, Any], number: int) -> list[dict[str, Any]]:
        """A row for each response, with the values at the paths of `--field` under our names."""
        paths = self.fields
        found = {name: follow(row, paths[name]) for name in paths if name not in _OF_A_CRITERION}
        for name in found.keys() & {"id", "prompt", "response", "messages", "rubric"}:
            # Otherwise a field under another of our names would be read in its place.
            if is_null(found[name]) and not (name == "rubric" and self.shared):
                raise ValueError(f"its {paths[name]!r} is null: set it, or take the row out")
        response, verdicts = found.pop("response", None), found.pop("met", None)
        if "reference" in found:
            found["reference_answer"] = found.pop("reference")
        if paths.keys() & {"rubric", "met", *_OF_A_CRITERION}:
            found["rubric"] = rubric_items(found.get("rubric", pick(row, RUBRIC)))
            if paths.keys() & _OF_A_CRITERION and not row.get("compiled"):
                found["rubric"] = [_criterion(as_object(i), paths) for i in found["rubric"]]
        row = _with(row, found)
        if isinstance(response, Each) or (
            isinstance(response, list) and all(isinstance(item, str) for item in response)
        ):
            if not response or any(map(is_null, response)):
                raise ValueError("its list of responses is empty, or has a null")
            rows = [_with(with_id(row, number), {"response": each}) for each in response]
        else:
            rows = [row if response is None else _with(row, {"response": response})]
            verdicts = None if verdicts is None else [verdicts]
        if verdicts is not None:
            if len(verdicts := as_list(verdicts, "met")) != len(rows):
                raise ValueError(f"it has verdicts on {len(verdicts)} of {len(rows)} responses")
            rows = list(map(_with_verdicts, rows, verdicts))
        return [with_parts(r, rubric=r["rubric"]) for r in rows] if "rubric" in found else rows


class SharedRubric:
    """The criteria in one file, which are added to the rubrics of many rows."""

    def __init__(self, path: Path, fields: Mapping[str, str]) -> None:
        from rubricate.io.rubric_files import read_rubric_file  # It imports YAML, which is slow.

        self.path = path
        self._criteria: list[Criterion] = []
        self._places: dict[str | None, list[int]] = defaultdict(list)
        """The indices of the criteria for each id. Those under None are for every row."""
        items, dimensions = read_rubric_file(path, fields)
        with input_at(str(path)):
            for place, item in items.items():
                criteria.refuse_best_first(decoded(item.get("levels")), place)
            if not items:
                raise ValueError("it has no criteria. In Markdown, they are the items of a list")
            ids = [_take_id(item, fields.get("id", "id")) for item in items.values()]
            objects = [_shared_criterion(item, fields) for item in items.values()]
            criteria.refuse_null_weights(objects, items)
            self._dimensions = parse_dimensions(dimensions)
            members = [index for dimension in self._dimensions for index in dimension.criteria]
            if len(set(members).intersection(range(len(items)))) < len(members):
                raise ValueError("a dimension names a criterion twice, or none: count from 0")
        for place, identifier, item in zip(items, ids, objects, strict=True):
            self._places[identifier].append(len(self._criteria))
            try:
                with input_at(""):
                    self._criteria += parse_criteria([item])
            except InputError as error:  # The place in the file replaces that in a rubric.
                problem = str(error).removeprefix(": rubric[0]").lstrip(".: ")
                raise InputError(f"{path}, {place}: {problem}") from None
        self.ids = frozenset(filter(None, ids))
        if len(ids) == len(self.ids) > 1:
            logger.warning(
                f"{path}: each criterion goes only to the row with its `id`. If that column "
                "numbers the criteria, rename it."
            )

    def added_to(self, identifier: str, row: Row) -> dict[str, Any]:
        """The row's `rubric` and `dimensions` as they were written, and then those for its id.

        What the row has already is not added again, so a compiled file takes the flag too.
        """
        items = rubric_items(pick(row, RUBRIC))
        dimensions = as_list(pick(row, DIMENSIONS), "dimensions")
        meant = sorted([*self._places.get(None, ()), *self._places.get(identifier, ())])
        items = _with_guidance(items, [self._criteria[index] for index in meant])
        own = parse_criteria(items)
        if not (meant or own):
            raise ValueError(
                f"no rubric: {self.path} has no criteria for the id {identifier!r}. If its `id` "
                "numbers the criteria, rename that"
            )
        new = [index for index in meant if self._criteria[index] not in own]
        place = {index: len(own) + number for number, index in enumerate(new)}
        place |= {i: own.index(self._criteria[i]) for i in meant if i not in place}
        added = [self._criteria[i].model_dump(mode="json", exclude_defaults=True) for i in new]
        # In parquet, a weight that only some criteria have would be null for the others.
        weights = [c.weight for c in (*own, *(self._criteria[index] for index in new))]
        items = [
            item if item.get("points") or item.get("criterion_weight") else item | {"weight": w}
            for item, w in zip([*map(dict, map(as_object, items)), *added], weights, strict=True)
        ]
        before = parse_dimensions(dimensions)
        grouped = {index for dimension in before for index in dimension.criteria}
        for dimension in self._dimensions:
            members = [place[i] for i in dimension.criteria if i in place]
            if free := [index for index in members if index not in grouped]:
                written = dimension.model_dump(mode="json", exclude_defaults=True)
                dimensions.append(written | {"criteria": free})
                grouped |= set(free)
            elif members and dimension.clause not in (None, *(d.clause for d in before)):
                raise ValueError(
                    f"the criteria of {dimension.name!r} in {self.path} are in other dimensions "
                    "here, so its clause would be lost: use the rows as they were before compiling"
                )
        if not dimensions:
            return {"rubric": items}
        # Each of the rest gets a dimension of its own, as it would with no dimensions at all.
        alone = [index for index in range(len(items)) if index not in grouped]
        dimensions += [{"name": f"Criterion {i + 1}", "criteria": [i]} for i in alone]
        return {"rubric": items, "dimensions": dimensions}


def _with_guidance(items: list[Any], shared: list[Criterion]) -> list[Any]:
    """A criterion that the row has already takes the file's guidance, and so keeps its labels."""
    guided = [c for c in shared if c.guidance or c.examples]
    notes = {c.wording: c.model_dump(mode="json", include={"guidance", "examples"}) for c in guided}
    if not guided:
        return items
    own = zip(items, parse_criteria(items), strict=True)
    return [{**as_object(item), **notes.get(c.wording, {})} for item, c in own]


def _take_id(item: dict[str, Any], path: str) -> str | None:
    """Take out the id of the row that a shared criterion is for."""
    name = first_key(item, path) or "id"
    if name not in item and (other := item.keys() & {"prompt_id", "row_id", "question_id"}):
        raise ValueError(f"{other.pop()!r} is not read: rename it 'id'")
    identifier = parse_id({"id": item.pop(name, None)})
    return None if identifier is None else str(identifier)


def _shared_criterion(item: dict[str, Any], fields: Mapping[str, str]) -> dict[str, Any]:
    """A criterion of the file under our names. `fields` may be meant for the rows alone."""
    item = _criterion(item, {name: path for name, path in fields.items() if first_key(item, path)})
    # Beside a description, the criterion is often only a title, such as "Accuracy".
    title = item.get("criterion") or item.get("criteria")
    if isinstance(title, str) and item.get("description"):
        return item | {"criterion": f"{title}: {item['description']}", "criteria": None}
    return item


def _criterion(item: Row, fields: Mapping[str, str]) -> dict[str, Any]:
    """A criterion with its text and its weight under our names."""
    found, read = {}, set(WEIGHT_FIELDS if "weight" in fields else ())
    for name in filter(fields.__contains__, _OF_A_CRITERION):
        found[name] = follow(item, fields[name])
        if is_null(found[name]):
            raise ValueError(f"a criterion's {fields[name]!r} is empty: set it")
        read |= {name, str(first_key(item, fields[name]))}
    return found | {name: value for name, value in item.items() if name not in read}


def _id(row: Row, number: int) -> str:
    return str(number if (identifier := parse_id(row)) is None else identifier)


def _with(row: Row, found: dict[str, Any]) -> dict[str, Any]:
    """A column that is in the way is kept, with `input_` before its name."""
    in_the_way = [name for name in found if not is_null(row.get(name)) and row[name] != found[name]]
    return {f"input_{name}": row[name] for name in in_the_way} | {**row, **found}


def _with_verdicts(row: dict[str, Any], verdicts: Any) -> dict[str, Any]:
    items, verdicts = row["rubric"], as_list(verdicts, "met")
    if len(verdicts) != len(items):
        raise ValueError(f"it has {len(verdicts)} verdicts on {len(items)} criteria")
    met = (_MET.get(str(verdict).lower(), verdict) for verdict in verdicts)
    return row | {"rubric": [{**as_object(item), "met": next(met)} for item in items]}
