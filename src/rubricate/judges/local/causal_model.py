"""A causal language model that reads a group's prompt once, and each response once.

It then reads many short tails after each response, in one of two kinds of context. Both give what
one forward pass over prefix + response + tail would give.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from inspect import signature
from itertools import chain, pairwise, takewhile
from operator import eq
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from rubricate.errors import JudgeFailure
from rubricate.judges.base import Answer, Batch, Question
from rubricate.judges.local.causal import Found, Layout, Probe, ProbeResult, Tokens
from rubricate.judges.local.checkpoint import Checkpoint
from rubricate.judges.local.head import Head, Reading, sole_claim

# Families whose tokens meet only in attention, at the positions that `position_ids` gives. In any
# other (convolutions, linear attention, ALiBi) packed tails would leak into each other silently.
_PACKABLE = {"llama", "mistral", "olmo2", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "smollm3"}
_STEP_TOKENS = 1024
_BRANCH_TOKENS = 2**15
_SIDE_BY_SIDE_TOKENS = 2**15


@dataclass
class Job:
    batch: Batch
    prefix: Tokens
    body: Tokens
    probes: list[Probe]
    head: Head | None
    answers: list[Answer | None] = field(default_factory=list)
    readings: dict[Question, Reading] = field(default_factory=dict)
    """There is one for each yes or no question."""
    tokens: int = 0
    reused_tokens: int = 0

    def __len__(self) -> int:
        return len(self.prefix) + len(self.body)


class CausalModel:
    tokens_at_once = 2**31  # `run` makes its own batches, one prompt's responses at a time.

    def __init__(self, checkpoint: Checkpoint) -> None:
        tokenizer, self.model = checkpoint.load("AutoModelForCausalLM")
        self.layout = Layout(tokenizer)
        self.responses_at_once = 1 if self.model.device.type == "cpu" else 128
        config = self.model.config.get_text_config()
        self.room = getattr(config, "max_position_embeddings", None) or tokenizer.model_max_length
        can_pack = config.model_type in _PACKABLE and not getattr(config, "sliding_window", None)
        self._context = Packed if can_pack else Branched
        self._read_prefix = lru_cache(maxsize=2)(partial(read_on, self.model))

    def plan(self, batch: Batch, head: Head | None = None) -> Job:
        layout, units = self.layout, len(batch.units)
        probes = [probe for q in batch.questions for probe in layout.probes(q, units)]
        job = Job(batch, layout.prefix(batch), layout.body(batch), probes, head)
        located = (question for question in batch.questions if question.kind == "locate")
        later = [probe for question in located for probe in layout.unit_probes(question, units)]
        needed = len(job) + max((len(probe.tail) for probe in probes + later), default=0)
        if needed > self.room:
            fits_without = needed - len(job.body) < self.room
            raise JudgeFailure(
                f"too long for the local model: the prompt, the response and a question take "
                f"{needed:,} tokens, and it reads {self.room:,}",
                blame="response" if fits_without else "judge",
                cause="overflow",
            )
        return job

    @torch.inference_mode()
    def run(self, jobs: Sequence[Job]) -> Sequence[Job]:
        for prefix in dict.fromkeys(job.prefix for job in jobs):
            group = [job for job in jobs if job.prefix == prefix]
            count = max(1, _SIDE_BY_SIDE_TOKENS // max(map(len, group)))
            for start in range(0, len(group), count):
                self._answer(group[start : start + count])
        return jobs

    def _answer(self, jobs: Sequence[Job]) -> None:
        hits = self._read_prefix.cache_info().hits
        prefix = self._read_prefix(jobs[0].prefix)
        for job in jobs[0 if self._read_prefix.cache_info().hits > hits else 1 :]:
            job.reused_tokens = len(job.prefix)
        context = self._context(self.model, prefix, [job.body for job in jobs])
        for job, found in zip(jobs, _read(context, [job.probes for job in jobs]), strict=True):
            job.tokens = len(job) + _distinct_tokens(found)
            job.answers = [self._verdict(job, question, found) for question in job.batch.questions]
        # Only a `locate` that came out yes is asked about each unit.
        located = list(map(self._unit_probes, jobs))
        probes = [list(chain.from_iterable(own.values())) for own in located]
        for job, own, found in zip(jobs, located, _read(context, probes), strict=True):
            job.tokens += _distinct_tokens(found)
            for index in own:
                units = self.layout.units(own[index], found) or ()
                job.answers[index] = replace(job.answers[index] or Answer(), units=units)

    def _unit_probes(self, job: Job) -> dict[int, list[Probe]]:
        return {
            index: self.layout.unit_probes(question, len(job.batch.units))
            for index, question in enumerate(job.batch.questions)
            if question.kind == "locate" and (answer := job.answers[index]) and answer.yes
        }

    def _verdict(self, job: Job, question: Question, found: Found) -> Answer | None:
        answer = self.layout.answer(question, len(job.batch.units), found)
        if question.kind in ("yes_no", "locate"):
            state = found[self.layout.probes(question, 0)[0]].state
            reading = job.readings[question] = Reading(answer.value if answer else 0.5, state)
            if job.head and (claim := sole_claim(question)):
                return Answer(job.head.verdict(claim, job.batch.response, reading))
        return answer


def _read(context: "Packed | Branched", probes: Sequence[Sequence[Probe]]) -> Sequence[Found]:
    by_tail: list[dict[Tokens, list[Probe]]] = [defaultdict(list) for _ in probes]
    for own, tails in zip(probes, by_tail, strict=True):
        for probe in own:
            tails[probe.tail].append(probe)
    found: list[dict[Probe, ProbeResult]] = [{} for _ in probes]
    for row, tail, (logits, state) in context.read([list(tails) for tails in by_tail]):
        chances, last = logits.float().softmax(-1), state.float().cpu().numpy()
        if chances.isnan().any():
            raise ArithmeticError("its probabilities are not numbers")
        for probe in by_tail[row][tail]:
            found[row][probe] = ProbeResult(chances[list(probe.options)].tolist(), last)
    return found


def _distinct_tokens(found: Found) -> int:
    """The tails' tokens, counting a common start once."""
    neighbours = pairwise([(), *sorted(probe.tail for probe in found)])
    return sum(len(b) - sum(takewhile(bool, map(eq, a, b))) for a, b in neighbours)


Ending = tuple[torch.Tensor, torch.Tensor]
"""The logits and the hidden state at a tail's last token."""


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
    return list(zip(logits, states[0], strict=True))
