import asyncio
import subprocess
import sys

import aiohttp

from rows import row
from rubricate.trainers.service.app import is_loopback


def test_512_clients_are_all_answered_though_the_server_is_told_to_stop(serve):
    released = []

    async def held(_):
        while not released:
            await asyncio.sleep(0.05)

    judge = serve(held)
    flags = ["--port", "0", "--judge", judge.url, "--model", "m", "--concurrency", "32"]
    command = [sys.executable, "-m", "rubricate", "serve", "--reward", "additive", *flags]

    async def run(server):
        url = server.stdout.readline().split()[-1]
        async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as session:

            async def ask(number):
                text = f"Answer {number % 256}: {'a doctor' if number % 2 else 'rest'}."
                reply = await session.post("/score", json={"rows": [row(text)]})
                return (await reply.json())["rewards"][0]

            asked = asyncio.gather(*map(ask, range(512)))
            while "rubricate_waiting 512" not in await (await session.get("/metrics")).text():
                await asyncio.sleep(0.1)
            server.terminate()
            await asyncio.sleep(0.3)
            released.append(True)
            return await asked

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert asyncio.run(run(server)) == [0, 1] * 256
            assert server.wait() == 0
        finally:
            server.kill()
    assert len(judge.bodies) == 256
    assert judge.most_running <= 32


def test_it_needs_a_chosen_judge_and_off_loopback_a_token(cli, monkeypatch):
    monkeypatch.delenv("RUBRICATE_SERVE_TOKEN", raising=False)
    assert "chosen on purpose" in cli("serve", "--port", 0).stderr
    assert not any(map(is_loopback, ["0.0.0.0", "::", "", "example.org"]))
    # A spelling that the check does not know, and that would expose nothing if it got through.
    run = cli("serve", "--judge", "rules", "--host", "127.1", "--port", 0)
    assert run.returncode == 2
    assert "RUBRICATE_SERVE_TOKEN" in run.stderr
