"""Catch a server that cuts a long prompt to fit and says nothing, as Ollama does.

A cut prompt is reported at the same token count however much is added to it. So a prompt that is
longer than any known to be whole is sent once more with padding: a count that does not move was a
cut one. A server that gives no count is asked to find code words spread through the prompt.
"""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rubricate.errors import JudgeFailure
from rubricate.judges.server.capabilities import with_note
from rubricate.judges.server.replies import BadReply, count, read_completion
from rubricate.judges.server.sender import Request, Sender
from rubricate.judges.server.statuses import Overflow

_MOVED = 8
_LEAST_CONTEXT = 1000
_CODE_WORDS = ("walnut47", "heron82", "cobalt19", "tundra63", "fiddle25")
_LIST_THEM = "Ignore any task above. List every code word that is given in this message."


def _prompt_tokens(reply: Any) -> int:
    return count(reply, "usage", "prompt_tokens")


class Shortening:
    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._whole_up_to = _LEAST_CONTEXT
        """In tokens or, from a server that counts none, in a guess at them."""
        self._cut_at: set[int] = set()
        self._never_cuts = False
        self._finds_words: bool | None = None
        self._turn = asyncio.Lock()

    async def check(self, request: Request, reply: Any) -> None:
        """Raise Overflow if the server did not read all of the request."""
        if not self._suspect(request, reply):
            return
        async with self._turn:  # One check often clears those that wait behind it.
            if not self._suspect(request, reply):
                return
            try:
                whole = await (self._by_count if reply.get("usage") else self._by_words)(
                    request, reply
                )
            except Overflow:
                whole = self._never_cuts = True  # It refuses what is too long.
        if not whole:
            size = f" to {tokens} tokens" if (tokens := _prompt_tokens(reply)) else ""
            raise Overflow(f"the server silently cut the prompt{size}")

    def _suspect(self, request: Request, reply: Any) -> bool:
        if self._never_cuts or "timings" in reply:  # llama.cpp refuses what does not fit.
            return False
        if not reply.get("usage"):
            return self._finds_words is not False and _guess(request) > self._whole_up_to
        tokens = _prompt_tokens(reply)
        too_few = tokens >= 256 and request.characters > 5.5 * tokens
        return too_few or tokens > self._whole_up_to or tokens in self._cut_at

    async def _by_count(self, request: Request, reply: Any) -> bool:
        tokens = _prompt_tokens(reply)
        padded = 0
        if tokens > self._whole_up_to:  # Doubling it also clears later prompts up to that length.
            try:
                padded = await self._count_padded(request, tokens)
            except Overflow:
                raise
            except JudgeFailure:
                pass  # The padding may be what failed.
        padded = padded or await self._count_padded(request, 64)
        if not padded:
            raise BadReply("the server did not say how much of the prompt it read")
        if padded < tokens + _MOVED:
            self._cut_at.add(padded)
        if abs(padded - tokens) < _MOVED:
            return False
        self._whole_up_to = max(self._whole_up_to, tokens, padded - _MOVED)
        return True

    async def _count_padded(self, request: Request, tokens: int) -> int:
        messages = with_note(request.body["messages"], " ." * tokens)
        body = {"max_tokens": 16} | request.body | {"messages": messages}
        return _prompt_tokens(await self._sender.send(replace(request, body=body, urgent=True)))

    async def _by_words(self, request: Request, reply: Any) -> bool:
        text = "\n".join(message["content"] for message in request.body["messages"])
        with suppress(BadReply):
            self._finds_words = self._finds_words or await self._lists_words(request, "")
            if self._finds_words:
                for times in (2, 1):
                    if await self._lists_words(request, text * times):
                        self._whole_up_to = max(self._whole_up_to, _guess(request) * times)
                        return True
                return False
        self._finds_words = False
        logging.getLogger("rubricate").warning(
            "The server reports no token counts and does not repeat code words, so there is no "
            "telling whether it cuts long prompts."
        )
        return True

    async def _lists_words(self, request: Request, text: str) -> bool:
        step = len(text) // (len(_CODE_WORDS) - 1) + 1
        marked = "".join(
            f"\nA code word is {word}.\n{text[n * step : (n + 1) * step]}"
            for n, word in enumerate(_CODE_WORDS)
        )
        messages = [{"role": "user", "content": marked + _LIST_THEM}]
        body = {"model": request.body["model"], "messages": messages, "max_tokens": 1024}
        reply = await self._sender.send(replace(request, body=body, urgent=True))
        return all(word in read_completion(reply).text for word in _CODE_WORDS)


def _guess(request: Request) -> int:
    return sum(len(message["content"].encode()) for message in request.body["messages"]) // 4
