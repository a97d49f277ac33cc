"""What TRL's tool loop really did. `trainer` is None under AsyncGRPOTrainer, which hides itself."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

from rubricate.io import Row, parse_rollout
from rubricate.rubric import Rubric
from rubricate.trainers.ranks import picklable
from rubricate.types import Message

_ERROR = re.compile(r"""\{'error': (['"])(?:\\.|(?!\1)[^\\])*+\1\}""")
"""TRL answers a call that failed with `str({"error": message})`."""


def read_turns(
    completion: Sequence[Row], trainer: Any
) -> tuple[list[tuple[list[Message], list[Message]]], bool]:
    """Each turn's calls that ran, with their results, and whether TRL dropped the last results.

    A turn's words are read from its tokens instead, since TRL's parser loses some.
    """
    found: list[tuple[list[Message], list[Message]]] = []
    # The same word in each of the policy's turns marks where it starts.
    marked = [{**m, "content": "."} if m["role"] == "assistant" else m for m in completion]
    for turn in parse_rollout(marked, "none").turns:
        if turn.role == "assistant":
            found.append(([], []))
        elif turn.role == "call":
            found[-1][0].append(turn)
        else:
            failed = _ERROR.fullmatch(turn.content)
            found[-1][1].append(turn._replace(role="tool_error") if failed else turn)
    calls, results = found[-1]
    has_loop = bool(trainer.tools) if trainer else len(found) > 1
    if results or not (calls and has_loop):
        return found, False
    if trainer and len(found) <= trainer.max_tool_calling_iterations:
        return found, True  # The calls ran, and their results did not fit.
    return [*found[:-1], ([], [])], False  # They came too late to run, so they stay text.


def result_tokens(completion: Sequence[Row], trainer: Any) -> list[list[int]]:
    """The tokens that TRL put after each turn that it answered. AsyncGRPOTrainer puts none."""
    if not trainer:
        return [[] for message in completion[1:] if message["role"] == "assistant"]
    runs = groupby(completion, lambda message: message["role"])
    return [trainer._get_tool_suffix_ids(list(run)) for role, run in runs if role == "tool"]


def state(environment: Any, rubric: Rubric) -> Row:
    """An environment's attributes as columns: those that criteria name, and for a check all."""
    names = {criterion.column for criterion in rubric}
    if any(item.check for item in rubric.outcomes.values()):  # Copying them all can be slow.
        names.update(getattr(environment, "__dict__", ()))
    # Unlike `hasattr`, `dir` runs no property, and so hides no error in one.
    public = (name for name in dir(environment) if name in names and not name.startswith("_"))
    return picklable({name: getattr(environment, name) for name in public})


def schemas(trainer: Any, index: int) -> tuple[Row, ...]:
    """The tools of one rollout in the batch. Each environment has its own."""
    if not (trainer and trainer.tools):
        return ()
    tools = trainer._sync_tool_dicts[index] | trainer._async_tool_dicts[index]
    return tuple(map(_schema, tools.values()))


@lru_cache(maxsize=4096)
def _schema(tool: Callable[..., Any]) -> Row:
    from transformers.utils.chat_template_utils import get_json_schema

    return get_json_schema(tool)
