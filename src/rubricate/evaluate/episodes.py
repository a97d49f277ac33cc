"""Run a served policy with its tools.

The loop follows TRL's, so that a policy meets the tools as it did in training. Episodes are never
cached, because a tool need not give the same result twice.
"""

import asyncio
import inspect
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from rubricate import loop
from rubricate.errors import JudgeFailure
from rubricate.evaluate.plan import Plan
from rubricate.evaluate.policies import Sampling, ServerPolicy, unanswered
from rubricate.io.messages import parse_text, tool_call
from rubricate.llm.chat import Completion, Overflow, is_json
from rubricate.scorer import Scorer
from rubricate.types import Message, Sample, Task

# TRL runs plain functions one after another, so they need not be safe in threads.
_THREAD = ThreadPoolExecutor(1, "rubricate-tool")


class AgentPolicy(ServerPolicy):
    def __init__(self, name: str, source: str, scorer: Scorer, plan: Plan) -> None:
        super().__init__(name, source, scorer, plan.timeout)
        self.plan, self.client = plan, self.server.client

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
        limits = {"temperature": sampling.temperature, "max_tokens": sampling.max_tokens}
        for _ in range(self.plan.max_turns):
            body = self.client.body((*task.prompt, *turns), tools=list(task.tools), **limits)
            reply: Completion = await self.client.session.ask(body, lambda reply: reply, task.key)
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
                result = await asyncio.wrap_future(_THREAD.submit(call))
            return Message("tool", parse_text(str(result), "result"))
        except (Exception, SystemExit) as error:  # `unittest.main` ends with SystemExit.
            return Message("tool_error", str({"error": str(error)}))
