"""The default local judge and a distilled one, on prompts that neither was tuned or fitted on.

    python benchmarks/local_agreement.py realsumm.jsonl.gz --taught 200
    python benchmarks/local_agreement.py hard_graded.jsonl.gz --responses 4 --contested

A share of the prompts, chosen by hash, is kept for this test alone. The model's readings are cached
in --work, so an interrupted run goes on where it stopped.
"""

import argparse
import random
from collections import defaultdict
from pathlib import Path

from rubricate import loop
from rubricate.agreement.distill import distill, measure, read_all
from rubricate.agreement.opinion import labels_of
from rubricate.io import Dataset
from rubricate.judges import Batch, Cache
from rubricate.judges.local import local_judge
from rubricate.judges.local.head import Head
from rubricate.judges.local.wording import reversal, statement
from rubricate.report.agreement import print_agreement
from rubricate.rewards.asking import criterion_questions


def sample(path, responses, *, test, contested=False):
    """A seeded choice of each prompt's responses, from the test prompts or from the others."""
    groups = defaultdict(list)
    for example in Dataset(path).rows():
        groups[example.task.key].append(example)
    # One task may come under several system messages. It is for the test only if all of them are.
    open_rubrics = {_task(group) for key, group in groups.items() if int(key, 16) % 10 < 7}
    rows = []
    for key, group in sorted(groups.items()):
        if (_task(group) in open_rubrics) == test:
            continue
        group = random.Random(key).sample(group, min(responses, len(group)))
        kept = [
            index
            for index in range(len(group[0].rubric))
            if not contested or len({labels_of(example)[index] for example in group}) > 1
        ]
        if any(group[0].rubric[index].weight for index in kept):
            rows += [example.with_rubric(example.rubric.subset(kept)) for example in group]
    return rows


def _task(group):
    return tuple(criterion.criterion for criterion in group[0].rubric)


def overturned(judge, read):
    """For each verdict that the check for reversals changes, whether it now matches the label."""
    for example, readings in read:
        asked = zip(criterion_questions(example), labels_of(example), readings, strict=True)
        for question, given, reading in asked:
            if reversal(statement(question.claims[0]).text):
                batch = Batch(example.prompt, example.rollout.response, (question,))
                [answer] = loop.run(judge.answer(batch))
                if answer.yes != (reading.value >= 0.5):
                    yield from (answer.yes == (label >= 0.5) for label in given)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--responses", type=int, default=8, help="of each prompt")
    parser.add_argument("--taught", type=int, default=600, help="responses to distill from")
    parser.add_argument("--tested", type=int, help="responses to measure on; by default all")
    parser.add_argument(
        "--contested",
        action="store_true",
        help="only criteria on which a group's labels differ: the rest do not count towards AUC",
    )
    parser.add_argument("--work", type=Path, default=Path("build/local_agreement"))
    args = parser.parse_args()
    cache = Cache(args.work)

    test = sample(args.data, args.responses, test=True, contested=args.contested)[: args.tested]
    judge = local_judge(args.model)
    readings = list(read_all(judge, test, cache))

    taught = sample(args.data, args.responses, test=False, contested=args.contested)[: args.taught]
    result = distill(taught, args.work / args.data.stem, args.model, cache)
    print(f"Distilled from {result.verdicts:,} verdicts.", flush=True)

    read = list(zip(test, readings, strict=True))
    print_agreement(measure(Head.load(result.path), read))
    changed = list(overturned(judge, read))
    print(f"The judge overturns {len(changed)} of its model's verdicts, {sum(changed)} rightly.")


if __name__ == "__main__":
    main()
