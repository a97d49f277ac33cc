"""Read a file that holds criteria and no prompts: YAML, JSON, a Markdown list or a sheet."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from rubricate.io.checklists import parse_checklist
from rubricate.io.criteria import as_object
from rubricate.io.files import HEADER_WITHIN_LINES, SEPARATORS, from_text_cell
from rubricate.io.nested import as_list, present
from rubricate.io.rows import refuse_stray_parts
from rubricate.rubric import TEXT_FIELDS, WEIGHT_FIELDS, Criterion, Rubric

Items = dict[str, dict[str, Any]]
"""Criteria as they were written, by their places in the file."""
Grid = list[list[str]]

_LISTS = ("rubric", "rubrics", "criteria")
_KNOWN = {*TEXT_FIELDS, *WEIGHT_FIELDS, *Criterion.model_fields, "id"}
_TOTAL = re.compile(r"(?i)(grand |sub-?)?(total|sum)( points| weight| score)?\W*")
_WEIGHT = re.compile(r"(\()?([-+]?)\s*(\d+)(?:([.,])(\d+))?\s*(%)?(?(1)\))")


def read_rubric_file(path: Path, fields: Mapping[str, str]) -> tuple[Items, list[Any]]:
    """The file's criteria and dimensions, or ValueError. `fields` may name a sheet's columns."""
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
        return {f"line {number}": item for number, item in parse_checklist(text)}, []
    if kind in (".csv", ".tsv", ".xlsx"):
        return _sheet(path, text, fields), []
    try:
        is_json = kind == ".json"
        document = json.loads(text, object_pairs_hook=_once) if is_json else yaml.load(text, _Yaml)
    except (json.JSONDecodeError, yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"not valid {kind[1:].upper()}: {' '.join(str(error).split())}") from None
    return _document(document)


def _document(document: Any) -> tuple[Items, list[Any]]:
    dimensions = []
    if isinstance(document, Mapping):
        names = [name for name in _LISTS if name in document]
        if len(names) != 1:
            raise ValueError("it must be a list of criteria, or have one under `rubric`")
        dimensions = as_list(document.get("dimensions"), "dimensions")
        refuse_stray_parts(document, Rubric())
        if document.get("held_out"):
            raise ValueError("`held_out` is not read here: give those criteria the tag held_out")
        document = document[names[0]]
    listed = enumerate(as_list(document, "rubric"), 1)
    return {f"criterion {n}": _item(item) for n, item in listed}, dimensions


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


def _sheet(path: Path, text: str, fields: Mapping[str, str]) -> Items:
    is_excel = path.suffix.lower() == ".xlsx"
    found = [
        (grid, *header)
        for grid in (excel_grids(path) if is_excel else _csv_grids(text))
        if (header := _header(grid, fields.get("criterion")) or _header(grid, None))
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
    return dict(_sheet_items(grid, top, names, weights & set(names), ids))


def _csv_grids(text: str) -> Iterator[Grid]:
    """The text as a grid, for each separator that it may have."""
    for separator in sorted(SEPARATORS, key=lambda mark: mark not in text.partition("\n")[0]):
        try:
            lines = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
            yield [[from_text_cell(cell).strip() for cell in cells] for cells in lines]
        except csv.Error:
            continue


def excel_grids(path: Path) -> Iterator[Grid]:
    """Each visible sheet. A merged cell's value is in all of its rows."""
    from openpyxl import load_workbook

    try:
        book = load_workbook(path, data_only=True)
    except Exception as error:  # Each damaged part has an error of its own.
        raise ValueError(f"not a readable Excel file: {error}") from None
    for sheet in book.worksheets:
        grid = [list(map(_text, cells)) for cells in sheet.iter_rows(values_only=True)]
        for merged in sheet.merged_cells.ranges:
            for cells in grid[merged.min_row : merged.max_row]:
                cells[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
        if sheet.sheet_state == "visible":
            yield grid


def _header(grid: Grid, text_column: str | None) -> tuple[int, list[str]] | None:
    """The row of column names, which has the most that we know, and those names."""
    texts = {text_column.lower()} if text_column else set(TEXT_FIELDS)
    rows = [[cell.lower() for cell in cells] for cells in grid[:HEADER_WITHIN_LINES]]
    found = [(number, names) for number, names in enumerate(rows) if texts & set(names)]
    return max(found, key=lambda row: len((_KNOWN | texts) & set(row[1])), default=None)


def _sheet_items(
    grid: Grid, top: int, names: list[str], weights: Collection[str], ids: str
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row under the header, with its place. `weights` and `ids` name such columns."""
    if twice := {name for name in names if name and names.count(name) > 1}:
        raise ValueError(f"two columns are named {twice.pop()!r}")
    seen_id = False
    for number, cells in enumerate(grid[top + 1 :], top + 2):
        first = next(filter(None, cells), None)
        if not first or _TOTAL.fullmatch(first) or [cell.lower() for cell in cells] == names:
            continue
        if any(cells[len(names) :]):
            raise ValueError(f"row {number} has more cells than there are column names")
        found: dict[str, Any] = {n: c for n, c in zip(names, cells, strict=False) if n and c}
        # If no column is named for the weights, then any unknown column of numbers may hold them.
        for name in weights or found.keys() - {*_KNOWN, ids}:
            found[name] = _weight(found.get(name, ""), number)
        found.pop("#", None)
        if seen_id and ids not in found:
            raise ValueError(
                f"row {number} has no id, under rows that have: fill it in, or move the criteria "
                "that are for every row to the top"
            )
        seen_id = ids in found
        if not found.get("levels", "[").startswith("["):
            found["levels"] = [text.strip() for text in re.split(r"\n|\|", found["levels"])]
        if not found.get("tags", "[").startswith(("[", "{")):
            found["tags"] = [tag.strip() for tag in re.split("[,;]", found["tags"])]
        yield f"row {number}", found


def _text(cell: Any) -> str:
    cell = int(cell) if isinstance(cell, float) and cell.is_integer() else cell
    return "" if cell is None else str(cell).strip()


def _weight(text: str, number: int) -> float | str | None:
    """A weight may have a decimal comma, a typeset minus, brackets for one, or a percent sign."""
    if not (found := _WEIGHT.fullmatch(re.sub("[−–]", "-", text))):
        return text or None
    brackets, sign, whole, mark, decimals, percent = found.groups()
    if mark == "," and len(decimals) == 3 and whole != "0":
        raise ValueError(
            f"row {number}: {text} may be thousands or decimals: write it with no comma"
        )
    weight = float(f"{'-' if brackets else sign}{whole}.{decimals or 0}")
    return weight / 100 if percent else weight
