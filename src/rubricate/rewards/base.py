"""What every reward shares: the interface, and the options that apply to all of them."""

from abc import abstractmethod
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field

from rubricate import formulas
from rubricate.data import Example, Score
from rubricate.judges import Judge
from rubricate.rewards.universal import with_universal_criteria
from rubricate.units import width


class Reward(BaseModel):
    """Asks a judge its questions and turns the answers into a Score. Its fields are its options."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: ClassVar[str]
    needs_dimensions: ClassVar[bool] = False

    universal: bool = False
    """Add fixed criteria that suit any prompt."""
    length_budget: int | None = Field(default=None, gt=0)
    """In tokens. The reward falls by up to 0.5 over the second half of it."""

    @abstractmethod
    async def measure(self, example: Example, response: str, judge: Judge) -> Score:
        """The reward and its evidence for a response that says something."""

    def prepare(self, example: Example) -> Example:
        """The row as this reward will judge it. Raises ValueError if it cannot."""
        if self.needs_dimensions and not example.dimensions:
            raise ValueError(
                f"the {self.name} reward needs `dimensions`: run `rubricate compile` on the file"
            )
        return with_universal_criteria(example) if self.universal else example

    async def score(self, example: Example, response: str, judge: Judge) -> Score:
        score = await self.measure(example, response, judge)
        if self.length_budget and score.reward is not None:
            tokens = width(response) / 4 if example.tokens is None else example.tokens
            penalty = formulas.length_penalty(tokens, self.length_budget)
            score.parts["length_penalty"] = penalty
            score.reward = max(0.0, score.reward - penalty)
        return score

    @property
    def has_precision(self) -> bool:
        """Whether it labels units and sets `precision`, as one does that has a `beta` for it."""
        return "beta" in type(self).model_fields

    @property
    def spec(self) -> str:
        """The name with its options, as `make_reward` reads it."""
        options = (
            f"{key}={str(getattr(self, key)).lower()}" for key in sorted(self.model_fields_set)
        )
        return f"{self.name}:{','.join(options)}" if self.model_fields_set else self.name
