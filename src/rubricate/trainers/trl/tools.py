"""A recipe's `tools`, and the `chat_template` in which the policy calls them."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from rubricate.checks.files import functions_in
from rubricate.errors import InputError
from rubricate.text.chat_template import HELLO

Tool = Callable[..., Any]

_ADVICE = (
    "Set `chat_template` to one of TRL's that has the policy's own special tokens, such as "
    "qwen2_5 for <|im_start|> and <|im_end|>"
)


def read_tools(path: Path | None) -> dict[Tool, dict[str, Any]]:
    """Each with its schema, which is all that the policy is told of it."""
    from transformers.utils import chat_template_utils as schemas

    tools = {}
    for name, tool in functions_in(path.resolve(), "tools").items() if path else ():
        try:
            tools[tool] = schemas.get_json_schema(tool)
        except Exception as error:  # It evaluates the user's type hints.
            raise InputError(
                f"{path}: `{name}` cannot be a tool: {str(error).rstrip('.!')}. A tool needs type "
                "hints, and a docstring that describes each argument under `Args:`. If it is not "
                "meant as one, start its name with `_`"
            ) from None
    return tools


def read_chat_template(name: str | None) -> str | None:
    """From a file, or by its name among those that come with TRL."""
    if name is None:
        return None
    folder = files("trl") / "chat_templates"
    try:
        return (Path(name) if name.endswith(".jinja") else folder / f"{name}.jinja").read_text(
            "utf-8-sig"
        )
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"cannot read the chat template {name!r}: {getattr(error, 'strerror', error)}. Give a "
            f".jinja file, or the name of one in {folder}, such as qwen2_5"
        ) from None


def set_chat_template(tokenizer: Any, template: str) -> None:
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


def prepare_for_calls(tokenizer: Any, *, own_template: bool) -> None:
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
