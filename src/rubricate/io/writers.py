"""Write rows to a file that appears whole or not at all."""

import csv
import errno
import gzip
import io
import json
import pickle
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, is_dataclass
from itertools import chain, islice
from os import PathLike, fsync
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

import orjson

from rubricate.errors import InputError
from rubricate.io.cells import as_text_cell
from rubricate.io.column_types import Types, common_type, holds_bytes, source_types, type_of
from rubricate.io.files import HOLDS_JSON, file_type, would_read
from rubricate.io.messages import parse_rollout, parse_text
from rubricate.io.rows import DIMENSIONS, ID, PROMPT, RESPONSE, RUBRIC
from rubricate.io.scores import SCORE_FIELDS, output_name, score_row
from rubricate.types import Score

Rows = Iterable[dict[str, Any] | Score]

_BATCH = 1024
_READ_FROM_TEXT = {
    name.partition(".")[0] for name in (*ID, *PROMPT, *RESPONSE, *RUBRIC, *DIMENSIONS)
}
_SCORE_TYPES = (
    dict.fromkeys(SCORE_FIELDS, "string")
    | dict.fromkeys(("reward", "raw", "recall", "precision"), "double")
    | {"version": "int32"}
)


@dataclass
class _Output:
    path: Path
    file: BinaryIO
    types: Types
    strict: bool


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


def write_rows(
    path: str | PathLike[str], rows: Rows, *sources: Path | None, strict: bool = False
) -> None:
    """Write in the format that the name asks for. A bad path fails before a row is drawn.

    Columns keep the types that they have in `sources`. One that parquet has no type for goes as
    text, which rubricate reads back; `strict` refuses it, for a file that another program loads.
    """
    path = Path(path)
    writer = _WRITERS.get(file_type(path))
    if writer is None or path.name.lower().endswith(".parquet.gz"):
        raise InputError(f"cannot write {path}: end its name in {', '.join(_WRITERS)}")
    types = source_types(filter(None, sources))
    for name, kind in types.items():
        if writer is not _parquet and holds_bytes(kind):
            raise InputError(f"cannot write {path}: only .parquet can hold the bytes in {name!r}")
    with replacing(path) as file, ExitStack() as stack:
        if path.suffix.lower() == ".gz":
            zipped = gzip.GzipFile(filename="", fileobj=file, mode="wb", mtime=0)
            file = cast(BinaryIO, stack.enter_context(zipped))
        writer(_Output(path, file, types, strict), rows)


def _dumps(value: Any) -> bytes:
    if isinstance(value, Score):
        value = score_row(value)
    try:
        return orjson.dumps(value, default=str, option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError:  # Half an emoji, or an integer of over 64 bits.
        return json.dumps(value, default=_plain).encode()


def _plain(value: Any) -> Any:
    return vars(value) if is_dataclass(value) else str(value)


def _as_text(name: str, value: Any) -> str:
    """A response in messages becomes its text: as JSON, its reasoning would be graded too."""
    if isinstance(value, str):
        return parse_text(value, name)
    if name in RESPONSE:
        if (rollout := parse_rollout(value, "none")).transcript:
            raise InputError("a transcript does not fit a cell of text: write a .jsonl file")
        return rollout.response
    return _dumps(value).decode()


def _json_lines(out: _Output, rows: Rows) -> None:
    for row in rows:
        out.file.write(_dumps(row) + b"\n")


def _json(out: _Output, rows: Rows) -> None:
    out.file.write(b"[")
    for index, row in enumerate(rows):
        out.file.write((b",\n" if index else b"\n") + _dumps(row))
    out.file.write(b"\n]\n")


def as_cells(row: dict[str, Any]) -> dict[str, Any]:
    """The row for a table, with its nested fields as JSON text."""
    return {
        name: _as_text(name, value) if isinstance(value, list | dict | tuple) else value
        for name, value in row.items()
    }


def _flat(row: dict[str, Any] | Score) -> dict[str, Any]:
    """A score's evidence goes as JSON text, and the user's columns as they are."""
    if not isinstance(row, Score):
        return row
    flat = score_row(row)
    return flat | as_cells({name: flat[name] for name in SCORE_FIELDS}) | {"id": str(row.id)}


class _Table:
    """Rows that wait on disk, as the last of them may still bring a column or widen a type."""

    def __init__(self, rows: Rows, spool: IO[bytes]) -> None:
        self.columns: dict[str, None] = {}
        self.of_scores = False
        self._spool, self._batches = spool, 0
        remaining = iter(rows)
        while batch := list(islice(remaining, _BATCH)):
            self.of_scores = isinstance(batch[0], Score)
            flat = list(map(_flat, batch))
            self.columns |= dict.fromkeys(name for row in flat for name in row)
            pickle.dump(flat, spool)
            self._batches += 1

    def batches(self) -> Iterator[list[dict[str, Any]]]:
        self._spool.seek(0)
        return (pickle.load(self._spool) for _ in range(self._batches))


@contextmanager
def _table(out: _Output, rows: Rows) -> Iterator[_Table]:
    with tempfile.TemporaryFile(dir=out.path.resolve().parent) as spool:
        yield _Table(rows, spool)


def _csv(out: _Output, rows: Rows) -> None:
    with _table(out, rows) as table:
        text = io.TextIOWrapper(out.file, encoding="utf-8-sig", errors="replace", newline="")
        writer = csv.DictWriter(text, table.columns)
        writer.writerow({name: as_text_cell(name) for name in table.columns})
        for row in chain.from_iterable(table.batches()):
            writer.writerow({name: as_text_cell(value) for name, value in as_cells(row).items()})
        text.detach()


def _parquet(out: _Output, rows: Rows) -> None:
    import pyarrow
    import pyarrow.parquet

    with _table(out, rows) as table:
        types = _types(table, out.types)
        untyped = [name for name, kind in types.items() if kind is None]
        if untyped and out.strict:
            raise InputError(
                f"cannot write {out.path}: parquet has no one type for the values of "
                f"{untyped[0]!r}: give them one, or write .jsonl"
            )
        as_json = {name for name in untyped if name not in _READ_FROM_TEXT}
        schema = pyarrow.schema(
            pyarrow.field(
                name,
                "string" if kind is None else kind,
                metadata=HOLDS_JSON if name in as_json else None,
            )
            for name, kind in types.items()
        )

        def text(name: str, value: Any) -> str | None:
            if value is None:
                return None
            return _dumps(value).decode() if name in as_json else _as_text(name, value)

        with pyarrow.parquet.ParquetWriter(out.file, schema) as writer:
            for batch in table.batches():
                cells = [
                    row | {name: text(name, row.get(name)) for name in untyped} for row in batch
                ]
                try:
                    writer.write_table(pyarrow.Table.from_pylist(cells, schema))
                except (pyarrow.ArrowException, OverflowError) as error:
                    raise InputError(f"cannot write {out.path} ({error}): try .jsonl") from None


def _types(table: _Table, known: Types) -> dict[str, Any]:
    fixed = _SCORE_TYPES if table.of_scores else {}
    if table.of_scores:
        known = {output_name(name): kind for name, kind in known.items()}
    found: dict[str, list[Any]] = {name: [] for name in table.columns if name not in fixed}
    for batch in table.batches() if found else ():
        for name, types in found.items():
            types.append(type_of(name, [row.get(name) for row in batch], known))
    return fixed | {name: common_type(types) for name, types in found.items()}


_WRITERS: dict[str, Callable[[_Output, Rows], None]] = {
    ".jsonl": _json_lines,
    ".json": _json,
    ".parquet": _parquet,
    ".csv": _csv,
}
