"""What all terminal output shares. Results go to stdout, and everything else to stderr."""

import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from rubricate.judges import Usage

T = TypeVar("T")

# With markup off, brackets in users' text stay text.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object) -> str:
    """Text that cannot steer the terminal."""
    return _CONTROL.sub("\ufffd", str(text).replace("\r\n", "\n"))


def cut(text: str, most: int) -> str:
    """On one line."""
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def number(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def table(first: str, *others: str, title: str | None = None) -> Table:
    """A table with a column of names, then columns of figures."""
    result = Table(box=box.SIMPLE_HEAD, title=title, title_justify="left", show_edge=False)
    result.add_column(first, overflow="fold")
    for heading in others:
        result.add_column(heading, justify="right", overflow="fold")
    return result


def progress(items: Iterable[T], total: int | None, doing: str) -> Iterator[T]:
    if not err.is_terminal:
        yield from items
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=err, transient=True) as bar:
        yield from bar.track(items, total, description=doing)


def usage_line(judge: str, usage: Usage) -> str:
    line = (
        f"Judge {plain(judge)}: {usage.requests:,} calls ({usage.retries:,} retries), "
        f"{usage.cache_hits:,} answered from the cache; {usage.input_tokens:,} tokens read "
        f"({usage.cached_tokens:,} cached), {usage.output_tokens:,} written."
    )
    if usage.without_logprobs:
        line += f" {usage.without_logprobs:,} verdicts came without a probability."
    return line
