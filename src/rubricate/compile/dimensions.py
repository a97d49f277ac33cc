"""Have a model write one rubric's dimensions, and hold it to a valid partition."""

from functools import cache
from importlib.resources import files
from itertools import chain, repeat
from typing import Annotated, Any

from pydantic import BaseModel, Field, create_model

from rubricate.compile.grouping import group_by_words, repair
from rubricate.io import Row
from rubricate.judges import Judge, prompts
from rubricate.judges.dry_run import prose
from rubricate.rewards.asking import write_json
from rubricate.rubric import Dimension, partition_problem
from rubricate.types import Task

FEWEST, MOST = 2, 5
GENERATIONS = 3

Written = tuple[list[Dimension], bool]
"""The dimensions, and whether they had to be repaired."""

_NO_DRAFT: dict[str, Any] = {"criteria": [], "name": ""}
_GROUP = files(__package__).joinpath("instructions.txt").read_text("utf-8")
_REWRITE = files(__package__).joinpath("rewriting.txt").read_text("utf-8")


def _bounds(task: Task, count: int | None) -> tuple[int, int]:
    size = len(task.rubric)
    return min(size, count or FEWEST), min(size, count or MOST)


def grouped_by_words(task: Task, count: int | None) -> list[Dimension]:
    fewest, most = _bounds(task, count)
    positive = sum(weight > 0 for weight in task.rubric.weights)
    groups = group_by_words(task.rubric.criteria, min(most, max(fewest, round(positive / 2.5))))
    return [Dimension(name=f"Group {n}", criteria=tuple(g)) for n, g in enumerate(groups, 1)]


async def written(task: Task, judge: Judge, count: int | None, verbatim: bool) -> Written:
    """The model sees no held-out criterion, or a clause could carry it into training.

    Nor does it see a check, which a description would then put to the judge.
    """
    rubric = task.rubric
    hidden = tuple(i for i, c in enumerate(rubric) if c.is_held_out and rubric.trained)
    checks = tuple(i for i, c in enumerate(rubric) if c.is_outcome and i not in hidden)
    shown = [i for i in range(len(rubric)) if i not in hidden + checks]
    if not any(rubric.weights[i] for i in shown):
        checks, shown = (*checks, *shown), []
    unseen = {"Checks": checks, "Held out": hidden}
    apart = [Dimension(name=name, criteria=members) for name, members in unseen.items() if members]
    if not shown:
        return apart, False
    visible = task.replace(rubric=rubric.subset(shown))
    found, repaired = await _written(visible, judge, count, verbatim)
    found = [d.model_copy(update={"criteria": tuple(shown[i] for i in d.criteria)}) for d in found]
    return [*found, *apart], repaired


async def _written(task: Task, judge: Judge, count: int | None, verbatim: bool) -> Written:
    fewest, most = _bounds(task, count)
    schema = _schema(len(task.rubric), fewest, most, verbatim)
    wanted = f"exactly {most} dimension(s)" if fewest == most else f"{fewest} to {most} dimensions"
    asked = _GROUP.replace("{count}", wanted) + ("" if verbatim else _REWRITE)
    asked += 'Reply in JSON, with them listed under "dimensions".'
    shown = material = _material(task)
    texts = {} if verbatim else {"description": prose(80), "fails_if": prose(22), "critical": False}
    parts = min(most, max(fewest, 3))
    typical = [
        {"name": prose(4), "criteria": list(range(n, len(task.rubric), parts)), **texts}
        for n in range(parts)
    ]
    for generation in range(GENERATIONS):
        reply = await write_json(judge, schema, asked, shown, {"dimensions": typical}, generation)
        drafts: list[Row] = reply.model_dump()["dimensions"]
        groups = [draft["criteria"] for draft in drafts]
        problem = partition_problem(groups, len(task.rubric))
        if not all(groups) or not fewest <= len(groups) <= most:
            problem = f"there must be {wanted}, none of them empty"
        if not problem:
            return _dimensions(task, drafts, groups), False
        shown = [*material, f"The grouping {groups} is invalid: {problem}. Try again."]
    return _dimensions(task, drafts, repair(task.rubric.criteria, groups, fewest, most)), True


def _material(task: Task) -> list[str]:
    items = (f"{i}. ({c.weight:+g}) {c.wording}" for i, c in enumerate(task.rubric))
    checklist = "\n".join(item.replace("\n", "\n  ") for item in items)
    parts = [prompts.conversation(task.prompt), prompts.tagged("checklist", checklist)]
    if task.reference:
        parts.append(prompts.tagged("reference_answer", task.reference))
    return parts


@cache
def _schema(size: int, fewest: int, most: int, verbatim: bool) -> type[BaseModel]:
    """Its bounds guide a server's decoding and are not enforced: `written` says what is wrong."""
    index = Annotated[int, Field(json_schema_extra={"minimum": 0, "maximum": size - 1})]
    fields: dict[str, Any] = {
        "name": (str, Field(json_schema_extra={"maxLength": 60})),
        "criteria": (list[index], Field(json_schema_extra={"minItems": 1, "maxItems": size})),
    }
    if not verbatim:
        fields["description"] = (str, Field(min_length=1, json_schema_extra={"maxLength": 1200}))
        fields["fails_if"] = (str, Field(min_length=1, json_schema_extra={"maxLength": 300}))
        fields["critical"] = (bool, False)
    draft: Any = create_model("Dimension", **fields)
    dimensions = list[draft], Field(json_schema_extra={"minItems": fewest, "maxItems": most})
    return create_model("Dimensions", dimensions=dimensions)


def _dimensions(task: Task, drafts: list[Row], groups: list[list[int]]) -> list[Dimension]:
    dimensions: list[Dimension] = []
    for group, draft in zip(groups, chain(drafts, repeat(_NO_DRAFT)), strict=False):
        if group:
            name = draft["name"].strip() or f"Group {len(dimensions) + 1}"
            fields = {**draft, "name": name, "criteria": sorted(group)}
            if set(group) != set(draft["criteria"]):
                # The paragraph no longer describes the members, so they are judged verbatim.
                fields["description"] = ""
            dimensions.append(Dimension.model_validate(fields))
    # A critical clause zeroes the response, which makes a wrong verdict costly. Only one stays.
    critical, weights = [d for d in dimensions if d.critical], task.rubric.weights
    heaviest = max(critical, key=lambda d: max(abs(weights[i]) for i in d.criteria), default=None)
    return [d.model_copy(update={"critical": d is heaviest}) for d in dimensions]
