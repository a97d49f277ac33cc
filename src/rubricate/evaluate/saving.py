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
from rubricate.evaluate.grading import Keep
from rubricate.evaluate.result import Evaluation
from rubricate.io import as_cells, replacing, write_rows
from rubricate.io.files import file_type

_OPENING, _CLOSING = b',"responses":[\n', b"]}\n"


def save(out: Path, run: Callable[[Keep], Evaluation]) -> Evaluation:
    """Run an evaluation and save it. A bad name fails before `run` is called.

    A file whose name does not end in .json gets only the responses.
    """
    finished: list[Evaluation] = []
    with tempfile.TemporaryFile() as spool:

        def keep(row: dict[str, Any]) -> None:
            spool.write(b"," * bool(spool.tell()) + orjson.dumps(row) + b"\n")

        def evaluate() -> None:
            finished.append(run(keep))
            spool.seek(0)

        def rows() -> Iterator[dict[str, Any]]:
            evaluate()
            for row in map(orjson.loads, (line.removeprefix(b",") for line in spool)):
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
    """The object, whose `responses` are read on demand, or None if the file has another layout."""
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
                yield orjson.loads(line.removeprefix(b","))
            except orjson.JSONDecodeError:
                break
    raise InputError(f"{path}: the file is cut short or damaged: run `rubricate eval` again")
