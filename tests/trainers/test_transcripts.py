import asyncio
import json
import os
import socket
import subprocess
import sys

import pytest
from pydantic import BaseModel

from agents import Bonus, Ranking
from fake_server import responses_in
from rubricate import InputError, Scorer
from rubricate.trainers import singles
from rubricate.trainers.monitor import TooManyFailures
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
        {"role": "tool_error", "content": '{"code": 4}'},
    ]


RANK = """
import asyncio, json, sys, torch.distributed
from rubricate import Scorer
from rubricate.trainers.transcripts import TranscriptReward

reward, url, store, rank, rows = json.loads(sys.argv[1])
rewards = TranscriptReward(Scorer(reward, url, "m"))
torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
print(asyncio.run(rewards.batch(rows)))
torch.distributed.destroy_process_group()
"""


def on_two_ranks(reward, judge, shares, tmp_path):
    pytest.importorskip("torch")
    env = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}

    def start(rank):
        given = json.dumps([reward, judge.url, (tmp_path / "store").as_uri(), rank, shares[rank]])
        return subprocess.Popen(
            [sys.executable, "-c", RANK, given], env=env, stdout=subprocess.PIPE
        )

    ranks = [start(0), start(1)]
    try:
        return [json.loads(rank.communicate()[0].splitlines()[-1]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


def test_a_group_is_whole_across_processes(flaky, row, worth, tmp_path):
    found = on_two_ranks(
        "additive", flaky, [[row(worth(8))], [row("odd"), row(worth(2))]], tmp_path
    )
    assert found == [pytest.approx([0.8]), pytest.approx([0.5, 0.2])]


def shown(judge):
    return sorted(len(responses_in(body)) for body in judge.bodies)


def test_a_group_is_compared_across_processes(serve, row, worth, tmp_path):
    judge, shares = serve(), [[row(worth(10))], [row("um"), row(worth(5))]]
    assert on_two_ranks("ranked", judge, shares, tmp_path) == [[0.9], [0.2, 0.55]]
    assert shown(judge) == [3]


def one_by_one(rewards, rows, size, at_once):
    async def run():
        slots = asyncio.Semaphore(at_once)

        async def ask(row):
            async with slots:
                return (await rewards.one(row, group_size=size))[0]

        return await asyncio.wait_for(asyncio.gather(*map(ask, rows)), 30)

    return asyncio.run(run())


@pytest.mark.parametrize(("at_once", "sizes"), [(6, [3, 3]), (2, [1] * 6), (1, [1] * 6)])
def test_a_group_is_compared_whole_or_not_at_all(serve, row, worth, monkeypatch, at_once, sizes):
    monkeypatch.setattr(singles, "GATHER_SECONDS", 30 if at_once == 6 else 0.3)
    judge = serve()
    rows = [row(f"{worth(n)} {name}", group=name) for n in (10, 0, 5) for name in "xy"]
    found = one_by_one(TranscriptReward(Scorer("ranked", judge.url, "m")), rows, 3, at_once)
    assert (found, shown(judge)) == ([0.9, 0.9, 0.2, 0.2, 0.55, 0.55], sizes)


def test_the_same_prompt_later_is_a_new_group_also_after_a_caller_gave_up(serve, row, worth):
    judge = serve()
    rewards = TranscriptReward(Scorer("ranked", judge.url, "m"))

    async def give_up():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(rewards.one(row("um"), group_size=2), 0.3)
        await asyncio.sleep(0.3)

    asyncio.run(give_up())
    for points in ((1, 2), (3, 4)):
        one_by_one(rewards, [row(worth(n)) for n in points], 2, 2)
    assert shown(judge) == [2, 2]


def test_a_custom_reward_is_never_graded_alone(serve, row, worth, monkeypatch):
    monkeypatch.setattr(singles, "STALLED_SECONDS", 0.5)
    rewards = TranscriptReward(Scorer(Ranking(), serve().url, "m"))
    assert one_by_one(rewards, [row(worth(1)), row(worth(2))], 3, 2) == [0.5, 1]


def test_a_custom_reward_reads_the_rows_columns(serve, row):
    rewards, paid = TranscriptReward(Scorer(Bonus(), serve().url, "m")), row("um", bonus=1.0)
    assert asyncio.run(rewards.batch([paid])) == one_by_one(rewards, [paid], 1, 1) == [1]
