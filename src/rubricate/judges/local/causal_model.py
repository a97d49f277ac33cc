"""A causal language model that reads a group's prompt once, and each response once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import pairwise, takewhile
from operator import eq

import torch

from rubricate.errors import JudgeFailure
from rubricate.judges.local.causal_layout import Found, Layout, Probe, ProbeResult, Tokens
from rubricate.judges.local.checkpoint import Checkpoint
from rubricate.judges.local.contexts import Branched, Packed, can_pack, read_on
from rubricate.judges.local.head import Head, Reading, sole_claim
from rubricate.judges.questions import Answer, Batch, Question

_SIDE_BY_SIDE_TOKENS = 2**15


@dataclass
class Job:
    batch: Batch
    prefix: Tokens
    body: Tokens
    head: Head | None
    answers: list[Answer | None] = field(default_factory=list)
    readings: dict[Question, Reading] = field(default_factory=dict)
    """Of each yes or no question."""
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
        self._context = Packed if can_pack(config) else Branched
        self._read_prefix = lru_cache(maxsize=2)(partial(read_on, self.model))

    def plan(self, batch: Batch, head: Head | None = None) -> Job:
        job = Job(batch, self.layout.prefix(batch), self.layout.body(batch), head)
        probes = [p for q in batch.questions for p in self.layout.probes(q, len(batch.units))]
        for question in batch.questions:
            if question.kind == "locate":
                probes += self.layout.unit_probes(question, len(batch.units))[-1:]
        needed = len(job) + max((len(probe.tail) for probe in probes), default=0)
        if needed > self.room:
            fits_without = needed - len(job.body) < self.room
            raise JudgeFailure(
                f"too long for the local model: the prompt, the response and a question take "
                f"{needed:,} tokens, and it reads {self.room:,}",
                blame="response" if fits_without else "judge",
            )
        return job

    @torch.inference_mode()
    def run(self, jobs: Sequence[Job]) -> Sequence[Job]:
        groups = defaultdict(list)
        for job in jobs:
            groups[job.prefix].append(job)
        for group in groups.values():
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
        layout = self.layout

        first = [
            [p for q in job.batch.questions for p in layout.probes(q, len(job.batch.units))]
            for job in jobs
        ]
        for job, found in zip(jobs, _read(context, first), strict=True):
            job.tokens = len(job) + _distinct_tokens(found)
            job.answers = [self._verdict(job, question, found) for question in job.batch.questions]

        second = [
            [
                probe
                for _, question in _to_locate(job)
                for probe in layout.unit_probes(question, len(job.batch.units))
            ]
            for job in jobs
        ]
        for job, found in zip(jobs, _read(context, second), strict=True):
            job.tokens += _distinct_tokens(found)
            for index, question in _to_locate(job):
                units = layout.units(question, len(job.batch.units), found)
                job.answers[index] = replace(job.answers[index] or Answer(), units=units or ())

    def _verdict(self, job: Job, question: Question, found: Found) -> Answer | None:
        answer = self.layout.answer(question, len(job.batch.units), found)
        if question.kind in ("yes_no", "locate"):
            state = found[self.layout.probes(question, 0)[0]].state
            reading = job.readings[question] = Reading(answer.value if answer else 0.5, state)
            if job.head and (claim := sole_claim(question)):
                return Answer(job.head.verdict(claim, job.batch.response, reading))
        return answer


def _read(context: Packed | Branched, probes: Sequence[Sequence[Probe]]) -> Sequence[Found]:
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


def _to_locate(job: Job) -> list[tuple[int, Question]]:
    asked = enumerate(zip(job.batch.questions, job.answers, strict=True))
    return [
        (i, question) for i, (question, a) in asked if question.kind == "locate" and a and a.yes
    ]


def _distinct_tokens(found: Found) -> int:
    """The tails' tokens, counting a common start once."""
    neighbours = pairwise([(), *sorted(probe.tail for probe in found)])
    return sum(len(b) - sum(takewhile(bool, map(eq, a, b))) for a, b in neighbours)
