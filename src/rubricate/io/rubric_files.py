"""Read a file that holds criteria and no prompts: YAML, JSON, a Markdown list or a sheet."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from rubricate.io.checklists import parse_checklist
from rubricate.io.criteria import as_object
from rubricate.io.nested import as_list, present
from rubricate.io.sheets import csv_grids, excel_grids, header_of, sheet_items
from rubricate.io.unread import check_row
from rubricate.rubric import WEIGHT_FIELDS

Items = list[tuple[str, dict[str, Any]]]
"""Criteria as they were written, each with its place."""

_LISTS = ("rubric", "rubrics", "criteria")


def read_rubric_file(path: Path, fields: Mapping[str, str]) -> tuple[Items, list[Any]]:
    """Its criteria, and any dimensions. Raises ValueError. `fields` may name a sheet's columns."""
    kind = path.suffix.lower()
    if kind not in (".yaml", ".yml", ".json", ".md", ".txt", ".csv", ".tsv", ".xlsx"):
        raise ValueError("cannot tell the format: save it as .yaml, .json, .md, .csv or .xlsx")
    try:
        text = "" if kind == ".xlsx" else path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("the text is not UTF-8: save it again as UTF-8") from None
    except OSError as error:
        raise ValueError(error.strerror) from None
    if kind in (".md", ".txt"):
        return [(f"line {number}", item) for number, item in parse_checklist(text)], []
    if kind in (".csv", ".tsv", ".xlsx"):
        return _sheet(path, text, fields), []
    try:
        is_json = kind == ".json"
        document = json.loads(text, object_pairs_hook=_once) if is_json else yaml.load(text, _Yaml)
    except (json.JSONDecodeError, yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"not valid {kind[1:].upper()}: {' '.join(str(error).split())}") from None
    return _document(document)


def _sheet(path: Path, text: str, fields: Mapping[str, str]) -> Items:
    is_excel = path.suffix.lower() == ".xlsx"
    found = [
        (grid, *header)
        for grid in (excel_grids(path) if is_excel else csv_grids(text))
        if (header := header_of(grid, fields.get("criterion")) or header_of(grid, None))
    ]
    if not found:
        raise ValueError(
            "it has no column named `criterion`, or a quote that is not closed: rename the column, "
            "or pass --field criterion=NAME"
        )
    if is_excel and len(found) > 1:
        raise ValueError("several sheets have criteria: keep one, or hide the others")
    grid, top, names = max(found, key=lambda sheet: len(sheet[2]))
    weights = {*WEIGHT_FIELDS, fields.get("weight", "weight").lower()}
    ids = own if (own := fields.get("id", "id").lower()) in names else "id"
    return [(f"row {n}", item) for n, item in sheet_items(grid, top, names, weights, ids)]


def _document(document: Any) -> tuple[Items, list[Any]]:
    dimensions = []
    if isinstance(document, Mapping):
        names = [name for name in _LISTS if name in document]
        if len(names) != 1:
            raise ValueError("it must be a list of criteria, or have one under `rubric`")
        dimensions = as_list(document.get("dimensions"), "dimensions")
        check_row(document, [], bool(dimensions))
        if document.get("held_out"):
            raise ValueError("`held_out` is not read here: give those criteria the tag held_out")
        document = document[names[0]]
    listed = enumerate(as_list(document, "rubric"), 1)
    return [(f"criterion {n}", _item(item)) for n, item in listed], dimensions


def _item(item: Any) -> dict[str, Any]:
    """An empty weight stays, so that it is not taken for 1."""
    item = as_object(item)
    return present(item) | {name: item[name] for name in WEIGHT_FIELDS if name in item}


def _once(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """A forgotten dash would merge two criteria, and lose the first."""
    names = [name for name, _ in pairs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{twice[0]!r} is given twice in one item")
    return dict(pairs)


class _Yaml(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        _once([(key.value, value) for key, value in node.value])
        return super().construct_mapping(node, deep)
