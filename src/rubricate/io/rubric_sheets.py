"""Read a rubric from a CSV or Excel sheet, which may have headings, totals and merged cells."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, takewhile
from math import isclose
from pathlib import Path
from typing import Any, NamedTuple

from rubricate.io.checklists import PENALTIES, TOTAL, refuse_rewarded
from rubricate.io.criteria import GRADE
from rubricate.io.files import HEADER_WITHIN_LINES, SEPARATORS, from_text_cell
from rubricate.io.sheets import Grid, Merged, excel_grids
from rubricate.rubric import TEXT_FIELDS, WEIGHT_FIELDS, Criterion

_KNOWN = {*TEXT_FIELDS, *WEIGHT_FIELDS, *Criterion.model_fields, "id"}
_WEIGHT = re.compile(r"(\()?([-+]?)\s*(\d+)(?:([.,])(\d+))?([eE][-+]?\d+)?\s*(%)?(?(1)\))")
_PLUS, _MINUS = {"+", "+1", "1"}, {"-", "−", "–", "-1"}
# A category such as "Negative numbers" is a topic, so only its last words count.
_CATEGORY_OF_PENALTIES = re.compile(rf"{PENALTIES.pattern}\W*$")


class _Row(NamedTuple):
    number: int
    cells: dict[str, Any]
    """Those that hold something, by the names of their columns."""
    text: str
    weight: float | None
    """None if it is not written as a number."""

    @property
    def is_criterion(self) -> bool:
        return bool(self.text) and not TOTAL.fullmatch(self.text)


def read_sheet(path: Path, text: str, fields: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """The criteria by their places. `text` is that of a CSV file."""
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
    return dict(_Sheet(*max(found, key=lambda sheet: len(sheet[2])), fields).criteria())


def _csv_grids(text: str) -> Iterator[Grid]:
    """The text as a grid, for each separator that it may have."""
    for separator in sorted(SEPARATORS, key=lambda mark: mark not in text.partition("\n")[0]):
        try:
            lines = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
            yield [[from_text_cell(cell).strip() for cell in cells] for cells in lines]
        except csv.Error:
            continue


def _header(grid: Grid, text_column: str | None) -> tuple[int, list[str]] | None:
    """The row of column names, which has the most that we know, and those names."""
    texts = {text_column.lower()} if text_column else set(TEXT_FIELDS)
    rows = [[cell.lower() for cell in cells] for cells in grid[:HEADER_WITHIN_LINES]]
    found = [(number, names) for number, names in enumerate(rows) if texts & set(names)]
    return max(found, key=lambda row: len((_KNOWN | texts) & set(row[1])), default=None)


class _Sheet:
    def __init__(self, grid: Grid, top: int, names: list[str], fields: Mapping[str, str]) -> None:
        if twice := {name for name in names if name and names.count(name) > 1}:
            raise ValueError(f"two columns are named {twice.pop()!r}")
        own = {field: name.lower() for field, name in fields.items() if name.lower() in names}
        self.grid, self.top, self.names, self.id = grid, top, names, own.get("id", "id")
        self.texts = [name for name in (own.get("criterion"), *TEXT_FIELDS) if name in names]
        self.weights = {own.get("weight", "weight"), *WEIGHT_FIELDS} & set(names)
        self.others = [name for name in names if name not in {*_KNOWN, *own.values(), "", "#"}]
        self.sections = set(self.others) & set(names[: names.index(self.texts[0])])
        """The columns before the criteria, whose labels hold for the rows below them too."""

    def criteria(self) -> Iterator[tuple[str, dict[str, Any]]]:
        rows, seen_id = list(self._rows()), False
        self._refuse_unread_signs(rows)
        title = " ".join(cell for cells in self.grid[: self.top] for cell in cells).strip()
        headings = {"": title if _CATEGORY_OF_PENALTIES.search(title) else ""}
        for index, row in enumerate(rows):
            place, cells = f"row {row.number}", row.cells
            if is_heading := self._is_heading(row):
                headings = {"": " ".join(map(str, filter(None, cells.values())))}
            for name in self.sections & cells.keys():
                is_penalty = _CATEGORY_OF_PENALTIES.search(str(cells[name]))
                headings[name] = cells[name] if is_penalty else ""
            if is_heading or self._is_total(row, rows[:index][::-1], rows[index + 1 :]):
                continue
            for heading in headings.values():
                refuse_rewarded(place, heading, row.weight)
            self._refuse_unread_levels(row)
            if seen_id and self.id not in cells:
                raise ValueError(
                    f"{place} has no id, under rows that have: fill it in, or move the criteria "
                    "that are for every row to the top"
                )
            seen_id = self.id in cells
            if not cells.get("levels", "[").startswith("["):
                cells["levels"] = [text.strip() for text in re.split(r"\n|\|", cells["levels"])]
            if not cells.get("tags", "[").startswith(("[", "{")):
                cells["tags"] = [tag.strip() for tag in re.split("[,;]", cells["tags"])]
            yield place, cells

    def _rows(self) -> Iterator[_Row]:
        for number, line in enumerate(self.grid[self.top + 1 :], self.top + 2):
            is_new = any(cell for cell in line if not isinstance(cell, Merged))
            if not is_new or [cell.lower() for cell in line] == self.names:
                continue
            if any(line[len(self.names) :]):
                raise ValueError(f"row {number} has more cells than there are column names")
            cells: dict[str, Any] = dict(zip(self.names, line, strict=False))
            cells = {name: cell for name, cell in cells.items() if cell and name not in ("", "#")}
            texts = [cells[name] for name in self.texts if name in cells]
            for name in self.weights | set(self.texts if texts else ()):
                # A title may be merged beside several descriptions.
                if isinstance(cells.get(name), Merged) and (
                    name in self.weights or all(isinstance(text, Merged) for text in texts)
                ):
                    advice = "is merged over rows that differ: give each row a value of its own"
                    raise self._doubt(number, name, advice)
            # If no column is named for the weights, any unknown column of numbers may hold them.
            for name in self.weights or cells.keys() & self.others:
                cells[name] = _weight(cells.get(name, ""), number)
            weight = next((cells[n] for n in self.weights if isinstance(cells[n], float)), None)
            yield _Row(number, cells, ": ".join(texts), weight)

    def _is_heading(self, row: _Row) -> bool:
        """Whether its one cell is a section's name, is merged across, or leads in to a list."""
        line = self.grid[row.number - 1]
        if sum(map(bool, line)) > 1:
            return False
        is_wide = bool(self.weights) and all(isinstance(cell, Merged) for cell in line[1:])
        is_label = row.text.endswith(":") or PENALTIES.fullmatch(row.text)
        return bool(is_wide or is_label or (line[0] and not row.text))

    def _is_total(self, row: _Row, above: Sequence[_Row], below: Sequence[_Row]) -> bool:
        """Whether it adds up the rows beside it. Raises ValueError if it may be a criterion too."""
        if not row.is_criterion:
            if row.weight is None:
                return bool(row.text or any(map(row.cells.get, self.weights)))
            if _may_add_up(row.weight, above) or _may_add_up(row.weight, below):
                return True
        elif not (_is_label_of(row, above) or _is_label_of(row, below)):
            return False
        advice = "may be a total or a criterion: delete its row, or word it as a whole criterion"
        raise self._doubt(row.number, self.texts[0], advice)

    def _refuse_unread_signs(self, rows: Sequence[_Row]) -> None:
        for name in self.others:
            signs = {row.cells[name] for row in rows if name in row.cells}
            # A column with nothing but dashes is empty, unless it is named as `+/-` is.
            if signs <= _PLUS | _MINUS and (signs & _PLUS or "+" in name or name == "sign"):
                for row in rows:
                    if row.cells.get(name) in _MINUS and (row.weight or 1) > 0:
                        advice = "is a sign, which is not read: make the weight negative"
                        raise self._doubt(row.number, name, advice)

    def _refuse_unread_levels(self, row: _Row) -> None:
        """A title with several descriptions after it is a scale, in whatever language."""
        names = [n for n in self.others if n in row.cells.keys() - self.sections]
        names = [name for name in names if not re.search(r"\d", name)]
        if any(map(GRADE.fullmatch, names)) or (len(names) > 2 and len(row.text.split()) <= 2):
            advice = "may be a level: name such columns `Level 1` and up, from worst to best"
            raise self._doubt(row.number, names[0], f"{advice}, or delete them")

    def _doubt(self, number: int, name: str, problem: str) -> ValueError:
        from openpyxl.utils import get_column_letter

        cell = f"{get_column_letter(self.names.index(name) + 1)}{number}"
        return ValueError(f"cell {cell}, under {name!r}, {problem}")


def _may_add_up(total: float, rows: Sequence[_Row]) -> bool:
    """Whether it is the sum of the nearest criteria, with or without their penalties."""
    written = [row.weight for row in rows if row.is_criterion]
    weights = [weight for weight in written if weight is not None]
    sums = (*accumulate(weights), *accumulate(max(weight, 0) for weight in weights))
    # Three times 33% makes 100%. A weight that is no number is a word, or has its own error.
    return None in written or any(isclose(total, each, rel_tol=0.011) for each in sums)


def _is_label_of(row: _Row, rows: Sequence[_Row]) -> bool:
    """Whether it reads as a label, and weighs as much as several criteria next to it."""
    words = row.text.lower().split()
    if "total" in words[0]:
        summed = list(takewhile(lambda other: other.is_criterion, rows))
    else:  # In any language, a label is a word or two, and much shorter than the criteria.
        summed = list(takewhile(lambda o: len(words) < 3 and len(o.text) > 2 * len(row.text), rows))
    total = sum(other.weight or 0 for other in summed)
    return len(summed) > 1 and row.weight is not None and isclose(row.weight, total)


def _weight(text: str, number: int) -> float | str | None:
    """A weight may have a decimal comma, a typeset minus, brackets for one, or a percent sign."""
    if not (found := _WEIGHT.fullmatch(re.sub("[−–]", "-", text))):
        return text or None
    brackets, sign, whole, mark, decimals, power, percent = found.groups()
    if mark == "," and len(decimals) == 3 and whole != "0":
        raise ValueError(
            f"row {number}: {text} may be thousands or decimals: write it with no comma"
        )
    weight = float(f"{'-' if brackets else sign}{whole}.{decimals or 0}{power or ''}")
    return weight / 100 if percent else weight
