"""Generate from an OpenAI-compatible server."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from hashlib import blake2b
from typing import Any, Literal

import orjson
from pydantic import BaseModel, create_model

from rubricate import loop
from rubricate.errors import InputError, JudgeFailure, JudgeUnavailable
from rubricate.evaluate.items import Attempt, Item
from rubricate.evaluate.models.policy import Policy, Sampling
from rubricate.judges import Cache, CachedJudge, Generation
from rubricate.judges.server import ServerJudge
from rubricate.text.reasoning import Reasoning, final_answer
from rubricate.types import Message

KEY = "RUBRICATE_POLICY_API_KEY"
"""Its own, so that the judge's key goes to the judge alone."""
PICK = 'Reply with the letter of the right option, as JSON: {"answer": "X"}.'
_PROBES, _PROBE_TOKENS = 4, 256


class ServerPolicy(Policy):
    def __init__(
        self, source: str, cache: Cache | None, timeout: float, reasoning: Reasoning | None
    ) -> None:
        urls, _, self.model = source.partition("#")
        if not self.model:
            raise InputError("a policy's server needs the name of its model: --policy URL#MODEL")
        self.server = ServerJudge(urls, self.model, timeout=timeout, key_from=(KEY,))
        self.cache, self.reasoning = cache, reasoning

    def answer(self, items: Sequence[Item], sampling: Sampling) -> Iterator[Attempt]:
        try:
            # One address and name can serve another checkpoint tomorrow.
            weights = self._fingerprint(items, sampling) if self.cache else None
            writer = CachedJudge(self.server, None if weights is None else self.cache)

            async def attempt(item: Item) -> Attempt:
                try:
                    text = await writer.write(
                        replace(
                            _request(item, sampling), cache_salt=(weights or 0) + sampling.sample
                        )
                    )
                except JudgeFailure as failure:
                    return Attempt(item, "", str(failure), failure.blame)
                if sampling.by_likelihood:
                    return Attempt(item, f"Answer: {orjson.loads(text)['answer']}")
                return Attempt(item, self._answer_in(text))

            yield from loop.stream(attempt, items)
        except JudgeUnavailable as error:
            said = str(error).replace("--judge", "--policy").replace("RUBRICATE_API_KEY", KEY)
            raise JudgeUnavailable(f"the policy {self.model} cannot answer: {said}") from None

    def _answer_in(self, text: str) -> str:
        if self.reasoning is None and "</think>" in text and "<think>" not in text:
            raise InputError(
                f"the policy {self.model} writes </think> with no <think>. If its chat template "
                "opens the block, pass --reasoning prefilled; to grade it all, --reasoning none"
            )
        return final_answer(text, self.reasoning or "tags")

    def _fingerprint(self, items: Sequence[Item], sampling: Sampling) -> int | None:
        """A digest of fresh greedy answers to the first prompts. None if they could not be had."""
        greedy = Sampling(0.0, min(sampling.max_tokens, _PROBE_TOKENS))
        probes = (self.server.write(_request(item, greedy)) for item in items[:_PROBES])
        try:
            texts = loop.run(loop.gather(probes))
        except JudgeFailure:
            return None
        return int.from_bytes(blake2b(orjson.dumps(texts), digest_size=7).digest())

    def release(self) -> None:
        loop.run(self.server.close())


def _request(item: Item, sampling: Sampling) -> Generation:
    if not sampling.by_likelihood:
        return Generation(
            item.prompt, None, sampling.max_tokens, sampling.temperature, keep_cut_off=True
        )
    # A chat server gives no likelihood of a letter, but greedy decoding under a schema finds it.
    question = Message("user", f"{item.prompt[-1].content}\n\n{PICK}")
    return Generation((question,), _one_of(item.fields["letters"]), max_tokens=32)


@cache
def _one_of(letters: tuple[str, ...]) -> type[BaseModel]:
    options: Any = Literal[letters]
    return create_model("Pick", answer=(options, ...))
