"""The parts that a result is told in. Every string in them is drawn as plain text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlencode

Chart = dict[str, Any]
"""A chart's `type` names a function in html/assets/charts.js, which says what else it needs."""


class Cell(NamedTuple):
    text: str
    aside: str = ""
    """Smaller text, such as an interval."""
    tone: str = ""
    """A class in page.css, or a style in `terminal`. Both know "good", "warn" and "bad"."""
    link: str = ""


@dataclass
class Table:
    """A column of names, followed by columns of figures."""

    title: str
    headings: Sequence[str]
    rows: list[list[Cell]] = field(default_factory=list)
    most: int | None = None
    """How many rows are shown at once. The page folds the others, and the terminal counts them."""
    omitted: int = 0
    """How many further rows there were, which were not built."""

    def add(self, *cells: str | Cell, tone: str = "") -> None:
        self.rows.append([Cell(c, tone=tone) if isinstance(c, str) else c for c in cells])


class Statement(NamedTuple):
    title: str
    text: str = ""
    tone: str = ""
    quote: str = ""
    link: str = ""


class Example(NamedTuple):
    """An edited response. On the page, `link(example=name)` opens it."""

    title: str
    prompt: str
    lines: list[str]


@dataclass
class Section:
    """All that the page shows of one result."""

    title: str
    subtitle: str = ""
    statements: list[Statement] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tiles: dict[str, str] = field(default_factory=dict)
    charts: list[Chart] = field(default_factory=list)
    """The first chart is large, the next three stand beside it, and any others go below."""
    colors: dict[str, str] = field(default_factory=dict)
    """The colour of each series in the charts."""
    runs: list[str] = field(default_factory=list)
    """The series that a reader can view alone."""
    grid: Table | None = None
    """A table whose cells are shaded by their tone, in place of a chart."""
    examples: dict[str, Example] = field(default_factory=dict)


def link(**view: object) -> str:
    """A link to a view of the page, as in html/assets/address.js. An empty value clears a part."""
    return f"#{urlencode(view)}"


def number(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def shorten(text: str, most: int) -> str:
    """The text on one line of at most so many characters."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 1]}…"
