"""Answers on disk, in SQLite, shared safely between processes."""

import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock
from pydantic import TypeAdapter

from rubricate.errors import InputError
from rubricate.judges.questions import Answer, Batch

CACHE_FORMAT = 1


class Cache:
    """Each entry keeps its questions too, so that `distill` can learn from it."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory).absolute()
        self._connections: dict[int, sqlite3.Connection] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self.directory,)

    @property
    def _db(self) -> sqlite3.Connection:
        # By process: a connection that is used across a fork corrupts the database.
        if os.getpid() not in self._connections:
            self._connections[os.getpid()] = self._open()
        return self._connections[os.getpid()]

    def _open(self) -> sqlite3.Connection:
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            # Switching to WAL ignores the busy timeout, so processes that start together queue.
            with FileLock(self.directory / "answers.lock"):
                return self._connect()
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(error) from None

    def _connect(self) -> sqlite3.Connection:
        path = self.directory / "answers.sqlite"
        db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        if db.execute("PRAGMA user_version").fetchone()[0] > CACHE_FORMAT:
            raise sqlite3.DatabaseError("a newer rubricate wrote it")
        db.executescript(
            f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS answers (
                key BLOB UNIQUE NOT NULL, judge TEXT, kind TEXT, answer BLOB, request BLOB
            );
            PRAGMA user_version = {CACHE_FORMAT};
            """
        )
        return db

    def get(self, key: bytes) -> Any:
        row = self._execute("SELECT answer FROM answers WHERE key = ?", key).fetchone()
        return orjson.loads(row[0]) if row else None

    def put(self, key: bytes, judge: str, kind: str, answer: Any, request: bytes) -> None:
        insert = "INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?, ?)"
        self._execute(insert, key, judge, kind, orjson.dumps(answer), request)

    def answered(self) -> Iterator[tuple[str, Batch, list[Answer | None]]]:
        """Every batch in the cache, with the name of its judge and its answers."""
        adapter = TypeAdapter(Batch)
        rows = self._execute("SELECT judge, request, answer FROM answers WHERE kind = 'batch'")
        for judge, request, answer in rows:
            yield judge, adapter.validate_json(request), to_answers(orjson.loads(answer))

    def _execute(self, statement: str, *values: Any) -> sqlite3.Cursor:
        try:
            return self._db.execute(statement, values)
        except sqlite3.Error as error:
            raise self._unusable(error) from None

    def _unusable(self, error: Exception) -> InputError:
        return InputError(
            f"cannot use the cache in {self.directory}: {error}. Choose another with --cache, or "
            "pass --no-cache"
        )


def to_answers(stored: list[dict[str, Any] | None]) -> list[Answer | None]:
    return [
        Answer(a["value"], tuple(a["units"]), a["label"], a["reason"]) if a else None
        for a in stored
    ]
