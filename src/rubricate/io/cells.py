"""Keep text in a CSV cell from running as a spreadsheet formula, reversibly."""

import re
from typing import Any

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def as_text_cell(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def from_text_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
