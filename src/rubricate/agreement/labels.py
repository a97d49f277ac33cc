"""Read responses with the verdicts that someone has already given them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, repeat
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from rubricate.data import AS_IT_IS, groups_in, to_group
from rubricate.errors import InputError, input_at
from rubricate.io import Layout, Row, is_score, to_score
from rubricate.judges import Cache, Claim
from rubricate.judges.local.head import sole_claim
from rubricate.rubric import Criterion, Rubric
from rubricate.text.reasoning import Reasoning
from rubricate.types import Group, Message

_LABELS = TypeAdapter(list[bool])
_DECIDED_BY = ("pattern", "levels", "check", "args")


class Labelled(NamedTuple):
    group: Group
    labels: tuple[tuple[bool, ...], ...]
    """For each criterion, one label a rater: none if nobody has graded it."""

    @classmethod
    def of(cls, group: Group) -> "Labelled":
        found = map((group.rollout.recorded if group.rollouts else {}).get, group.rubric.keys)
        return cls(group, tuple((finding.value >= 0.5,) if finding else () for finding in found))


def read_labelled(
    path: str | PathLike[str],
    responses: str | PathLike[str] | None = None,
    reasoning: Reasoning | None = None,
    limit: int | None = None,
    layout: Layout = AS_IT_IS,
) -> Iterator[Labelled]:
    """Rows in any format, `score --out` files and HealthBench's meta-evaluation among them.

    Each response comes as it is graded, without its reasoning.
    """
    if responses is not None:
        for group in groups_in(path, responses, limit, layout):
            yield Labelled.of(without_reasoning(group, reasoning))
        return
    for number, where, row in layout.rows(path, limit):
        if row.get("binary_labels") is not None:
            group, labels = _meta_evaluation(row, number, where)
            yield Labelled(without_reasoning(group, reasoning), labels)
        elif is_score(row):
            score = to_score(where, row)
            if score.verdicts:  # An unscored or blank response has none.
                given: list[dict[str, Any]] = score.given.get("rubric", [])
                # A verdict does not say that its criterion has a pattern, levels or a check.
                rubric = [
                    vars(verdict) | {name: own.get(name) for name in _DECIDED_BY}
                    for verdict, own in zip(score.verdicts, chain(given, repeat({})), strict=False)
                ]
                graded = {
                    "id": score.id,
                    "prompt": score.prompt,
                    "response": score.transcript or score.response,
                }
                yield Labelled.of(to_group(graded | {"rubric": rubric}, number, where))
        else:
            yield Labelled.of(without_reasoning(to_group(row, number, where), reasoning))


def without_reasoning(group: Group, reasoning: Reasoning | None) -> Group:
    with input_at(group.where):
        return group.replace(rollouts=tuple(r.without_reasoning(reasoning) for r in group.rollouts))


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
    group = to_group({**row, "rubric": [{"criterion": row.get("rubric")}]}, number, where)
    return Labelled(group, (tuple(labels),))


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
        claims = sorted(found, key=lambda claim: (claim.text, claim.fault))
        criteria = (Criterion(criterion=c.text, weight=-1 if c.fault else 1) for c in claims)
        group = Group(number, prompt, Rubric(tuple(criteria))).with_rollout(response)
        yield Labelled(group, tuple((found[claim],) for claim in claims))
