"""Read examples, with their responses from the same file or from a second one."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from os import PathLike

from rubricate.data.example import Example
from rubricate.data.files import numbered_rows, read_rows
from rubricate.data.formats import RESPONSE, parse_id, to_example
from rubricate.data.messages import parse_response
from rubricate.data.nested import Row, pick
from rubricate.errors import InputError

_RESPONSE_FILE_FIELDS = (*RESPONSE, "answer", "output", "messages")


def read_examples(
    data: str | PathLike[str],
    responses: str | PathLike[str] | None = None,
    limit: int | None = None,
) -> Iterator[Example]:
    """The file's rows, or its first `limit` rows, checked and in order.

    With `responses`, a row comes once for each response that has its id.
    """
    examples = (to_example(row, number, where) for number, where, row in numbered_rows(data))
    return islice(examples, limit) if responses is None else _joined(examples, responses, limit)


def _joined(
    examples: Iterator[Example], responses: str | PathLike[str], limit: int | None
) -> Iterator[Example]:
    # An unnamed database spills to a temporary file, so the join needs no memory to speak of.
    with closing(sqlite3.connect("", check_same_thread=False)) as db:
        db.execute("CREATE TABLE responses (id TEXT, place TEXT, response TEXT)")
        db.execute("CREATE TABLE seen (id TEXT PRIMARY KEY)")
        db.executemany(
            "INSERT INTO responses VALUES (?, ?, ?)",
            (response_of(where, row) for where, row in read_rows(responses)),
        )
        db.execute("CREATE INDEX by_id ON responses (id)")
        unanswered = None
        for number, example in enumerate(examples):
            key = (str(example.id),)
            if not db.execute("INSERT OR IGNORE INTO seen VALUES (?)", key).rowcount:
                raise InputError(f"{example.where}: joining responses needs ids that are unique")
            if limit is not None and number >= limit:
                continue  # Read on: ids that are all off by one show only at the end.
            found = db.execute("SELECT response FROM responses WHERE id = ? ORDER BY rowid", key)
            matching = found.fetchall()
            unanswered = unanswered or (None if matching else example)
            for (response,) in matching:
                yield example.with_response(response)
        stray = db.execute("SELECT place, id FROM responses WHERE id NOT IN seen").fetchone()
        if stray:
            raise InputError(f"{stray[0]}: no row of the data has the id {stray[1]!r}")
        if unanswered:
            raise InputError(
                f"{unanswered.where}: {responses} has no response with this id: add one, or take "
                "the row out"
            )


def response_of(where: str, row: Row) -> tuple[str, str, str]:
    """The id, place and text of a row in a responses file."""
    try:
        identifier, response = parse_id(row), pick(row, _RESPONSE_FILE_FIELDS)
        if identifier is None or response is None:
            raise ValueError("each row of a responses file needs an `id` and a `response`")
        if row.get("messages") and isinstance(response, list) and response == row["messages"]:
            response = response[-1:]
        return str(identifier), where, parse_response(response)
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None
