"""Put questions to a chat model, all in one request or one by one."""

import os
import re
import threading
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import wait
from dataclasses import replace
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any
from zlib import crc32

from pydantic import BaseModel, ValidationError

from rubricate import loop
from rubricate.errors import InputError, first_problem
from rubricate.io import as_chat
from rubricate.judges import prompts
from rubricate.judges.base import Fingerprint, Judge, Usage
from rubricate.judges.blame import HARMLESS
from rubricate.judges.questions import Answer, Answers, Batch, Comparison, Generation, Question
from rubricate.judges.server import comparison_format, customizing, request_format
from rubricate.judges.server.client import Client
from rubricate.judges.server.fingerprint import PROBE, read_fingerprint
from rubricate.judges.server.replicas import Replicas, parse_url, without_keys
from rubricate.judges.server.replies import BadReply, Completion, json_object
from rubricate.judges.server.sender import Sender
from rubricate.judges.server.traffic import Throttle
from rubricate.judges.server.verdicts import own_json, yes_or_no

# From GPT-5.6 on, OpenAI reuses a prefix only where it is marked, and charges for storing the rest.
_CACHES_AT_MARKS = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_YES_OR_NO = {
    False: "Is this true? Reply with one word, Yes or No.",
    True: "Is this true? Give a short reason, then Yes or No alone on the last line.",
}


class ServerJudge(Judge):
    """`urls` are replicas of one model. `key_from` names variables to read the key from."""

    writes = compares = True

    def __init__(
        self,
        urls: str | Sequence[str],
        model: str,
        *,
        per_criterion: bool = False,
        reasons: bool = False,
        timeout: float = 300.0,
        concurrency: int = 256,
        requests_per_minute: float | None = None,
        tokens_per_minute: float | None = None,
        key_from: Sequence[str] | None = None,
        extra_body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        instructions: str | None = None,
    ) -> None:
        super().__init__()
        self._extra_body = customizing.checked_body(extra_body)
        self._headers = customizing.checked_headers(headers)
        self._instructions = (instructions or "").strip()
        self._key_from = key_from
        self.urls = [parse_url(url) for url in (urls.split(",") if isinstance(urls, str) else urls)]
        self.name = self.model = model
        self._marks_prefix = bool(_CACHES_AT_MARKS.match(model))
        self.asks_singly, self.reasons = per_criterion, reasons
        self._limits = (concurrency, timeout, requests_per_minute, tokens_per_minute)
        if not all(limit is None or limit > 0 for limit in self._limits):
            raise InputError("the timeout, the concurrency and the rates must be above zero")
        wording = (
            request_format.system_message(frozenset(request_format.HOW_TO_ANSWER), True),
            _YES_OR_NO,
        )
        servers = sorted(map(without_keys, self.urls))
        users = (self._extra_body, sorted(self._headers.items()), self._instructions)
        settings = (servers, model, per_criterion, reasons, wording, users)
        self.identity = f"server:{sha256(repr(settings).encode()).hexdigest()}"
        self._clients: dict[int, Client] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_clients": {}}

    @property
    def client(self) -> Client:
        """This process's own: a forked worker must not share its parent's sockets."""
        client = self._clients.get(os.getpid())
        if client is None:
            replicas = Replicas(self.urls, self.model, self._key_from, self._headers)
            sender = Sender(replicas, Throttle(*self._limits), self._usage, self._extra_body)
            client = self._clients[os.getpid()] = Client(sender)
            weakref.finalize(self, _close_from_any_thread, client, os.getpid())
        return client

    async def answer(self, batch: Batch) -> list[Answer | None]:
        if not self.asks_singly:
            return await self._answer_together(batch)
        return await loop.gather(self._answer_alone(batch, q) for q in batch.questions)

    async def compare(self, comparison: Comparison) -> list[Answers]:
        graded = "\n".join(map(_graded, comparison.batches))

        def read(reply: Completion) -> list[Answers]:
            return comparison_format.read_answers(own_json(reply, graded), comparison)

        first = comparison.batches[0]
        prefix = _prefix(prompts.opening(first), graded)
        body = self._comparison_body(comparison)
        return await self.client.ask(body, prefix, read, urgent=first.response == HARMLESS)

    def _comparison_body(self, comparison: Comparison) -> dict[str, Any]:
        return self._body(
            comparison_format.system_message(comparison.questions, self.reasons),
            *comparison_format.user_message(comparison),
            schema=comparison_format.schema(comparison, self.reasons),
            max_tokens=comparison_format.max_tokens(comparison, self.reasons),
        )

    async def fingerprint(self) -> Fingerprint:
        # A client of its own, so that every probe is worded alike and none counts as grading.
        shared = self.client.sender
        sender = Sender(shared.replicas, shared.throttle, Usage(), self._extra_body)
        body, prefix = self._request(PROBE, reasons=False)
        body["logprobs"] = True
        return await Client(sender).ask(body, prefix, read_fingerprint, urgent=True)

    async def _answer_together(self, batch: Batch) -> list[Answer | None]:
        def read(reply: Completion) -> list[Answer | None]:
            return request_format.read_answers(own_json(reply, _graded(batch)), batch)

        body, prefix = self._request(batch, self.reasons)
        return await self.client.ask(body, prefix, read, urgent=batch.response == HARMLESS)

    def _request(self, batch: Batch, reasons: bool) -> tuple[dict[str, Any], tuple[int, int]]:
        kinds = frozenset(question.kind for question in batch.questions)
        opening = prompts.opening(batch)
        questions, response = request_format.numbered(batch.questions), prompts.response(batch)
        shared, own = (response, questions) if self.asks_singly else (questions, response)
        body = self._body(
            request_format.system_message(kinds, reasons),
            f"{opening}\n{shared}\n",
            own,
            schema=request_format.schema(batch, reasons, shared=self._marks_prefix),
            max_tokens=request_format.max_tokens(batch, reasons),
        )
        return body, _prefix(opening, shared)

    async def _answer_alone(self, batch: Batch, question: Question) -> Answer | None:
        if question.kind != "yes_no":
            [answer] = await self._answer_together(replace(batch, questions=(question,)))
            return answer
        body, prefix = self._yes_or_no_request(batch, question)
        read = partial(self._read_verdict, batch)
        return await self.client.ask(body, prefix, read, urgent=batch.response == HARMLESS)

    def _yes_or_no_request(
        self, batch: Batch, question: Question
    ) -> tuple[dict[str, Any], tuple[int, int]]:
        opening, response = prompts.opening(batch), prompts.response(batch)
        asked = f"<question>\n{prompts.question_text(question)}\n</question>"
        body = self._body(
            prompts.INSTRUCTIONS,
            f"{opening}\n{response}\n",
            f"{asked}\n{_YES_OR_NO[self.reasons]}",
            logprobs=True,
            max_tokens=400 if self.reasons else 4,
        )
        return body, _prefix(opening, response)

    def _read_verdict(self, batch: Batch, reply: Completion) -> Answer:
        said_yes, probability = yes_or_no(reply, _graded(batch), reasoned=self.reasons)
        if probability is None:
            self._usage.without_logprobs += 1
            probability = float(said_yes)
        return Answer(probability, reason=reply.answer if self.reasons else None)

    def _body(self, system: str, shared: str, own: str, **parameters: Any) -> dict[str, Any]:
        messages = [
            {"role": "system", "content": system},
            {"role": "user", "content": shared + own},
        ]
        messages = customizing.with_instructions(messages, self._instructions)
        if self._marks_prefix:
            parameters["prompt_cache_options"] = len(shared)
        return {"model": self.model, "messages": messages, "temperature": 0, **parameters}

    def body_for(self, request: Batch | Comparison | Generation) -> dict[str, Any]:
        """What would be sent. Where each question is a request, the batch must hold just one."""
        if isinstance(request, Generation):
            return self._writing_body(request)
        if isinstance(request, Comparison):
            return self._comparison_body(request)
        if self.asks_singly and request.questions[0].kind == "yes_no":
            return self._yes_or_no_request(request, request.questions[0])[0]
        return self._request(request, self.reasons)[0]

    def _writing_body(self, generation: Generation) -> dict[str, Any]:
        return {
            "model": self.model,
            "messages": customizing.with_instructions(
                as_chat(generation.messages), self._instructions
            ),
            "temperature": generation.temperature,
            "max_tokens": generation.max_tokens,
            "schema": _strict_schema(generation.schema) if generation.schema else None,
        }

    async def write(self, generation: Generation) -> str:
        body = self._writing_body(generation)
        text = "".join(message.content for message in generation.messages)

        def read(reply: Completion) -> str:
            if generation.schema:
                try:
                    return generation.schema.model_validate(
                        json_object(own_json(reply, text))
                    ).model_dump_json()
                except ValidationError as error:
                    raise BadReply(first_problem(error)) from None
            if generation.keep_cut_off:
                return reply.text
            if reply.cut_off or not reply.answer:
                raise BadReply("the reply is empty")
            return reply.answer

        return await self.client.ask(body, _prefix(text, ""), read)

    async def close(self) -> None:
        if client := self._clients.pop(os.getpid(), None):
            await client.sender.replicas.close()


def _graded(batch: Batch) -> str:
    """With its tools' results, which a policy can have say what it likes."""
    results = (turn.content for turn in batch.turns if not turn.is_policys)
    return "\n".join([batch.response, batch.rival or "", *results])


def _prefix(opening: str, shared: str) -> tuple[int, int]:
    """Names for the prompt, which picks the replica, and for all that requests have in common."""
    prompt = crc32(opening.encode())
    return prompt, crc32(shared.encode(), prompt)


@lru_cache(maxsize=256)
def _strict_schema(model: type[BaseModel]) -> dict[str, Any]:
    """OpenAI's strict mode wants every field required and no others allowed."""
    schema = model.model_json_schema()
    for part in (schema, *schema.get("$defs", {}).values()):
        if "properties" in part:
            part.update(required=list(part["properties"]), additionalProperties=False)
    return schema


def _close_from_any_thread(client: Client, owner: int) -> None:
    if os.getpid() == owner:
        closing = loop.submit(client.sender.replicas.close())
        if not threading.main_thread().is_alive():  # At exit, nothing else will wait for it.
            wait([closing], timeout=1)
