"""A policy that runs in this process: a name on the Hub, a folder, or a LoRA adapter.

torch is imported only once a response has to be generated.
"""

import gc
from collections.abc import Iterator, Sequence
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import orjson

from rubricate.errors import InputError, needs_extra
from rubricate.evaluate.plan import Plan
from rubricate.evaluate.policies import Policy, Sampling
from rubricate.evaluate.protocols import unanswered
from rubricate.io import as_template_chat, runs
from rubricate.judges.local.checkpoint import find_checkpoint
from rubricate.scorer import Scorer
from rubricate.text.chat_template import HELLO, ChatTemplate
from rubricate.text.reasoning import final_answer
from rubricate.types import Rollout, Sample, Task

_PROMPTS_A_BATCH = 32
_TOKENS_A_BATCH = 2**16
"""It counts the prompts, and the room for their responses."""


def models_in(source: str) -> list[tuple[str, str]]:
    """What a source stands for: each model's source, after the suffix for its name.

    A training folder stands for its checkpoints, after the model that it started from.
    """
    steps = runs.checkpoints(Path(source))
    if not steps:
        return [("", source)]
    models = [(f"/{folder.name}", str(folder)) for folder in steps.values()]
    base = _base_of_adapter(steps[min(steps)]) or runs.starting_policy(Path(source))
    return [("/checkpoint-0", base), *models] if base and 0 not in steps else models


def _base_of_adapter(folder: Path) -> str | None:
    path = folder / "adapter_config.json"
    if not path.is_file():
        return None
    try:
        return str(orjson.loads(path.read_bytes())["base_model_name_or_path"])
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{path}: it does not name the adapter's base model") from None


class CheckpointPolicy(Policy):
    def __init__(self, name: str, source: str, scorer: Scorer, plan: Plan) -> None:
        base = _base_of_adapter(Path(source))
        self.adapter = Path(source) if base else None
        self.checkpoint = find_checkpoint(base or source)
        if not self.checkpoint.is_causal:
            raise InputError(f"{source} is not a language model that writes, so it is no policy")
        super().__init__(name, scorer, plan)

    def stored(self, task: Task, sampling: Sampling) -> str | None:
        return self.cache.get(self._key(task, sampling)) if self.cache else None

    def generate(self, tasks: Sequence[Task], sampling: Sampling) -> Iterator[Sample]:
        tokenizer, model = self._loaded
        import torch

        context = getattr(model.config.get_text_config(), "max_position_embeddings", 2**31)
        jobs = [(task, _prompt_tokens(tokenizer, task, sampling)) for task in tasks]
        jobs.sort(key=lambda job: len(job[1]))
        while jobs and len(jobs[-1][1]) >= context:
            error = f"the prompt is over its context of {context:,} tokens"
            yield Sample(jobs.pop()[0], unanswered(error, "response"))
        torch.manual_seed(sampling.sample)
        while jobs:
            longest = jobs[-1][1]
            room = min(sampling.max_tokens, context - len(longest))
            count = max(1, min(_PROMPTS_A_BATCH, _TOKENS_A_BATCH // (len(longest) + room)))
            # Near the end of the context, a longer neighbour must not take a prompt's room away.
            fits = room == sampling.max_tokens
            batch = [job for job in jobs[-count:] if fits or len(job[1]) == len(longest)]
            del jobs[-len(batch) :]
            with torch.inference_mode():
                if sampling.by_likelihood:
                    texts = [self._pick(task.columns["letters"], ids) for task, ids in batch]
                else:
                    texts = self._write([ids for _, ids in batch], room, sampling.temperature)
            for (task, _), text in zip(batch, texts, strict=True):
                if self.cache:
                    key = self._key(task, sampling)
                    self.cache.put(key, self.checkpoint.name, "response", text, b"")
                yield Sample(task, Rollout.of(text))

    def release(self) -> None:
        vars(self).pop("_loaded", None)
        gc.collect()

    def _pick(self, letters: Sequence[str], prompt: list[int]) -> str:
        """Answer with the letter that is likeliest after "Answer:"."""
        import torch

        tokenizer, model = self._loaded
        endings = [tokenizer(f" {x}", add_special_tokens=False)["input_ids"] for x in letters]
        # Where a tokenizer gives the space a token of its own, all the letters share it.
        tokens = torch.tensor([prompt + endings[0][:-1]], device=model.device)
        logits = model(tokens, logits_to_keep=1).logits[0, -1]
        return f"Answer: {letters[int(logits[[ending[-1] for ending in endings]].argmax())]}"

    def _write(self, prompts: list[list[int]], room: int, temperature: float) -> list[str]:
        """Each prompt's response, without its reasoning and its control tokens."""
        tokenizer, model = self._loaded
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        inputs = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
        ends = model.generation_config.eos_token_id
        ends = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None}
        # The settings are spelled out, or each checkpoint would bring its own.
        sampled = {"temperature": temperature, "top_k": 0, "top_p": 1.0} if temperature else {}
        output = model.generate(
            input_ids=inputs["input_ids"].to(model.device),
            attention_mask=inputs["attention_mask"].to(model.device),
            max_new_tokens=room,
            do_sample=bool(temperature),
            repetition_penalty=1.0,
            eos_token_id=sorted(ends),
            pad_token_id=tokenizer.pad_token_id,
            use_cache=True,
            **sampled,
        )
        # Reasoning is found by the rule that training follows, so that both grade the same text.
        template, reasoning = ChatTemplate(tokenizer), self.reasoning
        if not reasoning and tokenizer.chat_template:
            reasoning = template.reasoning_after(template.render([HELLO])) or "tags"
        texts = []
        for ids in output[:, inputs["input_ids"].shape[1] :].tolist():
            answer = final_answer(template.decode(ids), reasoning or "none", template.marks)
            texts.append(template.control_tokens(ids, ends).sub("", answer).strip())
        return texts

    def _key(self, task: Task, sampling: Sampling) -> bytes:
        identity = repr((self._weights, self.reasoning, sampling)) + "+" * sampling.sample
        return sha256(repr((identity, task.prompt)).encode()).digest()

    @cached_property
    def _weights(self) -> list[str]:
        files = sorted(self.adapter.glob("adapter_*")) if self.adapter else []
        return [self.checkpoint.revision, *(sha256(f.read_bytes()).hexdigest() for f in files)]

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        """The tokenizer and the model."""
        tokenizer, model = self.checkpoint.load("AutoModelForCausalLM")
        if self.adapter:
            with needs_extra("train", "a LoRA adapter"):
                from peft import PeftModel
                from transformers import AutoTokenizer
            if not (self.adapter / "adapter_model.safetensors").is_file():
                raise InputError(f"{self.adapter} has no adapter_model.safetensors")
            # The adapter is not merged, because bfloat16 would round a small update away.
            model = PeftModel.from_pretrained(model, self.adapter).eval()
            if (self.adapter / "tokenizer_config.json").is_file():
                tokenizer = AutoTokenizer.from_pretrained(self.adapter)
        return tokenizer, model


def _prompt_tokens(tokenizer: Any, task: Task, sampling: Sampling) -> list[int]:
    is_templated = bool(tokenizer.chat_template) and not sampling.by_likelihood
    if is_templated:
        messages = as_template_chat(task.prompt)
        text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    else:
        text = "\n\n".join(content for _, content in task.prompt)
        text += "\nAnswer:" if sampling.by_likelihood else ""
    return list(tokenizer(text, add_special_tokens=not is_templated)["input_ids"])
