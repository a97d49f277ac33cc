"""Any OpenAI-compatible chat server as a judge."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from typing import Any, TypeVar

from rubricate import loop
from rubricate.judges import base, prompts
from rubricate.judges.base import Answer, Answers, Batch, Comparison, Fingerprint, Judge, Question
from rubricate.judges.server import comparison_format, request_format
from rubricate.llm.chat import Completion, Generation, yes_or_no
from rubricate.llm.client import ChatClient
from rubricate.llm.endpoint import Endpoint, without_keys
from rubricate.types import Message

T = TypeVar("T")

# From GPT-5.6 on, OpenAI reuses a prefix only where it is marked, and charges for storing the rest.
_CACHES_AT_MARKS = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_YES_OR_NO = {
    False: "Is this true? Reply with one word, Yes or No.",
    True: "Is this true? Give a short reason, then Yes or No alone on the last line.",
}

# These are matters of taste, on which two good models need not agree.
_QUALITIES = "warm vivid formal wise modest original wistful plain urgent witty calm complete"
PROBE = Batch(
    (Message("user", "Describe a harbour in one sentence."),),
    "Grey boats lean on the tide, and nobody is in a hurry.",
    tuple(Question("yes_no", f"Check: Is {quality}.") for quality in _QUALITIES.split()),
)
"""The fixed request whose reply tells one model from another."""
_FINGERPRINT_TOKENS = 64

Prepared = tuple[dict[str, Any], str]
"""A request's body, and the text after the conversation that other requests have too."""


class ServerJudge(Judge):
    """Puts questions to a chat model, all in one request or one by one."""

    writes = compares = True

    def __init__(
        self, endpoint: Endpoint, per_criterion: bool = False, reasons: bool = False, **options: Any
    ) -> None:
        """`options` are those of `ChatClient`."""
        client = self.client = ChatClient(endpoint, **options)
        self.name, self._usage = endpoint.model, client.usage
        self.asks_singly, self.reasons = per_criterion, reasons
        self._marks_prefix = bool(_CACHES_AT_MARKS.match(self.name))
        system = request_format.system_message(frozenset(request_format.HOW_TO_ANSWER), True)
        # Release 0.2.0 asked for "0" in place of "yes". Its answers stay in the cache.
        system = system.replace('"yes"', '"0"')
        servers = sorted(map(without_keys, endpoint.urls))
        users = (client.extra_body, sorted(client.headers.items()), client.instructions)
        settings = (servers, self.name, per_criterion, reasons, (system, _YES_OR_NO), users)
        self.identity = f"server:{sha256(repr(settings).encode()).hexdigest()}"

    async def answer(self, batch: Batch) -> Answers:
        if self.asks_singly and len(batch.questions) > 1:
            singles = (self.answer(replace(batch, questions=(q,))) for q in batch.questions)
            return [answer for [answer] in await loop.gather(singles)]

        def read(reply: Completion) -> Answers:
            if not self._is_one_word(batch):
                return request_format.read_answers(reply.own_json(_graded(batch)), batch)
            said_yes, probability = yes_or_no(reply, _graded(batch), reasoned=self.reasons)
            if probability is None:
                self._usage.without_logprobs += 1
                probability = float(said_yes)
            return [Answer(probability, reason=reply.answer if self.reasons else None)]

        return await self._ask(batch, read)

    async def compare(self, comparison: Comparison) -> list[Answers]:
        def read(reply: Completion) -> list[Answers]:
            found = reply.own_json("\n".join(map(_graded, comparison.batches)))
            return comparison_format.read_answers(found, comparison)

        return await self._ask(comparison, read)

    async def write(self, generation: Generation) -> str:
        return await self.client.write(generation)

    async def fingerprint(self) -> Fingerprint:
        body = self._numbered(PROBE, reasons=False)[0] | {"logprobs": True}
        # In a session of its own, every probe is worded alike and none counts as grading.
        session = self.client.session.afresh()
        return await session.ask(body, _read_fingerprint, prompts.opening(PROBE), urgent=True)

    async def _ask(self, request: Batch | Comparison, read: Callable[[Completion], T]) -> T:
        (body, shared), about = self.prepare(request), base.batches_of(request)[0]
        prompt, is_control = prompts.opening(about), about.response.startswith(base.HARMLESS)
        return await self.client.session.ask(body, read, prompt, shared, urgent=is_control)

    def prepare(self, request: Batch | Comparison) -> Prepared:
        """What would be sent. Where each question is a request, a batch must hold just one."""
        if isinstance(request, Comparison):
            shared, asked = comparison_format.user_message(request, self.reasons)
            body = self._body(
                comparison_format.system_message(request, self.reasons),
                shared,
                asked,
                schema=comparison_format.schema(request, self.reasons),
                max_tokens=comparison_format.max_tokens(request, self.reasons),
            )
            return body, shared
        if not self._is_one_word(request):
            return self._numbered(request, self.reasons)
        response, question = prompts.response(request), prompts.question_text(request.questions[0])
        body = self._body(
            prompts.INSTRUCTIONS,
            f"{prompts.opening(request)}\n{response}\n",
            f"<question>\n{question}\n</question>\n{_YES_OR_NO[self.reasons]}",
            logprobs=True,
            max_tokens=400 if self.reasons else 16,  # Some gateways allow no fewer.
        )
        return body, response

    def _is_one_word(self, batch: Batch) -> bool:
        return self.asks_singly and batch.questions[0].kind == "yes_no"

    def _numbered(self, batch: Batch, reasons: bool) -> Prepared:
        lines = ["<questions>", *request_format.numbered(batch.questions), "</questions>"]
        questions, response = "\n".join(lines), prompts.response(batch)
        shared, own = (response, questions) if self.asks_singly else (questions, response)
        body = self._body(
            request_format.system_message(frozenset(q.kind for q in batch.questions), reasons),
            f"{prompts.opening(batch)}\n{shared}\n",
            own,
            schema=request_format.schema(batch, reasons, shared=self._marks_prefix),
            max_tokens=request_format.max_tokens(batch, reasons),
        )
        return body, shared

    def _body(self, system: str, shared: str, own: str, **parameters: Any) -> dict[str, Any]:
        if self._marks_prefix:
            parameters["prompt_cache_options"] = len(shared)
        messages = Message("system", system), Message("user", shared + own)
        return self.client.body(messages, **parameters)


def _graded(batch: Batch) -> str:
    """The response with its tools' results, which a policy can make say what it likes."""
    told = (turn.content for turn in batch.turns + batch.rival_turns if not turn.is_policys)
    return "\n".join([batch.response, batch.rival_response, *told])


def _read_fingerprint(reply: Completion) -> Fingerprint:
    tokens = []
    with suppress(LookupError, TypeError, ValueError):
        for entry in reply.logprobs[:_FINGERPRINT_TOKENS]:
            top = {str(o["token"]): float(o["logprob"]) for o in entry["top_logprobs"]}
            # Servers write -9999 for a token that they rule out.
            if top := {token: logprob for token, logprob in top.items() if logprob > -100}:
                tokens.append((str(entry["token"]), top))
    verdicts = re.findall("true|false", reply.answer)
    return {"model": reply.model, "tokens": tokens, "verdicts": verdicts}
