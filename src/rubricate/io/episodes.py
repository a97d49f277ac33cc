"""Decide which turns of a row's `messages` are its prompt, and which are graded."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, Literal, get_args

from rubricate.errors import InputError
from rubricate.io.messages import parse_chat, refuse_unknown_roles, without_reasoning
from rubricate.io.nested import Row
from rubricate.text.reasoning import REASONING
from rubricate.types import Message

Turns = Literal["all", "last"]
GRADED_TURNS = "graded_turns"
"""The field that holds `--turns` in a row, so that a file written from the row needs no flag."""

_Chat = tuple[Message, ...]


class AmbiguousTurns(InputError):
    """Only the user can settle it, so it is never held against a rollout."""


_CHOOSE = (
    "pass `--turns all` to grade every turn by the assistant, or `--turns last` to grade only {} "
    "(`turns` in Python and in a request)"
)


def with_turns(row: Row, turns: Turns | None) -> Any:
    """The row with this choice, unless it has made its own."""
    return {**row, GRADED_TURNS: row.get(GRADED_TURNS) or turns} if turns else row


def split_chat(
    value: Any, prompt: _Chat, response: _Chat | None, turns: Any
) -> tuple[_Chat, _Chat | None]:
    """The prompt and the graded turns. `prompt` and `response` are what the row has besides."""
    if turns and turns not in get_args(Turns):
        raise AmbiguousTurns(f"`turns` and `{GRADED_TURNS}` take all or last, not {turns!r:.40}")
    said = parse_chat(value)
    chat = without_reasoning(said)
    # Under "all" a system message alone may be the prompt, as when a simulated user speaks first.
    opens_with_prompt = turns == "all" and chat[: len(prompt)] == prompt
    given = len(prompt) if opens_with_prompt else _end_of(prompt, chat)
    if response is not None and not _ends_with(chat, without_reasoning(response)):
        if turns == "all":
            said, chat = said + response, chat + without_reasoning(response)
        elif not turns and any(turn.is_policys for turn in chat[given if prompt else -1 :]):
            raise AmbiguousTurns(
                "`messages` has turns by the assistant that are neither in the prompt nor in the "
                "`response`: " + _CHOOSE.format("the `response`")
            )
        else:
            return prompt or chat, response
    first = given or next((i for i, turn in enumerate(chat) if turn.is_policys), len(chat))
    # Words that come with a tool's result are part of the agent's run, and ask nothing new.
    asks = (i for i, (a, b) in enumerate(pairwise(chat), 2) if b.role == "user" and not a.is_result)
    end = first if turns == "all" or (given and not turns) else max(first, max(asks, default=0))
    if not any(turn.is_policys for turn in chat[end:]):
        return prompt or chat, response
    refuse_unknown_roles(chat, "`messages`")
    if end != first and not turns:
        raise AmbiguousTurns(
            "the assistant's earlier turns in `messages` could be history, or part of an episode: "
            + _CHOOSE.format("what follows the user's last turn")
        )
    places = [-1, *(i for i, turn in enumerate(said) if turn.role != REASONING)]
    has_request = given or any(turn.role == "user" for turn in chat[:end])
    return chat[:end] if has_request else chat[:end] + prompt, said[places[end] + 1 :]


def _end_of(prompt: _Chat, chat: _Chat) -> int:
    """Where the prompt ends in the chat, or 0 if the chat does not open with it."""
    asked = [turn for turn in prompt if turn.role != "system"]
    places = [i for i, turn in enumerate(chat) if turn.role != "system"][: len(asked)]
    return places[-1] + 1 if asked and _words(chat[i] for i in places) == _words(asked) else 0


def _ends_with(chat: _Chat, response: _Chat) -> bool:
    return bool(response) and _words(chat[-len(response) :]) == _words(response)


def _words(chat: Iterable[Message]) -> list[tuple[str, list[str]]]:
    """Two copies of a turn often differ in their spacing."""
    return [(role, content.split()) for role, content in chat]
