"""Score a folder of shards on Ray Data, with the same results as one process.

A shard is the unit of work. Workers read their shards themselves, so the folder must be at the same
path on every machine.
"""

import logging
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from rubricate.data import AS_IT_IS, Group, Layout, Score, read_rows, shards, to_group
from rubricate.errors import InputError, RubricateError, needs_extra
from rubricate.judges import Usage
from rubricate.scorer import Scorer

_SCORES_A_BLOCK = 1024


class Cluster:
    """Checks the shards, and then scores them. Each worker has its own copy of the judge."""

    def __init__(
        self,
        scorer: Scorer,
        data: Path,
        workers: int,
        *,
        needs_model: bool,
        layout: Layout = AS_IT_IS,
    ) -> None:
        """`needs_model` gives each worker a GPU, where the cluster has any, for a local judge."""
        self.scorer, self.workers, self.needs_model = scorer, workers, needs_model
        self.usage, self.layout = Usage(), layout
        if layout.shared and layout.shared.ids:
            raise InputError(
                "no shard has all the ids of --rubric: `compile` or `export` it in first"
            )
        self._paths = [path.absolute() for path in shards(data)]
        self._sizes: list[int] = []
        if scorer.reward.needs_group and len(self._paths) > 1:
            raise InputError(
                f"the {scorer.reward.name} reward compares a group's rollouts, which shards may "
                "split: leave out --ray"
            )

    def check(self) -> int:
        self._sizes = list(self._run("check", [1] * len(self._paths)))
        return sum(self._sizes)

    def stream(self) -> Iterator[Score]:
        firsts = list(accumulate(self._sizes[:-1], initial=1))
        for scores, usage in self._run("score", firsts):
            self.usage += usage
            yield from scores

    def _run(self, job: str, firsts: list[int]) -> Iterator[Any]:
        import ray

        work = [{"path": str(p), "first": n} for p, n in zip(self._paths, firsts, strict=True)]
        on_gpu = job == "score" and self.needs_model and ray.cluster_resources().get("GPU")
        results = ray.data.from_items(work, override_num_blocks=len(work)).map_batches(
            _Worker,
            fn_constructor_args=(pickle.dumps((self.scorer, self.layout)), job),
            batch_size=1,
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=self.workers),
            num_cpus=1,
            num_gpus=1 if on_gpu else 0,
        )
        for row in results.iter_rows():
            result = pickle.loads(row["result"])
            if isinstance(result, RubricateError):
                raise result
            yield result


class _Worker:
    def __init__(self, settings: bytes, job: str) -> None:
        self.scorer: Scorer
        self.scorer, self.layout = pickle.loads(settings)
        self.job = job

    def __call__(self, batch: dict[str, Any]) -> Iterator[dict[str, list[bytes]]]:
        numbered = enumerate(read_rows(str(batch["path"][0])), int(batch["first"][0]))
        found = self.layout.apply((number, where, row) for number, (where, row) in numbered)
        rows = (to_group(row, number, where) for number, where, row in found)
        try:
            results = [self.scorer.check(rows)] if self.job == "check" else self._score(rows)
            for result in results:
                yield {"result": [pickle.dumps(result)]}
        except RubricateError as error:  # As a value, so that it reaches the user as it is.
            yield {"result": [pickle.dumps(error)]}

    def _score(self, rows: Iterator[Group]) -> Iterator[tuple[list[Score], Usage]]:
        scores, counted = self.scorer.stream(rows), self.scorer.usage
        while block := list(islice(scores, _SCORES_A_BLOCK)):
            usage = self.scorer.usage
            yield block, usage - counted
            counted = usage


@contextmanager
def connected(address: str, data: Path) -> Iterator[int]:
    """Join the cluster at `address` ("auto", "local" or host:port), and give its worker count."""
    with needs_extra("ray", "--ray"):
        import ray
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        yield max(1, min(len(shards(data)), int(ray.cluster_resources().get("CPU", 1))))
    finally:
        ray.shutdown()
