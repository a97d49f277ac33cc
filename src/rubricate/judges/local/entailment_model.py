"""An entailment model: how likely is it that this text supports that statement?"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rubricate.judges.local.checkpoint import Checkpoint
from rubricate.judges.local.head import Reading
from rubricate.text.units import split_units
from rubricate.types import Span

Linear = Callable[[Tensor, Tensor], Tensor]

_TRAINED_TOKENS = 512
_SLACK_TOKENS = 16  # For the separators, and for a piece that tokenizes differently on its own.


class EntailmentModel:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.tokenizer, self.model = checkpoint.load("AutoModelForSequenceClassification")
        self.label = checkpoint.entailment_label
        on_cpu = self.model.device.type == "cpu"
        # Larger batches are slower on a CPU, where they outgrow its caches.
        self.responses_at_once, self.tokens_at_once = (1, 640) if on_cpu else (64, 32768)
        positions = getattr(self.model.config, "max_position_embeddings", _TRAINED_TOKENS)
        self.room = min(_TRAINED_TOKENS, positions) - _SLACK_TOKENS
        linear = [m for m in self.model.modules() if isinstance(m, nn.Linear)]
        self._classifier = linear[-1]
        self._special = set(self.tokenizer.all_special_ids)
        if on_cpu:
            take_shortcuts(self.model)

    def windows(self, text: str) -> list[Span]:
        return self._split(text, self.room * 3 // 4, overlap=self.room // 16)

    def parts(self, statement: str) -> list[str]:
        """The statement in pieces that each fit beside a window."""
        return [
            statement[a:b].strip() for a, b in self._split(statement, self.room // 4, overlap=0)
        ]

    def _split(self, text: str, size: int, overlap: int) -> list[Span]:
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
            inputs["token_type_ids"] = nn.utils.rnn.pad_sequence(segments, batch_first=True)
        states = []
        with self._classifier.register_forward_pre_hook(lambda _, given: states.append(given[0])):
            logits = self.model(**inputs.to(self.model.device)).logits
        if not logits.isfinite().all():
            raise ArithmeticError("its probabilities are not numbers")
        chances = logits.double().softmax(-1)[:, self.label].tolist()
        return list(map(Reading, chances, states[0].float().cpu().numpy()))


def windows(text: str, token_starts: Sequence[int], size: int, overlap: int) -> list[Span]:
    """Overlapping spans of at most `size` tokens, which leave nothing out.

    Each starts and ends with a sentence if it can.
    """
    total = len(token_starts)
    if total <= size:
        return [(0, len(text))]
    # A tokenizer may count the space before a word as part of its first token.
    boundaries = sorted({bisect_left(token_starts, unit.end) for unit in split_units(text)})
    offsets = [0, *token_starts[1:], len(text)]
    spans, start = [], 0
    while total - start > size:
        end = _last_boundary(boundaries, start + size // 2, start + size)
        spans.append((offsets[start], offsets[end]))
        start = _last_boundary(boundaries, end - 2 * overlap, end - overlap)
    return [*spans, (offsets[start], len(text))]


def _last_boundary(boundaries: Sequence[int], low: int, high: int) -> int:
    index = bisect_right(boundaries, high)
    return boundaries[index - 1] if index and boundaries[index - 1] > low else high


def take_shortcuts(model: Any) -> None:
    """Have a classifier do less work on a CPU, for the same result to within rounding."""
    # On AMD, torch's default library leaves AVX-512 unused, and multiplies float32 at under half of
    # oneDNN's speed. With AVX2 alone it is the faster one.
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    has_onednn = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    linear: Linear = nn.functional.linear
    if model.dtype == torch.float32 and has_avx512 and has_onednn:
        linear = _onednn_linear
        for layer in model.modules():
            if type(layer) is nn.Linear:
                weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach())
                del layer.weight
                layer.forward = partial(_onednn_linear, weight=weight, bias=layer.bias)  # type: ignore[method-assign]
    if model.config.model_type == "deberta-v2":
        layers = model.deberta.encoder.layer
        for attention in (layer.attention.self for layer in layers):
            if attention.share_att_key and set(attention.pos_att_type) == {"c2p", "p2c"}:
                attention.disentangled_attention_bias = _PositionBias(attention, linear)
        # The classifier reads the first token alone, so the last layer need not finish the others.
        layers[-1].attention.output.register_forward_pre_hook(
            lambda _, given: tuple(states[:, :1] for states in given)
        )


def _onednn_linear(given: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(given, weight, bias, "none", [], "")
    return product


class _PositionBias:
    """DeBERTa's attention between tokens and distances. Transformers projects a fixed table of
    distances in each call, and scores every row of it: most of the work, for a short text."""

    def __init__(self, attention: Any, linear: Linear) -> None:
        self.attention, self.linear = attention, linear
        self.tables: list[Tensor] = []

    def __call__(
        self, queries: Tensor, keys: Tensor, distances: Tensor, table: Tensor, scale_factor: int
    ) -> Tensor:
        heads, span = self.attention.num_attention_heads, self.attention.pos_ebd_size
        self.tables = self.tables or [
            self.attention.transpose_for_scores(projection(table[None, : 2 * span]), heads)
            for projection in (self.attention.key_proj, self.attention.query_proj)
        ]
        scale = torch.tensor(queries.shape[-1] * scale_factor).sqrt().to(queries.dtype)

        def bias(tokens: Tensor, projected: Tensor, offsets: Tensor) -> Tensor:
            rows = (span + offsets).clamp(0, 2 * span - 1)
            low, high = int(rows.min()), int(rows.max())
            wanted = (rows - low).expand(len(tokens) // heads, -1, -1)
            scores = [
                self.linear(tokens[head::heads], projected[head, low : high + 1]).gather(-1, wanted)
                for head in range(heads)
            ]
            return torch.stack(scores, 1).flatten(0, 1).div_(scale)

        to_distance = bias(queries, self.tables[0], distances)
        return to_distance.add_(bias(keys, self.tables[1], -distances).mT)
