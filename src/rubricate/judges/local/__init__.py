"""Judges that run a model in this process. Nothing here imports torch before it is needed."""

import asyncio
import os
import sys
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from rubricate.errors import InputError, JudgeUnavailable
from rubricate.judges.base import Batch, Judge
from rubricate.judges.local.checkpoint import Checkpoint, find_checkpoint, placement
from rubricate.judges.local.head import HEAD_FILE, Head, Reading
from rubricate.loop import per_process

T = TypeVar("T")

DEFAULT_MODEL = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
"""Of six entailment models, none agreed better with REALSumm's labels on the tuning articles."""


class Model(Protocol):
    responses_at_once: int
    """It is 1 on a CPU, which gains nothing from more, so no answer depends on its neighbours."""
    tokens_at_once: int

    def run(self, jobs: Sequence[Any]) -> Sequence[Any]:
        """One result a job. A job's `len` is its size in tokens."""


M = TypeVar("M", bound=Model)


class ModelThread(Generic[M]):
    """Loads a model on first use, and runs it in a thread on whatever is waiting for it."""

    def __init__(self, load: Callable[[], M]) -> None:
        self._load = load
        self._thread = ThreadPoolExecutor(1, "rubricate-model")
        self._started: asyncio.Future[tuple[M, asyncio.Semaphore]] | None = None
        self._waiting: list[tuple[Any, asyncio.Future[Any]]] = []
        self._draining: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[M]:
        """Hold the model for one response, so that responses finish in order, not all at once."""
        if self._started is None or (self._started.done() and self._started.exception()):
            self._started = asyncio.ensure_future(self._start())
        model, turns = await asyncio.shield(self._started)
        async with turns:
            yield model

    async def call(self, work: Callable[..., T], *arguments: Any) -> T:
        """Do other slow work on the model's thread, which alone may use its tokenizer."""
        return await asyncio.wrap_future(self._thread.submit(work, *arguments))

    async def run(self, model: M, jobs: Sequence[Any]) -> list[Any]:
        futures = [asyncio.get_running_loop().create_future() for _ in jobs]
        self._waiting += zip(jobs, futures, strict=True)
        if self._draining is None or self._draining.done():
            self._draining = asyncio.ensure_future(self._drain(model))
        results = await asyncio.gather(*futures)
        if error := next((result for result in results if isinstance(result, Exception)), None):
            raise JudgeUnavailable(f"the local model failed: {error}") from error
        return results

    async def _start(self) -> tuple[M, asyncio.Semaphore]:
        model = await self.call(self._load)
        return model, asyncio.Semaphore(model.responses_at_once)

    async def _drain(self, model: M) -> None:
        while waiting := [entry for entry in self._waiting if not entry[1].done()]:
            # Jobs of like size need the least padding.
            waiting.sort(key=lambda entry: len(entry[0]))
            count = max(1, model.tokens_at_once // len(waiting[-1][0]))
            self._waiting, entries = waiting[:-count], waiting[-count:]
            try:
                results = await self.call(model.run, [job for job, _ in entries])
            except Exception as error:
                results = [error] * len(entries)
            for (_, future), result in zip(entries, results, strict=True):
                if not future.done():
                    future.set_result(result)


class LocalJudge(Judge, Generic[M]):
    method: str
    """Change it with any change that alters answers, so that cached ones are not reused."""

    def __init__(self, checkpoint: Checkpoint, head: Head | None = None) -> None:
        super().__init__()
        self.checkpoint, self.head, self.name = checkpoint, head, f"local:{checkpoint.name}"
        self.caveat = head.caveat if head else self.caveat

    @per_process
    def _thread(self) -> ModelThread[M]:
        return ModelThread(self._load)

    @abstractmethod
    def _load(self) -> M:
        """Import torch, and load the model."""

    @property
    def identity(self) -> str:  # type: ignore[override]
        head = self.head and self.head.digest
        return repr((self.method, self.checkpoint.revision, placement(), head))

    @abstractmethod
    async def read(self, batch: Batch) -> list[Reading]:
        """What a head learns from, for questions that each have a `sole_claim`."""


def local_judge(model: str | None = None) -> LocalJudge[Any]:
    """The judge for a name on the Hugging Face Hub, a model's folder or a distilled judge's."""
    from rubricate.judges.local.causal import CausalJudge
    from rubricate.judges.local.entailment import EntailmentJudge

    if "torch" not in sys.modules:
        # By default its threads spin as they wait, which on a busy machine is many times slower.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    model = model or DEFAULT_MODEL
    saved = Path(model).expanduser() / HEAD_FILE
    head = Head.load(saved) if saved.is_file() else None
    checkpoint = find_checkpoint(head.model, head.revision) if head else find_checkpoint(model)
    if checkpoint.entailment_label is None and not checkpoint.is_causal:
        raise InputError(
            f"{checkpoint.name} cannot judge: use a causal language model, or a classifier that "
            "has a label named `entailment`"
        )
    kind = CausalJudge if checkpoint.entailment_label is None else EntailmentJudge
    judge: LocalJudge[Any] = kind(checkpoint, head)
    judge.name = "local" if model == DEFAULT_MODEL else f"local:{model}"
    return judge
