"""Time the local judges against plain transformers, in turns, so that other load hits both alike.

python benchmarks/local_speed.py entailment realsumm.jsonl.gz --responses 2
python benchmarks/local_speed.py causal hard_graded.jsonl.gz --model NAME --responses 8
"""

import argparse
from collections import Counter
from contextlib import contextmanager
from time import perf_counter, process_time

import torch
from local_agreement import sample
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from rubricate import loop
from rubricate.judges import Batch
from rubricate.judges.local import local_judge
from rubricate.judges.local.causal_layout import Layout
from rubricate.rewards.asking import criterion_questions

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
    return Batch(example.prompt, example.response, tuple(criterion_questions(example)))


def entailment(judge, rows, count):
    """Plain is float32, on the whole response, four criteria at a time."""
    tokenizer = AutoTokenizer.from_pretrained(PLAIN_ENTAILMENT)
    plain = AutoModelForSequenceClassification.from_pretrained(PLAIN_ENTAILMENT, dtype="float32")
    plain(**tokenizer("Warm", "up", return_tensors="pt"))
    for example in rows[:: len(rows) // count][:count]:
        with timed("rubricate"):
            loop.run(judge.answer(batch_of(example)))
        pairs = [(example.response, criterion.criterion) for criterion in example.rubric]
        with timed("plain"):
            for start in range(0, len(pairs), 4):
                some = pairs[start : start + 4]
                plain(**tokenizer(some, padding=True, truncation=True, return_tensors="pt"))
        yield len(pairs)


def causal(judge, rows, count):
    """One group. Plain is one pass a criterion over the same tokens, with the last logits alone."""
    tokenizer, plain = judge.checkpoint.load("AutoModelForCausalLM")
    layout, sizes = Layout(tokenizer), Counter(example.group for example in rows)
    first = next(e for e in rows if len(e.rubric) == CRITERIA and sizes[e.group] >= count)
    gap = 0.0
    for example in [e for e in rows if e.group == first.group][:count]:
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
            gap = max(gap, abs(layout.share_of_yes(chances) - answer.value))
        print(f"prefix {len(prefix)}, response {len(body)} tokens; {dict(seconds)}", flush=True)
        yield CRITERIA
    print(f"The probabilities differ by at most {gap:.5f} in {plain.dtype}.")


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["entailment", "causal"])
    parser.add_argument("data")
    parser.add_argument("--model")
    parser.add_argument("--responses", type=int, default=8)
    args = parser.parse_args()
    judge, rows = local_judge(args.model), sample(args.data, 8, test=True)
    loop.run(judge.answer(batch_of(rows[-1].replace(prompt=(), response="Warm up."))))

    run = entailment if args.kind == "entailment" else causal
    verdicts = sum(run(judge, rows, args.responses))
    for unit, spent in ("second", seconds), ("CPU second", cpu_seconds):
        rates = ", ".join(f"{name} {verdicts / spent[name]:.2f}" for name in spent)
        print(f"Verdicts a {unit}: {rates} ({spent['plain'] / spent['rubricate']:.1f}x)")
    print(f"{verdicts} verdicts on {torch.get_num_threads()} threads")


if __name__ == "__main__":
    main()
