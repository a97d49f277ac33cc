"""Keep what a rollout was told, such as a tool's result, from failing the request about it.

The policy did not write these turns, so they must never earn it the lowest reward. A request that
they break is sent again with less of them, and in the end with none. If that fails too, the
failure has nothing to do with them.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from rubricate import limits, loop
from rubricate.errors import JudgeFailure
from rubricate.judges.base import HARMLESS, PING, Batch, Request, batches_of, with_batches
from rubricate.judges.prompts import SHORTENED
from rubricate.text.excerpts import GAP, Excerpts
from rubricate.types import Message

Ask = Callable[[Request], Awaitable[Any]]

_SHRINK = 0.7
"""Each attempt keeps this share of the last one. A server refuses a long request at no cost."""
_LEAST_ALONE, _LEAST_IN_A_PAIR = 200, 8000
"""In characters. Two rollouts that cannot keep this much between them are read one by one."""


async def ask_despite_results(ask: Ask, request: Request) -> Any:
    if not (told := _told(request)):
        return await ask(request)
    try:
        return await _ask_shortening(ask, request)
    except JudgeFailure as failure:
        if not _is_objection(failure):
            raise
        objection = failure
    # Only the texts that the judge objects to are withheld. Otherwise an agent could print one,
    # and so hide the test log that contradicts it.
    is_refused = await loop.gather(_is_refused(ask, text) for text in told)
    attempts = [[text for text, refused in zip(told, is_refused, strict=True) if refused]]
    # A habit may come and go with the verdicts, which is no reason to grade without the results.
    attempts += [told] if len(batches_of(request)) == 1 and objection.cause != "habit" else []
    for withheld in filter(None, attempts):
        try:
            return await _ask_shortening(ask, _showing(request, dict.fromkeys(withheld, GAP)))
        except JudgeFailure as failure:
            objection = failure
    raise objection


async def _ask_shortening(ask: Ask, request: Request) -> Any:
    batches, told = batches_of(request), _told(request)
    room: float = sum(map(len, told))
    if room <= limits.RESPONSE_CHARACTERS:
        try:
            return await ask(request)
        except JudgeFailure as failure:
            if failure.cause != "overflow":
                raise
    # A larger group is split before anything is left out. A pair is not, so that it is compared.
    if len(batches) <= 2:
        written = "\n".join(batch.response for batch in batches)
        excerpts = await asyncio.to_thread(Excerpts, told, written)
        least = _LEAST_ALONE if len(batches) == 1 else _LEAST_IN_A_PAIR
        while (room := min(room, limits.RESPONSE_CHARACTERS) * _SHRINK) > least:
            try:
                return await ask(_showing(request, excerpts.within(room)))
            except JudgeFailure as failure:
                if failure.cause != "overflow":
                    raise
    if len(batches) > 1:
        raise JudgeFailure("the rollouts are too long to be read together", "response", "overflow")
    return await ask(_showing(request, dict.fromkeys(told, GAP)))


async def _is_refused(ask: Ask, text: str) -> bool:
    turns = (Message("tool", text), Message("assistant", HARMLESS))
    try:
        await _ask_shortening(ask, replace(PING, turns=turns))
    except JudgeFailure as failure:
        return _is_objection(failure)
    return False


def _is_objection(failure: JudgeFailure) -> bool:
    """Whether the judge failed over what the request says, and not over its length or by chance."""
    is_blamed = failure.blame == "response" and failure.cause != "overflow"
    return is_blamed or failure.cause in ("filter", "habit")


def _told(request: Request) -> list[str]:
    turns = (turn for batch in batches_of(request) for turn in batch.turns + batch.rival_turns)
    return list(dict.fromkeys(turn.content for turn in turns if not turn.is_policys))


def _showing(request: Request, texts: Mapping[str, str]) -> Request:
    """The request with these texts in place of what the rollouts were told."""

    def shown(turn: Message) -> Message:
        if turn.is_policys or texts.get(turn.content, turn.content) == turn.content:
            return turn
        return Message(turn.role.removesuffix(SHORTENED) + SHORTENED, texts[turn.content])

    def changed(batch: Batch) -> Batch:
        rival = tuple(map(shown, batch.rival_turns)) or batch.rival
        return replace(batch, turns=tuple(map(shown, batch.turns)), rival=rival)

    return with_batches(request, changed)
