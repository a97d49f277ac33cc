"""Turn each trainer's request into rollouts."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from rubricate.data import Group, Message, Reasoning, Rollout, to_group
from rubricate.data.policy import answer_in, reasoning_after
from rubricate.errors import InputError, first_problem
from rubricate.trainers.export import with_label
from rubricate.trainers.service.patterns import compile_in_time, match_in_time

ROWS = 8192
TOO_SLOW = "the row's patterns ran out of time on this response: remove their nested repeats"
_USUAL_END = re.compile(r"(?:<[|｜][^\s<>]{1,30}[|｜]>|</s>|<eos>|<end_of_turn>)\Z")

B = TypeVar("B", bound=BaseModel)


class _Ours(BaseModel):
    rows: list[dict[str, Any]] = Field(min_length=1, max_length=ROWS)
    reasoning: Reasoning | None = None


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
        reasoning = request.reasoning or self._reasoning
        return [
            _rollout(row, number, reasoning, truncated=row.get("truncated") is True)
            for number, row in enumerate(request.rows, 1)
        ]

    def openrlhf(self, body: bytes) -> list[Group]:
        request = _parsed(_OpenRLHF, body)
        if not len(request.query) == len(request.prompts) == len(request.labels):
            raise InputError("`query`, `prompts` and `labels` must be equally long")
        samples = []
        triples = zip(request.query, request.prompts, request.labels, strict=True)
        for number, (query, prompt, label) in enumerate(triples, 1):
            if not query.startswith(prompt):
                raise InputError("a `query` must start with its prompt, or its response is unknown")
            samples.append(self._rendered(prompt, query[len(prompt) :], label, number))
        return samples

    def slime(self, body: bytes) -> list[Group]:
        request = _parsed(_Slime, body)
        return [self._rendered(request.prompt, request.response, request.label, 1)]

    def _rendered(self, prompt: Any, response: str, label: Any, number: int) -> Group:
        """These trainers send a prompt in its chat template, and keep special tokens."""
        response = response.rstrip()
        ended = [token for token in self._end_tokens if response.endswith(token)]
        response = response.removesuffix(ended[0]) if ended else _USUAL_END.sub("", response)
        row = with_label({"prompt": prompt}, label) | {"response": response}
        reasoning = self._reasoning or reasoning_after(str(prompt))
        return _rollout(row, number, reasoning, truncated=bool(self._end_tokens and not ended))


def _parsed(shape: type[B], body: bytes) -> B:
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        fields = ", ".join(shape.model_fields)
        raise InputError(f"{first_problem(error)}. Send a JSON object with {fields}") from None


def _rollout(row: Any, number: int, reasoning: Reasoning | None, *, truncated: bool) -> Group:
    compile_in_time(row)
    group = to_group(row, number)
    if not group.rollouts:
        raise InputError(f"{group.where}: no response: put it in a field named `response`")
    tokens = row.get("tokens")
    turns = tuple(
        Message(role, answer_in(text, reasoning) if role == "assistant" else text)
        for role, text in group.rollout.turns
    )
    failure = None if match_in_time(group.with_rollout(Rollout(turns))) else TOO_SLOW
    tokens = tokens if isinstance(tokens, int) else None
    return group.with_rollout(Rollout(turns, truncated, tokens, group.rollout.recorded, failure))
