"""Turn each trainer's request into samples. A client's text and patterns are not trusted."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from threading import Lock
from time import thread_time
from typing import Any, TypeVar
from unicodedata import normalize

import regex
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from rubricate import limits
from rubricate.errors import InputError, JudgeFailure, first_problem, input_at, logger
from rubricate.io import parse_row, pick, to_sample
from rubricate.io.episodes import AmbiguousTurns, Turns, with_turns
from rubricate.io.nested import decoded
from rubricate.io.rows import NO_RESPONSE, PROMPT, RESPONSE
from rubricate.text.chat_template import reasoning_after
from rubricate.text.patterns import compile_pattern, find_spans
from rubricate.text.reasoning import FRAMING, Reasoning, normalized
from rubricate.trainers import credit
from rubricate.trainers.export import with_label
from rubricate.trainers.monitor import TRUNCATED_IN_A_ROW
from rubricate.trainers.reading import from_decoded, from_messages
from rubricate.types import Rollout, Sample, Score, Task

ROWS = 8192
PATTERN_SECONDS = 0.25
"""All of one row's patterns together get this much CPU time to compile, and again to match."""
TOO_SLOW = "the row's patterns ran out of time on this response: remove their nested repeats"
NO_END = (
    "no response has ended with a known end token, so finished ones cannot be told from truncated "
    "ones. Name the policy's with --end-token, and have the trainer keep special tokens. To grade "
    'every response as it stands, pass --end-token ""'
)
HALF_AN_EMOJI = "the response holds half of a surrogate pair, such as half an emoji"

_HALF = "\ufdd0"
"""Stands in for half of a surrogate pair. Unicode reserves it for such private use."""
_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
_LETTER = regex.compile(r"(?s)(?:\r+\n?|.)[\p{M}\u1161-\u11ff]*")
"""A character with all that normalising can merge into it."""
_CONTROL = r"<[|｜][^\s<>]{1,30}[|｜]?>|</s>|<eos>|<end_of_turn>|<turn\|>|</assistant>"
_USUAL_END = re.compile(rf"(?:{_CONTROL})\Z")
_TEMPLATED = re.compile(rf"{_CONTROL}|\[/INST\]")
_PROMPT_END, _TRIES = 12, 64

B = TypeVar("B", bound=BaseModel)


class _Ours(BaseModel):
    rows: list[dict[str, Any]] = Field(min_length=1, max_length=ROWS)
    reasoning: Reasoning | None = None
    turns: Turns | None = None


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
        self._truncated, self._has_seen_an_end, self._has_warned = 0, False, False
        self._lock = Lock()

    def ours(self, body: bytes) -> tuple[list[Sample], list[Any]]:
        """The samples, and each one's `response` as it was sent."""
        request, samples = _parsed(_Ours, body), []
        reasoning = request.reasoning or self._reasoning
        for number, row in enumerate(request.rows, 1):
            sample = _sample(with_turns(row, request.turns), number, reasoning)
            with input_at(sample.task.where):
                said = _Generated.model_validate(row)
            truncated = sample.rollout.truncated or bool(said.truncated)
            rollout = replace(sample.rollout, truncated=truncated, tokens=said.tokens)
            samples.append(_screened(sample, rollout))
        return samples, [pick(row, RESPONSE) for row in request.rows]

    def openrlhf(self, body: bytes) -> list[Sample]:
        request = _parsed(_OpenRLHF, body)
        if not len(request.query) == len(request.prompts) == len(request.labels):
            raise InputError("`query`, `prompts` and `labels` must be equally long")
        triples = zip(request.query, request.prompts, request.labels, strict=True)
        return [
            self._rendered(prompt, _response_in(query, prompt), label, number)
            for number, (query, prompt, label) in enumerate(triples, 1)
        ]

    def slime(self, body: bytes) -> list[Sample]:
        request = _parsed(_Slime, body)
        return [self._rendered(request.prompt, request.response, request.label, 1)]

    def _rendered(self, prompt: Any, response: str, label: Any, number: int) -> Sample:
        """These trainers send a prompt in its chat template, and keep special tokens."""
        response = response.rstrip()
        if self._end_tokens:
            ends = [token for token in self._end_tokens if response.endswith(token)]
        else:
            ends = _USUAL_END.findall(response)
        sample = _sample(with_label({"prompt": prompt}, label) | {"response": ""}, number)
        # A template shows by its tokens, or by what it adds after the prompt in the label.
        text, asked = prompt.rstrip() if isinstance(prompt, str) else "", sample.question.strip()
        is_wrapped = asked in text and not text.endswith(asked)
        truncated = not ends and any((self._end_tokens, is_wrapped, _TEMPLATED.search(str(prompt))))
        with self._lock:  # Requests are read in several threads.
            self._check_ends(has_end=bool(ends), truncated=truncated)
        reasoning = self._reasoning or reasoning_after(str(prompt))
        rollout = from_decoded(response.removesuffix(ends[0] if ends else ""), reasoning)
        return _screened(sample, replace(rollout, truncated=truncated))

    def _check_ends(self, *, has_end: bool, truncated: bool) -> None:
        """Until some response has had an end token, the lack of one may be the setup's fault."""
        self._has_seen_an_end |= has_end
        if self._has_seen_an_end:
            return
        if not self._has_warned:
            logger.warning(NO_END)
        self._truncated, self._has_warned = self._truncated + truncated, True
        if self._truncated >= TRUNCATED_IN_A_ROW:
            raise InputError(NO_END)


def _parsed(shape: type[B], body: bytes) -> B:
    # The parser would refuse the whole request for half of a surrogate pair in one row.
    body = _ESCAPE.sub(lambda found: _HALF.encode() if found[1] else found[0], body)
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        fields = ", ".join(shape.model_fields)
        raise InputError(f"{first_problem(error)}. Send a JSON object with {fields}") from None


def _sample(row: dict[str, Any], number: int, reasoning: Reasoning | None = None) -> Sample:
    """The row's sample. An unreadable chat fails only its own row."""
    compile_in_time(row)
    try:
        found = parse_row(row, number, reasoning=reasoning, cut=from_messages)
    except AmbiguousTurns:
        raise
    except InputError as error:
        blank = row | {"response": ""}
        try:
            found = to_sample(blank, number)
        except InputError:
            # If the row cannot be read without its prompt either, the request itself is wrong.
            found = to_sample(blank | {name: "" for name in PROMPT if row.get(name)}, number)
        return found.replace(rollout=Rollout((), failure=str(error)))
    if isinstance(found, Task):
        raise InputError(f"{found.where}: {NO_RESPONSE}")
    return found


def _screened(sample: Sample, rollout: Rollout) -> Sample:
    failure = sample.rollout.failure or rollout.failure
    if _HALF in rollout.response:
        failure = HALF_AN_EMOJI
    elif not match_in_time(sample.replace(rollout=rollout)):
        failure = TOO_SLOW
    return sample.replace(rollout=replace(rollout, failure=failure))


def _response_in(query: str, prompt: str) -> str:
    """OpenRLHF decodes a query from tokens, which may normalise it and drop its prompt's start."""
    if query.startswith(prompt):
        return query[len(prompt) :]
    query = normalize("NFC", query).lstrip("\ufffd")
    seen, asked = ("".join(text.split()) for text in (query, normalize("NFC", prompt)))
    # A whole prompt may follow a start token. Otherwise its longest end opens the query.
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


def spans_in_sent(score: Score, sent: Any) -> list[dict[str, Any]]:
    """The spans of token credit, moved from the graded response to any text that the client sent.

    That text was normalised, and its reasoning and any framing of its channels were removed.
    """
    spans, response = [span._asdict() for span in credit.spans(score)], score.response
    if not (spans and sent and isinstance(sent, str)):
        return spans
    whole = normalized(sent)
    if not whole.endswith(response):
        whole = FRAMING.sub(lambda found: " " * len(found[0]), whole)
    # Only whitespace can be new in the response, so it is found paragraph by paragraph.
    places: list[int] = []
    end = len(whole)
    for paragraph in reversed(response.split("\n\n")):
        end = whole.rfind(paragraph, 0, end)
        places += reversed(range(end, end + len(paragraph) + 2))
    places.reverse()
    after = [letter.start() for letter in _LETTER.finditer(whole)]
    before = [letter.start() for letter in _LETTER.finditer(sent)]

    def moved(offset: int) -> int:
        letter = bisect_left(after, places[offset])
        return before[letter] if letter < len(before) else len(sent)

    return [span | {"start": moved(span["start"]), "end": moved(span["end"])} for span in spans]


def compile_in_time(row: Any) -> None:
    """Reading a row compiles its patterns, with no limit on how many, so do that here first."""
    if not _in_time(_compile, list(_patterns(row, limits.NESTING))):
        raise InputError(f"a row's patterns took over {PATTERN_SECONDS} s to compile")


def _compile(pattern: str) -> None:
    with suppress(ValueError):  # The reader reports it, with its place.
        compile_pattern(pattern)


def _patterns(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str) and "pattern" in value:
        value = decoded(value)
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    for name, item in value.items() if depth and isinstance(value, Mapping) else ():
        if name in ("pattern", "fails_pattern") and isinstance(item, str):
            yield item
        elif name != "response":
            yield from _patterns(item, depth - 1)


def match_in_time(sample: Sample) -> bool:
    """Try a client's patterns here, because a slow one would hold up the judges' loop."""
    rubric = sample.rubric
    patterns = [c.pattern for c in rubric] + [d.fails_pattern for d in rubric.dimensions]
    search = partial(find_spans, text=sample.rollout.response)
    try:
        return _in_time(search, list(filter(None, patterns)))
    except JudgeFailure:
        return False


def _in_time(work: Callable[[str], object], patterns: list[str]) -> bool:
    # A garbage collection counts as this thread's time, so being slow once proves nothing.
    for _ in range(2):
        deadline = thread_time() + PATTERN_SECONDS
        for pattern in patterns:
            work(pattern)
            if thread_time() > deadline:
                break
        else:
            return True
    return False
