"""Have a model draft one prompt's rubric, and sharpen it on sampled responses."""

from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from importlib.resources import files
from string import ascii_uppercase
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, create_model, model_validator

from rubricate.errors import JudgeFailure
from rubricate.judges import Generation, Judge, prompts
from rubricate.judges.dry_run import prose
from rubricate.rubric import Criterion
from rubricate.types import Message, Rollout

GENERATED_FORMAT = 1
MOST_SAMPLES, SAMPLE_CHARACTERS = 8, 60_000
ESSENTIAL = 7
"""From this weight up a criterion stays whatever the samples do, or training could unlearn it."""

_CRITERIA, _DRAFT, _COMPARE = (
    files(__package__).joinpath(f"{name}.txt").read_text("utf-8")
    for name in ("criteria", "draft", "compare")
)
_TYPICAL = [{"criterion": f"{prose(15)} {n}", "weight": 5} for n in range(18)]


@dataclass
class Material:
    """What one rubric is written from."""

    prompt: tuple[Message, ...]
    reference: str | None
    _samples: dict[bytes, str] = field(default_factory=dict)

    def add(self, rollout: Rollout) -> None:
        """Samples are chosen and ordered by their hash, so a file's order tells the model nothing
        and a shuffled file still finds its answers in the cache."""
        shown = prompts.rollout(rollout)
        if rollout.response.strip() and len(shown) <= SAMPLE_CHARACTERS:
            self._samples[sha256(shown.encode()).digest()] = shown
            self._samples = dict(sorted(self._samples.items())[:MOST_SAMPLES])

    @property
    def samples(self) -> list[str]:
        samples = list(self._samples.values())
        while sum(map(len, samples)) > SAMPLE_CHARACTERS:
            samples.pop()
        return samples


class _Item(BaseModel, str_strip_whitespace=True):
    criterion: str = Field(min_length=1, json_schema_extra={"maxLength": 400})
    weight: int = Field(ge=-10, le=10)


class _Draft(BaseModel):
    criteria: list[_Item] = Field(json_schema_extra={"minItems": 2, "maxItems": 19})

    @model_validator(mode="after")
    def _pays_for_something(self) -> Self:
        if not any(item.weight > 0 for item in self.criteria):
            raise ValueError("at least one criterion needs a positive weight")
        return self


async def write_rubric(material: Material, judge: Judge) -> dict[str, Any]:
    """The fields to add to a row. If the model fails, the rubric is empty and they say why."""
    try:
        draft, kept, error = *await _draft_and_sharpen(material, judge), ""
    except JudgeFailure as failure:
        draft, kept, error = [], [], str(failure)
    texts = [{item.criterion for item in items} for items in (draft, kept)]
    return {
        "rubric": [{"criterion": item.criterion, "weight": float(item.weight)} for item in kept],
        "generated_rubric": {
            "version": GENERATED_FORMAT,
            "by": judge.name,
            "responses": len(material.samples),
            "added": len(texts[1] - texts[0]),
            "dropped": len(texts[0] - texts[1]),
            "error": error,
        },
    }


async def _draft_and_sharpen(material: Material, judge: Judge) -> tuple[list[_Item], list[_Item]]:
    """The draft sees no response, so that their shared mistakes and omissions do not shape it."""
    shared = [prompts.conversation(material.prompt)]
    if material.reference:
        shared.append(prompts.tagged("reference_answer", material.reference))
    usual = min(15, 5 + round(sum(map(len, shared)) / 600))  # A dry run assumes this many criteria.
    reply = await _ask(judge, _DRAFT, shared, _Draft, {"criteria": _TYPICAL[:usual]})
    draft = _distinct(reply.criteria)
    if not (samples := material.samples):
        return draft, draft

    criteria = (Criterion(criterion=item.criterion, weight=item.weight) for item in draft)
    lines = (f"{n}. ({c.weight:+g}) {c.wording}" for n, c in enumerate(criteria, 1))
    shown = [f"Response {name}:\n{s}" for name, s in zip(ascii_uppercase, samples, strict=False)]
    parts = [*shared, prompts.tagged("draft", "\n".join(lines)), *shown]
    half = list(ascii_uppercase[: len(samples) // 2])
    typical = {
        "draft": {str(n): half for n in range(1, len(draft) + 1)},
        "added": [item | {"met_by": half} for item in _TYPICAL[-3:]],
    }
    reply = await _ask(judge, _COMPARE, parts, _comparison(len(draft), len(samples)), typical)
    met_by = {id(item): letters for item, (_, letters) in zip(draft, reply.draft, strict=True)}
    met_by |= {id(item): item.met_by for item in reply.added}
    items = _distinct([*draft, *reply.added])
    weights = [item.weight for item in items]
    return draft, [
        item
        for item in items
        if len(samples) == 1
        or 0 < len(set(met_by[id(item)])) < len(samples)
        or abs(item.weight) >= ESSENTIAL
        or item.weight in (max(weights), min(0, *weights))
    ]


async def _ask(
    judge: Judge, task: str, parts: list[str], schema: type[BaseModel], typical: object
) -> Any:
    messages = Message("system", _CRITERIA + task.strip()), Message("user", "\n".join(parts))
    reply = await judge.write(Generation(messages, schema, max_tokens=1536, typical_reply=typical))
    return schema.model_validate_json(reply)


def _distinct(items: list[_Item]) -> list[_Item]:
    """Each item that has a weight comes once, with penalties last and its spacing tidied."""
    found: dict[str, _Item] = {}
    for item in sorted(items, key=lambda item: item.weight < 0):
        item.criterion = " ".join(item.criterion.split())
        if item.weight:
            found.setdefault(item.criterion.casefold(), item)
    return list(found.values())


@cache
def _comparison(criteria: int, samples: int) -> type[BaseModel]:
    letter: Any = Literal[tuple(ascii_uppercase[:samples])]
    met_by = list[letter], Field(json_schema_extra={"maxItems": samples})
    verdicts: dict[str, Any] = {str(number): met_by for number in range(1, criteria + 1)}
    added: Any = create_model("Added", __base__=_Item, met_by=met_by)
    return create_model(
        "Comparison",
        draft=(create_model("Verdicts", **verdicts), ...),
        added=(list[added], Field(json_schema_extra={"maxItems": 6})),
    )
