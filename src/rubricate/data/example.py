"""A prompt, its rubric and a response, checked."""

from collections import Counter
from hashlib import blake2b
from typing import Annotated, Any, NamedTuple, Self

import orjson
from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, model_validator

from rubricate.data import limits
from rubricate.data.patterns import compile_pattern


def _valid_pattern(pattern: str) -> str | None:
    compile_pattern(pattern)
    # An empty cell means no pattern. As a pattern it would match everything.
    return pattern if pattern.strip() else None


Pattern = Annotated[str, AfterValidator(_valid_pattern)]

TEXT_FIELDS = ("criterion", "text", "description", "rubric_item", "criteria_description")
WEIGHT_FIELDS = ("weight", "points")


class Message(NamedTuple):
    role: str
    content: str


class Criterion(BaseModel):
    """One line of a rubric. A negative weight marks a penalty, which is met when it is incurred."""

    model_config = ConfigDict(frozen=True)

    criterion: str = Field(
        min_length=1,
        max_length=limits.CRITERION_CHARACTERS,
        validation_alias=AliasChoices(*TEXT_FIELDS),
    )
    weight: float = Field(
        default=1.0,
        allow_inf_nan=False,
        ge=-limits.WEIGHT,
        le=limits.WEIGHT,
        validation_alias=AliasChoices(*WEIGHT_FIELDS),
    )
    pattern: Pattern | None = None
    met: bool | None = Field(default=None, validation_alias=AliasChoices("met", "criteria_met"))
    probability: float | None = Field(default=None, ge=0, le=1)
    """Of a recorded verdict."""
    tags: tuple[str, ...] = ()
    verifier: str | None = None
    """The rule verifier that this criterion was written for. Its text is then not for a model."""


def is_held_out(criterion: Criterion) -> bool:
    """Whether `eval` counts it as appropriateness, as it does HealthBench's consensus criteria."""
    return "held_out" in criterion.tags or "level:cluster" in criterion.tags


class Dimension(BaseModel):
    """A stage of a good answer: some criteria, and the clause that voids them."""

    model_config = ConfigDict(frozen=True)

    name: str
    description: str = ""
    criteria: tuple[int, ...] = Field(min_length=1)
    fails_if: str | None = Field(default=None, validation_alias=AliasChoices("fails_if", "clause"))
    fails_pattern: Pattern | None = None
    critical: bool = False
    fired: bool | None = None
    """A recorded verdict on the clause."""

    @property
    def has_clause(self) -> bool:
        return bool(self.fails_if or self.fails_pattern)


_GIVEN: dict[str, Any] = {
    "rubric": {"__all__": Criterion.model_fields.keys() - {"met", "probability"}},
    "dimensions": {"__all__": Dimension.model_fields.keys() - {"fired"}},
}


class Example(BaseModel):
    """One row. Build it from any supported format with `to_example`."""

    model_config = ConfigDict(frozen=True)

    id: str | int
    prompt: tuple[Message, ...]
    rubric: tuple[Criterion, ...]
    response: str | None = None
    dimensions: tuple[Dimension, ...] = ()
    reference: str | None = None
    tags: tuple[str, ...] = ()
    tokens: int | None = None
    """The response's length in the policy's tokens, where a trainer knows it."""
    cache_salt: int = 0
    """Set above 0 to have the row judged afresh, past the cache."""
    where: str = ""
    """The file and row, for error messages."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.rubric:
            raise ValueError("the rubric is empty")
        if not any(criterion.weight for criterion in self.rubric):
            raise ValueError("every weight in the rubric is zero")
        if self.dimensions:
            problem = partition_problem([d.criteria for d in self.dimensions], len(self.rubric))
            if problem:
                raise ValueError(
                    f"the dimensions must hold each criterion once, counting from 0: {problem}"
                )
        return self

    @property
    def weights(self) -> list[float]:
        return [criterion.weight for criterion in self.rubric]

    @property
    def group(self) -> str:
        """The same for all responses to one prompt under one rubric, in any process."""
        shared = (
            [tuple(message) for message in self.prompt],
            [(criterion.criterion, criterion.weight) for criterion in self.rubric],
        )
        return blake2b(orjson.dumps(shared), digest_size=8).hexdigest()

    @property
    def given(self) -> dict[str, Any]:
        """The rubric and the dimensions as a row has them, without recorded verdicts."""
        return self.model_dump(mode="json", include=_GIVEN, exclude_defaults=True)

    def with_response(self, response: str) -> Self:
        """The row with another response, to which its recorded verdicts do not apply."""
        rubric = self.rubric
        if self.response not in (None, response) and any(c.met is not None for c in rubric):
            rubric = tuple(criterion.model_copy(update={"met": None}) for criterion in rubric)
        return self.replace(response=response, rubric=rubric, tokens=None)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def partition_problem(groups: list[tuple[int, ...]], size: int, first: int = 0) -> str | None:
    """Why `groups` is not a partition of `size` items numbered from `first`, if it is not."""
    counts = Counter(index for group in groups for index in group)
    expected = range(first, first + size)
    problems = {
        "do not exist": sorted(i for i in counts if i not in expected),
        "are in no dimension": [i for i in expected if i not in counts],
        "are listed twice": sorted(i for i, n in counts.items() if n > 1),
    }
    return "; ".join(f"criteria {found} {why}" for why, found in problems.items() if found) or None
