"""Load `rubricate serve` with one step's clients at once, and with ten times as many.

    python benchmarks/serve_load.py

Each client sends one sample, as slime does. The judge is `rules`, so no model is waited for.
"""

import asyncio
import json
import resource
import subprocess
import sys
import time

import aiohttp
import psutil
from trainer_adapters import REPEATS, SIZES, samples

import rubricate

RUNAWAY = {
    "prompt": "",
    "response": "a" * 80 + "!",
    "rubric": [{"text": "x", "pattern": "(a|aa)+$"}],
}


def body(row: dict) -> bytes:
    label = json.dumps(row["rubric"])
    return json.dumps(
        {"prompt": row["prompt"], "response": row["response"], "label": label}
    ).encode()


async def burst(url: str, bodies: list[bytes], others: list[bytes]) -> tuple[float, list[float]]:
    """Seconds until all of `bodies` are answered, while `others` are being served too."""
    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as session:

        async def ask(data: bytes) -> float:
            async with session.post("/slime", data=data, raise_for_status=True) as reply:
                return await reply.json()

        beside = asyncio.gather(*map(ask, others))
        start = time.perf_counter()
        rewards = await asyncio.gather(*map(ask, bodies))
        seconds = time.perf_counter() - start
        await beside
        return seconds, rewards


def cpu_seconds(pid: int) -> float:
    used = psutil.Process(pid).cpu_times()
    return used.user + used.system


def main() -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))
    command = [sys.executable, "-m", "rubricate", "serve", "--judge", "rules", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            for size, runaway in [*((size, 0) for size in SIZES), (SIZES[0], 8)]:
                rows, served, cpu = samples(size), [], []
                scores = rubricate.Scorer("guarded", "rules").score(rows)
                for _ in range(REPEATS):
                    before = cpu_seconds(server.pid)
                    load = burst(url, list(map(body, rows)), [body(RUNAWAY)] * runaway)
                    seconds, rewards = asyncio.run(load)
                    assert rewards == [score.reward for score in scores]
                    served.append(seconds)
                    cpu.append(cpu_seconds(server.pid) - before)
                print(
                    f"{size} clients beside {runaway} runaway patterns: {min(served):.2f} s, none "
                    f"lost. The server's CPU: {min(cpu):.2f} s",
                    flush=True,
                )
        finally:
            server.terminate()
    print(
        f"Server's peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10} MiB"
    )


if __name__ == "__main__":
    main()
