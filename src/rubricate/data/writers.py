"""Write rows to a file that appears whole or not at all."""

import csv
import errno
import gzip
import io
import json
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from itertools import chain, islice
from os import PathLike, fsync
from pathlib import Path
from typing import Any, BinaryIO, cast

import orjson

from rubricate.data.cells import as_text_cell
from rubricate.data.files import file_type, would_read
from rubricate.data.formats import RESPONSE
from rubricate.data.messages import parse_rollout
from rubricate.data.score import Score
from rubricate.errors import InputError

Rows = Iterable[dict[str, Any] | Score]


@contextmanager
def _room_for(path: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(f"cannot write {path}: {error.strerror}. Make room first") from None


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes `path`'s place only if the block ends without an error."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it exists and is not a regular file")
    staged = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    with _room_for(path), ExitStack() as stack:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            # It has no name while it fills, so even `kill -9` leaves nothing behind.
            draft = stack.enter_context(tempfile.TemporaryFile(dir=target.parent))
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        yield draft
        stack.callback(staged.unlink, missing_ok=True)
        with staged.open("xb") as file:
            draft.seek(0)
            shutil.copyfileobj(draft, file)
            file.flush()
            fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, staged)
        staged.replace(target)


def refuse_to_overwrite(out: Path | None, *inputs: Path | None) -> None:
    for source in filter(None, inputs):
        if out and would_read(source, out):
            harm = (
                f"join the input files in {source}" if source.is_dir() else "replace an input file"
            )
            raise InputError(f"--out {out} would {harm}: choose another path")


def write_rows(path: str | PathLike[str], rows: Rows) -> None:
    """Write in the format that the name asks for. A bad path fails before a row is drawn."""
    path = Path(path)
    writer = _WRITERS.get(file_type(path))
    if writer is None or path.name.lower().endswith(".parquet.gz"):
        raise InputError(f"cannot write {path}: end its name in {', '.join(_WRITERS)}")
    with replacing(path) as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile(filename="", fileobj=file, mode="wb", mtime=0) as zipped:
                writer(cast(BinaryIO, zipped), rows)
        else:
            writer(file, rows)


def _dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value, default=str, option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError:  # Half an emoji, which only an escape can carry.
        return json.dumps(value, default=str).encode()


def _as_text(name: str, value: Any) -> str:
    """A response in messages becomes its text: as JSON, its reasoning would be graded too."""
    if name in RESPONSE or isinstance(value, str):
        rollout = parse_rollout(value)
        if rollout.transcript and not isinstance(value, str):
            raise InputError("a transcript does not fit a cell of text: write a .jsonl file")
        return rollout.response
    return _dumps(value).decode()


def _json_lines(file: BinaryIO, rows: Rows) -> None:
    for row in rows:
        file.write(_dumps(row) + b"\n")


def _json(file: BinaryIO, rows: Rows) -> None:
    file.write(b"[")
    for index, row in enumerate(rows):
        file.write((b",\n" if index else b"\n") + _dumps(row))
    file.write(b"\n]\n")


def as_cells(row: dict[str, Any] | Score) -> dict[str, Any]:
    """The row for a table, with its nested fields as JSON text."""
    return {
        name: _as_text(name, value) if isinstance(value, list | dict | tuple) else value
        for name, value in (vars(row) if isinstance(row, Score) else row).items()
    }


def _columns(rows: Rows) -> tuple[list[str], Iterable[Any], bool]:
    """A table's columns, its rows, and whether they are scores, which alone can be streamed."""
    remaining = iter(rows)
    first = list(islice(remaining, 1))
    if first and isinstance(first[0], Score):
        return [field.name for field in fields(Score)], chain(first, remaining), True
    everything: list[Any] = [*first, *remaining]
    return list(dict.fromkeys(chain.from_iterable(everything))), everything, False


def _csv(file: BinaryIO, rows: Rows) -> None:
    columns, records, _ = _columns(rows)
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace", newline="")
    writer = csv.DictWriter(text, columns)
    writer.writerow({name: as_text_cell(name) for name in columns})
    for row in records:
        writer.writerow({name: as_text_cell(value) for name, value in as_cells(row).items()})
    text.detach()


def _parquet(file: BinaryIO, rows: Rows) -> None:
    import pyarrow
    import pyarrow.parquet

    columns, records, are_scores = _columns(rows)
    if not are_scores:
        table = pyarrow.table(
            {name: _array(name, [r.get(name) for r in records]) for name in columns}
        )
        pyarrow.parquet.write_table(table, file)
        return
    types = dict.fromkeys(("reward", "raw", "recall", "precision"), "double") | {"version": "int32"}
    schema = pyarrow.schema([(name, types.get(name, "string")) for name in columns])
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        while batch := [as_cells(row) | {"id": str(row.id)} for row in islice(records, 4096)]:
            writer.write_table(pyarrow.Table.from_pylist(batch, schema))


def _array(name: str, values: list[Any]) -> Any:
    import pyarrow

    try:
        array = pyarrow.array(values)
        if "struct<>" in str(array.type):
            raise pyarrow.ArrowException("parquet has no type for an empty object")
        return array
    except (pyarrow.ArrowException, OverflowError, UnicodeError):
        # A column of mixed types, such as prompts that are text in one row and messages in the
        # next, goes as text, which the readers decode again.
        return pyarrow.array([None if v is None else _as_text(name, v) for v in values])


_WRITERS: dict[str, Callable[[BinaryIO, Rows], None]] = {
    ".jsonl": _json_lines,
    ".json": _json,
    ".parquet": _parquet,
    ".csv": _csv,
}
