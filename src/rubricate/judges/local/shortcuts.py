"""Have a classifier do less work on a CPU, for the same result to within rounding."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

Linear = Callable[[Tensor, Tensor], Tensor]


def take_shortcuts(model: Any) -> None:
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
