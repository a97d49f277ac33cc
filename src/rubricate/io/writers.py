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
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import is_dataclass
from itertools import chain, islice, product
from os import PathLike, fsync
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

import orjson

from rubricate.errors import InputError
from rubricate.io.files import HOLDS_JSON, as_text_cell, file_type, shards, would_read
from rubricate.io.messages import parse_rollout, parse_text
from rubricate.io.rows import DIMENSIONS, ID, PROMPT, RESPONSE, RUBRIC
from rubricate.io.scores import SCORE_FIELDS, output_name, score_row
from rubricate.types import Score

Rows = Iterable[dict[str, Any] | Score]
Types = Mapping[str, Any]
"""Arrow types by the names of columns, and of a struct's fields as `column.field`."""

_ENDINGS = (".jsonl", ".json", ".parquet", ".csv")
_BATCH = 1024
_READ_FROM_TEXT = {name.split(".")[0] for name in (*ID, *PROMPT, *RESPONSE, *RUBRIC, *DIMENSIONS)}
_NUMBERS = dict.fromkeys(("reward", "raw", "recall", "precision"), "double") | {"version": "int32"}
_SCORE_TYPES = dict.fromkeys(SCORE_FIELDS, "string") | _NUMBERS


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
    ending = file_type(path)
    if ending not in _ENDINGS or path.name.lower().endswith(".parquet.gz"):
        raise InputError(f"cannot write {path}: end its name in {', '.join(_ENDINGS)}")
    types = _source_types(filter(None, sources))
    for name, kind in types.items():
        if ending != ".parquet" and _holds_bytes(kind):
            raise InputError(f"cannot write {path}: only .parquet can hold the bytes in {name!r}")
    with replacing(path) as file, ExitStack() as stack:
        if path.suffix.lower() == ".gz":
            zipped = gzip.GzipFile(filename="", fileobj=file, mode="wb", mtime=0)
            file = cast(BinaryIO, stack.enter_context(zipped))
        if ending == ".jsonl":
            file.writelines(_dumps(row) + b"\n" for row in rows)
        elif ending == ".json":
            file.write(b"[")
            file.writelines((b",\n" if n else b"\n") + _dumps(row) for n, row in enumerate(rows))
            file.write(b"\n]\n")
        else:
            spool = stack.enter_context(tempfile.TemporaryFile(dir=path.resolve().parent))
            if ending == ".csv":
                _write_csv(file, _Table(rows, spool))
            else:
                _write_parquet(file, _Table(rows, spool), types, path, strict)


def _dumps(value: Any) -> bytes:
    if isinstance(value, Score):
        value = score_row(value)
    try:
        return orjson.dumps(value, default=str, option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError:  # Half an emoji, or an integer of over 64 bits.
        return json.dumps(value, default=lambda v: vars(v) if is_dataclass(v) else str(v)).encode()


def _as_text(name: str, value: Any) -> str:
    """A response in messages becomes its text: as JSON, its reasoning would be graded too."""
    if isinstance(value, str):
        return parse_text(value, name)
    if name in RESPONSE:
        if (rollout := parse_rollout(value, "none")).transcript:
            raise InputError("a transcript does not fit a cell of text: write a .jsonl file")
        return rollout.response
    return _dumps(value).decode()


def as_cells(row: dict[str, Any]) -> dict[str, Any]:
    """The row for a table, with its nested fields as JSON text."""
    return {
        name: _as_text(name, value) if isinstance(value, list | dict | tuple) else value
        for name, value in row.items()
    }


def _flat(row: dict[str, Any] | Score) -> dict[str, Any]:
    """A score's evidence goes as JSON text, and the user's columns as they are."""
    if not isinstance(row, Score):
        return dict(row)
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


def _write_csv(file: BinaryIO, table: _Table) -> None:
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace", newline="")
    writer = csv.DictWriter(text, table.columns)
    writer.writerow({name: as_text_cell(name) for name in table.columns})
    for row in chain.from_iterable(table.batches()):
        writer.writerow({name: as_text_cell(value) for name, value in as_cells(row).items()})
    text.detach()


def _write_parquet(file: BinaryIO, table: _Table, known: Types, path: Path, strict: bool) -> None:
    import pyarrow
    import pyarrow.parquet

    types = _column_types(table, known)
    untyped = [name for name, kind in types.items() if kind is None]
    if untyped and strict:
        raise InputError(
            f"cannot write {path}: parquet has no one type for the values of {untyped[0]!r}: give "
            "them one, or write .jsonl"
        )
    marks = {name: HOLDS_JSON for name in untyped if name not in _READ_FROM_TEXT}
    schema = pyarrow.schema(
        pyarrow.field(name, "string" if kind is None else kind, metadata=marks.get(name))
        for name, kind in types.items()
    )
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for batch in table.batches():
            for row, name in product(batch, untyped):
                if (value := row.get(name)) is not None:
                    row[name] = _dumps(value).decode() if name in marks else _as_text(name, value)
            try:
                writer.write_table(pyarrow.Table.from_pylist(batch, schema))
            except (pyarrow.ArrowException, OverflowError) as error:
                raise InputError(f"cannot write {path} ({error}): try .jsonl") from None


def _column_types(table: _Table, known: Types) -> dict[str, Any]:
    """Each column keeps its `known` type if that still holds it. None means that no type does."""
    fixed = {}
    if table.of_scores:
        fixed, known = _SCORE_TYPES, {output_name(name): kind for name, kind in known.items()}
    found: dict[str, list[Any]] = {name: [] for name in table.columns if name not in fixed}
    for batch in table.batches():
        for name, types in found.items():
            types.append(_type_of(name, [row.get(name) for row in batch], known))
    return fixed | {name: _common_type(types) for name, types in found.items()}


def _source_types(sources: Iterable[Path]) -> Types:
    """The types in those of the sources that are parquet files."""
    types = {}
    for shard in chain.from_iterable(map(shards, sources)):
        if file_type(shard) == ".parquet":
            import pyarrow.parquet

            schema = pyarrow.parquet.read_schema(shard)
            for field in (*schema, *(inner for outer in schema for inner in outer.flatten())):
                if not pyarrow.types.is_null(field.type):
                    types[field.name] = field.type
    return types


def _holds_bytes(kind: Any) -> bool:
    inner = (kind.field(index).type for index in range(kind.num_fields))
    return any(map(_holds_bytes, inner)) if kind.num_fields else "binary" in str(kind)


def _type_of(name: str, values: list[Any], known: Types) -> Any:
    """The one type that holds the values, if there is one."""
    import pyarrow

    def array(kind: Any) -> Any:
        try:
            return pyarrow.array(values, kind)
        except (pyarrow.ArrowException, OverflowError, TypeError, ValueError):
            return None

    # A column may have been copied into a struct, as verl's `extra_info`.
    for kind in (known.get(name), known.get(name.partition(".")[2])):
        # Arrow drops what a type has no place for, so the values must come back as they were.
        if kind is not None and (found := array(kind)) and repr(found.to_pylist()) == repr(values):
            return kind
    objects = [value for value in values if value is not None]
    if known and "." not in name and any(objects) and all(isinstance(o, dict) for o in objects):
        keys = dict.fromkeys(key for fields in objects for key in fields)
        types = [_type_of(f"{name}.{key}", [o.get(key) for o in objects], known) for key in keys]
        if any(kind is None for kind in types):
            return None
        return pyarrow.struct(zip(keys, types, strict=True))
    found = array(None)
    return None if found is None else found.type


def _common_type(types: list[Any]) -> Any:
    """The type that holds them all, if parquet has one."""
    import pyarrow

    if any(kind is None for kind in types):
        return None
    try:
        schemas = [pyarrow.schema([("column", kind)]) for kind in types]
        kind = pyarrow.unify_schemas(schemas, promote_options="permissive")[0].type
    except pyarrow.ArrowException:
        return None
    return None if "struct<>" in str(kind) else kind
