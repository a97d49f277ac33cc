"""A training run as a YAML file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from rubricate.errors import InputError, first_problem

Settings = dict[str, Any]


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    policy: str
    data: Path
    eval_data: Path | None = None
    output: Path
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
        if "output_dir" in (self.grpo or self.sft or {}):
            raise ValueError("`output_dir` is set by the recipe's `output`")
        return self


class _Loader(yaml.SafeLoader):
    """Reads 1e-6 as a number, as YAML 1.2 does."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def read_recipe(path: Path, changes: Sequence[str] = ()) -> Recipe:
    """`changes` look like "grpo.max_steps=10"."""
    settings = _read(path, ())
    for change in changes:
        name, equals, text = change.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, such as grpo.max_steps=10, not {change!r}")
        value = _parse(text, f"--set {name}")
        for part in reversed(name.split(".")):
            value = {part: value}
        settings = _merged(settings, value)
    try:
        return Recipe.model_validate(settings)
    except ValidationError as error:
        fields = ", ".join(Recipe.model_fields)
        raise InputError(f"{path}: {first_problem(error)}. A recipe has {fields}") from None


def _read(path: Path, extended_by: tuple[Path, ...]) -> Settings:
    if path.resolve() in extended_by:
        raise InputError(f"{path}: the recipe extends itself")
    try:
        settings = _parse(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path}: a recipe is a mapping with `policy`, `data` and `output`")
    if base := settings.pop("extends", None):
        return dict(
            _merged(_read(path.parent / str(base), (*extended_by, path.resolve())), settings)
        )
    return settings


def _parse(text: str | bytes, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{where}: not valid YAML: {error}") from None


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {name: _merged(base.get(name), value) for name, value in changes.items()}
