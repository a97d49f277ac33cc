"""The file of `eval --out`, written and read without holding its responses in memory.

A .json file is one object: the evaluation on its first line, then `responses`, one to a line.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import orjson

from rubricate.errors import InputError
from rubricate.evaluate.grade import Keep
from rubricate.evaluate.result import Evaluation
from rubricate.io import as_cells, replacing, write_rows
from rubricate.io.files import file_type

_OPENING, _CLOSING = b',"responses":[\n', b"]}\n"


def save(out: Path, run: Callable[[Keep], Evaluation]) -> Evaluation:
    """Any name but .json gets the responses alone. A bad name fails before `run` is called."""
    finished: list[Evaluation] = []
    with tempfile.TemporaryFile() as spool:

        def keep(row: dict[str, Any]) -> None:
            spool.write(b"," * bool(spool.tell()) + orjson.dumps(row) + b"\n")

        def evaluate() -> None:
            finished.append(run(keep))
            spool.seek(0)

        def rows() -> Iterator[dict[str, Any]]:
            evaluate()
            for row in map(_row, spool):
                yield as_cells(row) if file_type(out) == ".parquet" else row

        if out.suffix.lower() != ".json":
            write_rows(out, rows())
            return finished[0]
        with replacing(out) as file:
            evaluate()
            file.write(finished[0].model_dump_json().encode().removesuffix(b"}") + _OPENING)
            shutil.copyfileobj(spool, file)
            file.write(_CLOSING)
    return finished[0]


def read_saved(path: Path) -> dict[str, Any] | None:
    """The object, with its `responses` read on demand. None if the file is laid out otherwise."""
    with path.open("rb") as file:
        first = file.readline()
    if not (first.startswith(b'{"kind":"eval"') and first.endswith(_OPENING)):
        return None
    document: dict[str, Any] = orjson.loads(first + _CLOSING)
    return document | {"responses": _responses(path)}


def _responses(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as file:
        file.readline()
        for line in file:
            if line.strip() == _CLOSING.strip():
                return
            try:
                yield _row(line)
            except orjson.JSONDecodeError:
                break
    raise InputError(f"{path}: the file is cut short or damaged: run `rubricate eval` again")


def _row(line: bytes) -> dict[str, Any]:
    row: dict[str, Any] = orjson.loads(line.removeprefix(b","))
    return row
