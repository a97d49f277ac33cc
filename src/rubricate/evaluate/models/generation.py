"""Run a loaded model on prompts, in batches. This module alone in `evaluate` imports torch."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from rubricate.evaluate.items import Attempt, Item
from rubricate.evaluate.models.policy import Sampling
from rubricate.io import as_template_chat
from rubricate.text.chat_template import HELLO, ChatTemplate
from rubricate.text.reasoning import Reasoning, final_answer

_PROMPTS_A_BATCH = 32
_TOKENS_A_BATCH = 2**16
"""Prompts, and the room for their responses."""


class _Job(NamedTuple):
    item: Item
    tokens: list[int]


def generate(
    tokenizer: Any,
    model: Any,
    items: Sequence[Item],
    sampling: Sampling,
    reasoning: Reasoning | None,
) -> Iterator[Attempt]:
    context = getattr(model.config.get_text_config(), "max_position_embeddings", 2**31)
    policy = ChatTemplate(tokenizer)
    # By the rule that training follows, so that both grade the same text.
    if not reasoning and tokenizer.chat_template:
        reasoning = policy.reasoning_after(policy.render([HELLO])) or "tags"
    jobs = [_job(tokenizer, item, sampling) for item in items]
    jobs.sort(key=lambda job: len(job.tokens))
    while jobs and len(jobs[-1].tokens) >= context:
        error = f"the prompt is over its context of {context:,} tokens"
        yield Attempt(jobs.pop().item, "", error, "response")
    torch.manual_seed(sampling.sample)
    while jobs:
        if sampling.by_likelihood:
            yield _pick(tokenizer, model, jobs.pop())
            continue
        longest = len(jobs[-1].tokens)
        room = min(sampling.max_tokens, context - longest)
        count = max(1, min(_PROMPTS_A_BATCH, _TOKENS_A_BATCH // (longest + room)))
        # Near the end of the context, a longer neighbour must not take a prompt's room away.
        batch = [
            j for j in jobs[-count:] if min(sampling.max_tokens, context - len(j.tokens)) == room
        ]
        del jobs[-len(batch) :]
        yield from _write(policy, model, batch, room, sampling.temperature, reasoning or "none")


def _job(tokenizer: Any, item: Item, sampling: Sampling) -> _Job:
    templated = bool(tokenizer.chat_template) and not sampling.by_likelihood
    if templated:
        messages = as_template_chat(item.prompt)
        text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    else:
        text = "\n\n".join(content for _, content in item.prompt)
        text += "\nAnswer:" if sampling.by_likelihood else ""
    tokens = tokenizer(text, add_special_tokens=not templated)["input_ids"]
    return _Job(item, tokens)


@torch.inference_mode()
def _pick(tokenizer: Any, model: Any, job: _Job) -> Attempt:
    """The letter that is likeliest after "Answer:"."""
    letters = job.item.fields["letters"]
    endings = [tokenizer(f" {x}", add_special_tokens=False)["input_ids"] for x in letters]
    # Where a tokenizer gives the space a token of its own, all the letters share it.
    tokens = torch.tensor([job.tokens + endings[0][:-1]], device=model.device)
    logits = model(tokens, logits_to_keep=1).logits[0, -1]
    best = int(logits[[ending[-1] for ending in endings]].argmax())
    return Attempt(job.item, f"Answer: {letters[best]}")


@torch.inference_mode()
def _write(
    policy: ChatTemplate,
    model: Any,
    jobs: list[_Job],
    room: int,
    temperature: float,
    reasoning: Reasoning,
) -> Iterator[Attempt]:
    tokenizer = policy.tokenizer
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    inputs = tokenizer.pad(
        {"input_ids": [job.tokens for job in jobs]}, padding_side="left", return_tensors="pt"
    ).to(model.device)
    ends = model.generation_config.eos_token_id
    ends = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None}
    # Spelled out, or each checkpoint would bring sampling settings of its own.
    sampled = {"temperature": temperature, "top_k": 0, "top_p": 1.0} if temperature else {}
    output = model.generate(
        input_ids=inputs["input_ids"],
        attention_mask=inputs["attention_mask"],
        max_new_tokens=room,
        do_sample=bool(temperature),
        repetition_penalty=1.0,
        eos_token_id=sorted(ends),
        pad_token_id=tokenizer.pad_token_id,
        use_cache=True,
        **sampled,
    )
    for job, tokens in zip(jobs, output[:, inputs["input_ids"].shape[1] :], strict=True):
        ids = tokens.tolist()
        answer = final_answer(policy.decode(ids), reasoning, policy.marks)
        yield Attempt(job.item, policy.control_tokens(ids, ends).sub("", answer).strip())
