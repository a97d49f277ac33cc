"""Read examples, with their responses from the same file or from a second one."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from os import PathLike
from typing import NamedTuple, TypeVar

from rubricate.data.example import Example
from rubricate.data.files import numbered_rows, read_rows
from rubricate.data.formats import RESPONSE, parse_id, to_example
from rubricate.data.messages import parse_response
from rubricate.data.nested import Row, pick
from rubricate.errors import InputError

_RESPONSE_FILE_FIELDS = (*RESPONSE, "answer", "output", "messages")


P = TypeVar("P")
R = TypeVar("R")


class Key(NamedTuple):
    """What a prompt and its responses are joined by, and the place to name in an error."""

    id: str
    where: str
    benchmark: str = ""
    """A response that names one answers only that benchmark's prompt."""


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
    prompts = ((Key(str(example.id), example.where), example) for example in examples)
    texts = (response_of(where, row) for where, row in read_rows(responses))
    unanswered = None
    # It reads on past the limit: ids that are all off by one show only at the end.
    for number, (example, found) in enumerate(join(prompts, texts)):
        if limit is None or number < limit:
            unanswered = unanswered or (None if found else example)
            yield from map(example.with_response, found)
    if unanswered:
        raise InputError(
            f"{unanswered.where}: {responses} has no response with this id: add one, or take the "
            "row out"
        )


def join(
    prompts: Iterable[tuple[Key, P]], responses: Iterable[tuple[Key, R]]
) -> Iterator[tuple[P, list[R]]]:
    """Each prompt with its responses. One that answers no prompt is an error, at the end."""
    # An unnamed database spills to a temporary file, so the join needs no memory to speak of.
    with closing(sqlite3.connect("", check_same_thread=False)) as db:
        db.execute("CREATE TABLE responses (id TEXT, place TEXT, benchmark TEXT, content BLOB)")
        db.execute("CREATE TABLE seen (id TEXT, benchmark TEXT, PRIMARY KEY (id, benchmark))")
        rows = ((*key, pickle.dumps(response)) for key, response in responses)
        db.executemany("INSERT INTO responses VALUES (?, ?, ?, ?)", rows)
        db.execute("CREATE INDEX by_id ON responses (id)")
        for key, prompt in prompts:
            wanted = key.id, key.benchmark
            if not db.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", wanted).rowcount:
                raise InputError(f"{key.where}: joining responses needs ids that are unique")
            query = "SELECT content FROM responses WHERE id = ? AND benchmark IN ('', ?)"
            found = db.execute(f"{query} ORDER BY rowid", wanted)
            yield prompt, [pickle.loads(content) for (content,) in found]
        stray = db.execute(
            "SELECT place, id FROM responses AS r WHERE NOT EXISTS "
            "(SELECT 1 FROM seen WHERE id = r.id AND r.benchmark IN ('', benchmark))"
        ).fetchone()
        if stray:
            raise InputError(f"{stray[0]}: no row of the data has the id {stray[1]!r}")


def response_of(where: str, row: Row) -> tuple[Key, str]:
    """The key and the text of a row in a responses file."""
    try:
        identifier, response = parse_id(row), pick(row, _RESPONSE_FILE_FIELDS)
        if identifier is None or response is None:
            raise ValueError("each row of a responses file needs an `id` and a `response`")
        if row.get("messages") and isinstance(response, list) and response == row["messages"]:
            response = response[-1:]
        return Key(str(identifier), where), parse_response(response)
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None
