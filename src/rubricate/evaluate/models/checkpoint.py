"""Generate from a model in this process: a name on the Hub, a folder, or a LoRA adapter."""

import gc
from collections.abc import Iterator, Sequence
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

import orjson

from rubricate.errors import InputError, needs_extra
from rubricate.evaluate.items import Attempt, Item
from rubricate.evaluate.models.policy import Policy, Sampling
from rubricate.judges import Cache
from rubricate.judges.local.checkpoint import find_checkpoint
from rubricate.text.reasoning import Reasoning


def base_of_adapter(folder: Path) -> str | None:
    path = folder / "adapter_config.json"
    if not path.is_file():
        return None
    try:
        return str(orjson.loads(path.read_bytes())["base_model_name_or_path"])
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{path}: it does not name the adapter's base model") from None


class CheckpointPolicy(Policy):
    def __init__(self, source: str, cache: Cache | None, reasoning: Reasoning | None) -> None:
        base = base_of_adapter(Path(source))
        self.adapter = Path(source) if base else None
        self.checkpoint = find_checkpoint(base or source)
        if not self.checkpoint.is_causal:
            raise InputError(f"{source} is not a language model that writes, so it is no policy")
        self.cache, self.reasoning = cache, reasoning
        self._loaded: tuple[Any, Any] | None = None

    def _keys(self, items: Sequence[Item], sampling: Sampling) -> dict[int, bytes]:
        identity = repr((self._weights(), self.reasoning, sampling)) + "+" * sampling.sample
        return {id(item): sha256(repr((identity, item.prompt)).encode()).digest() for item in items}

    def stored(self, items: Sequence[Item], sampling: Sampling) -> list[str | None]:
        keys = self._keys(items, sampling)
        return [self.cache.get(keys[id(item)]) if self.cache else None for item in items]

    def answer(self, items: Sequence[Item], sampling: Sampling) -> Iterator[Attempt]:
        keys, waiting = self._keys(items, sampling), []
        for item, stored in zip(items, self.stored(items, sampling), strict=True):
            if stored is None:
                waiting.append(item)
            else:
                yield Attempt(item, stored)
        if not waiting:
            return
        from rubricate.evaluate.models.generation import generate

        for attempt in generate(*self._load(), waiting, sampling, self.reasoning):
            if self.cache and not attempt.error:
                key = keys[id(attempt.item)]
                self.cache.put(key, self.checkpoint.name, "response", attempt.response, b"")
            yield attempt

    def release(self) -> None:
        self._loaded = None
        gc.collect()

    def _weights(self) -> list[str]:
        digests = [self.checkpoint.revision]
        for path in sorted(self.adapter.glob("adapter_*")) if self.adapter else ():
            with path.open("rb") as file:
                digests.append(file_digest(file, "sha256").hexdigest())
        return digests

    def _load(self) -> tuple[Any, Any]:
        if self._loaded is None:
            tokenizer, model = self.checkpoint.load("AutoModelForCausalLM")
            if self.adapter:
                with needs_extra("train", "a LoRA adapter"):
                    from peft import PeftModel
                    from transformers import AutoTokenizer
                if not (self.adapter / "adapter_model.safetensors").is_file():
                    raise InputError(f"{self.adapter} has no adapter_model.safetensors")
                # Not merged: in bfloat16 a small update would be rounded away.
                model = PeftModel.from_pretrained(model, self.adapter).eval()
                if (self.adapter / "tokenizer_config.json").is_file():
                    tokenizer = AutoTokenizer.from_pretrained(self.adapter)
            self._loaded = tokenizer, model
        return self._loaded
