"""Read rows, with their responses from the same file or from a second one."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import starmap
from os import PathLike
from typing import NamedTuple, TypeVar

from rubricate.data.files import read_rows
from rubricate.data.formats import (
    DIMENSIONS,
    PROMPT,
    REFERENCE,
    RESPONSE,
    RUBRIC,
    SYSTEM_PROMPT,
    parse_id,
    to_group,
)
from rubricate.data.group import Group
from rubricate.data.layout import Layout
from rubricate.data.messages import parse_prompt, parse_rollout, split_chat
from rubricate.data.nested import Row, pick
from rubricate.data.recorded import as_input
from rubricate.data.rollout import Message, Rollout
from rubricate.data.score import Score, is_score, own_columns, to_score
from rubricate.errors import InputError, input_at

_RESPONSE_FILE_FIELDS = (*RESPONSE, "answer", "output", "messages")
_NUMBERED = "Rows with no `id` or `index` are numbered from 1"


P = TypeVar("P")
R = TypeVar("R")


class Key(NamedTuple):
    """What a prompt and its responses are joined by, and the place to name in an error."""

    id: str
    where: str
    benchmark: str = ""
    """A response that names one answers only that benchmark's prompt."""
    asked: str = ""
    """The user's last message, if it is known: a check that the id still means the same prompt."""


def last_asked(prompt: Sequence[Message]) -> str:
    return " ".join(next((text for role, text in prompt[::-1] if role == "user"), "").split())


def read_groups(
    data: str | PathLike[str],
    responses: str | PathLike[str] | None = None,
    limit: int | None = None,
    *,
    rubric: str | PathLike[str] | None = None,
    fields: Mapping[str, str] | None = None,
) -> Iterator[Group]:
    """The file's rows, or its first `limit` rows, checked and in order.

    With `responses`, a row comes once for each response that has its id. `rubric` and
    `fields` are `--rubric` and `--field`, as in `fields={"prompt": "input.text"}`.
    """
    return groups_in(data, responses, limit, Layout(rubric, fields))


def groups_in(
    data: str | PathLike[str],
    responses: str | PathLike[str] | None,
    limit: int | None,
    layout: Layout,
) -> Iterator[Group]:
    found = layout.rows(data, limit) if responses is None else layout.without_response().rows(data)
    rows = (to_group(row, number, where) for number, where, row in found)
    return rows if responses is None else _joined(rows, responses, limit, layout)


def read_scores(path: str | PathLike[str]) -> Iterator[Score]:
    """The scores in a file that `--out` wrote."""
    return (to_score(where, row) for where, row in read_rows(path))


def _joined(
    rows: Iterator[Group], responses: str | PathLike[str], limit: int | None, layout: Layout
) -> Iterator[Group]:
    prompts = ((Key(str(e.id), e.where, asked=last_asked(e.prompt)), e) for e in rows)
    texts = starmap(_response_with_columns, layout.responses(responses))
    unanswered = None
    # It reads on past the limit: ids that are all off by one show only at the end.
    for number, (group, found) in enumerate(join(prompts, texts)):
        if limit is None or number < limit:
            unanswered = unanswered or (None if found else group)
            for rollout, columns in found:
                yield answered_by(group, rollout).replace(columns={**group.columns, **columns})
    if unanswered:
        raise InputError(
            f"{unanswered.where}: {responses} has no response with this id: add one, or take the "
            "row out"
        )


def _response_with_columns(where: str, row: Row) -> tuple[Key, tuple[Rollout, Row]]:
    key, rollout = response_of(where, row)
    own = own_columns(row) if is_score(row) else row
    said = next((name for name in _RESPONSE_FILE_FIELDS if row.get(name) is not None), None)
    # What else is read as part of a row would change that row, were its score read again.
    read = {"id", said, *PROMPT, *SYSTEM_PROMPT, *RUBRIC, *DIMENSIONS, *REFERENCE}
    return key, (rollout, {name: value for name, value in own.items() if name not in read})


def answered_by(row: Group, rollout: Rollout) -> Group:
    """The row with this rollout. Recorded verdicts stay only with the one that they were given."""
    return row if row.rollouts and row.rollout.turns == rollout.turns else row.with_rollout(rollout)


def join(
    prompts: Iterable[tuple[Key, P]], responses: Iterable[tuple[Key, R]]
) -> Iterator[tuple[P, list[R]]]:
    """Each prompt with its responses. One that answers no prompt is an error, at the end."""
    # An unnamed database spills to a temporary file, so the join needs no memory to speak of.
    with closing(sqlite3.connect("", check_same_thread=False)) as db:
        db.execute("CREATE TABLE responses (id, place, benchmark, asked, content)")
        db.execute("CREATE TABLE seen (id TEXT, benchmark TEXT, PRIMARY KEY (id, benchmark))")
        rows = ((*key, pickle.dumps(response)) for key, response in responses)
        db.executemany("INSERT INTO responses VALUES (?, ?, ?, ?, ?)", rows)
        db.execute("CREATE INDEX by_id ON responses (id)")
        key = None
        for key, prompt in prompts:
            wanted = key.id, key.benchmark
            if not db.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", wanted).rowcount:
                raise InputError(f"{key.where}: joining responses needs ids that are unique")
            found = db.execute(
                "SELECT place, asked, content FROM responses "
                "WHERE id = ? AND benchmark IN ('', ?) ORDER BY rowid",
                wanted,
            ).fetchall()
            for place, asked, _ in found:
                # Either may have been put in a template.
                if asked not in key.asked and key.asked not in asked:
                    raise InputError(
                        f"{place}: its prompt is not that of {key.where}, which has the same id. "
                        f"{_NUMBERED}, so give rows ids before you shuffle or split them. If the "
                        "pair is right, take the prompts out of the responses file"
                    )
            yield prompt, [pickle.loads(content) for _, _, content in found]
        stray = db.execute(
            "SELECT place, id FROM responses AS r WHERE NOT EXISTS "
            "(SELECT 1 FROM seen WHERE id = r.id AND r.benchmark IN ('', benchmark))"
        ).fetchone()
        if stray:
            raise InputError(
                f"{stray[0]}: no row of the data has the id {stray[1]!r}. Its last row has "
                f"{key and key.id!r}. {_NUMBERED}"
            )


def response_of(where: str, row: Row) -> tuple[Key, Rollout]:
    """The key and the rollout of a row in a responses file."""
    with input_at(where):
        row = as_input(row)
        identifier, response = parse_id(row), pick(row, _RESPONSE_FILE_FIELDS)
        if identifier is None:
            raise ValueError("each row of a responses file needs an `id` and a `response`")
        if response is None:
            raise ValueError('the `response` is missing or null: write "" for a blank one')
        asked, rollout = pick(row, PROMPT), None
        prompt = parse_prompt(asked) if asked else ()
        if response is row.get("messages"):
            own = () if asked is response else prompt
            prompt, rollout = split_chat(response, own)
            if rollout is None and any(message.role == "user" for message in prompt):
                raise ValueError("the response holds no message from the assistant")
        key = Key(str(identifier), where, asked=last_asked(prompt))
        return key, rollout or parse_rollout(response)
