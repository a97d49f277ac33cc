"""Run rubricate and its peers side by side, on groups of HealthBench Hard responses.

    python -m venv peers && peers/bin/pip install rubric autorubric openpipe-art
    python benchmarks/peers.py work hard_graded.jsonl.gz --peers peers/bin/python
    python benchmarks/peers.py cpu  hard_graded.jsonl.gz --peers peers/bin/python
    python benchmarks/peers.py wall hard_graded.jsonl.gz --peers peers/bin/python --server URL

`work` counts tokens under an ideal prefix cache, and `cpu` times the clients, both against a
stand-in judge. `wall` needs a real server. `--agents` makes each response the end of an episode.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from itertools import pairwise, product, takewhile
from pathlib import Path
from statistics import median

import metering_proxy
import stand_in

from rubricate.io import read_rows

GROUP = 8
TOKENIZER = "HuggingFaceTB/SmolLM2-360M-Instruct"
OURS = ["rubricate additive", "rubricate ranked", "rubricate guarded"]
PEERS = ["rubric openai", "autorubric", "openpipe-art"]
CALLS, SHARED_CALLS, RESULT_CHARACTERS = 6, 2, 1000
WARM_UP = {
    "prompt": [{"role": "user", "content": "Hello."}],
    "response": "Good morning.",
    "rubric": [{"criterion": "Greets.", "weight": 1}],
}


def draw_rows(path, groups, seed, characters=None, criteria=None, size=GROUP):
    """Groups of different responses. Given `characters`, each is cut to that length, or extended
    to it with responses to other prompts. Given `criteria`, each rubric has so many. Few prompts
    have over 8 responses, so a larger group is filled with responses to other prompts."""
    by_prompt = defaultdict(dict)
    for _, row in read_rows(path):
        by_prompt[row["prompt_key"]][row["completion"]] = row
    full = [list(rows.values())[:GROUP] for rows in by_prompt.values() if len(rows) >= GROUP]
    chance = random.Random(seed)
    rows = []
    fitting = [g for g in full if criteria in (None, len(g[0]["rubric_items"]))]
    drawn = chance.sample(fitting, groups)
    drawn = [(g + chance.choice(full) if size > GROUP else g)[:size] for g in drawn]
    for first, row in ((g[0], row) for g in drawn for row in g):
        text = row["completion"]
        while characters and len(text) < characters:
            text += "\n\n" + chance.choice(chance.choice(full))["completion"]
        # The runs behind a group had different system messages. A GRPO group has one.
        rubric = [
            {"criterion": c["criterion"], "weight": c["points"]} for c in first["rubric_items"]
        ]
        rows.append({"prompt": first["prompt"], "response": text[:characters], "rubric": rubric})
    return rows


def as_episodes(rows, size, seed):
    """Each response follows six searches. The whole group gets the same results from two of them,
    which is about the share of text that τ-bench's groups repeat."""
    chance, text = random.Random(seed), " ".join(row["response"] for row in rows)

    def search(number):
        start = chance.randrange(len(text) - RESULT_CHARACTERS)
        result = text[start : start + RESULT_CHARACTERS]
        function = {"name": "search", "arguments": json.dumps({"query": result[:40]})}
        call = {"id": str(number), "type": "function", "function": function}
        return [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": str(number), "content": result},
        ]

    for start in range(0, len(rows), size):
        shared = [search(number) for number in range(SHARED_CALLS)]
        for row in rows[start : start + size]:
            searches = shared + [search(number) for number in range(SHARED_CALLS, CALLS)]
            turns = [turn for pair in chance.sample(searches, CALLS) for turn in pair]
            yield row | {"response": [*turns, {"role": "assistant", "content": row["response"]}]}


def texts_in(row):
    response = row["response"]
    if isinstance(response, str):
        return [response]
    return [turn["content"] or turn["tool_calls"][0]["function"]["arguments"] for turn in response]


def python_for(client, arguments):
    return arguments.peers if client.split()[0] != "rubricate" else None


def run_client(client, rows, url, concurrency, python):
    """The client's times, and what the server saw after the warm-up."""
    python = python or sys.executable
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump([WARM_UP, *rows], file)
        file.flush()
        script = Path(__file__).with_name("peer_client.py")
        command = [python, script, client, file.name, url, str(concurrency)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **pipes) as process:
            process.stdout.readline()
            stand_in.seen(url)
            output, errors = process.communicate("\n")
    if process.returncode:
        raise SystemExit(errors)
    return json.loads(output.splitlines()[-1]) | stand_in.seen(url)


def uncached(prompts):
    """Tokens that an ideal prefix cache must still read: the size of the prompts' trie."""
    total = 0
    for earlier, later in pairwise([[], *sorted(prompts)]):
        same = takewhile(lambda pair: pair[0] == pair[1], zip(earlier, later, strict=False))
        total += len(later) - len(list(same))
    return total


def work(arguments):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER, model_max_length=10**9)

    def count(texts):
        return sum(map(len, tokenizer(list(texts))["input_ids"]))

    for characters, size in product(arguments.characters, arguments.sizes):
        groups = arguments.groups or 64
        rows = draw_rows(arguments.data, groups, arguments.seed, characters, size=size)
        if arguments.agents:
            rows = list(as_episodes(rows, size, arguments.seed))
        shared = [
            [m["content"] for m in r["prompt"]] + [c["criterion"] for c in r["rubric"]]
            for r in rows[::size]
        ]
        distinct = count(text for texts in shared for text in texts) + count(
            {text for row in rows for text in texts_in(row)}
        )
        print(f"\nGroups of {size} responses of {characters or 'their own'} characters. For each:")
        print(f"{distinct / len(rows):.0f} distinct tokens")
        for client in [*OURS, *PEERS]:
            with stand_in.running(keep=True) as url:
                result = run_client(client, rows, url, 64, python_for(client, arguments))
            prompts, replies = zip(*result["exchanges"], strict=True)
            texts = tokenizer.apply_chat_template(
                list(prompts), tokenize=False, add_generation_prompt=True
            )
            read, written = uncached(tokenizer(texts)["input_ids"]), count(replies)
            bare = count(
                re.sub(r',"explanation":"[^"]*"|,"selected_option":null', "", reply)
                for reply in replies
            )
            print(
                f"{client:23} {result['version']:6} failed {result['failed']}  read "
                f"{read / distinct:.3f}x  written {written / len(rows):5.0f}  work "
                f"{(read + 4 * written) / len(rows):6.0f}  without reasons "
                f"{(read + 4 * bare) / len(rows):6.0f}  without a prefix cache "
                f"{(count(texts) + 4 * written) / len(rows):6.0f}",
                flush=True,
            )


def cpu(arguments):
    for characters in arguments.characters:
        rows = draw_rows(arguments.data, arguments.groups or 64, arguments.seed, characters)
        verdicts, seconds = sum(len(row["rubric"]) for row in rows), defaultdict(list)
        with stand_in.running() as url:
            for _ in range(3):
                for client in [*OURS, *PEERS, "rubric aiohttp"]:
                    result = run_client(client, rows, url, 64, python_for(client, arguments))
                    assert not result["failed"]
                    seconds[client].append(result["cpu"])
        print(f"\n{len(rows)} responses of {characters or 'their own'} characters")
        for client, values in seconds.items():
            print(f"{client:20} {1000 * median(values) / verdicts:.3f} CPU s per 1,000 verdicts")


def wall(arguments):
    for characters in arguments.characters:
        rows = draw_rows(arguments.data, arguments.groups or 2, arguments.seed, characters)
        sizes = [sum(len(r[part]) for r in rows) / len(rows) for part in ("response", "rubric")]
        print(f"\n{len(rows)} responses of {sizes[0]:.0f} characters and {sizes[1]:.1f} criteria")
        for client, reasons in [(c, True) for c in OURS + PEERS] + [(c, False) for c in PEERS]:
            with metering_proxy.running(arguments.server, reasons) as url:
                result = run_client(
                    client, rows, url, arguments.concurrency, python_for(client, arguments)
                )
            print(
                f"{client + ('' if reasons else ', no reasons'):27} {result['wall']:6.1f} s  "
                f"failed {result['failed']}  requests {result['requests']}  read {result['read']}  "
                f"cached {result['cached']}  written {result['written']}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["work", "cpu", "wall"])
    parser.add_argument("data")
    parser.add_argument("--peers", required=True, help="the Python that has the peers")
    parser.add_argument("--server")
    parser.add_argument("--groups", type=int)
    parser.add_argument("--sizes", type=int, nargs="*", default=[GROUP], help="for work")
    parser.add_argument("--agents", action="store_true", help="for work")
    parser.add_argument("--concurrency", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--characters", type=int, nargs="*", default=[None])
    arguments = parser.parse_args()
    arguments.characters = [size or None for size in arguments.characters]
    {"work": work, "cpu": cpu, "wall": wall}[arguments.measure](arguments)
