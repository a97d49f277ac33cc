"""Have a classifier do less work on a CPU, for the same result to within rounding."""

from typing import Any

import torch
from torch import Tensor, nn


def take_shortcuts(model: Any) -> None:
    if model.config.model_type == "deberta-v2":
        encoder = model.deberta.encoder
        for layer in encoder.layer:
            attention = layer.attention.self
            if attention.share_att_key and set(attention.pos_att_type) == {"c2p", "p2c"}:
                attention.disentangled_attention_bias = _PositionBias(attention)
        # The classifier reads the first token alone, so the last layer need not finish the others.
        encoder.layer[-1].attention.output.register_forward_pre_hook(
            lambda _, given: tuple(states[:, :1] for states in given)
        )
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if model.dtype == torch.float32 and is_x86 and torch.backends.mkldnn.is_available():
        for module in model.modules():
            if type(module) is nn.Linear:
                _multiply_with_onednn(module)


def _multiply_with_onednn(layer: nn.Linear) -> None:
    """Torch's default for float32 lays the weights out anew in each call, and is slow on AMD."""
    weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach())
    del layer.weight
    layer.forward = lambda input: torch.ops.mkldnn._linear_pointwise(  # type: ignore[method-assign]
        input, weight, layer.bias, "none", [], ""
    )


class _PositionBias:
    """DeBERTa's attention between tokens and distances. Transformers projects a fixed table of
    distances in each call, and scores every row of it: most of the work, for a short text."""

    def __init__(self, attention: Any) -> None:
        self.attention = attention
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
            scores = tokens.unflatten(0, (-1, heads)) @ projected[:, low : high + 1].mT
            wanted = (rows - low).expand(len(tokens), -1, -1)
            return scores.flatten(0, 1).gather(-1, wanted).div_(scale)

        to_distance = bias(queries, self.tables[0], distances)
        return to_distance.add_(bias(keys, self.tables[1], -distances).mT)
