"""`score --ray`, on a cluster that each run starts for itself."""

import asyncio
import json

import psutil
import pytest

from rows import row
from rubricate.io import write_rows

pytest.importorskip("ray")


@pytest.fixture
def folder(tmp_path, private_ray):
    for shard in range(4):
        rows = [
            row(f"A doctor, {shard} {n} {n % 3 * 'mg'}", prompt=f"Q{n // 2}") for n in range(40)
        ]
        write_rows(tmp_path / "shards" / f"part-{shard}.parquet", rows)
    return tmp_path / "shards"


def test_a_worker_killed_midway_changes_nothing(serve, cli, folder, tmp_path):
    killed = []

    async def script(body):
        if len(server.bodies) == 60:
            port = server.request.transport.get_extra_info("peername")[1]
            for process in psutil.Process().children(recursive=True):
                if process.name().startswith("ray::") and any(
                    link.laddr.port == port for link in process.net_connections()
                ):
                    killed.append(process)
                    process.kill()
        await asyncio.sleep(0.02)

    server = serve(script)
    flags = ["score", folder, "--judge", server.url, "--model", "m", "--concurrency", 8]
    flags += ["--reward", "additive"]
    run = cli(*flags, "--ray", "local", "--out", "many.jsonl")
    assert (run.returncode, len(killed)) == (0, 1), run.stderr
    assert len(server.bodies) <= 160 + 8
    server.script = None
    assert cli(*flags, "--no-cache", "--out", "one.jsonl").returncode == 0
    many = (tmp_path / "many.jsonl").read_text()
    assert many == (tmp_path / "one.jsonl").read_text()
    assert [json.loads(line)["id"] for line in many.splitlines()] == list(range(1, 161))


def test_a_bad_row_in_the_last_shard_stops_the_run_before_it_costs(serve, cli, folder):
    write_rows(folder / "part-4.parquet", [row(), row(rubric=[])])
    server = serve()
    run = cli(
        "score",
        folder,
        "--judge",
        server.url,
        "--model",
        "m",
        "--reward",
        "additive",
        "--ray",
        "local",
    )
    assert (run.returncode, server.bodies) == (2, [])
    assert "part-4.parquet, row 2: no rubric" in run.stderr


def test_a_group_that_is_spread_over_shards_is_compared_in_one_request(
    serve, cli, folder, tmp_path
):
    server = serve()
    flags = ["score", folder, "--judge", server.url, "--model", "m", "--reward", "ranked"]
    run = cli(*flags, "--no-cache", "--ray", "local", "--out", "many.jsonl")
    assert (run.returncode, len(server.bodies)) == (0, 20), run.stderr
    assert " 20 calls" in run.stdout
    assert cli(*flags, "--no-cache", "--out", "one.jsonl").returncode == 0
    assert (tmp_path / "many.jsonl").read_text() == (tmp_path / "one.jsonl").read_text()
