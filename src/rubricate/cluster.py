"""Score groups on a Ray cluster, with the same results as one process.

The command's own process reads and writes the files. Each worker has a copy of the scorer.
"""

import logging
import pickle
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rubricate import loop
from rubricate.errors import InputError, RubricateError, needs_extra
from rubricate.judges import Usage
from rubricate.scorer import Scorer
from rubricate.types import Group, Score

_SAMPLES_A_BLOCK = 256
_BLOCKS_A_WORKER = 3
"""A worker starts on the next blocks while the slowest requests of one are still out."""


class Cluster:
    def __init__(self, scorer: Scorer, workers: int) -> None:
        """For a local judge, each worker gets a GPU, where the cluster has any."""
        import ray

        needs_model = any(route.is_local for route in scorer.routes.values())
        gpus = int(ray.cluster_resources().get("GPU", 0)) if needs_model else 0
        actor: Any = ray.remote(_Worker)
        # A worker that dies is started again, and its blocks are scored again.
        actor = actor.options(
            num_gpus=min(1, gpus),
            max_concurrency=_BLOCKS_A_WORKER,
            max_restarts=-1,
            max_task_retries=3,
        )
        count = min(workers, gpus or workers)
        self._workers = [actor.remote(pickle.dumps(scorer)) for _ in range(count)]
        self.usage = Usage()

    def score(self, groups: Iterator[Group]) -> Iterator[list[Score]]:
        """Each group's scores, in turn."""
        pending: deque[Any] = deque()
        blocks = loop.chunks(groups, _SAMPLES_A_BLOCK, lambda group: len(group.samples))
        for number, block in enumerate(blocks):
            pending.append(self._workers[number % len(self._workers)].score.remote(block))
            if len(pending) >= _BLOCKS_A_WORKER * len(self._workers):
                yield from self._result(pending.popleft())
        for block in pending:
            yield from self._result(block)

    def _result(self, block: Any) -> list[list[Score]]:
        import ray

        if isinstance(result := ray.get(block), RubricateError):
            raise result
        self.usage += result[1]
        return list(result[0])


class _Worker:
    def __init__(self, scorer: bytes) -> None:
        self._scorer: Scorer = pickle.loads(scorer)
        self._reported = self._scorer.usage + Usage()

    def score(self, block: list[Group]) -> tuple[list[list[Score]], Usage] | RubricateError:
        try:
            return loop.run(self._score(block))
        except RubricateError as error:  # As a value, it reaches the user without Ray's traceback.
            return error

    async def _score(self, block: list[Group]) -> tuple[list[list[Score]], Usage]:
        scores = await loop.gather(map(self._scorer.score_group, block))
        used = self._scorer.usage - self._reported
        self._reported += used
        return scores, used


@contextmanager
def connected(address: str) -> Iterator[int]:
    """Join the cluster at `address` ("auto", "local" or host:port), and count its processors."""
    with needs_extra("ray", "--ray"):
        import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield max(1, int(ray.cluster_resources().get("CPU", 1)))
    finally:
        ray.shutdown()
