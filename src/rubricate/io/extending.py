"""Add fields to rows and keep everything else in them, as `compile` and `generate` do."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterable
from pathlib import Path
from typing import Any

import orjson

from rubricate.io.files import file_type
from rubricate.io.nested import Row
from rubricate.io.rows import parse_id
from rubricate.types import Task

Located = Iterable[tuple[str, Row]]
Fields = dict[str, Any]


class RowExtender:
    """Counts what became of each row, and writes each prompt's new fields only once."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.first_error: str | None = None
        self._started: dict[Hashable, asyncio.Future[Fields]] = {}

    def _once(self, key: Hashable, write: Callable[[], Awaitable[Fields]]) -> Awaitable[Fields]:
        """Responses to one prompt are compared with each other, so they must share the result."""
        if key not in self._started:
            self._started[key] = asyncio.ensure_future(write())
        return self._started[key]

    def _count(self, task: Task, outcome: str, error: str = "") -> None:
        self.counts["failed" if error else outcome] += 1
        if error and not self.first_error:
            self.first_error = f"{task.where}: {error}"


def can_write_in_place(data: Path, limit: int | None) -> bool:
    """Only these come back whole: JSON may wrap its rows, and CSV have lines above them."""
    return not limit and not data.is_dir() and file_type(data) in (".jsonl", ".parquet")


def with_id(row: Row, number: int) -> Row:
    """A row's number stands in for its id, and would change in a shuffle or a split."""
    return row if parse_id(row) is not None else {**row, "id": number}


def with_parts(row: Row, **parts: Any) -> Fields:
    """The row with these parts of a rubric, also in `extra_info`: verl passes on only that."""
    if isinstance(row.get("extra_info"), dict):
        as_json = {name: orjson.dumps(part, default=str).decode() for name, part in parts.items()}
        row = {**row, "extra_info": row["extra_info"] | as_json}
    return {**row, **parts}
