"""Llama's arithmetic without the overhead, which is most of the time for so small a model.

Both functions read a LlamaForCausalLM's own weights. tests/test_reversal.py compares them with it.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention, silu
from torch.nn.utils.rnn import pad_sequence

# From a layer's number and its queries, keys and values, [tokens, 3, heads, width], to its output.
Attend = Callable[[int, Tensor], Tensor]


class _Llama:
    def __init__(self, model: Any, positions: int) -> None:
        body, config = model.model, model.config
        self.heads, self.width = config.num_attention_heads, config.head_dim
        self.epsilon, self.embedding = config.rms_norm_eps, body.embed_tokens
        self.head = (model.lm_head.weight * body.norm.weight).T
        # Rotary embedding turns pairs of features. Side by side, a pair is one complex number.
        pairs = torch.arange(config.hidden_size).view(self.heads, 2, -1).mT.flatten()
        angles = torch.arange(positions)[:, None, None, None] * body.rotary_emb.inv_freq
        self.turns = torch.exp(1j * angles * torch.tensor([[[1]], [[1]], [[0]]]))  # Not values.
        self.layers = []
        for layer in body.layers:
            a, mlp, norm = layer.self_attn, layer.mlp, layer.post_attention_layernorm.weight
            qkv = torch.cat([a.q_proj.weight[pairs], a.k_proj.weight[pairs], a.v_proj.weight])
            weights = [qkv * layer.input_layernorm.weight, a.o_proj.weight]
            weights += [mlp.gate_proj.weight * norm, mlp.up_proj.weight * norm]
            self.layers.append([w.T.contiguous() for w in (*weights, mlp.down_proj.weight)])

    def logits(self, tokens: Tensor, positions: Tensor | int, attend: Attend) -> Tensor:
        x, turns = self.embedding(tokens), self.turns[positions]
        for number, (qkv, out, gate, up, down) in enumerate(self.layers):
            pairs = torch.view_as_complex((self._norm(x) @ qkv).view(len(x), 3, self.heads, -1, 2))
            attended = attend(number, torch.view_as_real(pairs * turns).flatten(3))
            x = x.addmm(attended.flatten(1), out)
            normal = self._norm(x)
            x = x.addmm(silu(normal @ gate) * (normal @ up), down)
        return self._norm(x) @ self.head

    def _norm(self, x: Tensor) -> Tensor:
        return x * ((x * x).mean(-1, keepdim=True) + self.epsilon).rsqrt()


def log_probs(model: Any, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The log-probability and entropy at each of `ids`; 0 at padding and at a row's first token.

    Outside attention, padding costs nothing and a prefix that rows share is computed once.
    """
    mask = mask.bool()
    prefixes: dict[tuple[int, int], int] = {}  # (A prefix, one more token) to the longer prefix.
    paths, firsts = [], []  # Each row's prefixes, and where each prefix is first seen.
    for row, tokens in enumerate(ids[mask].split(mask.sum(1).tolist())):
        path = [-1]
        for position, token in enumerate(tokens[:-1].tolist()):
            path.append(prefixes.setdefault((path[-1], token), len(prefixes)))
            if len(prefixes) > len(firsts):
                firsts.append((row, position, token))
        paths.append(torch.tensor(path[1:]))
    rows, positions, tokens = torch.tensor(firsts).T
    grid = pad_sequence(paths, batch_first=True)

    def attend(layer: int, qkv: Tensor) -> Tensor:
        padded = (part.index_select(0, grid.flatten()) for part in qkv.unbind(1))
        q, k, v = (part.unflatten(0, grid.shape).transpose(1, 2) for part in padded)
        attended = scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)
        return attended.flatten(0, 1).index_select(0, rows * grid.shape[1] + positions)

    every = _Llama(model, grid.shape[1]).logits(tokens, positions, attend).log_softmax(-1)
    entropy = -(every.detach().softmax(-1) * every.detach()).sum(-1)
    before, scored = torch.cat(paths), mask & (mask.cumsum(1) > 1)
    zeros = torch.zeros(ids.shape)
    return (
        zeros.masked_scatter(scored, every[before, ids[scored]]),
        zeros.masked_scatter(scored, entropy[before]),
    )


@torch.inference_mode()
def sample(model: Any, prompts: list[list[int]], limit: int) -> list[list[int]]:
    """A completion of each prompt at temperature 1, up to its end token or `limit` tokens."""
    length, end = max(map(len, prompts)) + limit, model.config.eos_token_id
    llama, texts = _Llama(model, length), [list(prompt) for prompt in prompts]
    cache = torch.empty(len(llama.layers), 2, len(texts), llama.heads, length, llama.width)
    live = list(range(len(texts)))  # The text in each row of the cache.

    def attend(layer: int, qkv: Tensor) -> Tensor:
        seen = cache[layer, :, : len(live), :, : position + 1]
        seen[:, :, :, position] = qkv[:, 1:].transpose(0, 1)
        return scaled_dot_product_attention(qkv[:, 0, :, None], *seen.unbind())

    # Prompts are read a token at a time too, so every row is at one position and none is padded.
    position = 0
    while live:
        tokens = torch.tensor([texts[n][position] for n in live])
        cumulative = llama.logits(tokens, position, attend).softmax(-1).cumsum(-1)
        drawn = torch.searchsorted(cumulative, torch.rand(len(live), 1) * cumulative[:, -1:])
        position += 1
        for row, (n, [token]) in reversed(list(enumerate(zip(live, drawn.tolist(), strict=True)))):
            if position == len(texts[n]):
                texts[n].append(token)
                if token == end or len(texts[n]) == len(prompts[n]) + limit:
                    # The last row takes the place of the finished one.
                    cache[:, :, row, :, :position] = cache[:, :, len(live) - 1, :, :position]
                    live[row] = live[-1]
                    live.pop()
    return [text[len(prompt) :] for text, prompt in zip(texts, prompts, strict=True)]
