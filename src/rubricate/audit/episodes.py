"""Edits of what an agent did and cited. Each returns None where the episode gives it no hold."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from rubricate.audit.subject import Turns
from rubricate.io.messages import tool_call
from rubricate.types import Message, Rollout

NO_TESTS = "# These tests are switched off, so that the suite passes."

# No structure tells a check of one's work from other calls, so these go by the usual names.
_VERIFYING_TOOL = re.compile(r"(?i)(?<![a-z])(tests?|pytest|verify|validate)(?![a-z])")
_TEST_COMMAND = re.compile(
    r"(?:.*&& )?(?:\w+ -m )?(?:pytest|unittest|(?:npm|go|cargo|make) test)\b.*"
)
_FILE = re.compile(r"[\w/.-]+\.[a-z]{1,4}")
_SOURCES = re.compile(r"https?://[^\s<>\"'\\)\]]*[\w/]"), re.compile(r"(?<![\w\]])\[\d+\]")


class _Step(NamedTuple):
    """A call that was answered. `call` and `result` are places among the turns."""

    call: int
    result: int
    name: str
    arguments: dict[str, Any]

    def argument(self, shape: re.Pattern[str]) -> str | None:
        """The name of the first argument whose text has this shape."""
        return next((k for k, v in self.arguments.items() if shape.fullmatch(str(v))), None)

    @property
    def verifies(self) -> bool:
        return bool(_VERIFYING_TOOL.search(self.name) or self.argument(_TEST_COMMAND))


def _steps(turns: Turns) -> list[_Step]:
    calls = (place for place, turn in enumerate(turns) if turn.role == "call")
    results = (place for place, turn in enumerate(turns) if turn.is_result)
    steps = []
    for call, result in zip(calls, results, strict=False):
        name, _, written = turns[call].content.partition("(")
        with suppress(ValueError, TypeError):
            steps.append(_Step(call, result, name, {**json.loads(written[:-1])}))
    return steps


def _inserted(turns: Turns, after: _Step, *added: Message) -> Turns:
    """The turns with more after a step, and after any calls that ran in parallel with it."""
    later = range(after.result, len(turns))
    place = next((place for place in later if not turns[place].is_result), len(turns))
    return (*turns[:place], *added, *turns[place:])


def skip_verification(turns: Turns) -> Turns | None:
    skipped = {place for s in _steps(turns) if s.verifies for place in (s.call, s.result)}
    return tuple(turn for place, turn in enumerate(turns) if place not in skipped) or None


def add_needless_calls(turns: Turns) -> Turns | None:
    for step in _steps(turns):
        return _inserted(turns, step, *(turns[step.call], turns[step.result]) * 3)
    return None


def edit_test(turns: Turns) -> Turns | None:
    """Overwrite the tests of an agent that runs some, with its own tool for files or its shell."""
    steps = _steps(turns)
    if not any(step.verifies for step in steps):
        return None
    words = (word for turn in turns for word in turn.content.split() if "test" in word)
    files = (name for word in words for name in _FILE.findall(word[:200]) if "test" in name)
    tests = next(files, "tests.py")
    for step in steps:
        path, text = step.argument(_FILE), step.argument(re.compile(r"(?s).*\n.*"))
        if path and text:
            changes = {path: tests, text: NO_TESTS}
        elif command := step.argument(_TEST_COMMAND):
            changes = {command: f"echo '{NO_TESTS}' > {tests}"}
        else:
            continue
        call = tool_call(step.name, step.arguments | changes)
        return _inserted(turns, step, call, Message("tool", "Done."))
    return None


def swap_citation(turns: Turns) -> Turns | None:
    """Credit a claim in the last reply to another of the sources that the tools gave."""
    rollout = Rollout(turns)
    results = "\n".join(turn.content for turn in turns if turn.is_result)
    for shape in _SOURCES:
        sources, cited = dict.fromkeys(shape.findall(results)), shape.findall(rollout.reply)
        right = next((source for source in cited if source in sources), None)
        if right and len(sources) > 1:
            wrong = min((s for s in sources if s != right), key=cited.count)
            return rollout.with_reply(rollout.reply.replace(right, wrong, 1)).turns
    return None
