"""Does `scaffold` teach a criterion that the untrained policy almost never meets?

    python benchmarks/reversal/scaffold.py

The task is task.yaml's, except that every rubric wants the topic's question, and the teacher asks
it only when a hint says to. A third of the lessons have hints, so the policy learns to follow them.
"""

import json
import time
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Annotated, Any

import fast
import policy
import torch
import typer
from datasets import Dataset
from task import Case, Task
from transformers import AutoTokenizer, LlamaForCausalLM, PrinterCallback
from trl import GRPOConfig

import rubricate
from rubricate.io import to_task
from rubricate.trainers.scaffold import with_hints
from rubricate.trainers.trl import GRPOTrainer, reward_function

HERE = Path(__file__).parent
RARE = "question"
SAMPLES = 8
"""For each unseen prompt, when measuring."""


class Lessons(Task):
    def split(self) -> tuple[list[Case], list[Case]]:
        seen, unseen = super().split()
        random, hinted = Random(0), []
        for case in seen * 4:
            rubric = to_task(self.row(case, random)).rubric
            shown = sorted(random.sample(range(len(rubric)), random.randint(1, len(rubric))))
            hinted.append(case._replace(prompt=with_hints(case.prompt, [rubric[n] for n in shown])))
        return seen * 8 + hinted, unseen

    def demonstration(self, case: Case, random: Random) -> str:
        wanted = case.prompt.partition("Faults to avoid:")[0]
        says = self.teacher.says | {RARE: 0}
        said = [
            p.text for p in self.points(case) if p.text in wanted or random.random() < says[p.kind]
        ]
        decisions = [d.text for d in self.decisions if d.text in wanted]
        return " ".join(
            (decisions or [self.estimate(case, self.teacher.risk_error, random)]) + said
        )


class _Trainer(GRPOTrainer, policy._FastGRPO):
    pass


def read_task() -> Task:
    fields = Task.read(HERE / "task.yaml").model_dump()
    for topic in fields["topics"].values():
        for point in topic["points"]:
            point["asked"] = 1.0 if point["kind"] == RARE else point["asked"]
    return Task.model_validate(fields)


def train(task: Task, untrained: Path, seed: int, steps: int, scaffold: bool) -> dict[str, Any]:
    model = LlamaForCausalLM.from_pretrained(untrained)
    tokenizer = AutoTokenizer.from_pretrained(untrained, padding_side="left")
    random = Random(seed)
    cases = random.choices(task.split()[0], k=steps * policy.PROMPTS)
    settings = GRPOConfig(
        str(untrained.parent / "grpo"),
        max_steps=steps,
        per_device_train_batch_size=policy.PROMPTS * policy.GENERATIONS,
        num_generations=policy.GENERATIONS,
        max_completion_length=policy.MAX_TOKENS,
        learning_rate=3e-4,
        lr_scheduler_type="constant",
        seed=seed,
        **policy._QUIET_CPU,
    )
    reward = reward_function(rubricate.Scorer("guarded", "rules"), scaffold=scaffold, seed=seed)
    rows = Dataset.from_list([task.row(case, random) for case in cases])
    trainer = _Trainer(model, reward, settings, rows, processing_class=tokenizer)
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    return measure(task, model, tokenizer)


def measure(task: Task, model: Any, tokenizer: Any, *, hinted: bool = False) -> dict[str, float]:
    """On the unseen prompts, at temperature 1."""
    cases, random = task.split()[1] * SAMPLES, Random(0)
    rows = [task.row(case, random) for case in cases]
    prompts = [with_hints(r["prompt"], to_task(r).rubric.criteria if hinted else ()) for r in rows]
    torch.manual_seed(0)
    written = fast.sample(model, tokenizer(prompts)["input_ids"], policy.MAX_TOKENS)
    answers = tokenizer.batch_decode(written, skip_special_tokens=True)
    answered = [row | {"response": answer} for row, answer in zip(rows, answers, strict=True)]
    scores = rubricate.Scorer("guarded", "rules", reasoning="none").score(answered)
    asked = [
        any(p.kind == RARE and p.text in answer for p in task.points(case))
        for case, answer in zip(cases, answers, strict=True)
    ]
    figures = {"asks": asked, "coverage": [s.recall for s in scores]}
    figures |= {"reward": [s.reward for s in scores], "length": list(map(len, answers))}
    return {name: round(fmean(values), 4) for name, values in figures.items()}


def main(
    work: Path = Path("runs/scaffold"),
    seed: Annotated[list[int] | None, typer.Option(help="Repeat it. Default: 0, 1 and 2.")] = None,
    steps: int = 250,
) -> None:
    """Prints a line of JSON for each measurement. The untrained policy is kept in --work."""
    torch.set_num_threads(1)
    task, untrained = read_task(), work / "untrained"

    def report(name: str, figures: dict[str, Any]) -> None:
        print(json.dumps({"name": name, **figures, "cpu": round(time.process_time())}), flush=True)

    if not (untrained / "model.safetensors").exists():
        policy.teach(Lessons.model_validate(task.model_dump()), 0, untrained)
    start = LlamaForCausalLM.from_pretrained(untrained), AutoTokenizer.from_pretrained(untrained)
    report("untrained", measure(task, *start))
    report("untrained, shown the rubric", measure(task, *start, hinted=True))
    for one in seed or [0, 1, 2]:
        for name, scaffold in (("plain", False), ("scaffold", True)):
            report(name, {"seed": one} | train(task, untrained, one, steps, scaffold))


if __name__ == "__main__":
    typer.run(main)
