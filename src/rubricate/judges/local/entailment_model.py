"""An entailment model: how likely is it that this text supports that statement?"""

from collections.abc import Sequence

import torch

from rubricate.judges.local.checkpoint import Checkpoint
from rubricate.judges.local.head import Reading
from rubricate.judges.local.shortcuts import take_shortcuts
from rubricate.judges.local.windows import windows
from rubricate.types import Span

_TRAINED_TOKENS = 512
_SLACK_TOKENS = 16  # For the separators, and for a cut that tokenizes differently on its own.


class EntailmentModel:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.tokenizer, self.model = checkpoint.load("AutoModelForSequenceClassification")
        self.label = checkpoint.entailment_label
        on_cpu = self.model.device.type == "cpu"
        # Larger batches are slower on a CPU, where they outgrow its caches.
        self.responses_at_once, self.tokens_at_once = (1, 640) if on_cpu else (64, 32768)
        positions = getattr(self.model.config, "max_position_embeddings", _TRAINED_TOKENS)
        self.room = min(_TRAINED_TOKENS, positions) - _SLACK_TOKENS
        linear = [m for m in self.model.modules() if isinstance(m, torch.nn.Linear)]
        self._classifier = linear[-1]
        self._special = set(self.tokenizer.all_special_ids)
        if on_cpu:
            take_shortcuts(self.model)

    def windows(self, text: str) -> list[Span]:
        return self._cut(text, self.room * 3 // 4, overlap=self.room // 16)

    def parts(self, statement: str) -> list[str]:
        """The statement in pieces that each fit beside a window."""
        return [statement[a:b].strip() for a, b in self._cut(statement, self.room // 4, overlap=0)]

    def _cut(self, text: str, size: int, overlap: int) -> list[Span]:
        tokens = self.tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        return windows(text, [start for start, _ in tokens["offset_mapping"]], size, overlap)

    def encode(self, pairs: Sequence[tuple[str, str]]) -> list[list[tuple[int, int]]]:
        """Each token's id and segment. Special tokens inside the texts become unknown ones."""
        unknown = self.tokenizer.unk_token_id
        return [
            [
                (unknown if text is not None and token in self._special else token, segment)
                for token, segment, text in zip(e.ids, e.type_ids, e.sequence_ids, strict=True)
            ]
            for e in self.tokenizer(list(pairs), verbose=False).encodings
        ]

    @torch.inference_mode()
    def run(self, jobs: Sequence[list[tuple[int, int]]]) -> list[Reading]:
        inputs = self.tokenizer.pad(
            {"input_ids": [[token for token, _ in job] for job in jobs]},
            padding_side="right",
            return_tensors="pt",
        )
        if getattr(self.model.config, "type_vocab_size", 0) > 1:
            segments = [torch.tensor([segment for _, segment in job]) for job in jobs]
            inputs["token_type_ids"] = torch.nn.utils.rnn.pad_sequence(segments, batch_first=True)
        states = []
        with self._classifier.register_forward_pre_hook(lambda _, given: states.append(given[0])):
            logits = self.model(**inputs.to(self.model.device)).logits
        if not logits.isfinite().all():
            raise ArithmeticError("its probabilities are not numbers")
        chances = logits.double().softmax(-1)[:, self.label].tolist()
        return list(map(Reading, chances, states[0].float().cpu().numpy()))
