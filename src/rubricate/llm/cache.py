"""A model's answers on disk, in SQLite, shared safely between processes."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock

from rubricate.errors import InputError, logger
from rubricate.loop import per_process

CACHE_FORMAT = 1
DEFAULT_GIGABYTES = 4.0
_REST_SECONDS = 30
_BYTES_IN_USE = """(
    SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size
)"""


class Cache:
    """Each entry keeps its request too, so that `distill` can learn from it.

    A cache that cannot be read or written costs a warning, and never the run.
    """

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory).absolute()
        self.file = self.directory / "answers.sqlite"
        self.most_bytes = _most_bytes()
        self._resting_until = {"read": 0.0, "write": 0.0}
        self._warned: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self.directory,)

    @per_process  # A connection that is used across a fork corrupts the database.
    def _db(self) -> sqlite3.Connection:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Switching to WAL ignores the busy timeout, so processes that start together queue.
        with FileLock(self.directory / "answers.lock", timeout=60):
            return self._connect()

    def _connect(self) -> sqlite3.Connection:
        if not self.file.exists():
            self.file.touch(mode=0o600)  # SQLite gives its other files the mode of this one.
        self._make_private()
        db = sqlite3.connect(self.file, timeout=10, isolation_level=None, check_same_thread=False)
        if db.execute("PRAGMA user_version").fetchone()[0] > CACHE_FORMAT:
            raise sqlite3.DatabaseError("a newer rubricate wrote it")
        # `exempt` marks what was stored before the cache had a limit, which is never evicted.
        db.executescript(
            f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS answers (
                key BLOB UNIQUE NOT NULL, judge TEXT, kind TEXT, answer BLOB, request BLOB
            );
            CREATE TABLE IF NOT EXISTS exempt AS
                SELECT coalesce(max(rowid), 0) AS last_row, {_BYTES_IN_USE} AS bytes FROM answers;
            PRAGMA user_version = {CACHE_FORMAT};
            """
        )
        return db

    def _make_private(self) -> None:
        with suppress(OSError):  # The cache belongs to someone else, who chose to share it.
            for path in self.directory.glob("answers.sqlite*"):
                path.chmod(0o600)
            # A folder that has other uses keeps its mode.
            if all(path.name.startswith("answers.") for path in self.directory.iterdir()):
                self.directory.chmod(0o700)

    def get(self, key: bytes) -> Any:
        if time.monotonic() >= self._resting_until["read"]:
            with self._never_fatal("read"):
                found = self._db.execute("SELECT answer FROM answers WHERE key = ?", [key])
                return orjson.loads(row[0]) if (row := found.fetchone()) else None
        return None

    def put(self, key: bytes, judge: str, kind: str, answer: Any, request: bytes) -> None:
        if time.monotonic() >= self._resting_until["write"]:
            with self._never_fatal("write"):
                row = key, judge, kind, orjson.dumps(answer), request
                self._db.execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?)", row)
                self._evict_oldest()

    def _evict_oldest(self) -> None:
        size = f"SELECT {_BYTES_IN_USE} - bytes FROM exempt"
        evict = """DELETE FROM answers WHERE rowid IN (
            SELECT rowid FROM answers WHERE rowid > (SELECT last_row FROM exempt)
            ORDER BY rowid LIMIT 16
        )"""
        while self._db.execute(size).fetchone()[0] > self.most_bytes:
            if not self._db.execute(evict).rowcount:
                break
            self._warn_once(
                "full",
                f"The cache in {self.directory} has reached {self.most_bytes / 1e9:g} GB, so its "
                "oldest answers make way. Raise RUBRICATE_CACHE_GB to keep more.",
            )

    def entries(self, kind: str) -> Iterator[tuple[str, Any, Any]]:
        """Every request of one kind, as JSON's data, between its model's name and its answer."""
        query = "SELECT judge, request, answer FROM answers WHERE kind = ?"
        try:
            for judge, request, answer in self._db.execute(query, [kind]):
                yield judge, orjson.loads(request), orjson.loads(answer)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"cannot read the cache in {self.directory}: {error}") from None

    @contextmanager
    def _never_fatal(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, orjson.JSONDecodeError) as error:
            if not isinstance(error, orjson.JSONDecodeError):
                # A locked file takes seconds to fail, which every answer must not wait for.
                self._resting_until[doing] = time.monotonic() + _REST_SECONDS
            self._warn_once(
                "broken",
                f"Cannot {doing} the cache in {self.directory}: {error}. The run goes on, but its "
                "answers may not be kept. Choose another folder with --cache.",
            )

    def _warn_once(self, about: str, message: str) -> None:
        if about not in self._warned:
            self._warned.add(about)
            logger.warning(message)


def _most_bytes() -> float:
    with suppress(ValueError):
        if (gigabytes := float(os.environ.get("RUBRICATE_CACHE_GB") or DEFAULT_GIGABYTES)) > 0:
            return gigabytes * 1e9
    raise InputError("RUBRICATE_CACHE_GB must be a number above zero")
