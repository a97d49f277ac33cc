"""Read responses once with a causal model, then read many short tails after each.

Both kinds of context give what one forward pass over prefix + response + tail would give.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from inspect import signature
from typing import Any, NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

Tokens = tuple[int, ...]

# Families whose tokens meet only in attention, at the positions that `position_ids` gives. In any
# other (convolutions, linear attention, ALiBi) packed tails would leak into each other silently.
_PACKABLE = {"llama", "mistral", "olmo2", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "smollm3"}
_STEP_TOKENS = 1024
_BRANCH_TOKENS = 2**15


class Ending(NamedTuple):
    """What the model makes of a tail's last token."""

    logits: torch.Tensor
    state: torch.Tensor


def can_pack(config: Any) -> bool:
    return config.model_type in _PACKABLE and not getattr(config, "sliding_window", None)


def read_on(model: Any, tokens: Tokens, cache: Any = None) -> Any:
    """A new cache that holds `tokens` after those of `cache`."""
    cache = DynamicCache(config=model.config) if cache is None else deepcopy(cache)
    for start in range(0, len(tokens), _STEP_TOKENS):
        _forward(model, cache, [tokens[start : start + _STEP_TOKENS]], [])
    return cache


class Branched:
    """Copies a response's cache for each tail, which suits every architecture."""

    def __init__(self, model: Any, prefix: Any, bodies: Sequence[Tokens]) -> None:
        self.model = model
        self.caches = [read_on(model, body, prefix) for body in bodies]

    def read(self, tails: Sequence[Sequence[Tokens]]) -> Iterator[tuple[int, Tokens, Ending]]:
        for row, (cache, own) in enumerate(zip(self.caches, tails, strict=True)):
            ordered = sorted(set(own), key=lambda tail: (len(tail), tail))
            count = max(1, _BRANCH_TOKENS // (cache.get_seq_length() + _STEP_TOKENS))
            for start in range(0, len(ordered), count):
                some = ordered[start : start + count]
                branches = deepcopy(cache)
                branches.reorder_cache(torch.zeros(len(some), dtype=torch.long))
                ends = [(index, len(tail) - 1) for index, tail in enumerate(some)]
                endings = _forward(self.model, branches, some, ends)
                yield from ((row, *pair) for pair in zip(some, endings, strict=True))


class Packed:
    """Reads the responses side by side, and each one's tails as a tree in one sequence."""

    def __init__(self, model: Any, prefix: Any, bodies: Sequence[Tokens]) -> None:
        self.model, self.cache = model, deepcopy(prefix)
        self.lengths = torch.tensor([len(body) for body in bodies]) + prefix.get_seq_length()
        self.cache.reorder_cache(torch.zeros(len(bodies), dtype=torch.long))
        for start in range(0, max(map(len, bodies)), _STEP_TOKENS):
            _forward(model, self.cache, [b[start : start + _STEP_TOKENS] for b in bodies], [])

    def read(self, tails: Sequence[Sequence[Tokens]]) -> Iterator[tuple[int, Tokens, Ending]]:
        # In this order, tails that start alike are neighbours.
        waiting = [sorted(set(own), reverse=True) for own in tails]
        while any(waiting):
            trees = [_Tree(own) for own in waiting]
            width = max(len(tree.tokens) for tree in trees)
            held = self.cache.get_seq_length()
            seen = torch.zeros(len(trees), 1, width, held + width, dtype=torch.bool)
            seen[..., :held] = torch.arange(held) < self.lengths.view(-1, 1, 1, 1)
            for row, tree in enumerate(trees):
                for node, parent in enumerate(tree.parents):
                    if parent is not None:
                        seen[row, 0, node] = seen[row, 0, parent]
                    seen[row, 0, node, held + node] = True
            # Eager attention would take a mask of booleans for numbers.
            mask = torch.zeros(seen.shape, dtype=self.model.dtype, device=self.model.device)
            mask.masked_fill_(~seen.to(mask.device), torch.finfo(mask.dtype).min)
            positions = seen.sum(-1)[:, 0].to(mask.device) - 1
            ends = [(row, *end) for row, tree in enumerate(trees) for end in tree.ends.items()]
            endings = _forward(
                self.model,
                self.cache,
                [tree.tokens for tree in trees],
                [(row, node) for row, _, node in ends],
                attention_mask=mask,
                position_ids=positions,
            )
            self.cache.crop(-width)
            yield from ((row, tail, e) for (row, tail, _), e in zip(ends, endings, strict=True))


class _Tree:
    """One step's worth of tails, taken from `waiting`, with each common start stored once."""

    def __init__(self, waiting: list[Tokens]) -> None:
        self.tokens: list[int] = []
        self.parents: list[int | None] = []
        self.ends: dict[Tokens, int] = {}
        nodes: dict[tuple[int | None, int], int] = {}
        while waiting and len(self.tokens) < _STEP_TOKENS:
            tail, node = waiting.pop(), None
            for token in tail:
                if (node, token) not in nodes:
                    nodes[node, token] = len(self.tokens)
                    self.tokens.append(token)
                    self.parents.append(node)
                node = self.ends[tail] = nodes[node, token]


def _forward(
    model: Any,
    cache: Any,
    rows: Sequence[Sequence[int]],
    ends: Sequence[tuple[int, int]],
    **inputs: Any,
) -> list[Ending]:
    """Read `rows`, padded on the right, into `cache`. Logits are computed only at `ends`."""
    tokens = pad_sequence([torch.tensor(row, dtype=torch.long) for row in rows], batch_first=True)
    states = []

    # `logits_to_keep` cannot pick other positions in each row.
    def keep_ends(_: Any, arguments: tuple[torch.Tensor]) -> torch.Tensor:
        states.append(arguments[0][[row for row, _ in ends], [column for _, column in ends]])
        return states[0][None]

    inputs["cache" if "cache" in signature(model.forward).parameters else "past_key_values"] = cache
    with model.get_output_embeddings().register_forward_pre_hook(keep_ends):
        logits = model(input_ids=tokens.to(model.device), use_cache=True, **inputs).logits[0]
    return [Ending(*pair) for pair in zip(logits, states[0], strict=True)]
