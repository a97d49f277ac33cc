"""Have a model draft one prompt's rubric, and sharpen it on sampled responses."""

from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from importlib.resources import files
from string import ascii_uppercase
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, create_model, model_validator

from rubricate.errors import JudgeFailure
from rubricate.judges import Judge, prompts
from rubricate.judges.dry_run import prose
from rubricate.rewards.asking import write_json
from rubricate.rubric import Criterion
from rubricate.types import Rollout, Task

GENERATED_FORMAT = 1
MOST_SAMPLES, SAMPLE_CHARACTERS = 8, 60_000
ESSENTIAL = 7
"""From this weight up a criterion stays whatever the samples do, or training could unlearn it."""

_WORDING = {
    name: files(__package__).joinpath(f"{name}.txt").read_text("utf-8")
    for name in ("criteria", "draft", "compare", "episode_criteria", "episode_draft")
}
_TYPICAL = [{"criterion": f"{prose(15)} {n}", "weight": 5} for n in range(18)]


@dataclass
class Material:
    """What one rubric is written from."""

    task: Task
    has_calls: bool = False
    """Whether any of its responses calls a tool."""
    _samples: dict[bytes, str] = field(default_factory=dict)

    def add(self, rollout: Rollout) -> None:
        """Samples are chosen and ordered by their hash, so a file's order tells the model nothing
        and a shuffled file still finds its answers in the cache."""
        shown = prompts.rollout(rollout)
        self.has_calls |= any(turn.role == "call" for turn in rollout.turns)
        if rollout.response.strip() and len(shown) <= SAMPLE_CHARACTERS:
            self._samples[sha256(shown.encode()).digest()] = shown
            self._samples = dict(sorted(self._samples.items())[:MOST_SAMPLES])

    @property
    def is_episode(self) -> bool:
        """Whether an agent's run is graded."""
        has_called = self.has_calls or any(turn.role == "call" for turn in self.task.prompt)
        return has_called or bool(self.task.tools) or self.task.awaits_request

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
    samples, error = material.samples, ""
    try:
        draft = kept = await _draft(material, judge)
        while samples:
            try:
                kept = await _sharpen(draft, samples, material, judge)
                break
            except JudgeFailure as failure:
                if failure.cause != "overflow":
                    raise
                samples = samples[: len(samples) // 2]
    except JudgeFailure as failure:
        draft, kept, error = [], [], str(failure)
    texts = [{item.criterion for item in items} for items in (draft, kept)]
    return {
        "rubric": [{"criterion": item.criterion, "weight": float(item.weight)} for item in kept],
        "generated_rubric": {
            "version": GENERATED_FORMAT,
            "by": judge.name,
            "responses": len(samples),
            "added": len(texts[1] - texts[0]),
            "dropped": len(texts[0] - texts[1]),
            "error": error,
        },
    }


async def _draft(material: Material, judge: Judge) -> list[_Item]:
    """The draft sees no response, so that their shared mistakes and omissions do not shape it."""
    task = _instructions(material, "episode_draft" if material.is_episode else "draft")
    shown = _shown(material.task)
    # A dry run assumes this many criteria.
    usual = min(15, 5 + round(sum(map(len, shown)) / 600))
    reply = await write_json(judge, _Draft, task, shown, {"criteria": _TYPICAL[:usual]})
    return _distinct(reply.criteria)


async def _sharpen(
    draft: list[_Item], samples: list[str], material: Material, judge: Judge
) -> list[_Item]:
    criteria = (Criterion(criterion=item.criterion, weight=item.weight) for item in draft)
    lines = (f"{n}. ({c.weight:+g}) {c.wording}" for n, c in enumerate(criteria, 1))
    shown = [f"Response {name}:\n{s}" for name, s in zip(ascii_uppercase, samples, strict=False)]
    parts = [*_shown(material.task), prompts.tagged("draft", "\n".join(lines)), *shown]
    half = list(ascii_uppercase[: len(samples) // 2])
    typical = {
        "draft": {str(n): half for n in range(1, len(draft) + 1)},
        "added": [item | {"met_by": half} for item in _TYPICAL[-3:]],
    }
    schema = _comparison(len(draft), len(samples))
    reply: Any = await write_json(judge, schema, _instructions(material, "compare"), parts, typical)
    met_by = {id(item): letters for item, (_, letters) in zip(draft, reply.draft, strict=True)}
    met_by |= {id(item): item.met_by for item in reply.added}
    items = _distinct([*draft, *reply.added])
    weights = [item.weight for item in items]
    return [
        item
        for item in items
        if len(samples) == 1
        or 0 < len(set(met_by[id(item)])) < len(samples)
        or abs(item.weight) >= ESSENTIAL
        or item.weight in (max(weights), min(0, *weights))
    ]


def _shown(task: Task) -> list[str]:
    parts = [prompts.briefing(task) + prompts.conversation(task.prompt)]
    if task.reference:
        parts.append(prompts.tagged("reference_answer", task.reference))
    if task.rubric:
        parts.append(prompts.tagged("decided", "\n".join(c.wording for c in task.rubric)))
    return parts


def _instructions(material: Material, job: str) -> str:
    guide = "episode_criteria" if material.is_episode else "criteria"
    return _WORDING[guide] + _WORDING[job].strip()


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
