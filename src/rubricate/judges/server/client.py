"""Get one valid reply from a chat server, or say why there is none."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, TypeVar

from rubricate.errors import Blame, JudgeFailure
from rubricate.judges.server.capabilities import spelled_out, with_note
from rubricate.judges.server.replies import (
    BadReply,
    Completion,
    CutOff,
    Refused,
    is_json,
    read_completion,
)
from rubricate.judges.server.sender import Request, Sender
from rubricate.judges.server.shortening import PADDING, Shortening, prompt_tokens
from rubricate.judges.server.statuses import Overflow
from rubricate.judges.server.traffic import SharedPrefixes

T = TypeVar("T")

ASKS = 4
"""How often one question is put to a server that gives bad replies."""
_ROOM_TO_THINK = 2048
_MOST_ROOM = 16_384


class Client:
    def __init__(self, sender: Sender) -> None:
        self.sender = sender
        self._groups = SharedPrefixes()
        self._shortening = Shortening()
        self._thinking_room = 0

    async def ask(
        self, body: dict[str, Any], prefix: tuple[int, int], read: Callable[[Completion], T]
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
                return await self._ask(
                    Request(body, prompt, group.warm.set, urgent=not leads), read
                )
        finally:
            group.warm.set()

    async def _ask(self, request: Request, read: Callable[[Completion], T]) -> T:
        first = request.body
        room, note, refusals = first["max_tokens"] + self._thinking_room, "", 0
        problem = BadReply()
        for _ in range(ASKS):
            messages = with_note(first["messages"], note) if note else first["messages"]
            request.body = first | {"messages": messages, "max_tokens": room}
            try:
                reply = await self.sender.send(request)
                completion = read_completion(reply)
                await self._check_read_whole(request, reply)
                return _read(completion, read, request.body)
            except CutOff as error:
                if not completion.text:  # All of it went on thinking that cannot be switched off.
                    self._thinking_room = _ROOM_TO_THINK
                more = max(room * 3, room + self._thinking_room)
                problem, room = error, max(room, min(_MOST_ROOM, more))
            except Refused as error:
                problem, refusals = error, refusals + 1
            except BadReply as error:
                # At temperature 0 the same words would get the same reply.
                problem, note = error, f"Your last reply was unusable: {error}."
                if schema := first.get("schema"):
                    note += f" {spelled_out(schema)}"
            except Overflow:
                if room == first["max_tokens"] and not note:
                    raise
                # It may be only our additions that did not fit, which is not the response's fault.
                room, note = first["max_tokens"], ""
            request.urgent = True
            self.sender.usage.retries += 1
        self.sender.usage.retries -= 1
        blame: Blame = "response" if refusals > ASKS / 2 else "judge"
        raise JudgeFailure(f"no usable reply in {ASKS} tries: {problem}", blame)

    async def _check_read_whole(self, request: Request, reply: Any) -> None:
        if not self._shortening.suspect(reply, request.characters):
            return
        padded = {"messages": with_note(request.body["messages"], PADDING), "max_tokens": 16}
        try:
            again = await self.sender.send(
                replace(request, body=request.body | padded, urgent=True)
            )
        except Overflow:
            return  # A server that refuses what is too long does not cut it.
        if not prompt_tokens(again):
            raise BadReply("the server did not say how much of the prompt it read")
        if self._shortening.was_cut(reply, again):
            raise Overflow(f"the server silently cut the prompt to {prompt_tokens(reply)} tokens")


def _read(completion: Completion, read: Callable[[Completion], T], body: dict[str, Any]) -> T:
    try:
        if completion.cut_off and body.get("schema") and not is_json(completion.text):
            raise BadReply  # JSON inside unfinished text is a draft, and not the answer.
        return read(completion)
    except BadReply:
        if completion.cut_off:
            limit = body["max_tokens"]
            raise CutOff(f"the reply was cut off at the token limit ({limit})") from None
        raise
