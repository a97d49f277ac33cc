"""Read responses with the verdicts that someone has already given them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from rubricate.data import (
    Criterion,
    Example,
    Message,
    Reasoning,
    Row,
    final_answer,
    read_examples,
    to_example,
    to_score,
)
from rubricate.data.files import numbered_rows
from rubricate.errors import InputError
from rubricate.judges import Cache, Claim
from rubricate.judges.local.head import sole_claim

_LABELS = TypeAdapter(list[bool])


class Labelled(NamedTuple):
    example: Example
    labels: tuple[tuple[bool, ...], ...]
    """For each criterion, one label a rater: none if nobody has graded it."""

    @classmethod
    def of(cls, example: Example) -> "Labelled":
        return cls(example, tuple(() if c.met is None else (c.met,) for c in example.rubric))


def read_labelled(
    path: str | PathLike[str],
    responses: str | PathLike[str] | None = None,
    reasoning: Reasoning = "tags",
    limit: int | None = None,
) -> Iterator[Labelled]:
    """Rows in any format, `score --out` files and HealthBench's meta-evaluation among them.

    Each response comes as it is graded, without its reasoning.
    """
    if responses is not None:
        for example in read_examples(path, responses, limit):
            yield Labelled.of(_without_reasoning(example, reasoning))
        return
    for number, where, row in islice(numbered_rows(path), limit):
        if row.get("binary_labels") is not None:
            example, labels = _meta_evaluation(row, number, where)
            yield Labelled(_without_reasoning(example, reasoning), labels)
        elif "status" in row and "verdicts" in row:
            score = to_score(where, row)
            if score.verdicts:  # An unscored or blank response has none.
                rubric = [vars(verdict) for verdict in score.verdicts]
                graded = {"id": score.id, "prompt": score.prompt, "response": score.response}
                yield Labelled.of(to_example(graded | {"rubric": rubric}, number, where))
        else:
            yield Labelled.of(_without_reasoning(to_example(row, number, where), reasoning))


def _without_reasoning(example: Example, reasoning: Reasoning) -> Example:
    return example.replace(response=example.response and final_answer(example.response, reasoning))


def _meta_evaluation(row: Row, number: int, where: str) -> Labelled:
    """One criterion a row, as plain text, and a label from each physician who read it."""
    given = row["binary_labels"]
    try:
        labels = (
            _LABELS.validate_json(given.lower())
            if isinstance(given, str)
            else _LABELS.validate_python(given)
        )
    except ValidationError:
        raise InputError(f"{where}: `binary_labels` must be a list of true and false") from None
    example = to_example({**row, "rubric": [{"criterion": row.get("rubric")}]}, number, where)
    return Labelled(example, (tuple(labels),))


def is_cache(path: str | PathLike[str]) -> bool:
    return (Path(path) / "answers.sqlite").is_file()


def read_cached(directory: str | PathLike[str], teacher: str | None = None) -> Iterator[Labelled]:
    """One judge's verdicts on criteria and clauses. A cache holds no weights: they are 1 or -1."""
    judges = set()
    verdicts: dict[tuple[tuple[Message, ...], str], dict[Claim, bool]] = defaultdict(dict)
    for judge, batch, answers in Cache(directory).answered():
        for question, answer in zip(batch.questions, answers, strict=True):
            claim = sole_claim(question)
            if claim and claim.text.strip() and answer and batch.rival is None:
                judges.add(judge)
                if teacher in (None, judge):
                    plain = Claim(claim.text, fault=claim.fault)
                    verdicts[batch.prompt, batch.response].setdefault(plain, answer.yes)
    if not judges:
        raise InputError(f"the cache in {directory} holds no verdicts: run `rubricate score` first")
    if not verdicts or (teacher is None and len(judges) > 1):
        names = ", ".join(sorted(judges))
        raise InputError(f"choose whose verdicts to learn with --teacher: the cache has {names}")
    for number, ((prompt, response), found) in enumerate(verdicts.items(), 1):
        rubric = _rubric(found)
        yield Labelled.of(Example(id=number, prompt=prompt, response=response, rubric=rubric))


def _rubric(verdicts: dict[Claim, bool]) -> tuple[Criterion, ...]:
    return tuple(
        Criterion(criterion=claim.text, weight=-1 if claim.fault else 1, met=verdicts[claim])
        for claim in sorted(verdicts, key=lambda claim: (claim.text, claim.fault))
    )
