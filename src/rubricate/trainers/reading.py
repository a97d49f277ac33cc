"""Turn what a trainer hands over into a rollout: from token ids where it has them, else from text.

With token ids, all that the policy wrote is graded, except reasoning that its chat template marks.
With text alone, a rollout fails wherever a guess could be gamed.
"""

import json
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress, groupby, pairwise
from typing import NamedTuple

from jinja2 import TemplateError

from rubricate.errors import logger
from rubricate.io import Row, parse_rollout, parse_turns
from rubricate.text.chat_template import HELLO, ChatTemplate, reasoning_after
from rubricate.text.reasoning import (
    CHANNELS,
    FRAMING,
    REASONING,
    Reasoning,
    cut_reasoning,
    normalized,
    opening_mark,
    split_reasoning,
    unknown_mark,
)
from rubricate.types import Message, Rollout, TokenSpan, spans_of

MAY_THINK = (
    "the response opens with reasoning, and nothing says whether this policy thinks: set "
    "`reasoning` to tags if it does, and to none if it does not"
)
SEVERAL_TURNS = (
    "the response runs over several turns, and in plain text a tool's words cannot be told from "
    "the policy's: send it as messages to /score, or under verl use RewardManager"
)
NO_TURNS = (
    "the policy's turns cannot be told from the tools' by the chat template. An agent loop of your "
    "own can pass its mask: see Agents in docs/training.md"
)

_NEXT_TURN = re.compile(
    r"</tool_response>|<tool_response\|>|\[/TOOL_RESULTS\]|<\|observation\|>\s*\S"
    r"|<\|(?:im_end|eot_id|eot|call)\|>\s*<\|(?:im_start|start_header_id|start)\|>"
    r"|<start_of_turn>|<｜Assistant｜>|<｜tool▁outputs▁end｜>"
)
_RESULT = "rubricateresult"
_CALL = {"id": "call00001", "type": "function", "function": {"name": "f", "arguments": {}}}
_WITH_TOOL: list[Row] = [
    HELLO,
    {"role": "assistant", "content": "", "tool_calls": [_CALL]},
    {"role": "tool", "name": "f", "tool_call_id": _CALL["id"], "content": _RESULT},
]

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
_SPELLED_CALL = re.compile(
    "|".join(f"{o}(?:(?!{o}).)*?{c}" for o, c in _DELIMITERS.items()), re.DOTALL
)
_SYNTAX = re.compile(
    r"tool|calls?|start|begin|sep|end|eot|id|functions?|name|arg(uments)?|param(eters?)?|key|value"
    r"|cdata|dsml|invoke|string|to|channel|commentary|constrain|json|message|true|false|none|null"
)
_WORD = re.compile(r"[^\s\x00-/:-@\[-`{-~｜▁]+")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[bfnrt])?")
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")


def from_messages(turns: Sequence[Message], reasoning: Reasoning | None) -> Rollout:
    """The rollout of these turns. It fails if there is any doubt about where its reasoning ends."""
    if not reasoning and any(opening_mark(t.content) for t in turns if t.role == "assistant"):
        return replace(cut_reasoning(turns, "none"), failure=MAY_THINK)
    try:
        return cut_reasoning(turns, reasoning)
    except ValueError as doubt:
        return replace(cut_reasoning(turns, "none"), failure=str(doubt))


def from_decoded(text: str, reasoning: Reasoning | None) -> Rollout:
    """The rollout of a completion that the trainer decoded, which must be a single turn."""
    if _NEXT_TURN.search(text):
        return replace(parse_rollout(text, "none"), failure=SEVERAL_TURNS)
    return from_messages(parse_turns(text), reasoning)


class TokenTurn(NamedTuple):
    """One of the policy's turns, as a range of the completion's tokens."""

    tokens: range
    calls: Sequence[Message] = ()
    """The calls that the trainer's parser found in the turn."""
    told: Sequence[Message] | None = None
    """What the policy was told next. By default it is the tokens up to its next turn."""


class _Piece(NamedTuple):
    """A span of a turn's text, and the rollout's turns that it became."""

    start: int
    end: int
    turns: range


class TokenReader:
    """Finds the turns in a completion's tokens, as TRL and verl keep their masks from a reward."""

    def __init__(
        self, template: ChatTemplate, stated: Reasoning | None, ends: Collection[int] = ()
    ) -> None:
        """`ends` are the tokens that stop the policy, beside those that its files name."""
        self.template, self._stated, self._warned = template, stated, False
        self.ends = {*ends, template.tokenizer.eos_token_id}
        if template.tokenizer.name_or_path:
            from transformers import GenerationConfig

            with suppress(OSError):
                own = GenerationConfig.from_pretrained(template.tokenizer.name_or_path).eos_token_id
                self.ends.update(own if isinstance(own, list) else [own])

    def split(self, ids: list[int], count: int, mask: Sequence[int] | None = None) -> list[range]:
        """The policy's turns. If `count` is above 0 and they do not number that, there are none.

        A policy cannot write past an end token, so what follows one is a tool's, up to where the
        template opens the next turn.
        """
        if mask is not None:
            runs = (list(run) for own, run in groupby(range(len(ids)), mask.__getitem__) if own)
            return [range(run[0], run[-1] + 1) for run in runs]
        if count == 1 or not ids:
            return [range(len(ids))]
        turns, start = list[range](), 0
        while start < len(ids):
            end = self._end_of_turn(ids, start)
            # Gemma 4 opens each of several results with the token that it stops on.
            if not turns or end > start + 1 or end == len(ids):
                turns.append(range(start, end))
            start = end if end == len(ids) else self._next_turn(ids, end)
            if not start:
                return []
        if 0 < count < len(turns):  # A result held the template's markers, but only calls get one.
            texts = (self.template.decode(ids[turn.start : turn.stop]) for turn in turns)
            turns = [*compress(turns[:-1], map(_SPELLED_CALL.search, texts)), turns[-1]]
        # With only an opening between two turns, the tool's words came before the end token.
        openings = {self.template.decode(opening).strip() for opening in self._openings}
        between = (self.template.decode(ids[a.stop : b.start]).strip() for a, b in pairwise(turns))
        return turns if count in (0, len(turns)) and openings.isdisjoint(between) else []

    def split_around(self, ids: list[int], results: Sequence[list[int]]) -> list[range]:
        """The policy's turns, where the trainer says which tokens it put between them."""
        turns, start = [], 0
        for told in results:
            end = self._end_of_turn(ids, start)
            if ids[end : end + len(told)] != told:
                return []
            turns.append(range(start, end))
            start = end + len(told)
        return [*turns, range(start, len(ids))] if start < len(ids) else turns

    def _end_of_turn(self, ids: list[int], start: int) -> int:
        return next((i + 1 for i in range(start, len(ids)) if ids[i] in self.ends), len(ids))

    def read(
        self, ids: list[int], turns: Sequence[TokenTurn], prompt: str, *, is_chat: bool = True
    ) -> Rollout:
        """`prompt` is the text that the policy continued, or the end of that text."""
        if not turns:
            return replace(Rollout.of(self.template.decode(ids)), failure=NO_TURNS)
        messages, pieces, failure = list[Message](), dict[range, list[_Piece]](), None
        reasoning = self._stated or self.template.reasoning_after(prompt, is_chat=is_chat)
        dropped = self.template.control_tokens(ids, self.ends)
        for turn, end in zip(turns, [t.tokens.start for t in turns[1:]] + [len(ids)], strict=True):
            text = self.template.decode(ids[turn.tokens.start : turn.tokens.stop])
            if reasoning is None and opening_mark(text, self.template.marks):
                failure = MAY_THINK
            # The text is split here, since each token's place in the response is needed later.
            thought, start = split_reasoning(text, reasoning or "none", self.template.marks)
            if not (start or failure or self._stated == "none"):
                self._warn_if_marked(text)
            messages.append(Message(REASONING, _printed(thought, dropped)))
            own = pieces[turn.tokens] = []
            for first, last, calls in self._spans(text, start, turn.calls):
                said = _trimmed(_printed(text[first:last], dropped))
                made = calls or ([Message("assistant", said)] if said.strip() else [])
                index = len(messages) - len(pieces)  # Each turn's reasoning will be set aside.
                own.append(_Piece(first, last, range(index, index + len(made))))
                messages += made
            told = self.template.decode(ids[turn.tokens.stop : end])
            if turn.told is not None:
                messages += turn.told
            elif told:
                messages.append(Message("tool", self._result(told, dropped)))
            if end < len(ids) and self._stated != "none":
                opening = told or self._around_result[1]
                reasoning = reasoning_after(opening, self.template.marks) or (
                    "tags" if self._stated else self.template.reasoning_after("", is_chat=is_chat)
                )
        rollout, locate = cut_reasoning(messages, "none"), partial(self._locate, ids, pieces)
        return replace(rollout, tokens=sum(map(len, pieces)), failure=failure, locate_tokens=locate)

    def _spans(
        self, text: str, start: int, calls: Sequence[Message]
    ) -> Iterator[tuple[int, int, list[Message]]]:
        framed = self.template.marks.keys() & CHANNELS.keys()
        for first, last, made in _with_calls(text, start, calls):
            for frame in FRAMING.finditer(text, first, last) if framed and not made else ():
                yield first, frame.start(), []
                first = frame.end()
            yield first, last, made

    def _warn_if_marked(self, text: str) -> None:
        if not self._warned and (mark := opening_mark(text) or unknown_mark(text)):
            self._warned = True
            logger.warning(
                f"A completion opens with `{mark}`, which the chat template does not mark as "
                "reasoning, so it is graded. If this policy thinks in <think> blocks, set "
                "`reasoning` to tags."
            )

    def _next_turn(self, ids: list[int], start: int) -> int:
        """Where the policy's next turn starts, or 0 if that cannot be told.

        The first opening counts, so that a policy hides nothing by writing another.
        """
        for i in range(start, len(ids)):
            for opening in self._openings:
                if ids[i] == opening[0] and ids[i : i + len(opening)] == opening:
                    return i + len(opening)
        return 0

    @cached_property
    def _openings(self) -> list[list[int]]:
        """The tokens after which the policy writes: after a tool's turn, and after a user's."""
        found = []
        for chat in (_WITH_TOOL, [HELLO]):
            with suppress(TemplateError, TypeError):  # Not every template takes tools.
                before = self.template.render(chat, to_answer=False)
                text = self.template.render(chat).removeprefix(before) or self._around_result[1]
                if opening := text.lstrip():
                    found.append(self.template.tokenizer.encode(opening, add_special_tokens=False))
        return found

    @cached_property
    def _around_result(self) -> tuple[str, str]:
        with suppress(TemplateError, TypeError):
            before, _, after = self.template.render(_WITH_TOOL).partition(_RESULT)
            return before, after
        return "", ""

    def _result(self, told: str, dropped: re.Pattern[str]) -> str:
        before, after = self._around_result
        heading = max(n for n in range(min(len(told), 200) + 1) if before.endswith(told[:n]))
        return _printed(told[heading:].removesuffix(after), dropped).strip()

    def _locate(
        self, ids: list[int], pieces: dict[range, list[_Piece]], rollout: Rollout
    ) -> list[TokenSpan]:
        """`pieces` has those of each turn, under the turn's tokens."""
        spans, placed = list[TokenSpan](["context"] * len(ids)), list(spans_of(rollout.turns))
        position, dropped = 0, self.template.control_tokens(ids, self.ends)
        for tokens, own in pieces.items():
            text = self.template.decode(ids[tokens.start : tokens.stop])
            places = {
                piece: _places_in(turn.content, text[piece.start : piece.end], dropped)
                for piece in own
                if piece.turns and (turn := rollout.turns[piece.turns[0]]).role == "assistant"
            }
            for index, span in zip(tokens, self._offsets(ids, tokens), strict=True):
                first, last = span
                piece = next((p for p in own if p.turns and first < p.end and last > p.start), None)
                if piece is None:
                    spans[index] = "reasoning" if first < own[0].start else (position, position)
                    continue
                _, start, _ = placed[piece.turns[0]]
                position = placed[piece.turns[-1]][2]
                if piece in places:
                    start, position = (start + places[piece](at - piece.start) for at in span)
                spans[index] = start, position
        return spans

    def _offsets(self, ids: list[int], tokens: range) -> Iterator[tuple[int, int]]:
        """Each token's span in its turn's text. The bytes of one character share it."""
        from tokenizers.decoders import DecodeStream

        stream, start, waiting = DecodeStream(skip_special_tokens=False), 0, 0
        for index in tokens:
            waiting += 1
            if text := stream.step(self.template.tokenizer.backend_tokenizer, ids[index]):
                yield from [(start, start + len(text))] * waiting
                start, waiting = start + len(text), 0
        yield from [(start, start + 1)] * waiting


def _with_calls(
    text: str, start: int, calls: Sequence[Message]
) -> Iterator[tuple[int, int, list[Message]]]:
    """Consecutive spans of the text from `start`, each with its calls, or with none if it is text.

    A parser drops what it does not expect, so a span with any word that its calls lack stays text,
    and the calls follow it.
    """
    waiting = deque(calls)
    for found in _SPELLED_CALL.finditer(text, start) if calls else ():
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
    """The words of a call, which are the same however it spells its numbers and its escapes."""
    text = _ESCAPE.sub(lambda escape: chr(int(escape[1] or "20", 16)), text)
    # JSON spells an emoji as two escapes. Half of one becomes "?", as it does in a parsed call.
    joined = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    text = joined.encode(errors="replace").decode()
    text = _NUMBER.sub(lambda number: json.dumps(float(number[0])), text)
    return Counter(word for word in _WORD.findall(text.lower()) if not _SYNTAX.fullmatch(word))


def _printed(text: str, dropped: re.Pattern[str]) -> str:
    """The text as a reader would see it, without its control tokens."""
    return normalized(dropped.sub("", text))


def _trimmed(text: str) -> str:
    """Strip the line breaks that a template puts around a block. More are the policy's choice."""
    return text.strip() if len(text) - len(text.strip()) <= 4 else text


def _places_in(content: str, raw: str, dropped: re.Pattern[str]) -> Callable[[int], int]:
    """A function from a place in the raw text to its place in the content that was made of it."""
    verbatim = content in raw
    lead = (raw if verbatim else _printed(raw, dropped)).find(content)

    def place(at: int) -> int:
        at = at if verbatim else len(_printed(raw[: max(at, 0)], dropped))
        return min(max(at - lead, 0), len(content))

    return place
