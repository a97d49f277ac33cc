"""A training run as a YAML file, with the tools and the chat template that it names."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from jinja2 import TemplateError
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from rubricate.errors import InputError, first_problem, needs_extra
from rubricate.io.files import read_text
from rubricate.text.chat_template import HELLO
from rubricate.trainers.options import Options

Settings = dict[str, Any]

_MASK = "\U000f0000"
"""Keeps OmegaConf from reading a user's `${…}` as an interpolation, or `???` as a missing value."""
_ADVICE = (
    "Set `chat_template` to one of TRL's that has the policy's own special tokens, such as "
    "qwen2_5 for <|im_start|> and <|im_end|>"
)


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    policy: str
    data: Path
    eval_data: Path | None = None
    output: Path
    tools: Path | None = None
    """A Python file, whose public functions the policy may call."""
    reward_funcs: Path | None = None
    """A Python file, whose public functions are further reward functions of TRL's."""
    chat_template: str | None = None
    """It replaces the policy's own. It is a .jinja file, or the name of one of TRL's."""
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
        if self.sft is not None:
            if self.grpo is not None:
                raise ValueError("a recipe has `grpo` or `sft`, not both")
            if self.tools or self.reward_funcs:
                raise ValueError("`tools` and `reward_funcs` run only under `grpo`: leave them out")
        if "output_dir" in (self.grpo or self.sft or {}):
            raise ValueError("`output_dir` is set by the recipe's `output`")
        return self

    def training_options(self) -> Options:
        given = dict(self.options)
        if isinstance(given.get("rollouts"), bool):
            given["rollouts"] = self.output / "rollouts" if given["rollouts"] else None
        return Options.read(given)

    def configs(self) -> tuple[Any, Any]:
        """TRL's config object, and PEFT's or None."""
        with needs_extra("train", "rubricate train"):
            import peft
            import trl

        def build(section: str, kind: Any, **defaults: Any) -> Any:
            try:
                return kind(**defaults | (getattr(self, section) or {}))
            except (TypeError, ValueError) as error:
                raise InputError(f"the recipe's `{section}`: {error}") from None

        method = "grpo" if self.sft is None else "sft"
        config = build(method, getattr(trl, f"{method.upper()}Config"), output_dir=str(self.output))
        if self.lora is None:
            return config, None
        return config, build("lora", peft.LoraConfig, task_type="CAUSAL_LM")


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
        text = _masked(read_text(path))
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
    except yaml.YAMLError as error:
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


def read_chat_template(name: str | None) -> str | None:
    """Read the template from a file, or find it by name among those that come with TRL."""
    if name is None:
        return None
    folder = files("trl") / "chat_templates"
    file = Path(name) if name.endswith(".jinja") else folder / f"{name}.jinja"
    try:
        return file.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"cannot read the chat template {name!r}: {getattr(error, 'strerror', error)}. Give a "
            f".jinja file, or the name of one in {folder}, such as qwen2_5"
        ) from None


def load_tokenizer(recipe: Recipe, template: str | None) -> Any:
    """The policy's tokenizer, with this chat template, and able to carry the recipe's tools."""
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(recipe.policy, padding_side="left")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the policy {recipe.policy!r}: {error}") from None
    if template is not None:
        _set_chat_template(tokenizer, template)
    if recipe.tools:
        _prepare_for_calls(tokenizer, own_template=template is None)
    return tokenizer


def _set_chat_template(tokenizer: Any, template: str) -> None:
    tokenizer.chat_template, answer = template, "rubricateanswer"
    try:
        chat = [HELLO, {"role": "assistant", "content": answer}]
        ending = tokenizer.apply_chat_template(chat, tokenize=False).partition(answer)[2]
    except TemplateError as error:
        raise InputError(f"the recipe's `chat_template`: {error}") from None
    if not any(token in ending for token in tokenizer.get_added_vocab()):
        raise InputError(
            f"the recipe's `chat_template` ends a turn with {ending.strip()!r}, which is no "
            f"special token of this policy, so its turns would not end. {_ADVICE}"
        )


def _prepare_for_calls(tokenizer: Any, *, own_template: bool) -> None:
    """The template must show calls and their results, and TRL must know how to parse a call."""
    from trl.chat_template_utils import add_response_schema, supports_tool_calling

    whose = "the policy's chat template" if own_template else "the recipe's `chat_template`"
    if not supports_tool_calling(tokenizer):
        raise InputError(f"{whose} has no tool calls, which `tools` needs. {_ADVICE}")
    has_parser = any(getattr(tokenizer, f"response_{n}", None) for n in ("template", "schema"))
    if has_parser and own_template:
        return
    try:
        add_response_schema(tokenizer)
    except ValueError:
        if not has_parser:  # Else the template is taken for a variant of the policy's own.
            raise InputError(f"TRL cannot parse the tool calls of {whose}. {_ADVICE}") from None
