"""The scores in a file or a training folder, which can be read again in part."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from rubricate.errors import InputError
from rubricate.io import read_rows, shards, to_score
from rubricate.limits import ROW_BYTES
from rubricate.types import Score

_STEP_FILE = re.compile(r"step-(\d+)(_\d+)?\.jsonl")


def rollout_files(folder: Path) -> list[Path]:
    return sorted([*folder.glob("rollouts/step-*.jsonl"), *folder.glob("step-*.jsonl")])


class Source:
    def __init__(self, path: Path) -> None:
        # They are listed once, since a run that is still going adds more.
        batches = rollout_files(path)
        if not batches and [*path.glob("trainer_state.json"), *path.glob("checkpoint-*")]:
            raise InputError(f"{path}: the run kept no rollouts: set the option `rollouts`")
        self.files = batches or shards(path)

    def __iter__(self) -> Iterator[tuple[str, Any, dict[str, Any]]]:
        """Each row as it was written, after its place and its step."""
        for file in self.files:
            named = _STEP_FILE.fullmatch(file.name)
            for where, row in _rows(file, lambda: True):
                yield where, int(named[1]) if named else row.get("step"), row

    def fetch(self, numbers: Iterable[int]) -> Iterator[tuple[int, str, Score]]:
        """The rows of these numbers, from 0, in order."""
        wanted, number = set(numbers), -1

        def is_wanted() -> bool:
            nonlocal number
            number += 1
            return number in wanted

        rows = (row for file in self.files for row in _rows(file, is_wanted))
        for where, row in islice(rows, len(wanted)):
            yield number, where, to_score(where, row)


def _rows(file: Path, is_wanted: Callable[[], bool]) -> Iterator[tuple[str, dict[str, Any]]]:
    """As `read_rows`, and several times faster on what rubricate writes. It asks once a row."""
    if file.suffix != ".jsonl" or not file.is_file():
        yield from (row for row in read_rows(file) if is_wanted())
        return
    with file.open("rb", buffering=2**20) as lines:
        rows = enumerate(iter(partial(lines.readline, ROW_BYTES), b""), 1)
        for count, (number, line) in enumerate(row for row in rows if not row[1].isspace()):
            if not is_wanted():
                continue
            try:
                row = orjson.loads(line)
            except orjson.JSONDecodeError:
                row = None
            if not isinstance(row, dict):  # The usual reader takes more, or says what is wrong.
                rest = islice(read_rows(file), count, None)
                yield from islice(rest, 1)
                yield from (row for row in rest if is_wanted())
                return
            yield f"{file}, line {number}", row
