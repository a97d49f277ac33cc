"""Put the calls that a trainer's parser found in the place of the text that spelled them."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence

from rubricate.types import Message

_DELIMITERS = {
    r"<tool_call>": r"</tool_call>",
    r"<\|tool_call>": r"<tool_call\|>",
    r"<\|tool_call_start\|>": r"<\|tool_call_end\|>",
    r"<function_calls>": r"</function_calls>",
    r"<function name=": r"</function>",
    r"<｜tool▁calls▁begin｜>": r"<｜tool▁calls▁end｜>",
    r"<｜DSML｜ ?\w*calls>": r"</｜DSML｜ ?\w*calls>",
    r"(?:<\|channel\|>commentary )?to=functions\.": r"<\|call\|>",
    r'\{"name":': r"<\|eot_id\|>",
}
_CALL = re.compile("|".join(f"{o}(?:(?!{o}).)*?{c}" for o, c in _DELIMITERS.items()), re.DOTALL)
_SYNTAX = re.compile(
    r"tool|calls?|start|begin|sep|end|eot|id|functions?|name|arg(uments)?|param(eters?)?|key|value"
    r"|cdata|dsml|invoke|string|to|channel|commentary|constrain|json|message|true|false|none|null"
)
_WORD = re.compile(r"[^\s!-/:-@\[-`{-~｜▁]+")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt\\])")


def with_calls(
    text: str, start: int, calls: Sequence[Message]
) -> Iterator[tuple[int, int, list[Message]]]:
    """Consecutive spans of the text from `start`, each with its calls, or with none if it is text.

    A parser drops what it does not expect, so a span with any word that its calls lack stays text,
    and the calls follow it.
    """
    waiting = deque(calls)
    for found in _CALL.finditer(text, start) if calls else ():
        left, spelled = _words(found[0]), []
        while waiting and (words := _words(waiting[0].content)) <= left:
            left -= words
            spelled.append(waiting.popleft())
        if spelled:
            end = found.end() if left else found.start()
            yield start, end, []
            yield end, found.end(), spelled
            start = found.end()
    yield start, len(text), []
    if waiting:
        yield len(text), len(text), list(waiting)


def _words(text: str) -> Counter[str]:
    text = _ESCAPE.sub(lambda escape: chr(int(escape[1] or "20", 16)), text)
    return Counter(word for word in _WORD.findall(text.lower()) if not _SYNTAX.fullmatch(word))
