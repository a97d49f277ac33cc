"""A training run as a YAML file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from rubricate.errors import InputError, first_problem

Settings = dict[str, Any]

_MASK = "\U000f0000"
"""Keeps OmegaConf from reading a user's `${…}` as an interpolation, or `???` as a missing value."""


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    policy: str
    data: Path
    eval_data: Path | None = None
    output: Path
    tools: Path | None = None
    """A Python file, whose public functions the policy may call."""
    chat_template: str | None = None
    """In place of the policy's own: a .jinja file, or the name of one that comes with TRL."""
    scorer: Settings = {}
    """The arguments of `Scorer`."""
    options: Settings = {}
    """The options of `reward_function`. Here `rollouts: true` puts them in the output folder."""
    lora: Settings | None = None
    """The arguments of PEFT's LoraConfig."""
    grpo: Settings | None = None
    """The arguments of TRL's GRPOConfig."""
    sft: Settings | None = None
    """The arguments of TRL's SFTConfig, to imitate the reference answers instead."""

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        if self.grpo is not None and self.sft is not None:
            raise ValueError("a recipe has `grpo` or `sft`, not both")
        if self.tools and self.sft is not None:
            raise ValueError("`tools` are called only under `grpo`: leave them out of an `sft` run")
        if "output_dir" in (self.grpo or self.sft or {}):
            raise ValueError("`output_dir` is set by the recipe's `output`")
        return self


def read_recipe(path: Path, changes: Sequence[str] = ()) -> Recipe:
    """`changes` look like "grpo.max_steps=10"."""
    settings = _read(path, ())
    for change in changes:
        if "=" not in change:
            raise InputError(f"--set takes NAME=VALUE, such as grpo.max_steps=10, not {change!r}")
        with _reading(f"--set {change.partition('=')[0]}"):
            settings.merge_with(OmegaConf.from_dotlist([_masked(change)]))
    try:
        return Recipe.model_validate(_unmasked(OmegaConf.to_container(settings)))
    except ValidationError as error:
        fields = ", ".join(Recipe.model_fields)
        raise InputError(f"{path}: {first_problem(error)}. A recipe has {fields}") from None


def _read(path: Path, extended_by: tuple[Path, ...]) -> DictConfig:
    if path.resolve() in extended_by:
        raise InputError(f"{path}: the recipe extends itself")
    with _reading(str(path)):
        text = _masked(path.read_text("utf-8-sig"))
        if not isinstance(yaml.safe_load(text), dict):
            raise InputError(f"{path}: a recipe is a mapping with `policy`, `data` and `output`")
        settings = DictConfig(OmegaConf.create(text))
        if not (base := settings.pop("extends", None)):
            return settings
        merged = _read(path.parent / _unmasked(str(base)), (*extended_by, path.resolve()))
        merged.merge_with(settings)
        return merged


@contextmanager
def _reading(where: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {where}: {error.strerror}") from None
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        raise InputError(f"{where}: not valid YAML: {_unmasked(str(error))}") from None
    except (OmegaConfBaseException, TypeError) as error:
        raise InputError(f"{where}: {str(error).splitlines()[0]}") from None


def _masked(text: str) -> str:
    return text.replace("${", f"${_MASK}{{").replace("???", f"?{_MASK}??")


def _unmasked(value: Any) -> Any:
    if isinstance(value, dict):
        return {_unmasked(name): _unmasked(held) for name, held in value.items()}
    if isinstance(value, list):
        return list(map(_unmasked, value))
    return value.replace(_MASK, "") if isinstance(value, str) else value
