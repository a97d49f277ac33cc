"""Stand-ins for the judges and the cache, under which a command runs as it otherwise would."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path
from random import Random
from typing import Any

import orjson

from rubricate.errors import JudgeUnavailable
from rubricate.judges.base import Fingerprint, Judge
from rubricate.judges.cache import Cache
from rubricate.judges.cached import CachedJudge
from rubricate.judges.dry_run import guessing
from rubricate.judges.dry_run.text import chat_tokens, estimate_tokens, prose
from rubricate.judges.panel import Panel
from rubricate.judges.questions import Answer, Answers, Batch, Comparison, Generation
from rubricate.judges.server import ServerJudge
from rubricate.judges.server.comparison_format import as_reply
from rubricate.rubric import Criterion, Rubric
from rubricate.types import Rollout

RESPONSE_TOKENS = 500


@dataclass
class Cost:
    requests: float = 0
    cache_hits: float = 0
    input_tokens: float = 0
    output_tokens: float = 0


class DryRun:
    def __init__(self) -> None:
        self.notes: dict[str, None] = {}
        """What the counts assume."""
        self.repeats = 1.0
        """How many real requests each one stands for, while a long run is only sampled."""
        self._costs: dict[str, Cost] = defaultdict(Cost)
        self._judges: list[CachedJudge] = []
        self._caches: dict[Path, Cache] = {}

    def stand_in(self, judge: Judge) -> Judge:
        """For a scorer's judge. One that costs nothing, such as `rules`, still answers itself."""
        if isinstance(judge, Panel):
            return Panel([self.stand_in(member) for member in judge.members], vote=judge.vote)
        if not isinstance(judge, CachedJudge) or judge.judge.identity is None:
            return judge
        self._judges.append(CachedJudge(_StandIn(judge.judge, self), self.cache(judge.cache)))
        return self._judges[-1]

    def cache(self, cache: Cache | None) -> Cache | None:
        return cache and self._caches.setdefault(cache.directory, _UnwrittenCache(cache.directory))

    def count(self, model: str, messages: Iterable[str] = (), reply: str = "") -> None:
        cost = self._costs[model]
        cost.requests += self.repeats
        cost.input_tokens += self.repeats * chat_tokens(messages)
        cost.output_tokens += self.repeats * (estimate_tokens(reply) + bool(reply))

    def response(self, rubric: Iterable[Criterion], max_tokens: int | None, seed: object) -> str:
        """In place of a policy's, which meets some of the criteria."""
        tokens, draw = min(RESPONSE_TOKENS, max_tokens or RESPONSE_TOKENS), Random(str(seed))
        self.notes[
            f"A response that the policy has yet to write counts as {tokens} tokens. Each token "
            "more adds about one to every request about it."
        ] = None
        met = [c.criterion for c in rubric if c.weight > 0 and draw.random() < 0.5]
        sentences = [f"Case {draw.getrandbits(32):x}."]
        for sentence in chain(met, repeat(prose(18))):
            if (tokens := tokens - estimate_tokens(sentence)) < 0:
                break
            sentences.append(sentence)
        return " ".join(sentences)

    def costs(self) -> dict[str, Cost]:
        """By the model's name."""
        costs = defaultdict(Cost, {name: Cost(**vars(c)) for name, c in self._costs.items()})
        for judge in self._judges:
            costs[judge.name].cache_hits += judge.usage.cache_hits
        return dict(costs)


class _StandIn(Judge):
    """Builds each request as the judge would, counts it, and guesses the reply."""

    def __init__(self, judge: Judge, run: DryRun) -> None:
        super().__init__()
        self.judge, self.run, self.compares = judge, run, judge.compares
        self.name, self.identity, self.caveat = judge.name, judge.identity, judge.caveat
        self.literal, self.writes, self.asks_singly = judge.literal, judge.writes, judge.asks_singly

    def check(self, rubric: Rubric, rollout: Rollout | None = None) -> None:
        self.judge.check(rubric, rollout)

    def alongside(self, model: Judge) -> Judge:
        return _StandIn(model, self.run)

    async def fingerprint(self) -> Fingerprint | None:
        if isinstance(self.judge, ServerJudge):  # So the cache goes by the last weights seen.
            raise JudgeUnavailable("a dry run sends nothing")
        return None

    async def answer(self, batch: Batch) -> list[Answer | None]:
        answers = guessing.guess(batch)
        if not isinstance(self.judge, ServerJudge):
            self.run.notes[f"{self.name} runs in this process, so its tokens are not counted."] = (
                None
            )
            self.run.count(self.name)
            return list(answers)
        body, reasons = self.judge.body_for(batch), self.judge.reasons
        verdict = f"{prose(guessing.REASON_TOKENS) * reasons}Yes"
        self._count(
            body, guessing.as_reply(batch, answers, reasons) if "schema" in body else verdict
        )
        return list(answers)

    async def compare(self, comparison: Comparison) -> list[Answers]:
        if not isinstance(self.judge, ServerJudge):
            return await super().compare(comparison)
        sheets: list[Answers] = [list(guessing.guess(batch)) for batch in comparison.batches]
        reason = prose(guessing.REASON_TOKENS) * self.judge.reasons
        self._count(self.judge.body_for(comparison), as_reply(comparison, sheets, reason))
        return sheets

    async def write(self, generation: Generation) -> str:
        if not isinstance(self.judge, ServerJudge):
            return await super().write(generation)
        reply = generation.typical_reply
        if generation.keep_cut_off:  # A policy's.
            reply = self.run.response((), generation.max_tokens, generation.messages)
        text = reply if isinstance(reply, str) else orjson.dumps(reply).decode()
        self._count(self.judge.body_for(generation), text)
        return text

    def _count(self, body: dict[str, Any], reply: str) -> None:
        self.run.count(self.name, (message["content"] for message in body["messages"]), reply)


class _UnwrittenCache(Cache):
    """Reads what is on disk, and keeps new answers in memory: a run also answers itself."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self._file = self.directory / "answers.sqlite"
        self._new: dict[bytes, bytes] = {}
        self._reader: sqlite3.Connection | None = None

    @property
    def _db(self) -> sqlite3.Connection:
        if self._reader is None:
            # Even to read, SQLite makes its log, unless it is told that the file cannot change.
            mode = "mode=ro" if Path(f"{self._file}-wal").exists() else "immutable=1"
            address = f"{self._file.as_uri()}?{mode}"
            self._reader = sqlite3.connect(address, uri=True, check_same_thread=False)
        return self._reader

    def get(self, key: bytes) -> Any:
        if key in self._new:
            return orjson.loads(self._new[key])
        return super().get(key) if self._file.exists() else None

    def put(self, key: bytes, judge: str, kind: str, answer: Any, request: bytes) -> None:
        self._new[key] = orjson.dumps(answer)
