"""Read a sheet with one criterion a row, from CSV or Excel."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from rubricate.io.cells import from_text_cell
from rubricate.rubric import TEXT_FIELDS, WEIGHT_FIELDS, Criterion

Grid = list[list[Any]]

_KNOWN = {*TEXT_FIELDS, *WEIGHT_FIELDS, *Criterion.model_fields, "id"}
_TOTAL = re.compile(r"(?i)(grand |sub-?)?(total|sum)( points| weight| score)?\W*")
_WEIGHT = re.compile(r"(\()?([-+]?)\s*(\d+)(?:([.,])(\d+))?\s*(%)?(?(1)\))")


def csv_grids(text: str) -> Iterator[Grid]:
    """One for each separator that it may have."""
    for separator in sorted(",;\t|", key=lambda mark: mark not in text.partition("\n")[0]):
        try:
            lines = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
            yield [list(map(from_text_cell, cells)) for cells in lines]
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
        grid = [list(cells) for cells in sheet.iter_rows(values_only=True)]
        for merged in sheet.merged_cells.ranges:
            for cells in grid[merged.min_row : merged.max_row]:
                cells[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
        if sheet.sheet_state == "visible":
            yield grid


def header_of(grid: Grid, text_column: str | None) -> tuple[int, list[str]] | None:
    """The row of column names, which has the most that we know, and those names."""
    texts = {text_column.lower()} if text_column else set(TEXT_FIELDS)
    rows = [[_text(cell).lower() for cell in cells] for cells in grid[:20]]
    found = [
        (-len((_KNOWN | texts) & set(row)), n) for n, row in enumerate(rows) if texts & set(row)
    ]
    return (min(found)[1], rows[min(found)[1]]) if found else None


def sheet_items(
    grid: Grid, top: int, names: list[str], numbers: Collection[str], ids: str
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row under the header, with its number. `numbers` and `ids` name such columns."""
    if twice := {name for name in names if name and names.count(name) > 1}:
        raise ValueError(f"two columns are named {twice.pop()!r}")
    rows = [
        (number, cells)
        for number, cells in enumerate(grid[top + 1 :], top + 2)
        if any(map(_text, cells)) and [_text(cell).lower() for cell in cells] != names
    ]
    seen_id = False
    for number, cells in rows:
        if _TOTAL.fullmatch(next(filter(None, map(_text, cells)))):
            continue
        if any(map(_text, cells[len(names) :])):
            raise ValueError(f"row {number} has more cells than there are column names")
        item = {name: _text(cell) for name, cell in zip(names, cells, strict=False) if name}
        found: dict[str, Any] = {name: text for name, text in item.items() if text}
        for name in set(numbers) & set(names):
            found[name] = _weight(item.get(name, ""), number)
        if not set(numbers) & set(names):  # Then an unknown column of numbers may be the weights.
            others = found.keys() - {*_KNOWN, ids}
            found |= {name: _weight(found[name], number) for name in others}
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
        yield number, found


def _text(cell: Any) -> str:
    cell = int(cell) if isinstance(cell, float) and cell.is_integer() else cell
    return "" if cell is None else str(cell).strip()


def _weight(text: str, number: int) -> float | str | None:
    """With a decimal comma, a typeset minus, brackets for a minus or a percent sign."""
    if not (found := _WEIGHT.fullmatch(re.sub("[−–]", "-", text))):
        return text or None
    brackets, sign, whole, mark, decimals, percent = found.groups()
    if mark == "," and len(decimals) == 3 and whole != "0":
        raise ValueError(
            f"row {number}: {text} may be thousands or decimals: write it with no comma"
        )
    weight = float(f"{'-' if brackets else sign}{whole}.{decimals or 0}")
    return weight / 100 if percent else weight
