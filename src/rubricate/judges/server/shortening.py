"""Catch a server that cuts a long prompt to fit and says nothing, as Ollama does.

A cut prompt is reported at the same token count however much is added to it. So where a count looks
suspect, the prompt is sent once more with padding: a count that does not move was a cut one.
"""

from typing import Any

from rubricate.judges.server.replies import count

PADDING = " ." * 64
_MOVED = 8


def prompt_tokens(reply: Any) -> int:
    return count(reply, "usage", "prompt_tokens")


class Shortening:
    def __init__(self) -> None:
        self._whole_up_to = 0
        self._cut_at: set[int] = set()

    def suspect(self, reply: Any, characters: int) -> bool:
        tokens = prompt_tokens(reply)
        if tokens < 256 or "timings" in reply:  # llama.cpp refuses what does not fit.
            return False
        if tokens in self._cut_at or characters > 5.5 * tokens:
            return True
        if tokens < 1000:
            return False
        at_usual_limit = -tokens % 1024 <= 4 or tokens % 1024 <= 4 or tokens % 1000 == 0
        cuts_by_default = reply.get("system_fingerprint") == "fp_ollama"
        return at_usual_limit or (cuts_by_default and tokens > self._whole_up_to)

    def was_cut(self, reply: Any, padded_reply: Any) -> bool:
        tokens = prompt_tokens(reply)
        if abs(prompt_tokens(padded_reply) - tokens) < _MOVED:
            self._cut_at.add(tokens)
            return True
        self._whole_up_to = max(self._whole_up_to, tokens)
        return False
