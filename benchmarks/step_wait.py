"""Time how long a training step waits for its rewards, against a stand-in that reads and writes at
a served model's rates.

    python benchmarks/step_wait.py hard_graded.jsonl.gz --peers peers/bin/python --release PYTHON

PYTHON has an earlier release of rubricate. A step is 512 responses of 3,000 characters.
"""

import argparse
import asyncio
import time
from zlib import crc32

import stand_in
from peers import draw_rows, run_client

READ_PER_SECOND, WRITTEN_PER_SECOND = 20_000, 50
"""What one replica reads in all, and how fast it writes a single reply."""
WRITING_COST = 4
"""Writing a token takes as much of a replica's time as reading this many."""
CHARACTERS_PER_TOKEN, BLOCK = 4, 64


class Fleet:
    """Replicas that share a queue and a prefix cache."""

    def __init__(self, replicas):
        self.rate, self.busy_until, self.cached = replicas * READ_PER_SECOND, 0.0, set()

    def unread(self, messages):
        text, prefix, new = "".join(message["content"] for message in messages).encode(), 0, 0
        for start in range(0, len(text), BLOCK):
            prefix = crc32(text[start : start + BLOCK], prefix)
            new += BLOCK * (prefix not in self.cached)
            self.cached.add(prefix)
        return new / CHARACTERS_PER_TOKEN

    async def __call__(self, messages, reply):
        read, written = self.unread(messages), len(reply) / CHARACTERS_PER_TOKEN
        now = time.monotonic()
        start = max(now, self.busy_until)
        self.busy_until = start + (read + WRITING_COST * written) / self.rate
        await asyncio.sleep(start - now + read / READ_PER_SECOND + written / WRITTEN_PER_SECOND)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--peers", required=True, help="the Python that has the peers")
    parser.add_argument("--release", required=True, help="the Python that has a release")
    parser.add_argument("--replicas", type=int, nargs="*", default=[1, 8])
    arguments = parser.parse_args()
    rows = draw_rows(arguments.data, 64, seed=1, characters=3000)
    clients = [("rubricate guarded", None), ("rubricate guarded", arguments.release)]
    clients += [("rubricate ranked", None), ("openpipe-art", arguments.peers)]
    for replicas in arguments.replicas:
        for client, python in clients:
            with stand_in.running(delay=Fleet(replicas)) as url:
                result = run_client(client, rows, url, 256, python)
            name = f"{client}{' (release)' * (python == arguments.release)}"
            print(f"{replicas} replicas  {name:28} {result['wall']:5.1f} s", flush=True)
