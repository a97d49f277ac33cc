"""Models that answer on demand: what they all share, and the one behind a server."""

import asyncio
import inspect
import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cache, partial
from hashlib import blake2b
from typing import Any, Literal

import orjson
from pydantic import BaseModel, create_model

from rubricate import loop
from rubricate.errors import JudgeFailure, input_at, logger
from rubricate.evaluate.plan import Plan
from rubricate.evaluate.protocols import unanswered
from rubricate.io.messages import parse_text, tool_call
from rubricate.judges import CachedJudge, Generation
from rubricate.llm.chat import Completion, Overflow, is_json
from rubricate.llm.endpoint import POLICY, Endpoint
from rubricate.scorer import Scorer
from rubricate.text.reasoning import cut_reasoning
from rubricate.types import Message, Rollout, Sample, Task

PICK = 'Reply with the letter of the right option, as JSON: {"answer": "X"}.'
_PROBES, _PROBE_TOKENS = 4, 256

# TRL runs plain functions one after another, so they need not be safe in threads.
_TOOL_THREAD = ThreadPoolExecutor(1, "rubricate-tool")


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
    def __init__(self, name: str, scorer: Scorer, plan: Plan) -> None:
        self.name, self.plan = name, plan
        self.cache, self.reasoning = scorer.cache, scorer.reasoning

    def samples(self, tasks: Sequence[Task], samplings: Sequence[Sampling]) -> list[Sample]:
        """A sample of each task under each sampling, in the order of the tasks."""
        answers = (sample for sampling in samplings for sample in self._answer(tasks, sampling))
        doing = f"{self.name} is answering"
        with redirect_stdout(sys.stderr):  # What a tool prints is no part of the result.
            samples = list(self.plan.progress(answers, len(tasks) * len(samplings), doing))
        if self.plan.tools and self.plan.dry_run:
            self.plan.dry_run.note("No tool was called, so each episode counts as one turn.")
        if truncated := sum(sample.rollout.truncated for sample in samples):
            logger.warning(
                f"{truncated:,} of {self.name}'s {len(samples):,} episodes ran into --max-turns, "
                "--max-tokens or the context, and are graded as they stand."
            )
        place = {id(task): number for number, task in enumerate(tasks)}
        return sorted(samples, key=lambda sample: place[id(sample.task)])

    def _answer(self, tasks: Sequence[Task], sampling: Sampling) -> Iterator[Sample]:
        """A sample for each task, in any order. A dry run makes up those that are not cached."""
        waiting = []
        for task in tasks:
            response = self.stored(task, sampling)
            if response is None and (dry_run := self.plan.dry_run):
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

    def release(self) -> None:  # noqa: B027
        """Make room for the next model."""


class ServerPolicy(Policy):
    def __init__(self, name: str, source: str, scorer: Scorer, plan: Plan) -> None:
        from rubricate.judges.server import ServerJudge

        self.server = ServerJudge(Endpoint.parse(source, POLICY), timeout=plan.timeout)
        super().__init__(name or self.server.name, scorer, plan)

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
                text = f"Answer: {json.loads(text)['answer']}"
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


class AgentPolicy(ServerPolicy):
    """A served policy with tools.

    The loop follows TRL's, so that a policy meets the tools as it did in training. Episodes are
    never cached, because a tool need not give the same result twice.
    """

    def generate(self, tasks: Sequence[Task], sampling: Sampling) -> Iterator[Sample]:
        return loop.stream(partial(self._episode, sampling), tasks)

    async def _episode(self, sampling: Sampling, task: Task) -> Sample:
        turns: list[Message] = []
        try:
            finished = await self._play(task, sampling, turns)
        except JudgeFailure as failure:
            if not (turns and isinstance(failure, Overflow)):
                return Sample(task, unanswered(str(failure), failure.blame))
            finished = False  # The episode has filled the context, and its calls still count.
        return Sample(task, replace(self._rollout(turns), truncated=not finished))

    async def _play(self, task: Task, sampling: Sampling, turns: list[Message]) -> bool:
        """Add to `turns` until the policy calls nothing. Return False if a limit stopped it."""
        client = self.server.client
        limits = {"temperature": sampling.temperature, "max_tokens": sampling.max_tokens}
        for _ in range(self.plan.max_turns):
            body = client.body((*task.prompt, *turns), tools=list(task.tools), **limits)
            reply: Completion = await client.session.ask(body, lambda reply: reply, task.key)
            calls = [tool_call(*call) for call in reply.calls]
            if reply.truncated or not calls or not all(is_json(call[1]) for call in reply.calls):
                # A call that is unfinished or malformed never runs, so it is graded as text.
                said = "\n".join([reply.text, *(call.content for call in calls)])
                turns.append(Message("assistant", said))
                return not reply.truncated
            turns += [Message("assistant", reply.text), *calls]
            turns += await loop.gather(self._run(task, *call) for call in reply.calls)
        return False

    async def _run(self, task: Task, name: str, arguments: str) -> Message:
        """The result of a call, in the words that TRL would show the policy."""
        try:
            tool = self.plan.toolbox.get(name)
            if not (tool and tool.schema in task.tools):
                raise ValueError(f"Tool {name} not found.")
            call = partial(tool.function, **json.loads(arguments))
            if inspect.iscoroutinefunction(tool.function):
                result = await call()
            else:
                result = await asyncio.wrap_future(_TOOL_THREAD.submit(call))
            return Message("tool", parse_text(str(result), "result"))
        except (Exception, SystemExit) as error:  # `unittest.main` ends with SystemExit.
            return Message("tool_error", str({"error": str(error)}))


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
