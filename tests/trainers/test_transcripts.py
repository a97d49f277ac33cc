import asyncio
import json
import os
import socket
import subprocess
import sys

import pytest
from pydantic import BaseModel

from rubricate import InputError, Scorer
from rubricate.trainers.failures import TooManyFailures
from rubricate.trainers.transcripts import TranscriptReward


@pytest.fixture
def rewards(flaky):
    return TranscriptReward(Scorer("additive", flaky.url, "m"))


@pytest.fixture
def row(tenths):
    return lambda response, **more: {"prompt": "Q", "response": response, "rubric": tenths} | more


def test_a_failure_gets_its_own_groups_mean_and_one_that_a_response_caused_gets_0(
    rewards, row, worth
):
    rows = [row("odd"), row(worth(9)), row("huge"), row(worth(9), truncated=True)]
    rows += [row(worth(5), group=0), row("odd", group=0), row("odd", group=1), row("odd", group=1)]
    *found, first, second = asyncio.run(rewards.batch(rows))
    assert found == pytest.approx([0.3, 0.9, 0, 0, 0.5, 0.5])
    assert first == second


def test_a_failure_waits_for_the_rest_of_its_group(rewards, row, worth):
    async def run():
        failed = asyncio.create_task(rewards.one(row("odd"), group_size=3))
        for points in (2, 8):
            await rewards.one(row(worth(points)), group_size=3)
        return await failed

    reward, score = asyncio.run(run())
    assert (reward, score.status) == (pytest.approx(0.5), "unscored")


def test_many_failures_or_a_bad_row_stop_training(rewards, row):
    with pytest.raises(TooManyFailures):
        asyncio.run(rewards.batch([row("huge")] * 13))
    with pytest.raises(InputError, match="row 2: no response"):
        asyncio.run(rewards.batch([row("um"), row(None)]))


def test_messages_may_be_objects(rewards, row):
    class Message(BaseModel):
        role: str
        content: str = ""
        tool_calls: list[dict] | None = None
        error: dict | None = None

    call = {"id": "1", "function": "look", "arguments": {"for": "point0x"}}
    turns = [Message(role="assistant", tool_calls=[call]), Message(role="tool", error={"code": 4})]
    _, score = asyncio.run(rewards.one(row(turns), group_size=1))
    assert score.transcript == [
        {"role": "call", "content": 'look({"for": "point0x"})'},
        {"role": "tool", "content": '{"code": 4}'},
    ]


RANK = """
import asyncio, json, sys, torch.distributed
from rubricate import Scorer
from rubricate.trainers.transcripts import TranscriptReward

url, store, rank, rows = json.loads(sys.argv[1])
rewards = TranscriptReward(Scorer("additive", url, "m"))
torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
print(asyncio.run(rewards.batch(rows)))
torch.distributed.destroy_process_group()
"""


def test_a_group_is_whole_across_processes(flaky, row, worth, tmp_path):
    pytest.importorskip("torch")
    env = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}

    def start(rank, texts):
        given = json.dumps([flaky.url, (tmp_path / "store").as_uri(), rank, [*map(row, texts)]])
        return subprocess.Popen(
            [sys.executable, "-c", RANK, given], env=env, stdout=subprocess.PIPE
        )

    ranks = [start(0, [worth(8)]), start(1, ["odd", worth(2)])]
    try:
        found = [json.loads(rank.communicate()[0].splitlines()[-1]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert found == [pytest.approx([0.8]), pytest.approx([0.5, 0.2])]
