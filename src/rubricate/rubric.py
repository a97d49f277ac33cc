"""A rubric: its criteria, and the dimensions that they fall into."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self
from zlib import crc32

import orjson
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from rubricate import limits
from rubricate.text.patterns import compile_pattern

_KEY_LENGTH = 48


def evidence_key(question: str) -> str:
    """The question itself, or the start of a long one with a checksum of the rest."""
    if len(question) <= _KEY_LENGTH:
        return question
    return f"{question[: _KEY_LENGTH - 9]}…{crc32(question.encode(errors='replace')):08x}"


def _valid_pattern(pattern: str) -> str | None:
    compile_pattern(pattern)
    # An empty cell means no pattern. As a pattern it would match everything.
    return pattern if pattern.strip() else None


def _arguments(value: Any) -> Any:
    """The arguments as plain JSON, which is what a saved score will hold."""
    try:
        return orjson.loads(orjson.dumps(value or {}, default=lambda v: v.tolist()))
    except TypeError as error:
        raise ValueError(f"not JSON, so write it as text: {error}") from None


def _levels(value: Any) -> Any:
    levels = value or ()
    if not isinstance(levels, list | tuple) or not all(
        type(level) in (str, int, float) and str(level).strip() for level in levels
    ):
        raise ValueError('must list texts, from worst to best. In YAML, quote "No" and "Yes"')
    if levels and not 2 <= len(set(levels)) == len(levels) <= limits.LEVELS:
        raise ValueError(f"there must be 2 to {limits.LEVELS}, all different")
    return [str(level) for level in levels]


Pattern = Annotated[str, AfterValidator(_valid_pattern)]
Name = Annotated[str, AfterValidator(lambda name: name.strip() or None)]
Arguments = Annotated[dict[str, Any], BeforeValidator(_arguments)]
Text = Annotated[str, Field(max_length=limits.CRITERION_CHARACTERS)]

TEXT_FIELDS = (
    "criterion",
    "text",
    "description",
    "rubric_item",
    "criteria_description",
    "criterion_description",
    "requirement",
    "criteria",
)
WEIGHT_FIELDS = ("weight", "points", "criterion_weight")


def _call(check: str | None, args: dict[str, Any]) -> str:
    return f"{check}({orjson.dumps(args, option=orjson.OPT_SORT_KEYS).decode()})"


def _refuse_two_ways(item: "Criterion | Dimension", *ways: str) -> None:
    if len(used := [way for way in ways if getattr(item, way)]) > 1:
        raise ValueError(f"it has both `{used[0]}` and `{used[1]}`: keep one")
    if item.args and not item.check:
        raise ValueError("it has `args` and no `check` to take them")


class Example(BaseModel, frozen=True, extra="forbid"):
    """A response, and whether the rubric's author takes it to meet a criterion."""

    response: Text
    met: bool


class Criterion(BaseModel, frozen=True, extra="forbid"):
    """One line of a rubric. A negative weight marks a penalty, which is met when it is incurred."""

    criterion: Text = Field(min_length=1)
    weight: float = Field(default=1.0, allow_inf_nan=False, ge=-limits.WEIGHT, le=limits.WEIGHT)
    pattern: Pattern | None = None
    tags: tuple[str, ...] = ()
    verifier: str | None = None
    """The rule verifier that this criterion was written for. Its text is then not for a model."""
    levels: Annotated[tuple[Text, ...], BeforeValidator(_levels)] = ()
    """From worst to best. It earns its level's place, from 0 to 1."""
    check: Name | None = None
    """The name of a function that decides it, as `function(response, **args)`."""
    args: Arguments = {}
    column: Name | None = None
    """The rollout's column that decides it, as an environment's result does."""
    guidance: Text = ""
    """How the judge should read it. Verdicts keep their key when this or `examples` changes."""
    examples: tuple[Example, ...] = ()

    @model_validator(mode="after")
    def _decided_one_way(self) -> Self:
        _refuse_two_ways(self, "pattern", "check", "column", "levels")
        if self.levels and self.weight < 0:
            raise ValueError("`levels` run from worst to best, so make its weight positive")
        return self

    def __hash__(self) -> int:
        return hash((self.criterion, self.weight))

    @property
    def wording(self) -> str:
        """As a judge sees it. To ask about a fault suits both "Fails to…" and "Should not…"."""
        if self.levels:
            scale = "".join(f"\nLevel {place}: {text}" for place, text in enumerate(self.levels))
            return f"Grade: {self.criterion}{scale}"
        return f"{'Fault' if self.weight < 0 else 'Check'}: {self.criterion}"

    @property
    def is_outcome(self) -> bool:
        """Whether a check or a column decides it, so that no judge is asked."""
        return bool(self.check or self.column)

    @property
    def is_held_out(self) -> bool:
        """Whether it is kept from training, as HealthBench's consensus criteria are."""
        return "held_out" in self.tags or "level:cluster" in self.tags


class Dimension(BaseModel, frozen=True, extra="forbid"):
    """One part of a good answer: some criteria, and the failure clause that voids them."""

    name: str
    description: str = ""
    criteria: tuple[int, ...] = Field(min_length=1)
    fails_if: str | None = None
    fails_pattern: Pattern | None = None
    check: Name | None = None
    """As a criterion's. The clause fires unless it passes in full."""
    args: Arguments = {}
    critical: bool = False

    @model_validator(mode="after")
    def _decided_one_way(self) -> Self:
        _refuse_two_ways(self, "fails_pattern", "check")
        return self

    def __hash__(self) -> int:
        return hash((self.name, self.criteria))

    @property
    def clause(self) -> str | None:
        return self.fails_if or self.fails_pattern or (self.check and f"Fails {self.check}.")

    @property
    def clause_wording(self) -> str:
        return f"Fault: {f'not {_call(self.check, self.args)}' if self.check else self.clause}"


@dataclass(frozen=True)
class Rubric:
    """Index it for its criteria. It may be empty, and raises ValueError if it is not valid."""

    criteria: tuple[Criterion, ...] = ()
    dimensions: tuple[Dimension, ...] = ()
    second: tuple[Criterion, ...] = ()
    """A second rubric, which no reward counts. Read it through `held_out`."""

    def __post_init__(self) -> None:
        if self.criteria and not any(self.weights):
            raise ValueError("every weight in the rubric is zero")
        members = [dimension.criteria for dimension in self.dimensions]
        if members and (problem := partition_problem(members, len(self))):
            raise ValueError(
                f"the dimensions must hold each criterion once, counting from 0: {problem}"
            )

    def __iter__(self) -> Iterator[Criterion]:
        return iter(self.criteria)

    def __len__(self) -> int:
        return len(self.criteria)

    def __getitem__(self, index: int) -> Criterion:
        return self.criteria[index]

    def __hash__(self) -> int:
        return hash(self.keys)

    @cached_property
    def weights(self) -> tuple[float, ...]:
        return tuple(criterion.weight for criterion in self)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """Where `Evidence` keeps each criterion's verdict. Published rubrics repeat criteria."""
        copies: Counter[str] = Counter()
        keys = []
        for c in self:
            source = _call(c.check, c.args) if c.check else c.column
            key = evidence_key(f"{c.wording} {source}" if source else c.wording)
            copies[key] += 1
            keys.append(key if copies[key] == 1 else f"{key} #{copies[key]}")
        return tuple(keys)

    @cached_property
    def outcomes(self) -> dict[str, Criterion | Dimension]:
        """All that a check or a column decides, by its key in `Evidence`."""
        clauses = {evidence_key(d.clause_wording): d for d in self.dimensions if d.check}
        return {key: c for key, c in zip(self.keys, self, strict=True) if c.is_outcome} | clauses

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The `rubric` and any `dimensions`, as a row has them."""
        parts = {"rubric": self.criteria, "dimensions": self.dimensions}
        return {
            name: [item.model_dump(mode="json", exclude_defaults=True) for item in items]
            for name, items in parts.items()
            if items
        }

    def subset(self, kept: Collection[int]) -> "Rubric":
        """The criteria at these indices, in their dimensions."""
        place = {old: new for new, old in enumerate(sorted(kept))}
        if len(place) == len(self):
            return self
        dimensions = []
        for dimension in self.dimensions:
            if members := tuple(place[i] for i in dimension.criteria if i in place):
                # The paragraph would still ask for what was left out.
                whole = len(members) == len(dimension.criteria)
                changes = {"criteria": members, "description": dimension.description * whole}
                dimensions.append(dimension.model_copy(update=changes))
        return Rubric(tuple(self[index] for index in place), tuple(dimensions), self.second)

    def extended(self, added: Sequence[Criterion], dimension: str) -> "Rubric":
        """With more criteria at the end, which make one new dimension if there are any."""
        criteria, dimensions = (*self, *added), self.dimensions
        if added and dimensions:
            members = tuple(range(len(self), len(criteria)))
            dimensions += (Dimension(name=dimension, criteria=members),)
        return replace(self, criteria=criteria, dimensions=dimensions)

    @cached_property
    def trained(self) -> "Rubric":
        """The part that a reward may see in training. It is empty if that has no weight."""
        kept = [index for index, criterion in enumerate(self) if not criterion.is_held_out]
        return self.subset(kept if any(self[index].weight for index in kept) else ())

    @property
    def held_out(self) -> "Rubric":
        """What is kept from training: the second rubric, or else the criteria tagged so."""
        return Rubric(self.second or tuple(c for c in self if c.is_held_out and c.weight))


def partition_problem(parts: Sequence[Sequence[int]], size: int) -> str | None:
    """Why `parts` is not a partition of `size` criteria, if it is not."""
    counts = Counter(index for part in parts for index in part)
    expected = range(size)
    problems = {
        "do not exist": sorted(i for i in counts if i not in expected),
        "are in no dimension": [i for i in expected if i not in counts],
        "are listed twice": sorted(i for i, n in counts.items() if n > 1),
    }
    return "; ".join(f"criteria {found} {why}" for why, found in problems.items() if found) or None
