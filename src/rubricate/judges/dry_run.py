"""Count what a command would ask of models, and send nothing.

The command runs as it otherwise would, with stand-ins for its judges and its cache. A stand-in
guesses the answers, because they decide what is asked next and how long the replies are.
"""

import sqlite3
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice, repeat
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any, NoReturn
from zlib import crc32

import orjson
import regex

from rubricate.errors import JudgeUnavailable
from rubricate.judges import Answer, Answers, Batch, Comparison, Judge, JudgeWrapper, Question
from rubricate.judges.cached import CachedJudge
from rubricate.judges.panel import Panel
from rubricate.llm.cache import Cache
from rubricate.llm.chat import Generation
from rubricate.loop import per_process
from rubricate.rubric import Criterion

if TYPE_CHECKING:  # Importing it loads aiohttp, which a run with no server does without.
    from rubricate.judges.server import ServerJudge

RESPONSE_TOKENS = 500


SHARED_TO_MEET = 0.3
"""The share of a criterion's words that a unit must have."""
LISTED = 0.22
"""The share of units that a question about all of them names."""
REASON_TOKENS = 25

_TERM = regex.compile(r"\p{Han}{2}|[\p{L}\p{M}]{4,}|\p{N}+")

# This is roughly how tokenizers split text before they merge: one match is one token.
_TOKEN = regex.compile(
    r"[^\r\n\p{L}\p{N}]?(?:[A-Z]?[a-z]{1,8}|[A-Z]{1,4})"
    r"|[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]"
    r"| ?\p{L}[\p{L}\p{M}]{0,2}|\p{N}{1,2}| ?[^\s\p{L}\p{N}]{1,3}\n*|\s+"
)
_AROUND_A_MESSAGE = 6
_BLOCK, _BLOCKS_KEPT = 256, 65_536
"""A prefix cache keeps whole blocks. These characters are about the 64 tokens of one of vLLM's."""
_WORDS = "Gives the point that matters most here, with one clear reason and an example of it."


@dataclass
class Cost:
    requests: float = 0
    cache_hits: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    cached_tokens: float = 0
    """The input tokens that a server's prefix cache would save."""
    longest_request: float = 0
    """In tokens, with its reply."""


class DryRun:
    def __init__(self) -> None:
        self.notes: dict[str, None] = {}
        """What the counts assume."""
        self.repeats = 1.0
        """How many real requests each one stands for, while a long run is only sampled."""
        self._costs: dict[str, Cost] = defaultdict(Cost)
        self._judges: list[CachedJudge] = []
        self._caches: dict[Path, Cache] = {}
        self._prefixes: OrderedDict[int, None] = OrderedDict()

    def stand_in(self, judge: Judge) -> Judge:
        """The stand-in for a scorer's judge. A judge that costs nothing still answers itself."""
        if isinstance(judge, Panel):
            return judge.with_members([self.stand_in(member) for member in judge.members])
        if not isinstance(judge, CachedJudge) or judge.judge.identity is None:
            return judge
        stand_in = CachedJudge(self.model(judge.judge), self.cache(judge.cache))
        stand_in.checks = judge.checks
        self._judges.append(stand_in)
        return stand_in

    def model(self, judge: Judge) -> Judge:
        from rubricate.judges.server import ServerJudge

        return (_ServerStandIn if isinstance(judge, ServerJudge) else _StandIn)(judge, self)

    def cache(self, cache: Cache | None) -> Cache | None:
        return cache and self._caches.setdefault(cache.directory, _UnwrittenCache(cache.directory))

    def note(self, assumption: str) -> None:
        self.notes[assumption] = None

    def count(self, model: str, messages: Sequence[str] = (), reply: str = "") -> None:
        cost = self._costs[model]
        cost.requests += self.repeats
        read = sum(_AROUND_A_MESSAGE + estimate_tokens(message) for message in messages)
        written = estimate_tokens(reply) + bool(reply)
        cost.input_tokens += self.repeats * read
        cost.output_tokens += self.repeats * written
        cost.cached_tokens += self.repeats * read * self._share_cached(model, "\0".join(messages))
        cost.longest_request = max(cost.longest_request, read + written)

    def _share_cached(self, model: str, text: str) -> float:
        """How much of the text's start the model has read recently."""
        prefix, cached = hash(model), 0
        for end in range(_BLOCK, len(text), _BLOCK):
            prefix = hash((prefix, text[end - _BLOCK : end]))
            cached += _BLOCK * (prefix in self._prefixes)
            self._prefixes[prefix] = None
            self._prefixes.move_to_end(prefix)
            if len(self._prefixes) > _BLOCKS_KEPT:
                self._prefixes.popitem(last=False)
        return cached / max(1, len(text))

    def response(self, rubric: Iterable[Criterion], max_tokens: int | None, seed: object) -> str:
        """A stand-in for a policy's response, which meets some of the criteria."""
        tokens, draw = min(RESPONSE_TOKENS, max_tokens or RESPONSE_TOKENS), Random(str(seed))
        self.note(
            f"A response that the policy has yet to write counts as {tokens} tokens. Each token "
            "more adds about one to every request about it."
        )
        met = [c.criterion for c in rubric if c.weight > 0 and draw.random() < 0.5]
        sentences = [f"Case {draw.getrandbits(32):x}."]
        for sentence in chain(met, repeat(prose(18))):
            if (tokens := tokens - estimate_tokens(sentence)) < 0:
                break
            sentences.append(sentence)
        return " ".join(sentences)

    def costs(self) -> dict[str, Cost]:
        """The cost of each model, by its name."""
        costs = defaultdict(Cost, {name: Cost(**vars(c)) for name, c in self._costs.items()})
        for judge in self._judges:
            costs[judge.name].cache_hits += judge.usage.cache_hits
        return dict(costs)


class _StandIn(JudgeWrapper):
    """Stands in for a judge that runs in this process: it counts requests, and guesses replies."""

    def __init__(self, judge: Judge, run: DryRun) -> None:
        super().__init__(judge)
        self.run = run

    def alongside(self, model: Judge) -> Judge:
        return self.run.model(model)

    async def answer(self, batch: Batch) -> Answers:
        self.run.note(f"{self.name} runs in this process, so its tokens are not counted.")
        self.run.count(self.name)
        return list(guess(batch))

    # A wrapper would pass these on to the real judge.
    compare, write, fingerprint = Judge.compare, Judge.write, Judge.fingerprint


class _ServerStandIn(_StandIn):
    """Builds each request as the judge would, and counts its tokens too."""

    judge: "ServerJudge"

    async def fingerprint(self) -> NoReturn:
        raise JudgeUnavailable("a dry run sends nothing")  # The cache goes by the last weights.

    async def answer(self, batch: Batch) -> Answers:
        from rubricate.judges.server.request_format import as_reply

        answers, body = guess(batch), self.judge.prepare(batch)[0]
        reason = prose(REASON_TOKENS) * self.judge.reasons
        self._count(body, as_reply(batch, answers, reason) if "schema" in body else f"{reason}Yes")
        return list(answers)

    async def compare(self, comparison: Comparison) -> list[Answers]:
        from rubricate.judges.server.comparison_format import as_reply

        sheets: list[Answers] = [list(guess(batch)) for batch in comparison.batches]
        reason = prose(REASON_TOKENS) * self.judge.reasons
        self._count(self.judge.prepare(comparison)[0], as_reply(comparison, sheets, reason))
        return sheets

    async def write(self, generation: Generation) -> str:
        reply = generation.typical_reply
        if generation.keep_cut_off:  # Only a policy is asked in this way.
            reply = self.run.response((), generation.max_tokens, generation.messages)
        text = reply if isinstance(reply, str) else orjson.dumps(reply).decode()
        self._count(self.judge.client.body_for(generation), text)
        return text

    def _count(self, body: dict[str, Any], reply: str) -> None:
        self.run.count(self.name, [message["content"] for message in body["messages"]], reply)


class _UnwrittenCache(Cache):
    """Reads what is on disk, and keeps new answers in memory: a run also answers itself."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self._new: dict[bytes, bytes] = {}

    @per_process
    def _db(self) -> sqlite3.Connection:
        # Even to read, SQLite makes its log, unless it is told that the file cannot change.
        mode = "mode=ro" if Path(f"{self.file}-wal").exists() else "immutable=1"
        return sqlite3.connect(f"{self.file.as_uri()}?{mode}", uri=True, check_same_thread=False)

    def get(self, key: bytes) -> Any:
        if key in self._new:
            return orjson.loads(self._new[key])
        return super().get(key) if self.file.exists() else None

    def put(self, key: bytes, judge: str, kind: str, answer: Any, request: bytes) -> None:
        self._new[key] = orjson.dumps(answer)


def guess(batch: Batch) -> list[Answer]:
    """Guess by shared words, so that an edit changes the verdicts near it and no others."""
    texts = [batch.response[start:end] for start, end in batch.units]
    pieces = [_terms(text) for text in texts or batch.response.split(". ")]
    return [_guess(question, batch.response, texts, pieces) for question in batch.questions]


def _guess(
    question: Question, response: str, units: list[str], pieces: list[frozenset[str]]
) -> Answer:
    if question.kind == "choice":
        steps = len(question.labels) - 1
        place = round(steps * _chance(question.text + response[:40]) ** 0.5)
        return Answer(place / max(1, steps), label=question.labels[place])
    if question.kind == "subset" and not question.claims:
        listed = tuple(i for i, unit in enumerate(units) if _chance(question.text + unit) < LISTED)
        return Answer(float(bool(listed)), listed)
    wanted = _terms(" ".join(claim.text for claim in question.claims) or question.text)
    shares = [len(wanted & piece) / max(1, len(wanted)) for piece in pieces]
    # A penalty shares as many words with a response that avoids it.
    if max(shares) < SHARED_TO_MEET or (question.claims and question.claims[0].fault):
        return Answer(0.0)
    best = sorted(range(len(units)), key=lambda i: -shares[i])[:2]
    cited = tuple(sorted(i for i in best if shares[i] >= SHARED_TO_MEET))
    return Answer(1.0, () if question.kind == "yes_no" else cited)


def _terms(text: str) -> frozenset[str]:
    return frozenset(term[:5] for term in _TERM.findall(text.casefold()))


def _chance(text: str) -> float:
    return crc32(text.encode(errors="replace")) % 1009 / 1009


def estimate_tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


def prose(tokens: int) -> str:
    """Sentences of about this many tokens in all."""
    return " ".join(islice(cycle(_WORDS.split()), round(tokens * 8 / 9)))
