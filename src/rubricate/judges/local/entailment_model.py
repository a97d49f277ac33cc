"""An entailment model: how likely is it that this text supports that statement?"""

from collections.abc import Sequence

import torch

from rubricate.judges.local.checkpoint import Checkpoint
from rubricate.judges.local.windows import Span, windows

_TRAINED_TOKENS = 512
_SLACK_TOKENS = 16  # For the separators, and for a cut that tokenizes differently on its own.


class EntailmentModel:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.tokenizer, self.model = checkpoint.load("AutoModelForSequenceClassification")
        self.label = checkpoint.entailment_label
        on_cpu = self.model.device.type == "cpu"
        self.responses_at_once, self.tokens_at_once = (1, 2048) if on_cpu else (64, 32768)
        positions = getattr(self.model.config, "max_position_embeddings", _TRAINED_TOKENS)
        self.room = min(_TRAINED_TOKENS, positions) - _SLACK_TOKENS
        self._special = set(self.tokenizer.all_special_ids)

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
        """Each token's id and segment. A special token inside either text becomes an unknown one."""
        unknown = self.tokenizer.unk_token_id
        return [
            [
                (unknown if text is not None and token in self._special else token, segment)
                for token, segment, text in zip(e.ids, e.type_ids, e.sequence_ids, strict=True)
            ]
            for e in self.tokenizer(list(pairs), verbose=False).encodings
        ]

    @torch.inference_mode()
    def run(self, jobs: Sequence[list[tuple[int, int]]]) -> list[float]:
        inputs = self.tokenizer.pad(
            {"input_ids": [[token for token, _ in job] for job in jobs]},
            padding_side="right",
            return_tensors="pt",
        )
        if getattr(self.model.config, "type_vocab_size", 0) > 1:
            segments = [torch.tensor([segment for _, segment in job]) for job in jobs]
            inputs["token_type_ids"] = torch.nn.utils.rnn.pad_sequence(segments, batch_first=True)
        logits = self.model(**inputs.to(self.model.device)).logits
        return list(logits.float().softmax(-1)[:, self.label].tolist())
