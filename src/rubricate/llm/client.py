"""Get one valid reply from a chat server, or say why there is none."""

import asyncio
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from string import Template
from typing import Any, Literal, TypeVar
from zlib import crc32

import orjson
from pydantic import BaseModel, ValidationError

from rubricate.errors import InputError, JudgeFailure, first_problem
from rubricate.io import as_chat
from rubricate.llm.budget import Budget
from rubricate.llm.capabilities import sets_thinking, spelled_out, with_note, without_schema
from rubricate.llm.chat import BadReply, Completion, Generation, Habit, Overflow, Refused, Usage
from rubricate.llm.endpoint import Endpoint
from rubricate.llm.sender import Request, Sender
from rubricate.llm.throttle import Throttle
from rubricate.llm.transport import Transport
from rubricate.loop import per_process
from rubricate.types import Message

T = TypeVar("T")
Constraint = Literal["schema", "grammar", "none"]

ASKS = 4
"""How often one question is put to a server that gives bad replies."""
_TOKENS_TO_THINK = 2048
_MOST_TOKENS = 16_384
_WHITESPACE_LOOP = 32
_WARM_PREFIXES = 4096


class ChatClient:
    """A model on a server. It pickles, and each process has its own connections and limits."""

    def __init__(
        self,
        endpoint: Endpoint,
        *,
        timeout: float = 300.0,
        concurrency: int = 256,
        requests_per_minute: float | None = None,
        tokens_per_minute: float | None = None,
        extra_body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        instructions: str | None = None,
        budget: Budget | None = None,
    ) -> None:
        self.endpoint, self.usage, self._budget = endpoint, Usage(), budget or Budget()
        self.extra_body, self.headers = _checked_body(extra_body), _checked_headers(headers)
        self.instructions = (instructions or "").strip()
        self._limits = (concurrency, timeout, requests_per_minute, tokens_per_minute)
        if not all(limit is None or limit > 0 for limit in self._limits):
            raise InputError("the timeout, the concurrency and the rates must be above zero")

    @per_process
    def session(self) -> "Session":
        transport = Transport(self.endpoint, self.headers)
        server = frozenset(self.endpoint.urls), self.endpoint.model, self._limits
        own = Throttle(*self._limits, self._budget.processes)
        throttle = self._budget.throttles.setdefault(server, own)
        return Session(Sender(transport, throttle, self._budget, self.usage, self.extra_body))

    def body(self, messages: Sequence[Message], **parameters: Any) -> dict[str, Any]:
        """A request's body. The user's instructions end the system message, which all share."""
        chat = as_chat(messages)
        if self.instructions and chat[0]["role"] == "system":
            chat[0]["content"] += f"\n{self.instructions}"
        elif self.instructions:
            chat.insert(0, {"role": "system", "content": self.instructions})
        return {"model": self.endpoint.model, "messages": chat, "temperature": 0, **parameters}

    def body_for(self, generation: Generation) -> dict[str, Any]:
        return self.body(
            generation.messages,
            temperature=generation.temperature,
            max_tokens=generation.max_tokens,
            schema=_strict_schema(generation.schema) if generation.schema else None,
        )

    async def write(self, generation: Generation) -> str:
        """Free text, or JSON that is valid under the generation's schema."""
        text = "".join(message.content for message in generation.messages)

        def read(reply: Completion) -> str:
            if generation.schema:
                try:
                    return generation.schema.model_validate(reply.own_json(text)).model_dump_json()
                except ValidationError as error:
                    raise Habit(first_problem(error)) from None
            if generation.keep_cut_off:
                return reply.text
            if reply.truncated or not reply.answer:
                raise BadReply("the reply is empty")
            return reply.answer

        return await self.session.ask(self.body_for(generation), read, text)


class Session:
    """One process's dealings with a server, and what it has learnt of the server's habits."""

    def __init__(self, sender: Sender) -> None:
        self.sender = sender
        # For each recent prefix: whether the server has it cached, and whose turn it is to use it.
        self._prefixes: dict[int, tuple[asyncio.Event, asyncio.Lock]] = {}
        self._thinks, self._schema_has_worked = sets_thinking(sender.extra_body), False
        self._constraint: Constraint = "schema"

    def afresh(self) -> "Session":
        """A session under the same limits that has learnt nothing, and whose usage is its own."""
        return Session(replace(self.sender, usage=Usage()))

    async def ask(
        self,
        body: dict[str, Any],
        read: Callable[[Completion], T],
        prompt: str,
        shared: str = "",
        *,
        urgent: bool = False,
    ) -> T:
        """What `read` makes of the first reply that it accepts.

        Requests about one `prompt` go to one replica. Of those that also have the same `shared`
        text, the first goes alone, or most servers would read the common prefix anew for each.
        """
        group = crc32(prompt.encode())
        prefix = crc32(shared.encode(), group)
        body["prompt_cache_key"] = f"{group:08x}"
        follows = prefix in self._prefixes
        warm, turn = self._prefixes.setdefault(prefix, (asyncio.Event(), asyncio.Lock()))
        if len(self._prefixes) > _WARM_PREFIXES:
            del self._prefixes[next(iter(self._prefixes))]
        try:
            if follows:
                await warm.wait()
            # llama.cpp keeps a prefix in one slot, and a request in another slot reads it again.
            async with turn if self.sender.negotiation.is_llama_cpp else nullcontext():
                return await self._ask(Request(body, group, warm.set, urgent or follows), read)
        finally:
            warm.set()

    async def _ask(self, request: Request, read: Callable[[Completion], T]) -> T:
        first, schema = request.body, request.body.get("schema")
        max_tokens = first["max_tokens"] + self._thinks * _TOKENS_TO_THINK
        constraint, note, problem = self._constraint, "", ""
        was_refused = has_answered = False
        for attempt in range(ASKS):
            self.sender.usage.retries += bool(attempt)
            request.body = _reworded(first, constraint, note) | {"max_tokens": max_tokens}
            reply = None
            try:
                reply = await self.sender.complete(request)
                if reply.truncated and schema and not reply.is_json:
                    raise BadReply  # JSON inside unfinished text is a draft, and not the answer.
                result = read(reply)
            except Overflow:
                if not note:
                    raise
                note = ""  # It may be only our note that did not fit.
            except Refused as error:
                if was_refused:
                    raise JudgeFailure(str(error), "response", "filter") from None
                problem, was_refused = str(error), True
            except BadReply as error:
                has_answered |= isinstance(error, Habit)
                if reply and reply.truncated and _loops(reply) and schema:
                    problem, constraint = "the reply is endless whitespace", "grammar"
                elif reply and reply.truncated:
                    if "max_tokens" not in request.body:
                        endpoint = self.sender.transport.endpoint
                        raise Overflow(endpoint, "no room is left for the reply") from None
                    problem = f"the reply was cut off at the token limit ({max_tokens})"
                    self._thinks |= not reply.answer
                    more = max(max_tokens * 3, max_tokens + _TOKENS_TO_THINK)
                    max_tokens = max(max_tokens, min(_MOST_TOKENS, more))
                elif reply and not reply.answer and schema and constraint != "none":
                    # Some servers take what a schema constrains for reasoning, and hold it back.
                    problem, constraint = "the reply is empty", "none"
                else:
                    # At temperature 0 the same words would get the same reply.
                    problem, note = str(error), f"Your last reply was unusable: {error}."
            else:
                self._thinks |= max_tokens > first["max_tokens"] and "</think>" in reply.text
                if schema:  # One odd row must not take the schema from all the others.
                    self._schema_has_worked |= constraint == "schema"
                    self._constraint = "schema" if self._schema_has_worked else constraint
                return result
            request.urgent = True
        message = f"no usable reply in {ASKS} tries: {problem}"
        raise JudgeFailure(message, cause="habit" if has_answered else "unreadable")


def _reworded(body: dict[str, Any], constraint: Constraint, note: str) -> dict[str, Any]:
    if body.get("schema") and constraint != "schema":
        body = without_schema(body, compact=constraint == "grammar")
    if note and body.get("schema"):
        note += f" {spelled_out(body['schema'])}"
    return body | {"messages": with_note(body["messages"], note)} if note else body


def _loops(reply: Completion) -> bool:
    return len(reply.text) - len(reply.text.rstrip()) >= _WHITESPACE_LOOP


def _strict_schema(model: type[BaseModel]) -> dict[str, Any]:
    """OpenAI's strict mode wants every field required and no others allowed."""
    schema = model.model_json_schema()
    for part in (schema, *schema.get("$defs", {}).values()):
        if "properties" in part:
            part.update(required=list(part["properties"]), additionalProperties=False)
    return schema


def _checked_body(extra_body: Mapping[str, Any] | None) -> dict[str, Any]:
    try:
        body = orjson.loads(orjson.dumps(extra_body or {}, option=orjson.OPT_SORT_KEYS))
    except TypeError:
        body = None
    if not isinstance(body, dict):
        raise InputError('the judge\'s body must be a JSON object, such as {"seed": 1}')
    if taken := {"messages", "model", "stream"} & body.keys():
        raise InputError(f"the judge's body cannot set `{taken.pop()}`")
    return body


def _checked_headers(headers: Mapping[str, str] | None) -> dict[str, str]:
    """Read each `$NAME` from the environment. No error repeats a value, which may be a secret."""
    if not isinstance(headers or {}, Mapping):
        raise InputError("the judge's headers must map names to values")
    checked = {}
    for name, value in (headers or {}).items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII):
            raise InputError("a header's name has only letters, digits and dashes")
        try:
            text = Template(str(value)).substitute(os.environ).strip()
        except (KeyError, ValueError):
            raise InputError(
                f"the header {name} names a variable that is not set. For a plain $, write $$"
            ) from None
        if not (text.isascii() and text.isprintable()):
            raise InputError(f"the header {name} has characters that no header has")
        checked[name.title()] = text
    return checked
