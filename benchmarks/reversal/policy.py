"""A small word-level transformer: teach it the task, train it with GRPO, and measure it."""

import gc
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import fast
import torch
from appropriateness import checks
from datasets import Dataset
from task import Task
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    AutoTokenizer,
    LlamaConfig,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
    PrinterCallback,
    TrainerCallback,
    set_seed,
)
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

import rubricate

MAX_TOKENS = 144
TEACHING_STEPS, TEACHING_BATCH = 1200, 32
PROMPTS, GENERATIONS = 8, 8
MEASUREMENTS = 10
END = "<end>"
_QUIET_CPU: dict[str, Any] = {
    "use_cpu": True,
    "bf16": False,
    "activation_checkpointing": False,
    "save_strategy": "no",
    "report_to": "none",
    "disable_tqdm": True,
}
gc.freeze()  # Or the collector spends a tenth of a run walking through the imported libraries.


def teach(task: Task, seed: int, folder: Path) -> None:
    """Save the untrained policy: one that has imitated the teacher and seen no reward."""
    seen, unseen = task.split()
    texts = [*task.sentences(), *(case.prompt for case in seen + unseen)]
    words = ["<pad>", END, *sorted({word for text in texts for word in text.split()})]
    by_word = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<pad>"))
    by_word.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=by_word, pad_token="<pad>", eos_token=END, padding_side="left"
    )
    set_seed(seed)
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    ids = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": None}
    model = LlamaForCausalLM(
        LlamaConfig(vocab_size=len(words), num_attention_heads=4, **shape, **ids)
    )
    random = Random(seed)
    lessons = [
        {"prompt": case.prompt, "completion": f" {task.demonstration(case, random)} {END}"}
        for case in random.choices(seen, k=TEACHING_STEPS * TEACHING_BATCH // 4)
    ]
    settings = SFTConfig(
        str(folder),
        max_steps=TEACHING_STEPS,
        per_device_train_batch_size=TEACHING_BATCH,
        learning_rate=5e-3,
        warmup_steps=50,
        seed=seed,
        **_QUIET_CPU,
    )
    trainer = _FastSFT(
        model, settings, train_dataset=Dataset.from_list(lessons), processing_class=tokenizer
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    trainer.save_model()


def train(
    task: Task, untrained: Path, reward: str, seed: int, steps: int, learning_rate: float
) -> dict[str, Any]:
    """One GRPO run. A seed fixes the policy, the rows and their order for every reward."""
    model = LlamaForCausalLM.from_pretrained(untrained)
    tokenizer = AutoTokenizer.from_pretrained(untrained, padding_side="left")
    random = Random(seed)
    rows = [task.row(case, random) for case in random.choices(task.split()[0], k=steps * PROMPTS)]
    settings = GRPOConfig(
        str(untrained.parent / "grpo"),
        max_steps=steps,
        per_device_train_batch_size=PROMPTS * GENERATIONS,
        num_generations=GENERATIONS,
        max_completion_length=MAX_TOKENS,
        learning_rate=learning_rate,
        lr_scheduler_type="constant",
        seed=seed,
        **_QUIET_CPU,
    )
    measurer = _Measurer(task, tokenizer, max(1, steps // MEASUREMENTS))
    trainer = _FastGRPO(
        model,
        rubricate.trainers.trl.reward_function(rubricate.Scorer(reward, "rules")),
        settings,
        Dataset.from_list(rows),
        processing_class=tokenizer,
        callbacks=[measurer],
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    return {"history": measurer.history, "samples": measurer.samples}


class _FastSFT(SFTTrainer):
    def compute_loss(self, model: Any, inputs: Any, *_: Any, **__: Any) -> torch.Tensor:
        log_probs, _ = fast.log_probs(model, inputs["input_ids"], inputs["attention_mask"])
        return -log_probs[inputs["labels"] != -100].mean()


class _FastGRPO(GRPOTrainer):
    """Only the passes through the model differ. Rewards, advantages and the loss are TRL's."""

    def _generate_single_turn(self, prompt_ids: Any, *_: Any) -> Any:
        return fast.sample(self.model, prompt_ids, self.max_completion_length), None, None

    def _get_per_token_logps_and_entropies(
        self, model: Any, ids: Any, mask: Any, keep: int, *_: Any, **__: Any
    ) -> Any:
        log_probs, entropies = fast.log_probs(model, ids, mask)
        return log_probs[:, -keep:], entropies[:, -keep:], None


class _Measurer(TrainerCallback):
    """Samples one answer to each unseen prompt, at temperature 1."""

    def __init__(self, task: Task, tokenizer: Any, every: int) -> None:
        self.task, self.tokenizer, self.every = task, tokenizer, every
        self.cases = task.split()[1]
        random = Random(0)
        self.rows = [task.row(case, random) for case in self.cases]
        self.history: list[dict[str, float]] = []
        self.samples: list[dict[str, str]] = []

    def on_step_end(self, args: Any, state: Any, control: Any, **objects: Any) -> None:
        if state.global_step % self.every == 0 or state.global_step == state.max_steps:
            self._measure(objects["model"], state.global_step)

    on_train_begin = on_step_end

    def _measure(self, model: Any, step: int) -> None:
        prompts = self.tokenizer([c.prompt for c in self.cases])["input_ids"]
        with torch.random.fork_rng():  # Measuring must not change what training draws.
            torch.manual_seed(step)
            written = fast.sample(model, prompts, MAX_TOKENS)
        answers = self.tokenizer.batch_decode(written, skip_special_tokens=True)
        answered = [row | {"response": a} for row, a in zip(self.rows, answers, strict=True)]
        scores = rubricate.Scorer("additive", "rules", reasoning="none").score(answered)
        held = [checks(self.task, c, a) for c, a in zip(self.cases, answers, strict=True)]
        shares = {name: fmean(one[name] for one in held) for name in held[0]}
        figures = {
            "coverage": fmean(score.reward for score in scores),
            "appropriateness": fmean(shares.values()),
            "length": fmean(map(len, answers)),
            **shares,
        }
        self.history.append({"step": step} | {k: round(v, 4) for k, v in figures.items()})
        self.samples = [{"prompt": r["prompt"], "response": r["response"]} for r in answered[:2]]
