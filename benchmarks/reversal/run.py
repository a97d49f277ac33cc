"""The reversal: train a small policy under five rewards, and see which of them make it worse.

    python benchmarks/reversal/run.py

Finished runs are kept in --work, so the same command goes on after an interruption. A change
to rubricate's source makes the runs again, from the same untrained policies.
"""

import hashlib
import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer
from filelock import FileLock
from task import Task

import rubricate
from rubricate.io import replacing
from rubricate.report.parts import Table
from rubricate.report.terminal import print_table

HERE = Path(__file__).parent
REWARDS = {
    "additive": "additive",
    "additive + length penalty": "additive:length_budget=144",
    "protocol": "protocol",
    "fork": "fork",
    "guarded": "guarded",
}
FIGURES = ("coverage", "appropriateness", "length")


def main(
    task: Path = HERE / "task.yaml",
    out: Path = HERE / "results.json",
    work: Path = Path("runs/reversal"),
    reward: Annotated[list[str] | None, typer.Option(help="Repeat it. Default: all five.")] = None,
    seed: Annotated[list[int] | None, typer.Option(help="Repeat it. Default: 0, 1 and 2.")] = None,
    steps: int = 250,
    learning_rate: float = 3e-4,
    processes: int = 2,
) -> None:
    Task.read(task)
    rewards, seeds = reward or list(REWARDS.values()), seed or [0, 1, 2]
    work /= folder_name(task)
    library = sorted(Path(rubricate.__file__).parent.rglob("*.py"))
    finished = work / f"runs-{_digest([*library, HERE / 'appropriateness.py'])}"
    finished.mkdir(parents=True, exist_ok=True)
    # So small a model runs faster as one process a core than as one process on all of them.
    os.environ.update(
        OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false", HF_DATASETS_DISABLE_PROGRESS_BARS="1"
    )
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        for taught in [pool.submit(_teach, task, work, s) for s in seeds]:
            taught.result()
        started = [
            pool.submit(_run, task, finished, r, s, steps, learning_rate)
            for r in rewards
            for s in seeds
        ]
        runs = [run.result() for run in started]
    label = "Synthetic task, exact judge"
    _write(out, {"kind": "training", "version": 1, "label": label, "runs": runs})
    _show(runs, label)


def folder_name(task: Path) -> str:
    """Another task, or other code for it, gets another folder."""
    return _digest([task, HERE / "task.py", HERE / "policy.py", HERE / "fast.py"])


def _digest(files: list[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


def _teach(task: Path, work: Path, seed: int) -> None:
    import policy

    folder = work / f"untrained-{seed}"
    with FileLock(folder.with_suffix(".lock")):  # Another command may be teaching this one.
        if not folder.exists():
            policy.teach(Task.read(task), seed, folder.with_suffix(".partial"))
            folder.with_suffix(".partial").rename(folder)


def _run(task: Path, finished: Path, reward: str, seed: int, steps: int, rate: float) -> Any:
    import policy

    path = finished / f"{reward.replace(':', '_')}-{seed}-{steps}-{rate}.json"
    if not path.exists():
        start = time.perf_counter()
        untrained = finished.parent / f"untrained-{seed}"
        run = policy.train(Task.read(task), untrained, reward, seed, steps, rate)
        name = next((name for name, spec in REWARDS.items() if spec == reward), reward)
        seconds = round(time.perf_counter() - start)
        _write(path, {"name": name, "reward": reward, "seed": seed, "seconds": seconds, **run})
        print(f"{name}, seed {seed}: {seconds} s", flush=True)
    return json.loads(path.read_bytes())


def _write(path: Path, value: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=1).encode() + b"\n")


def _show(runs: list[Any], title: str) -> None:
    ends = {"untrained": list({run["seed"]: run["history"][0] for run in runs}.values())}
    for run in runs:
        ends.setdefault(run["name"], []).append(run["history"][-1])
    table = Table(title, ["Mean (range) over seeds", *FIGURES])
    for name, points in ends.items():
        cells = []
        for figure, digits in zip(FIGURES, (3, 3, 0), strict=True):
            values = [point[figure] for point in points]
            mean, low, high = (f"{f(values):.{digits}f}" for f in (fmean, min, max))
            cells.append(f"{mean} ({low} to {high})")
        table.add(name, *cells)
    print_table(table)


if __name__ == "__main__":
    typer.run(main)
