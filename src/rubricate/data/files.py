"""Read the rows of a file, one at a time, so that its size does not matter."""

import csv
import gzip
import json
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO, Any

import orjson

from rubricate.data import limits
from rubricate.data.cells import from_text_cell
from rubricate.data.formats import DIMENSIONS, ID, PROMPT, REFERENCE, RESPONSE, RUBRIC
from rubricate.errors import InputError

Located = Iterator[tuple[str, Any]]

_COLUMNS = {name.lower() for name in (*ID, *PROMPT, *RESPONSE, *RUBRIC, *DIMENSIONS, *REFERENCE)}
_HEADER_WITHIN_LINES = 20


def read_rows(path: str | PathLike[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row of a file or folder as it was written, with its place ("data.jsonl, line 3")."""
    for shard in shards(Path(path)):
        yield from _read_file(shard)


def numbered_rows(path: str | PathLike[str]) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """`read_rows` with each row's number, from 1. A file with none is an error."""
    number = 0
    for number, (where, row) in enumerate(read_rows(path), 1):
        yield number, where, row
    if not number:
        raise InputError(f"{path}: the file has no rows")


def shards(path: Path) -> list[Path]:
    """The file itself, or a folder's data files in the order of their names."""
    found = files_at(path)
    if not found:
        raise InputError(f"{path}: the folder has no file that ends in {', '.join(_READERS)}")
    return found


def files_at(path: Path) -> list[Path]:
    """Like `shards`, for a folder that need not hold data files, such as a training run's."""
    if not path.is_dir():
        return [path]
    return [p for p in sorted(path.iterdir()) if file_type(p) in _READERS and p.name[0] not in "._"]


def _read_file(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    reader = _READERS.get(file_type(path))
    if not path.exists():
        raise InputError(f"{path}: No such file or directory")
    if reader is None:
        raise InputError(
            f"{path}: cannot tell the format: save it as {', '.join(_READERS)}, or one of the "
            "text formats with .gz after it"
        )
    try:
        for place, row in reader(path):
            if not isinstance(row, dict):
                raise InputError(f"{path}, {place}: a row must be an object with named fields")
            yield f"{path}, {place}", row
    except UnicodeDecodeError:
        raise InputError(f"{path}: the text is not UTF-8: save it again as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def file_type(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _open_text(path: Path) -> IO[str]:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig", newline="")
    return path.open(encoding="utf-8-sig", newline="")


def _lines(file: IO[str], path: Path) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, limits.ROW_BYTES), ""), 1):
        if len(line) >= limits.ROW_BYTES:
            raise InputError(
                f"{path}, line {number}: over the limit of {limits.ROW_BYTES >> 20} MB"
            )
        if number == 1 and "\0" in line[:4]:
            raise UnicodeDecodeError("utf-8", b"", 0, 0, "UTF-16")
        yield line


def _decode(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        # Python's own writer emits NaN and half emoji, which only its own reader takes back.
        return json.loads(text)


def _json_lines(path: Path) -> Located:
    with _open_text(path) as file:
        for number, line in enumerate(_lines(file, path), 1):
            # Joining files that Windows wrote leaves a byte order mark at the start of a line.
            if line := line.lstrip("\ufeff").strip():
                try:
                    yield f"line {number}", _decode(line)
                except RecursionError:
                    raise InputError(f"{path}, line {number}: nested too deeply") from None
                except ValueError as error:
                    raise InputError(
                        f"{path}, line {number}: not valid JSON ({getattr(error, 'msg', error)}). "
                        "A .jsonl file has one object on each line; name a JSON array .json"
                    ) from None


def _json(path: Path) -> Located:
    with _open_text(path) as file:
        text = file.read()
    try:
        document = _decode(text)
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None
    except ValueError as error:
        if getattr(error, "msg", "") != "Extra data":
            raise InputError(f"{path}: not valid JSON: {error}") from None
        yield from _json_lines(path)  # What `datasets` writes under this name.
        return
    for number, row in enumerate(_rows_of(document), 1):
        yield f"row {number}", row


def _rows_of(document: Any) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    metadata = document.get("metadata")
    if isinstance(metadata, dict) and isinstance(metadata.get("example_level_metadata"), list):
        return list(metadata["example_level_metadata"])  # simple-evals results
    if document.get("kind") == "eval":
        return list(document.get("responses") or ())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        columns = document["columns"]  # pandas, with orient="split"
        rows = document["data"]
        return [dict(zip(columns, r, strict=False)) if isinstance(r, list) else r for r in rows]
    values = list(document.values())
    if document.keys() & _COLUMNS:
        if all(isinstance(column, dict) for column in values):  # pandas: {column: {row: value}}
            return [{name: cells.get(key) for name, cells in document.items()} for key in values[0]]
        return [document]
    if values and all(isinstance(row, dict) for row in values):
        return [{"id": key, **row} for key, row in document.items()]
    lists = [value for value in values if isinstance(value, list)]
    return lists[0] if len(lists) == 1 else [document]


def _parquet(path: Path) -> Located:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            rows = (
                row
                for batch in file.iter_batches(batch_size=512, use_threads=False)
                for row in batch.to_pylist()
            )
            for number, row in enumerate(rows, 1):
                yield f"row {number}", row
    except pyarrow.ArrowException as error:
        raise InputError(f"{path}: not a readable parquet file: {error}") from None


def _csv(path: Path) -> Located:
    csv.field_size_limit(limits.ROW_BYTES)
    with _open_text(path) as file:
        skipped, delimiter = _find_header(list(islice(_lines(file, path), _HEADER_WITHIN_LINES)))
        file.seek(0)
        records = csv.reader(
            islice(_lines(file, path), skipped, None), delimiter=delimiter, strict=True
        )
        number = skipped + 1
        try:
            header = [_column_name(cell) for cell in next(records, [])]
            if twice := {name for name in header if name and header.count(name) > 1}:
                raise csv.Error(f"two columns are named {twice.pop()!r}")
            for number, cells in enumerate(records, skipped + 2):
                if not any(map(str.strip, cells)) or [_column_name(c) for c in cells] == header:
                    continue
                if any(cells[len(header) :]) or any(header[len(cells) :]):
                    raise csv.Error(f"{len(cells)} cells under {len(header)} column names")
                named = zip(header, map(from_text_cell, cells), strict=False)
                yield f"row {number}", {name: cell for name, cell in named if name}
        except csv.Error as error:
            raise InputError(f"{path}, row {number}: not valid CSV: {error}") from None


def _find_header(lines: list[str]) -> tuple[int, str]:
    """How many lines stand above the column names, and what separates those."""
    for index, line in enumerate(lines):
        for delimiter in ",;\t|":
            cells = [cell.strip().strip('"').lower() for cell in line.split(delimiter)]
            if sum(map(bool, cells)) > 1 and _COLUMNS.intersection(cells):
                return index, delimiter
    return 0, ","


def _column_name(cell: str) -> str:
    name = cell.strip()
    return name.lower() if name.lower() in _COLUMNS else name


_READERS: dict[str, Callable[[Path], Located]] = {
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json,
    ".parquet": _parquet,
    ".csv": _csv,
    ".tsv": _csv,
}
