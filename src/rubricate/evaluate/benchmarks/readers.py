"""Turn the rows of each benchmark's published files into items."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from rubricate.data import held_out_rubric, to_group
from rubricate.errors import InputError, first_problem
from rubricate.evaluate.benchmarks.template import Template, read_text
from rubricate.evaluate.items import Item
from rubricate.io import read_rows, response_of, without_system
from rubricate.rubric import Criterion
from rubricate.types import Group, Message

M = TypeVar("M", bound=BaseModel)

PIECES = 3
"""Of Creative Writing v3, for each prompt."""
SHUFFLES = 10
"""Of a GPQA question's options."""
ARENA_BASELINES = {"hard_prompt": "o3-mini-2025-01-31", "creative_writing": "gemini-2.0-flash-001"}
GPQA_PROMPT = (
    "{Question}\n\nA. {A}\nB. {B}\nC. {C}\nD. {D}\n\nWork out which option is right, then finish "
    'with a line of the form "Answer: X", where X is its letter.'
)


class Row(NamedTuple):
    number: int
    where: str
    fields: dict[str, Any]

    def parsed(self, shape: type[M]) -> M:
        try:
            return shape.model_validate(self.fields)
        except ValidationError as error:
            raise InputError(
                f"{self.where}: not this benchmark's format: {first_problem(error)}"
            ) from None

    def group(self, **changes: Any) -> Group:
        return to_group(self.fields | changes, self.number, self.where)

    def tags(self, *names: str) -> tuple[str, ...]:
        return tuple(f"{name}:{self.fields[name]}" for name in names if self.fields.get(name))


def _with_rubric(group: Group, tags: tuple[str, ...] = (), **fields: Any) -> Item:
    key = group.replace(prompt=without_system(group.prompt)).key
    return Item(group.id, group.prompt, key, group.tags + tags, group, fields=fields)


def rubric_rows(row: Row) -> Iterator[Item]:
    """Any format that `rubricate score` reads, HealthBench's among them."""
    group = row.group()
    own = held_out_rubric(row.fields, group)
    yield replace(_with_rubric(group), held_out=own.criteria if own else ())


def researchqa(row: Row) -> Iterator[Item]:
    yield _with_rubric(row.group(), row.tags("general_domain"))


class _WritingBench(BaseModel):
    checklist: list[dict[str, str]]


def writingbench(row: Row) -> Iterator[Item]:
    checklist = row.parsed(_WritingBench).checklist
    # A criterion has a name, a description, and a line on each band of its scale.
    rubric = ["\n".join(f"{part}: {text}" for part, text in c.items()) for c in checklist]
    yield _with_rubric(row.group(rubric=rubric), row.tags("domain1", "lang"), checklist=checklist)


class _Creative(BaseModel):
    writing_prompt: str
    seed_modifiers: list[str] = Field(min_length=1)


class _CreativeCriteria(BaseModel):
    creative_writing_criteria: list[str]
    negative_criteria: list[str]


def creative_criteria(paths: Sequence[Path]) -> list[Criterion]:
    """From the two published lists, a name on each line, or from one JSON object with both."""
    if len(paths) == 1:
        where, fields = next(read_rows(paths[0]), (str(paths[0]), {}))
        listed = Row(1, where, fields).parsed(_CreativeCriteria)
        names, faults = listed.creative_writing_criteria, listed.negative_criteria
    else:
        names, faults = (read_text(path).splitlines() for path in paths[:2])
    negative = {name.strip() for name in faults}
    return [
        Criterion(criterion=name, weight=-1 if name in negative else 1)
        for name in filter(None, map(str.strip, names))
    ]


def creative(row: Row, criteria: list[Criterion]) -> Iterator[Item]:
    task = row.parsed(_Creative)
    rubric = [criterion.model_dump() for criterion in criteria]
    for piece, seed in enumerate(task.seed_modifiers[:PIECES], 1):
        group = row.group(prompt=task.writing_prompt.replace("<SEED>", seed), rubric=rubric)
        key = str(group.id)
        yield Item(f"{key}-{piece}", group.prompt, key, row.tags("category"), group)


class _Arena(BaseModel):
    uid: str
    prompt: str
    category: str = ""


def arena_answers(paths: Sequence[Path]) -> dict[str, dict[str, str]]:
    """For each question, the answer of each baseline."""
    answers: dict[str, dict[str, str]] = {}
    for path in paths:
        for where, fields in read_rows(path):
            key, answer = response_of(where, fields)
            answers.setdefault(key.id, {})[str(fields.get("model"))] = answer.response
    return answers


def arena_hard(row: Row, answers: dict[str, dict[str, str]]) -> Iterator[Item]:
    question = row.parsed(_Arena)
    rivals = answers.get(question.uid)
    if not rivals:
        raise InputError(f"{row.where}: no baseline file answers {question.uid}: add its file")
    official = ARENA_BASELINES.get(question.category, "")
    model = official if official in rivals else next(iter(rivals))
    tags = (*row.tags("category", "subcategory"), f"against:{model}")
    prompt = (Message("user", question.prompt),)
    yield Item(question.uid, prompt, question.uid, tags, rival=rivals[model])


class _MedQA(BaseModel):
    question: str
    options: dict[str, str]
    answer_idx: str = Field(pattern="^[A-E]$")


def medqa(row: Row) -> Iterator[Item]:
    task = row.parsed(_MedQA)
    if task.answer_idx not in task.options:
        raise InputError(f"{row.where}: answer_idx is none of the options")
    listed = "".join(f"\n{letter}. {text}" for letter, text in task.options.items())
    prompt = (Message("user", f"Question: {task.question}{listed}"),)
    tags, fields = row.tags("meta_info"), {"letters": tuple(task.options)}
    yield Item(row.number, prompt, str(row.number), tags, letter=task.answer_idx, fields=fields)


class _GPQA(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    question: str = Field(validation_alias=AliasChoices("Question", "question"))
    right: str = Field(alias="Correct Answer")
    wrong_1: str = Field(alias="Incorrect Answer 1")
    wrong_2: str = Field(alias="Incorrect Answer 2")
    wrong_3: str = Field(alias="Incorrect Answer 3")


def gpqa(row: Row, template: Template | None = None) -> Iterator[Item]:
    task = row.parsed(_GPQA)
    options = (task.right, task.wrong_1, task.wrong_2, task.wrong_3)
    orders = random.Random(task.question).sample(list(permutations(range(4))), SHUFFLES)
    for shuffle, order in enumerate(orders, 1):
        listed = {letter: options[index] for letter, index in zip("ABCD", order, strict=True)}
        prompt = (template or Template(GPQA_PROMPT)).fill(Question=task.question, **listed)
        key, tags = str(row.number), row.tags("High-level domain")
        yield Item(f"{key}-{shuffle}", prompt, key, tags, letter="ABCD"[order.index(0)])
