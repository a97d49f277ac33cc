"""Read the rows of a file, one at a time, so that its size does not matter."""

import csv
import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO, Any

from rubricate import limits
from rubricate.errors import InputError, input_at
from rubricate.io.nested import pick
from rubricate.io.rows import DIMENSIONS, ID, OF_A_CHAT, PROMPT, REFERENCE, RESPONSE, RUBRIC
from rubricate.io.scores import is_score

Placed = Iterator[tuple[str, Any]]
"""Rows, each after its place."""

HOLDS_JSON = {b"rubricate": b"json"}
"""Marks a parquet column whose values have no one type, and so are written as JSON."""

_COLUMNS = {name.lower() for name in (*ID, *PROMPT, *RESPONSE, *RUBRIC, *DIMENSIONS, *REFERENCE)}
HEADER_WITHIN_LINES = 20
SEPARATORS = ",;\t|"
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NO_ROWS = re.compile(r"(?i)[._]|readme|licen[cs]e|.*\.(md|html)$")
_MADE_FROM = (("scores", "rows"), ("scores", "compiled rows"), ("the output of compile", "rows"))


def read_rows(path: str | PathLike[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row of a file or folder as it was written, with its place ("data.jsonl, line 3")."""
    for shard in shards(Path(path)):
        yield from _read_file(shard)


def shards(path: Path) -> list[Path]:
    """The file itself, or a folder's files in the order of their names, if all of them are rows."""
    if not path.is_dir():
        return [path]
    found = [
        entry
        for entry in sorted(path.iterdir())
        if not (_NO_ROWS.match(entry.name) or (entry.is_dir() and not any(entry.iterdir())))
    ]
    for entry in found:
        if entry.is_dir() or file_type(entry) not in _READERS:
            raise InputError(
                f"{entry} would be skipped, as a folder's rows are those of its files that end in "
                f"{', '.join(_READERS)}: move it, or start its name with _"
            )
    if not found:
        raise InputError(f"{path}: the folder has no file that ends in {', '.join(_READERS)}")
    _refuse_copies(found)
    return found


def _refuse_copies(files: list[Path]) -> None:
    """An output or a conversion beside its input would have the same rows count twice."""
    stems: dict[str, Path] = {}
    kinds: dict[str, Path] = {}
    for file in files:
        twin = stems.setdefault(Path(file.name.removesuffix(".gz")).stem, file)
        if twin != file:
            raise InputError(f"{file} looks like a copy of {twin.name}: move or rename one")
        for _, row in islice(_read_file(file), 1):
            if is_score(row):
                kinds.setdefault("scores", file)
            else:
                kinds.setdefault("compiled rows" if pick(row, DIMENSIONS) else "rows", file)
                if row.get("compiled"):
                    kinds.setdefault("the output of compile", file)
    for output, source in _MADE_FROM:
        if output in kinds and source in kinds:
            raise InputError(
                f"{kinds[output]} holds {output}, and {kinds[source].name} beside it {source}: "
                "move the output out of the folder, so that no row counts twice"
            )


def would_read(source: Path, file: Path) -> bool:
    """Whether `file` is `source`, or would be one of the files in that folder."""
    if not source.is_dir():
        return file.resolve() == source.resolve()
    is_inside = file.parent.resolve() == source.resolve() and not _NO_ROWS.match(file.name)
    is_linked = any(entry.resolve() == file.resolve() for entry in source.iterdir())
    return file_type(file) in _READERS and (is_inside or is_linked)


def _read_file(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    reader = _READERS.get(file_type(path))
    if not path.exists():
        raise InputError(f"{path}: No such file or directory")
    if reader is None:
        raise InputError(
            f"{path}: cannot tell the format: save it as {', '.join(_READERS)}, or one of the "
            "text formats with .gz after it"
        )
    with _reading(path):
        for place, row in reader(path):
            if not isinstance(row, dict):
                raise InputError(f"{path}, {place}: a row must be an object with named fields")
            yield f"{path}, {place}", row


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path}: the text is not UTF-8: save it again as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def read_text(path: Path) -> str:
    with _reading(path):
        return path.read_text("utf-8-sig")


def file_type(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _open_text(path: Path) -> IO[str]:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig", newline="")
    return path.open(encoding="utf-8-sig", newline="")


def _lines(path: Path) -> Iterator[str]:
    with _open_text(path) as file:
        for number, line in enumerate(iter(partial(file.readline, limits.ROW_BYTES), ""), 1):
            if len(line) >= limits.ROW_BYTES:
                megabytes = limits.ROW_BYTES >> 20
                raise InputError(f"{path}, line {number}: over the limit of {megabytes} MB")
            yield line


def _json_lines(path: Path) -> Placed:
    advice = "A .jsonl file has one object on each line; name a JSON array .json"
    for number, line in enumerate(_lines(path), 1):
        if line := line.strip():
            try:
                yield f"line {number}", json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}, line {number}: {_why(error)}. {advice}") from None


def _json(path: Path) -> Placed:
    with _open_text(path) as file:
        text = file.read()
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") == "Extra data":  # `datasets` names JSON Lines so.
            return _json_lines(path)
        raise InputError(f"{path}, line {getattr(error, 'lineno', 1)}: {_why(error)}") from None
    return ((f"row {number}", row) for number, row in enumerate(_rows_of(document), 1))


def _why(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "nested too deeply"
    return f"not valid JSON ({getattr(error, 'msg', error)})"


def _rows_of(document: Any) -> list[Any]:
    """The rows of a JSON file, which is a list or one of the objects that programs wrap it in."""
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


def _parquet(path: Path) -> Placed:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            batches = file.iter_batches(batch_size=512, use_threads=False)
            as_json = [field.name for field in file.schema_arrow if field.metadata == HOLDS_JSON]
            for number, row in enumerate((row for b in batches for row in b.to_pylist()), 1):
                row |= {name: json.loads(row[name] or "null") for name in as_json}
                yield f"row {number}", row
    except (pyarrow.ArrowException, ValueError) as error:
        raise InputError(f"{path}: not a readable parquet file: {error}") from None


def _csv(path: Path) -> Placed:
    csv.field_size_limit(limits.ROW_BYTES)
    top, separator = _find_header(islice(_lines(path), HEADER_WITHIN_LINES))
    records = csv.reader(islice(_lines(path), top, None), delimiter=separator, strict=True)
    return _under_header(records, top, path)


def _excel(path: Path) -> Placed:
    """The rows of the one visible sheet that has any."""
    from rubricate.io.sheets import excel_grids  # That module imports this one.

    with input_at(str(path)):
        grids = [(grid, _find_header(map("\t".join, grid))[0]) for grid in excel_grids(path)]
        found = [(g, top) for g, top in grids if g and _COLUMNS & {*map(_column_name, g[top])}]
        if len(found) != 1:
            raise ValueError("one visible sheet, and no other, must have a `prompt` or an `id`")
    [(grid, top)] = found
    return _under_header(iter(grid[top:]), top, path)


def _under_header(records: Iterator[list[str]], top: int, path: Path) -> Placed:
    """The rows of a table, whose column names are its first record and have `top` lines above."""
    number = top + 1
    try:
        header = [_column_name(cell) for cell in next(records, [])]
        if twice := {name for name in header if name and header.count(name) > 1}:
            raise csv.Error(f"two columns are named {twice.pop()!r}")
        for number, cells in enumerate(records, top + 2):
            if not any(map(str.strip, cells)) or [_column_name(c) for c in cells] == header:
                continue
            if any(cells[len(header) :]) or any(header[len(cells) :]):
                raise csv.Error(f"{len(cells)} cells under {len(header)} column names")
            named = zip(header, map(from_text_cell, cells), strict=False)
            yield f"row {number}", {name: cell for name, cell in named if name}
    except csv.Error as error:
        kind = file_type(path)[1:].upper()
        raise InputError(f"{path}, row {number}: not valid {kind}: {error}") from None


def _find_header(lines: Iterable[str]) -> tuple[int, str]:
    """How many lines stand above the column names, and what separates those."""
    for index, line in enumerate(lines):
        for separator in SEPARATORS:
            cells = [cell.strip().strip('"').lower() for cell in line.split(separator)]
            if sum(map(bool, cells)) > 1 and _COLUMNS.intersection(cells):
                return index, separator
    return 0, ","


def as_text_cell(value: Any) -> Any:
    """Keep text in a CSV cell from running as a formula. `from_text_cell` undoes it."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def from_text_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _column_name(cell: str) -> str:
    name = from_text_cell(cell.strip())
    return name.lower() if name.lower() in _COLUMNS or name.lower() in OF_A_CHAT else name


_READERS: dict[str, Callable[[Path], Placed]] = {
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json,
    ".traj": _json,  # SWE-agent saves each episode so.
    ".parquet": _parquet,
    ".csv": _csv,
    ".tsv": _csv,
    ".xlsx": _excel,
}
