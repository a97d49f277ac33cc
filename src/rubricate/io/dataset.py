"""Read rows, with their responses from the same file or from a second one."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import NamedTuple, TypeVar

from rubricate.errors import InputError, input_at
from rubricate.io import rows
from rubricate.io.episodes import GRADED_TURNS, Turns, split_chat
from rubricate.io.files import read_rows
from rubricate.io.layout import Layout
from rubricate.io.messages import parse_prompt, parse_turns
from rubricate.io.nested import Row, pick
from rubricate.io.scores import SavedInput, is_score
from rubricate.text.reasoning import Reasoning, cut_reasoning
from rubricate.types import Group, Message, Rollout, Sample, Score, Task

_RESPONSE_FILE_FIELDS = (*rows.RESPONSE, "answer", "output", "messages", "conversations")
_OF_THE_TASK = {*rows.PROMPT, *rows.SYSTEM_PROMPT, *rows.RUBRIC, *rows.DIMENSIONS, *rows.REFERENCE}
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
    """The user's last message, if known, shows whether the id still means the same prompt."""


def _last_asked(prompt: Sequence[Message]) -> str:
    return " ".join(next((text for role, text in prompt[::-1] if role == "user"), "").split())


@dataclass(frozen=True)
class Dataset:
    """The rows of a file or a folder. Nothing is read until they are asked for."""

    data: str | PathLike[str]
    responses: str | PathLike[str] | None = None
    """A second file. A row then comes once for each response there that has its id."""
    limit: int | None = None
    layout: Layout = field(default_factory=Layout)
    reasoning: Reasoning | None = None

    def __iter__(self) -> Iterator[Group | Task]:
        """Each row as a group of one sample, or as its task if it has no response."""
        return (Group((row,)) if isinstance(row, Sample) else row for row in self.rows())

    def tasks(self) -> Iterator[Task]:
        located = self.layout.without_response().rows(self.data, self.limit)
        return (rows.to_task(row, number, where) for number, where, row in located)

    def rows(self) -> Iterator[Sample | Task]:
        """Each row's sample, or its task if it has no response."""
        if self.responses is not None:
            return self._joined(self.responses)
        located = self.layout.rows(self.data, self.limit)
        return (rows.parse_row(row, n, where, self.reasoning) for n, where, row in located)

    def _joined(self, responses: str | PathLike[str]) -> Iterator[Sample]:
        # It reads on past the limit, because ids that are all off by one show only at the end.
        data = Dataset(self.data, layout=self.layout.without_response(), reasoning=self.reasoning)
        found = (response_of(*row, self.reasoning) for row in self.layout.responses(responses))
        unanswered = None
        for number, (row, answers) in enumerate(join(((key_of(r), r) for r in data.rows()), found)):
            if self.limit is None or number < self.limit:
                if not (answers or unanswered):
                    unanswered = key_of(row).where
                yield from (answered_by(row, answer) for answer in answers)
        if unanswered:
            raise InputError(
                f"{unanswered}: {responses} has no response with this id: add one, or take the "
                "row out"
            )


def key_of(row: Sample | Task, benchmark: str = "") -> Key:
    task = row.task if isinstance(row, Sample) else row
    return Key(str(task.id), task.where, benchmark, _last_asked(task.prompt))


def read_groups(
    data: str | PathLike[str],
    responses: str | PathLike[str] | None = None,
    limit: int | None = None,
    *,
    rubric: str | PathLike[str] | None = None,
    fields: Mapping[str, str] | None = None,
    reasoning: Reasoning | None = None,
    turns: Turns | None = None,
) -> Dataset:
    """The file's rows, or its first `limit` rows, to iterate over or to pass to a scorer.

    The options are the flags of their names, as in `fields={"prompt": "input.text"}`.
    """
    return Dataset(data, responses, limit, Layout(rubric, fields, turns), reasoning)


def read_scores(path: str | PathLike[str]) -> Iterator[Score]:
    """The scores in a file that `--out` wrote."""
    return (rows.to_score(where, row) for where, row in read_rows(path))


class Response(NamedTuple):
    """A row of a responses file."""

    rollout: Rollout
    columns: Row


def answered_by(row: Sample | Task, response: Response) -> Sample:
    """The row with this response. Verdicts and outcomes stay with the one that they are about."""
    task, rollout = row.task if isinstance(row, Sample) else row, response.rollout
    if isinstance(row, Sample) and row.rollout.turns == rollout.turns:
        rollout = replace(rollout, recorded=row.rollout.recorded)
    elif isinstance(row, Sample):
        outcomes = {criterion.column for criterion in task.rubric}
        task = task.replace(columns={k: v for k, v in task.columns.items() if k not in outcomes})
    if tools := rows.tools_in(response.columns):
        task = task.replace(tools=tools)
    group = rows.group_in({**task.columns, **response.columns}, task)
    return Sample(task, rollout, group, response.columns)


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


def response_of(where: str, row: Row, reasoning: Reasoning | None) -> tuple[Key, Response]:
    """Read a row of a responses file."""
    with input_at(where):
        saved = SavedInput(row) if is_score(row) else None
        row, own = (saved.row, saved.columns) if saved else (row, row)
        identifier, response = rows.parse_id(row), pick(row, _RESPONSE_FILE_FIELDS)
        if identifier is None:
            raise ValueError("each row of a responses file needs an `id` and a `response`")
        if response is None:
            raise ValueError('the `response` is missing or null: write "" for a blank one')
        asked, turns = pick(row, rows.PROMPT), None
        prompt = parse_prompt(asked) if asked and asked is not response else ()
        if response is pick(row, ("messages", "conversations")):
            prompt, turns = split_chat(response, prompt, None, pick(row, (GRADED_TURNS,)))
            if turns is None and any(message.role == "user" for message in prompt):
                raise ValueError("the response holds no message from the assistant")
        turns = turns or parse_turns(response)
        rollout = rows.flagged(row, cut_reasoning(turns, "none" if saved else reasoning))
    said = next((name for name in _RESPONSE_FILE_FIELDS if row.get(name) is not None), None)
    # A column that is read as a part of the task would change it, were the score read again.
    taken = {"id", GRADED_TURNS, said, *_OF_THE_TASK}
    columns = {name: value for name, value in own.items() if name not in taken}
    key = Key(str(identifier), where, asked=_last_asked(prompt))
    return key, Response(saved.restored(rollout) if saved else rollout, columns)
