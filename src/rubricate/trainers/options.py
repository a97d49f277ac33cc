"""The settings that every adapter takes."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError

from rubricate.errors import InputError, first_problem
from rubricate.rewards.online_criteria import Control


class Options(BaseModel):
    """docs/training.md describes each one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    max_failures: float = Field(default=0.2, ge=0, le=1)
    """Training stops when more than this share of recent rollouts is unscored."""
    truncated: Literal["lowest", "score"] = "lowest"
    """What a completion gets that was truncated at the token limit."""
    drop_criteria: float = Field(default=0.0, ge=0, lt=1)
    drop_dimensions: float = Field(default=0.0, ge=0, lt=1)
    seed: int = 0
    beta_schedule: dict[int, PositiveFloat] = {}
    """The reward's beta at some steps. It moves in a straight line between them."""
    scaffold: bool | Annotated[float, Field(gt=0, lt=1)] = False
    """Show some rollouts part of the rubric, until a fifth of training, or this share, is done."""
    online_criteria: Control | None = None
    """The reward's option of that name."""
    token_credit: bool = False
    """Give each token an advantage of its own, from `guarded`'s unit labels."""
    held_out_every: int = Field(default=0, ge=0)
    """Judge the rows' `held_out` criteria every so many steps."""
    held_out_samples: int = Field(default=64, ge=1)
    rollouts: Path | None = None
    """A folder for every rollout with its evidence."""

    def refuse_steps(self, why: str) -> None:
        """Refuse the options that need the training step, for a caller that does not know it."""
        names = ("drop_criteria", "drop_dimensions", "beta_schedule", "held_out_every", "rollouts")
        if used := [name for name in (*names, "scaffold") if getattr(self, name)]:
            raise InputError(f"`{used[0]}` needs the step, {why}")

    @classmethod
    def read(cls, given: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InputError(
                f"{first_problem(error)}. The training options are {', '.join(cls.model_fields)}"
            ) from None
