"""The judge's work under `guarded` over the distinct text, with the replies that a judge gave.

    python benchmarks/judge_work.py scores.jsonl

Each request and its reply are rebuilt from the evidence. Work is the tokens that an ideal prefix
cache must still read, plus four times the tokens written.
"""

import json
import sys
from itertools import groupby

from peers import TOKENIZER, uncached
from transformers import AutoTokenizer

from rubricate import Scorer, read_groups
from rubricate.judges import Judge, RecordedJudge, prompts
from rubricate.judges.server import request_format


def as_written(question, answer):
    if question.kind == "choice":
        return answer.label
    runs = [
        [u + 1 for _, u in run]
        for _, run in groupby(enumerate(answer.units), lambda p: p[1] - p[0])
    ]
    listed = (f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return ",".join(listed) or "0" * answer.yes


class Transcriber(Judge):
    name = "recorded"

    def __init__(self):
        super().__init__()
        self.requests, self.replies = [], []

    async def answer(self, batch):
        answers = await RecordedJudge().answer(batch)
        system = request_format.system_message(frozenset(q.kind for q in batch.questions), False)
        parts = (
            prompts.opening(batch),
            request_format.numbered(batch.questions),
            prompts.response(batch),
        )
        self.requests.append(
            [{"role": "system", "content": system}, {"role": "user", "content": "\n".join(parts)}]
        )
        reply = dict(enumerate(map(as_written, batch.questions, answers), 1))
        self.replies.append(json.dumps(reply, separators=",:"))
        return answers


def main(path):
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER, model_max_length=10**9)

    def count(texts):
        return sum(map(len, tokenizer(list(texts))["input_ids"]))

    rows, judge = list(read_groups(path)), Transcriber()
    Scorer("guarded:passages=false", judge).score(rows)  # A replay keeps the units that it had.
    distinct = count(turn.content for row in rows for turn in row.rollout.turns)
    for row in {row.key: row for row in rows}.values():
        distinct += count([m.content for m in row.prompt] + [c.criterion for c in row.rubric])
        distinct += count([d.fails_if or "" for d in row.rubric.dimensions] + [row.reference or ""])
    texts = tokenizer.apply_chat_template(
        judge.requests, tokenize=False, add_generation_prompt=True
    )
    read, written = uncached(tokenizer(texts)["input_ids"]), count(judge.replies)
    print(f"{distinct / len(rows):.0f} distinct tokens a response; read {read / distinct:.2f}x")
    print(f"{written / len(rows):.0f} written; work {(read + 4 * written) / distinct:.2f}x")


if __name__ == "__main__":
    main(sys.argv[1])
