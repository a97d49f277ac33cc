"""A cache that a released version wrote still answers. That version computed the digests here."""

import sqlite3
from contextlib import closing

from pydantic import BaseModel

from rubricate import loop
from rubricate.judges import (
    Answer,
    Batch,
    Cache,
    CachedJudge,
    Claim,
    Generation,
    Judge,
    Question,
    make_judge,
)
from rubricate.types import Message


class Fixed(Judge):
    name = identity = "fixed"

    async def answer(self, batch):
        return [Answer(1.0)]

    async def write(self, generation):
        return "{}"


class Pick(BaseModel):
    letter: str


def test_a_servers_identity_is_unchanged():
    plain = make_judge("http://127.0.0.1:8000/v1?v=2&key=k#m")
    assert plain.identity.split(":") == [
        "server",
        "cada48b5852e193bb2d303c3359b74556837cb8be84a3ac8be7aa2c08f574683",
    ]
    users = {"extra_body": {"seed": 1}, "headers": {"x-a": "b"}, "instructions": "Be strict."}
    replicas = "http://127.0.0.1:8000,http://127.0.0.1:8001"
    customized = make_judge(replicas, "m", reasons=True, per_criterion=True, **users)
    assert customized.identity.split(":") == [
        "server",
        "122bb828d0055bef4de2780e79144793ebba8ebac2b4567f863fb30288c079e0",
    ]


def test_the_keys_of_a_batch_and_a_generation_are_unchanged(tmp_path):
    judge, prompt = CachedJudge(Fixed(), Cache(tmp_path)), (Message("user", "Hi."),)
    question = Question("locate", "Check: Greets.", (Claim("Greets."),))
    loop.run(judge.answer(Batch(prompt, "Hello.", (question,), ((0, 6),))))
    loop.run(judge.write(Generation(prompt, Pick)))
    with closing(sqlite3.connect(tmp_path / "answers.sqlite")) as db:
        keys = [key.hex() for (key,) in db.execute("SELECT key FROM answers ORDER BY rowid")]
    assert keys == [
        "b12efb6b76987bb1fac81de002c4b4cd406172b1738b86666c093874f7edaf4c",
        "e1ac2403795872005b6810b414113650bbb71606ba2d99d5d17bef9f5128906f",
    ]


def test_a_judge_with_no_identity_leaves_nothing_for_another_to_find(tmp_path):
    judge = Fixed()
    judge.identity = None
    loop.run(CachedJudge(judge, Cache(tmp_path)).write(Generation((Message("user", "Hi."),))))
    assert not list(Cache(tmp_path).entries("writing"))
