"""Does `token_credit` reach plain `guarded`'s result in half the steps?

    python benchmarks/reversal/token_credit.py

On each task, both try the same learning rates on seed 0, and the best of each goes on to seeds 1
and 2. Runs are added to --out as they end, and one that is there is not made again.
"""

import json
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import policy
import run
import torch
import typer
from datasets import Dataset
from task import Task
from transformers import AutoTokenizer, LlamaForCausalLM, PrinterCallback
from trl import GRPOConfig

import rubricate
from rubricate.trainers.trl import GRPOTrainer, reward_function

HERE = Path(__file__).parent
PLAIN, CREDIT = "guarded", "guarded + token credit"
STEPS = {PLAIN: 250, CREDIT: 125}
RATES = (1.5e-4, 3e-4, 6e-4)
ANSWERS, EVERY = 480, 25
"""A measurement's size, and the steps between two."""


class _Trainer(GRPOTrainer, policy._FastGRPO):
    pass


def train(task: Task, untrained: Path, name: str, seed: int, rate: float) -> list[Any]:
    """Both get the same rows in the same order, and one of them stops halfway."""
    tokenizer = AutoTokenizer.from_pretrained(untrained, padding_side="left")
    random = Random(seed)
    cases = random.choices(task.split()[0], k=STEPS[PLAIN] * policy.PROMPTS)
    settings = GRPOConfig(
        str(untrained.parent / "grpo"),
        max_steps=STEPS[name],
        per_device_train_batch_size=policy.PROMPTS * policy.GENERATIONS,
        num_generations=policy.GENERATIONS,
        max_completion_length=policy.MAX_TOKENS,
        learning_rate=rate,
        lr_scheduler_type="constant",
        logging_steps=EVERY,
        seed=seed,
        **policy._QUIET_CPU,
    )
    measurer = policy._Measurer(task, tokenizer, EVERY)
    measurer.cases *= ANSWERS // len(measurer.cases)
    measurer.rows = [task.row(case, Random(n)) for n, case in enumerate(measurer.cases)]
    trainer = _Trainer(
        LlamaForCausalLM.from_pretrained(untrained),
        reward_function(rubricate.Scorer("guarded", "rules"), token_credit=name == CREDIT),
        settings,
        Dataset.from_list([task.row(case, random) for case in cases]),
        processing_class=tokenizer,
        callbacks=[measurer],
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    for point, logged in zip(measurer.history[1:], trainer.state.log_history, strict=False):
        for figure in ("reward", "precision", "truncated"):  # Of the training rollouts.
            point[figure] = round(logged[f"rubricate/{figure}"], 4)
    return measurer.history


def ending(history: list[Any], *figures: str) -> float:
    """The mean of the last two measurements, as one alone is noisy."""
    return fmean(point[figure] for point in history[-2:] for figure in figures)


def main(out: Path = HERE / "token-credit.json", work: Path = Path("runs/reversal")) -> None:
    torch.set_num_threads(1)
    runs = json.loads(out.read_bytes())["runs"] if out.exists() else []

    def history(file: Path, name: str, seed: int, rate: float) -> Any:
        key = {"task": file.stem, "name": name, "seed": seed, "learning_rate": rate}
        if not any(key.items() <= made.items() for made in runs):
            folder = work / run.folder_name(file)
            folder.mkdir(parents=True, exist_ok=True)
            run._teach(file, folder, seed)
            found = train(Task.read(file), folder / f"untrained-{seed}", name, seed, rate)
            runs.append(key | {"history": found})
            lines = ",\n".join(map(json.dumps, runs))
            out.write_text(f'{{"version": 1, "runs": [\n{lines}\n]}}\n')
        return next(made["history"] for made in runs if key.items() <= made.items())

    for file in (HERE / "task.yaml", HERE / "helpdesk.yaml"):
        for name in STEPS:
            tried = {rate: history(file, name, 0, rate) for rate in RATES}
            rate = max(RATES, key=lambda r: ending(tried[r], "coverage", "appropriateness"))
            seeds = [history(file, name, seed, rate) for seed in range(3)]
            figures = {f: [round(ending(one, f), 3) for one in seeds] for f in run.FIGURES}
            print(f"{file.stem}, {name}, {STEPS[name]} steps at {rate:g}: {figures}", flush=True)


if __name__ == "__main__":
    typer.run(main)
