"""Sheets that people read and fill in: write one as CSV or xlsx, and read an xlsx file's cells."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rubricate.io.files import file_type
from rubricate.io.writers import replacing, write_rows

Grid = list[list[str]]

_CELL = 16_000
"""Excel keeps 32,767 units of UTF-16 in a cell, and an emoji takes two."""
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Merged(str):
    """A cell that is merged with an earlier one. Below that one, it repeats its text."""


def excel_grids(path: Path) -> Iterator[Grid]:
    """The text of each visible sheet's cells."""
    from openpyxl import load_workbook

    try:
        book, formulas = load_workbook(path, data_only=True), load_workbook(path)
    except Exception as error:  # Each damaged part has an error of its own.
        raise ValueError(f"not a readable Excel file: {error}") from None
    for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
        lines = zip(sheet.rows, formulas[sheet.title].values, strict=True)
        grid = [list(map(_text, cells, written)) for cells, written in lines]
        for merged in sheet.merged_cells.ranges:
            for row, column in list(merged.cells)[1:]:
                text = grid[merged.min_row - 1][column - 1] if column == merged.min_col else ""
                grid[row - 1][column - 1] = Merged(text)
        yield grid


def _text(cell: Any, written: Any) -> str:
    """A cell's saved value. `written` is its formula, if it has one."""
    value = cell.value
    # A formula whose result is empty text has been saved, with the type "str".
    if value is None and written is not None and cell.data_type == "n":
        if str(written).upper().startswith("=SUM("):  # A rubric's total needs no value.
            return str(written)
        raise ValueError(f"cell {cell.coordinate} is a formula with no value: save it in Excel")
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return "" if value is None else str(value).strip()


def write_sheet(path: Path, lines: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """Text that is too long for a cell goes on in further columns: `response 2`, and so on."""
    rows = [{n: cell for name in columns for n, cell in _cells(name, line)} for line in lines]
    found = dict.fromkeys([*columns, *(name for row in rows for name in row)])
    names = sorted(found, key=lambda name: columns.index(name.split()[0]))
    if file_type(path) != ".xlsx":
        return write_rows(path, [dict.fromkeys(names, "") | row for row in rows or [{}]])
    from openpyxl import Workbook
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter

    book, wrapped = Workbook(), Alignment(wrap_text=True, vertical="top")
    sheet = book.worksheets[0]
    sheet.freeze_panes = "A2"
    sheet.append(names)
    for number, row in enumerate(rows, 2):
        for column, name in enumerate(names, 1):
            cell = sheet.cell(number, column, row.get(name))
            if isinstance(cell.value, str):  # Otherwise text that starts with = is a formula.
                cell.data_type = "s"
            # Only prose is wrapped, as packed text would make its line as tall as the screen.
            if " " in str(cell.value):
                cell.alignment = wrapped
                sheet.column_dimensions[get_column_letter(column)].width = 60
    with replacing(path) as file:
        book.save(file)


def _cells(name: str, line: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    if not isinstance(value := line.get(name, ""), str):
        yield name, value
        return
    text = _NOT_IN_XML.sub("\ufffd", value)
    for number, start in enumerate(range(0, len(text), _CELL), 1):
        yield name if number == 1 else f"{name} {number}", text[start : start + _CELL]


def whole_text(line: Mapping[str, Any], name: str) -> str:
    """The text of a column with that of the columns in which it goes on."""
    names = [name, *(f"{name} {number}" for number in range(2, len(line)))]
    return "".join(str(line.get(each) or "") for each in names)
