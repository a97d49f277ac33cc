"""Draw in the terminal. Results go to stdout, and everything else to stderr."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from textwrap import indent
from typing import TypeVar

import rich.table
from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.text import Text

from rubricate.judges import Usage
from rubricate.judges.dry_run import DryRun
from rubricate.report.parts import Cell, Statement, Table

T = TypeVar("T")

# With markup off, brackets in users' text stay text.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_STYLES = {"good": "green", "warn": "yellow", "bad": "red", "bold": "bold", "dim": "dim"}
_STYLES |= {"support": "cyan", "wrong-way": "red", "very-wrong": "red"}
_COLUMN_WITH_ASIDE = 13


def plain(text: object) -> str:
    """The text without the characters that could steer a terminal."""
    return _CONTROL.sub("\ufffd", str(text).replace("\r\n", "\n"))


def say(text: str, tone: str = "", *, bold: bool = False) -> None:
    """Print any text safely, and leave its wrapping to the terminal."""
    style = _STYLES.get(tone, "")
    out.print(plain(text), style=f"bold {style}" if bold else style, soft_wrap=True)


def print_statement(statement: Statement) -> None:
    say(statement.title, statement.tone, bold=True)
    for text, tone in ((statement.text, ""), (statement.quote, "dim")):
        if text:
            say(indent(text, "  "), tone)


def print_table(
    table: Table, *, hidden: Collection[str] = (), words: Collection[str] = (), tight: bool = False
) -> None:
    """Print the table, if it has rows, and then a blank line.

    Args:
        hidden: The headings of columns to leave out.
        words: The headings of columns that hold words, and so are aligned left.
        tight: Make room for many columns, with no padding and one word a line in the headings.
    """
    if not table.rows:
        return
    drawn = rich.table.Table(
        title=plain(table.title),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 0 if tight else 1),
    )
    columns = {i: plain(name) for i, name in enumerate(table.headings) if name not in hidden}
    for place, heading in columns.items():
        drawn.add_column(
            heading.replace(" ", "\n") if tight else heading,
            justify="left" if place == 0 or heading in words else "right",
            overflow="fold",
        )
    has_room = len(columns) <= out.width // _COLUMN_WITH_ASIDE
    for row in table.rows[: table.most]:
        drawn.add_row(*(_text(cell, has_room) for i, cell in enumerate(row) if i in columns))
    if more := len(table.rows) + table.omitted - drawn.row_count:
        drawn.add_row(f"… {more:,} more")
    out.print(drawn, "")


def _text(cell: Cell, with_aside: bool) -> Text:
    aside = f"\n{cell.aside}" if cell.aside and with_aside else ""
    return Text.assemble((plain(cell.text), _STYLES.get(cell.tone, "")), (aside, "dim"))


def progress(items: Iterable[T], total: int | None, doing: str) -> Iterator[T]:
    if not err.is_terminal:
        yield from items
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=err, transient=True) as bar:
        yield from bar.track(items, total, description=doing)


def print_usage(judge: str, usage: Usage) -> None:
    line = (
        f"Judge {judge}: {usage.requests:,} calls ({usage.retries:,} retries), "
        f"{usage.cache_hits:,} answered from the cache; {usage.input_tokens:,} tokens read "
        f"({usage.cached_tokens:,} cached), {usage.output_tokens:,} written."
    )
    if usage.without_logprobs:
        line += f" {usage.without_logprobs:,} verdicts came without a probability."
    say(line)


def print_dry_run(run: DryRun, as_json: bool) -> None:
    costs = {
        name: {what: round(count) for what, count in vars(cost).items()}
        for name, cost in run.costs().items()
    }
    if as_json:
        print(json.dumps({"kind": "dry run", "models": costs, "notes": list(run.notes)}))
        return
    say("Dry run: nothing was sent or written.")
    table = Table("", ["Model", "Requests", "From the cache", "Tokens read", "Tokens written"])
    for name, cost in costs.items():
        table.add(name, *(f"{count:,}" for count in list(cost.values())[:4]))
    print_table(table)
    for name, cost in costs.items():
        if read := cost["input_tokens"]:
            say(
                f"{name}: a prefix cache would save {cost['cached_tokens'] / read:.0%} of the "
                f"tokens read. The longest request is {cost['longest_request']:,} tokens with its "
                "reply."
            )
    if not costs:
        say("No model would be asked.")
    for note in run.notes:
        say(note)
