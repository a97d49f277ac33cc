"""Get one valid reply from a chat server, or say why there is none."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Literal, TypeVar

from rubricate.errors import Blame, JudgeFailure
from rubricate.judges.server.capabilities import spelled_out, with_note, without_schema
from rubricate.judges.server.customizing import sets_thinking
from rubricate.judges.server.replies import (
    BadReply,
    Completion,
    Refused,
    is_json,
    read_completion,
)
from rubricate.judges.server.sender import Request, Sender
from rubricate.judges.server.shortening import Shortening
from rubricate.judges.server.statuses import Overflow
from rubricate.judges.server.traffic import SharedPrefixes

T = TypeVar("T")
Constraint = Literal["schema", "grammar", "none"]

ASKS = 4
"""How often one question is put to a server that gives bad replies."""
_TOKENS_TO_THINK = 2048
_MOST_TOKENS = 16_384
_WHITESPACE_LOOP = 32


class Client:
    def __init__(self, sender: Sender) -> None:
        self.sender = sender
        self._groups = SharedPrefixes()
        self._shortening = Shortening(sender)
        self._thinks, self._schema_has_worked = sets_thinking(sender.extra_body), False
        self._constraint: Constraint = "schema"

    async def ask(
        self,
        body: dict[str, Any],
        prefix: tuple[int, int],
        read: Callable[[Completion], T],
        *,
        urgent: bool = False,
    ) -> T:
        """What `read` makes of the first reply that it accepts."""
        prompt, shared = prefix
        body["prompt_cache_key"] = f"{prompt:08x}"
        group, leads = self._groups.join(shared)
        try:
            if not leads:
                await group.warm.wait()
            # llama.cpp keeps a prefix in one slot, and a request in another slot reads it again.
            async with group.turn if self.sender.negotiation.is_llama_cpp else nullcontext():
                request = Request(body, prompt, group.warm.set, urgent=urgent or not leads)
                return await self._ask(request, read)
        finally:
            group.warm.set()

    async def _ask(self, request: Request, read: Callable[[Completion], T]) -> T:
        first, schema = request.body, request.body.get("schema")
        max_tokens = first["max_tokens"] + self._thinks * _TOKENS_TO_THINK
        constraint, note, refusals, problem = self._constraint, "", 0, ""
        for attempt in range(ASKS):
            self.sender.usage.retries += bool(attempt)
            request.body = _reworded(first, constraint, note) | {"max_tokens": max_tokens}
            reply = None
            try:
                reply = await self._complete(request)
                if reply.cut_off and schema and not is_json(reply.answer):
                    raise BadReply  # JSON inside unfinished text is a draft, and not the answer.
                result = read(reply)
            except Overflow:
                if not note:
                    raise
                note = ""  # It may be only our note that did not fit.
            except Refused as error:
                problem, refusals = str(error), refusals + 1
            except BadReply as error:
                if reply and reply.cut_off and _loops(reply) and schema:
                    problem, constraint = "the reply is endless whitespace", "grammar"
                elif reply and reply.cut_off:
                    if "max_tokens" not in request.body:
                        raise Overflow("no room is left for the reply") from None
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
        blame: Blame = "response" if refusals > ASKS / 2 else "judge"
        raise JudgeFailure(f"no usable reply in {ASKS} tries: {problem}", blame)

    async def _complete(self, request: Request) -> Completion:
        try:
            reply = await self.sender.send(request)
        except Overflow:
            # Servers count `max_tokens` against the context. Without it they allow what is left.
            request.body = {k: v for k, v in request.body.items() if k != "max_tokens"}
            request.urgent = True
            self.sender.usage.retries += 1
            reply = await self.sender.send(request)
        completion = read_completion(reply)
        await self._shortening.check(request, reply)
        return completion


def _reworded(body: dict[str, Any], constraint: Constraint, note: str) -> dict[str, Any]:
    if body.get("schema") and constraint != "schema":
        body = without_schema(body, compact=constraint == "grammar")
    if note and body.get("schema"):
        note += f" {spelled_out(body['schema'])}"
    return body | {"messages": with_note(body["messages"], note)} if note else body


def _loops(reply: Completion) -> bool:
    return len(reply.text) - len(reply.text.rstrip()) >= _WHITESPACE_LOOP
