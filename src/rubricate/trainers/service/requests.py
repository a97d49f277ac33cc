"""Turn each trainer's request into rollouts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar
from unicodedata import normalize

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from rubricate.data import to_group
from rubricate.errors import InputError, first_problem
from rubricate.text.chat_template import reasoning_after
from rubricate.text.reasoning import Reasoning
from rubricate.trainers.export import with_label
from rubricate.trainers.reading import from_decoded, from_messages
from rubricate.trainers.service.patterns import compile_in_time, match_in_time
from rubricate.types import Group, Rollout

ROWS = 8192
TOO_SLOW = "the row's patterns ran out of time on this response: remove their nested repeats"
_CONTROL = r"<[|｜][^\s<>]{1,30}[|｜]?>|</s>|<eos>|<end_of_turn>|<turn\|>|</assistant>"
_USUAL_END = re.compile(rf"(?:{_CONTROL})\Z")
_TEMPLATED = re.compile(rf"{_CONTROL}|\[/INST\]")
_PROMPT_END, _TRIES = 12, 64

B = TypeVar("B", bound=BaseModel)


class _Ours(BaseModel):
    rows: list[dict[str, Any]] = Field(min_length=1, max_length=ROWS)
    reasoning: Reasoning | None = None


class _Generated(BaseModel):
    truncated: bool | None = None
    tokens: NonNegativeInt | None = None


class _OpenRLHF(BaseModel):
    query: list[str] = Field(min_length=1, max_length=ROWS)
    prompts: list[str]
    labels: list[Any]


class _Slime(BaseModel):
    prompt: Any
    response: str
    label: Any


class Reader:
    def __init__(self, reasoning: Reasoning | None, end_tokens: Sequence[str]) -> None:
        self._reasoning, self._end_tokens = reasoning, end_tokens

    def ours(self, body: bytes) -> list[Group]:
        request = _parsed(_Ours, body)
        return [
            _ours(row, number, request.reasoning or self._reasoning)
            for number, row in enumerate(request.rows, 1)
        ]

    def openrlhf(self, body: bytes) -> list[Group]:
        request = _parsed(_OpenRLHF, body)
        if not len(request.query) == len(request.prompts) == len(request.labels):
            raise InputError("`query`, `prompts` and `labels` must be equally long")
        triples = zip(request.query, request.prompts, request.labels, strict=True)
        return [
            self._rendered(prompt, _response_in(query, prompt), label, number)
            for number, (query, prompt, label) in enumerate(triples, 1)
        ]

    def slime(self, body: bytes) -> list[Group]:
        request = _parsed(_Slime, body)
        return [self._rendered(request.prompt, request.response, request.label, 1)]

    def _rendered(self, prompt: Any, response: str, label: Any, number: int) -> Group:
        """These trainers send a prompt in its chat template, and keep special tokens."""
        response = response.rstrip()
        ends = [token for token in self._end_tokens if response.endswith(token)]
        ends += [] if self._end_tokens else _USUAL_END.findall(response)
        # A policy with a chat template ends each finished response with a token of that kind.
        cut = not ends and bool(self._end_tokens or _TEMPLATED.search(str(prompt)))
        group = _group(with_label({"prompt": prompt}, label) | {"response": ""}, number)
        reasoning = self._reasoning or reasoning_after(str(prompt))
        rollout = from_decoded(response.removesuffix(ends[0] if ends else ""), reasoning)
        return _with(group, replace(rollout, truncated=cut))


def _parsed(shape: type[B], body: bytes) -> B:
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        fields = ", ".join(shape.model_fields)
        raise InputError(f"{first_problem(error)}. Send a JSON object with {fields}") from None


def _response_in(query: str, prompt: str) -> str:
    """OpenRLHF decodes a query from tokens, which may normalise it and cut its prompt's start."""
    if query.startswith(prompt):
        return query[len(prompt) :]
    query = normalize("NFC", query).lstrip("\ufffd")
    seen, asked = ("".join(text.split()) for text in (query, normalize("NFC", prompt)))
    # A whole prompt may follow a start token. Else the longest end of it that opens the query.
    whole, tail = seen.find(asked, 0, len(asked) + 32), asked[-_PROMPT_END:]
    end = len(asked) + max(whole, 0)
    for _ in range(_TRIES):
        if (start := seen.rfind(tail, 0, end)) < 0:
            break
        end = start + len(tail)
        if whole >= 0 or asked.endswith(seen[:end]):
            return re.sub(rf"\A(?:\s*\S){{{end}}}+", "", query)
        end -= 1
    raise InputError("a `query` must start with its prompt, or its response is unknown")


def _ours(row: dict[str, Any], number: int, reasoning: Reasoning | None) -> Group:
    group = _group(row, number)
    if not group.rollouts:
        raise InputError(f"{group.where}: no response: put it in a field named `response`")
    try:
        said = _Generated.model_validate(row)
    except ValidationError as error:
        raise InputError(f"{group.where}: {first_problem(error)}") from None
    rollout = replace(group.rollout, truncated=bool(said.truncated), tokens=said.tokens)
    return _with(group, from_messages(rollout, reasoning))


def _group(row: Any, number: int) -> Group:
    compile_in_time(row)
    return to_group(row, number)


def _with(group: Group, rollout: Rollout) -> Group:
    group = group.with_rollout(rollout)
    return group if match_in_time(group) else group.with_rollout(replace(rollout, failure=TOO_SLOW))
