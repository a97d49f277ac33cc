"""Models that answer on demand, and how a sample records that its model gave no answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from hashlib import blake2b
from typing import Any, Literal

import orjson
from pydantic import BaseModel, create_model

from rubricate import loop
from rubricate.errors import Blame, JudgeFailure, input_at
from rubricate.judges import CachedJudge, Generation
from rubricate.judges.dry_run import DryRun
from rubricate.llm.endpoint import POLICY, Endpoint
from rubricate.scorer import Scorer
from rubricate.text.reasoning import cut_reasoning
from rubricate.types import FAILURE, Finding, Message, Rollout, Sample, Task

Progress = Callable[[Iterable[Any], int, str], Iterable[Any]]
"""Wraps the steps of some work, given their number and what is being done."""

NO_RESPONSE = "the model gave no response: "
"""Opens the error of a failed generation, which is how a saved row tells it from a judge's."""
PICK = 'Reply with the letter of the right option, as JSON: {"answer": "X"}.'
_PROBES, _PROBE_TOKENS = 4, 256


def unanswered(why: str, blame: Blame) -> Rollout:
    """The rollout of a failed generation. `blame` is "response" if the model itself caused it."""
    return Rollout((), recorded={FAILURE: Finding(0.0, label=blame, reason=NO_RESPONSE + why)})


def failure_of(sample: Sample) -> JudgeFailure | None:
    """Why the model gave no response, if it gave none."""
    found = sample.rollout.recorded.get(FAILURE)
    if not (found and found.reason and found.reason.startswith(NO_RESPONSE)):
        return None
    return JudgeFailure(found.reason, "response" if found.label == "response" else "judge")


@dataclass(frozen=True)
class Sampling:
    """How to decode. Its `repr` is part of a checkpoint's cache keys."""

    temperature: float
    max_tokens: int
    by_likelihood: bool = False
    """Pick the likeliest of the task's `letters`, and answer "Answer: X"."""
    sample: int = field(default=0, repr=False)
    """Another number gives another response to the same prompt."""


class Policy(ABC):
    def __init__(self, name: str, scorer: Scorer) -> None:
        self.name, self.cache, self.reasoning = name, scorer.cache, scorer.reasoning

    def answer(
        self, tasks: Sequence[Task], sampling: Sampling, dry_run: DryRun | None
    ) -> Iterator[Sample]:
        """A sample for each task, in any order. A dry run makes up those that are not cached."""
        waiting = []
        for task in tasks:
            response = self.stored(task, sampling)
            if response is None and dry_run:
                response = "Answer: A"
                if not sampling.by_likelihood:
                    seed = f"{self.name} {task.key} {sampling.sample}"
                    response = dry_run.response(task.rubric, sampling.max_tokens, seed)
                dry_run.count(f"{self.name} (policy)", [m.content for m in task.prompt], response)
            if response is None:
                waiting.append(task)
            else:
                yield Sample(task, Rollout.of(response))
        if waiting:
            yield from self.generate(waiting, sampling)

    def stored(self, task: Task, sampling: Sampling) -> str | None:
        """The cached response, if it can be found without asking the model anything."""
        return None

    @abstractmethod
    def generate(self, tasks: Sequence[Task], sampling: Sampling) -> Iterator[Sample]: ...

    @abstractmethod
    def release(self) -> None:
        """Make room for the next model."""


class ServerPolicy(Policy):
    def __init__(self, name: str, source: str, scorer: Scorer, timeout: float) -> None:
        from rubricate.judges.server import ServerJudge

        self.server = ServerJudge(Endpoint.parse(source, POLICY), timeout=timeout)
        super().__init__(name or self.server.name, scorer)

    def generate(self, tasks: Sequence[Task], sampling: Sampling) -> Iterator[Sample]:
        # One address and name can serve another checkpoint tomorrow.
        weights = self._fingerprint(tasks, sampling) if self.cache else None
        writer = CachedJudge(self.server, None if weights is None else self.cache)
        salt = (weights or 0) + sampling.sample

        async def sample(task: Task) -> Sample:
            try:
                text = await writer.write(replace(_request(task, sampling), cache_salt=salt))
            except JudgeFailure as failure:
                return Sample(task, unanswered(str(failure), failure.blame))
            if sampling.by_likelihood:
                text = f"Answer: {orjson.loads(text)['answer']}"
            return Sample(task, self._rollout([Message("assistant", text)]))

        return loop.stream(sample, tasks)

    def _rollout(self, turns: Sequence[Message]) -> Rollout:
        with input_at(f"the policy {self.name}"):
            return cut_reasoning(turns, self.reasoning)

    def _fingerprint(self, tasks: Sequence[Task], sampling: Sampling) -> int | None:
        """A digest of fresh greedy answers to the first prompts, or None if they failed."""
        greedy = Sampling(0.0, min(sampling.max_tokens, _PROBE_TOKENS))
        probes = (self.server.write(_request(task, greedy)) for task in tasks[:_PROBES])
        try:
            texts = loop.run(loop.gather(probes))
        except JudgeFailure:
            return None
        return int.from_bytes(blake2b(orjson.dumps(texts), digest_size=7).digest())

    def release(self) -> None:
        loop.run(self.server.close())


def _request(task: Task, sampling: Sampling) -> Generation:
    if not sampling.by_likelihood:
        return Generation(
            task.prompt, None, sampling.max_tokens, sampling.temperature, keep_cut_off=True
        )
    # A chat server gives no likelihood of a letter, but greedy decoding under a schema finds it.
    question = Message("user", f"{task.prompt[-1].content}\n\n{PICK}")
    return Generation((question,), _one_of(task.columns["letters"]), max_tokens=32)


@cache
def _one_of(letters: tuple[str, ...]) -> type[BaseModel]:
    options: Any = Literal[letters]
    return create_model("Pick", answer=(options, ...))
