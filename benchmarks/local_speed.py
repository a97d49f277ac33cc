"""Time the local judges against plain transformers, in turns, so that other load hits both alike.

python benchmarks/local_speed.py entailment realsumm.jsonl.gz --responses 24
python benchmarks/local_speed.py causal hard_graded.jsonl.gz --model NAME --responses 24

The causal judge gains on the text that questions share, so it gains most on long responses. Its
probabilities differ from the baseline's by bfloat16's rounding, which --float32 removes.
"""

import argparse
from collections import Counter
from contextlib import contextmanager
from copy import copy
from math import ceil
from statistics import fmean
from time import perf_counter, process_time

import torch
from local_agreement import sample
from peers import GROUP, draw_rows
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from rubricate import loop
from rubricate.io import to_sample
from rubricate.judges import Batch
from rubricate.judges.local import checkpoint, local_judge
from rubricate.judges.local.causal import Layout
from rubricate.rewards.asking import criterion_questions
from rubricate.types import Rollout

PLAIN_ENTAILMENT = "facebook/bart-large-mnli"
CRITERIA = 12

seconds, cpu_seconds = Counter(), Counter()


@contextmanager
def timed(name):
    started, cpu_started = perf_counter(), process_time()
    yield
    seconds[name] += perf_counter() - started
    cpu_seconds[name] += process_time() - cpu_started


def batch_of(example):
    return Batch(example.prompt, example.rollout.response, tuple(criterion_questions(example)))


def entailment(judge, rows):
    """Plain is float32, on the whole response, four criteria at a time."""
    tokenizer = AutoTokenizer.from_pretrained(PLAIN_ENTAILMENT)
    plain = AutoModelForSequenceClassification.from_pretrained(PLAIN_ENTAILMENT, dtype="float32")
    plain(**tokenizer("Warm", "up", return_tensors="pt"))
    for example in rows:
        with timed("rubricate"):
            loop.run(judge.answer(batch_of(example)))
        pairs = [(example.rollout.response, criterion.criterion) for criterion in example.rubric]
        with timed("plain"):
            for start in range(0, len(pairs), 4):
                some = pairs[start : start + 4]
                plain(**tokenizer(some, padding=True, truncation=True, return_tensors="pt"))
        yield len(pairs)


def causal(judge, rows):
    """Plain is one pass a criterion over the same tokens, with the last logits alone."""
    tokenizer, plain = judge.checkpoint.load("AutoModelForCausalLM")
    layout, gaps, plain_tokens, before = Layout(tokenizer), [], 0, copy(judge.usage)
    for example in rows:
        batch = batch_of(example)
        with timed("rubricate"):
            answers = loop.run(judge.answer(batch))
        prefix, body = layout.prefix(batch), layout.body(batch)
        for question, answer in zip(batch.questions, answers, strict=True):
            [probe] = layout.probes(question, 0)
            tokens = torch.tensor([prefix + body + probe.tail], device=plain.device)
            with timed("plain"):
                logits = plain(tokens, logits_to_keep=1, use_cache=False).logits[0, -1]
                chances = logits.float().softmax(-1)[list(probe.options)].tolist()
            plain_tokens += tokens.numel()
            if answer and (expected := layout.share_of_yes(chances)) is not None:
                gaps.append(abs(expected - answer.value))
        print(f"prefix {len(prefix)}, response {len(body)} tokens; {dict(seconds)}", flush=True)
        yield CRITERIA
    used = judge.usage - before
    print(f"Plain reads {plain_tokens / (used.input_tokens - used.cached_tokens):.1f}x the tokens.")
    print(
        f"{len(gaps)} probabilities in {plain.dtype} differ by {fmean(gaps):.5f} on average, and "
        f"by at most {max(gaps):.5f}."
    )


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["entailment", "causal"])
    parser.add_argument("data")
    parser.add_argument("--model")
    parser.add_argument("--responses", type=int, default=8)
    parser.add_argument("--characters", type=int, help="the causal judge's response length")
    parser.add_argument("--float32", action="store_true", help="to tell error from rounding")
    args = parser.parse_args()
    if args.float32:
        device, _ = checkpoint.placement()
        checkpoint.placement = lambda: (device, torch.float32)
    if args.kind == "entailment":
        run, rows = entailment, sample(args.data, 8, test=True)
        rows = rows[:: len(rows) // args.responses]
    else:
        drawn = draw_rows(args.data, ceil(args.responses / GROUP), 1, args.characters, CRITERIA)
        run, rows = causal, [to_sample(row, n) for n, row in enumerate(drawn, 1)]
    judge = local_judge(args.model)
    warm_up = rows[-1].replace(
        task=rows[-1].task.replace(prompt=()), rollout=Rollout.of("Warm up.")
    )
    loop.run(judge.answer(batch_of(warm_up)))

    verdicts = sum(run(judge, rows[: args.responses]))
    for unit, spent in ("second", seconds), ("CPU second", cpu_seconds):
        rates = ", ".join(f"{name} {verdicts / spent[name]:.2f}" for name in spent)
        print(f"Verdicts a {unit}: {rates} ({spent['plain'] / spent['rubricate']:.1f}x)")
    print(f"{verdicts} verdicts on {torch.get_num_threads()} threads")


if __name__ == "__main__":
    main()
