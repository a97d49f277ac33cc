"""Read a user's file of tools. Training and evaluation show the policy the same schemas."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from rubricate.checks.process import functions_in
from rubricate.errors import InputError, needs_extra


class Tool(NamedTuple):
    function: Callable[..., Any]
    schema: dict[str, Any]
    """All that the policy is told about the tool."""


def read_tools(path: str | PathLike[str] | None) -> dict[str, Tool]:
    """The file's public functions, by name. Without a file there are none."""
    if path is None:
        return {}
    with needs_extra("local", "a file of tools"):
        from transformers.utils.chat_template_utils import get_json_schema

    tools = {}
    for name, function in functions_in(Path(path).resolve(), "tools").items():
        try:
            tools[function.__name__] = Tool(function, get_json_schema(function))
        except Exception as error:  # It evaluates the user's type hints.
            raise InputError(
                f"{path}: `{name}` cannot be a tool: {str(error).rstrip('.!')}. A tool needs type "
                "hints, and a docstring that describes each argument under `Args:`. If it is not "
                "meant as one, start its name with `_`"
            ) from None
    return tools
