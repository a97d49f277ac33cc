"""What a part of the page holds. Every string in it is shown as text."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlencode

from rubricate.report.evaluation_tables import Statement, Table

Chart = dict[str, Any]
"""`type` names a function in assets/charts.js, which says what else it needs."""


def link(**view: object) -> str:
    """assets/address.js lists what a view may set. An empty value clears that part of it."""
    return f"#{urlencode(view)}"


class Example(NamedTuple):
    """An edited response, which `link(example=name)` opens."""

    name: str
    title: str
    prompt: str
    lines: list[str]


@dataclass
class Section:
    title: str
    subtitle: str = ""
    statements: list[Statement] = field(default_factory=list)
    tiles: dict[str, str] = field(default_factory=dict)
    charts: list[Chart] = field(default_factory=list)
    """The first is large, and the others stand beside it."""
    more_charts: list[Chart] = field(default_factory=list)
    colors: dict[str, str] = field(default_factory=dict)
    """Of each series in the charts."""
    runs: list[str] = field(default_factory=list)
    """The series that can be shown alone."""
    grid: Table | None = None
    """A table whose cells are coloured by their tone, in place of a chart."""
    tables: list[Table] = field(default_factory=list)
    folded: list[Table] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
