"""One file's criteria, added to the rubrics of many rows."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rubricate.errors import InputError, first_problem
from rubricate.io.criteria import as_object, parse_criteria, refuse_null_weights
from rubricate.io.paths import has, renamed
from rubricate.io.rows import parse_dimensions, parse_id
from rubricate.io.rubric_files import read_rubric_file
from rubricate.rubric import Criterion


class SharedRubric:
    def __init__(self, path: Path, fields: Mapping[str, str]) -> None:
        self.path = path
        self._criteria: list[Criterion] = []
        self._places: dict[str | None, list[int]] = defaultdict(list)
        """Of the criteria for each id. Under None are those for every row."""
        where = str(path)
        try:
            items, dimensions = read_rubric_file(path, fields)
            if not items:
                raise ValueError("it has no criteria. In Markdown, they are the items of a list")
            ids = [self._take_id(item, fields) for _, item in items]
            objects = [
                renamed(item, {name: p for name, p in fields.items() if has(item, p)})
                for _, item in items
            ]
            refuse_null_weights(objects, [place for place, _ in items])
            for (place, _), identifier, item in zip(items, ids, objects, strict=True):
                where = f"{path}, {place}"
                self._places[identifier].append(len(self._criteria))
                self._criteria += parse_criteria([_with_description(item)])
            where = str(path)
            self._dimensions = parse_dimensions(dimensions)
            members = [index for dimension in self._dimensions for index in dimension.criteria]
            if len(set(members).intersection(range(len(items)))) < len(members):
                raise ValueError("a dimension names a criterion twice, or none: count from 0")
        except ValueError as error:
            problem = first_problem(error) if isinstance(error, ValidationError) else str(error)
            problem = problem.removeprefix("rubric[0]").lstrip(".: ")
            raise InputError(f"{where}: {problem}") from None
        self.ids = frozenset(filter(None, ids))
        if len(ids) == len(self.ids) > 1:
            logging.getLogger("rubricate").warning(
                f"{path}: each criterion goes only to the row with its `id`. If that column "
                "numbers the criteria, rename it."
            )

    @staticmethod
    def _take_id(item: dict[str, Any], fields: Mapping[str, str]) -> str | None:
        own = fields.get("id", "id")
        name = next((name for name in (own, own.lower(), "id") if name in item), "id")
        if name not in item and (other := item.keys() & {"prompt_id", "row_id", "question_id"}):
            raise ValueError(f"{other.pop()!r} is not read: rename it 'id'")
        identifier = parse_id({"id": item.pop(name, None)})
        return None if identifier is None else str(identifier)

    def added_to(
        self, identifier: str, items: list[Any], dimensions: list[Any]
    ) -> tuple[list[Any], list[Any]]:
        """A row's criteria and dimensions as they were written, with those for its id after them.

        What the row has already is not added again, so a compiled file takes the flag too.
        """
        own = parse_criteria(items)
        meant = sorted([*self._places.get(None, ()), *self._places.get(identifier, ())])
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
        dimensions = list(dimensions)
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
        # Each by itself, as they would be with no dimensions at all.
        alone = [index for index in range(len(items)) if index not in grouped] if dimensions else []
        dimensions += [{"name": f"Criterion {i + 1}", "criteria": [i]} for i in alone]
        return items, dimensions


def _with_description(item: dict[str, Any]) -> dict[str, Any]:
    """Beside a description, the criterion is often only a title, such as "Accuracy"."""
    title = item.get("criterion") or item.get("criteria")
    if isinstance(title, str) and item.get("description"):
        return item | {"criterion": f"{title}: {item['description']}", "criteria": None}
    return item
