"""Nothing paid for is lost, and no key is kept."""

import asyncio
import json
import signal
import sqlite3
import subprocess
import sys
import threading

import pytest

from fake_server import error, text_of
from rows import row
from rubricate import InputError, Scorer
from rubricate.judges import Cache


def test_an_answer_is_paid_for_once(serve, tmp_path):
    server = serve()
    first, second = (Scorer("fork", server.url, "m", cache=tmp_path).score([row()]) for _ in "12")
    assert first == second
    assert len(server.bodies) == 4


def test_all_that_decides_an_answer_is_in_its_key(serve, tmp_path):
    server, other = serve(), serve()
    settings = {"reward": "additive", "judge": server.url, "model": "m", "cache": tmp_path}
    Scorer(**settings).score([row()])
    for change in (
        {"model": "n"},
        {"judge": other.url},
        {"reasons": True},
        {"per_criterion": True},
    ):
        scorer = Scorer(**settings | change)
        scorer.score([row()])
        assert scorer.usage.cache_hits == 0
    scorer = Scorer(**settings)
    scorer.score([row(prompt="Another question"), row("Another answer"), row(id="renamed")])
    assert (scorer.usage.requests, scorer.usage.cache_hits) == (2, 1)


def test_a_failure_is_not_kept_but_its_neighbours_are(serve, tmp_path):
    server = serve(lambda body: "?" if "dose" in text_of(body) else None)
    scorer = Scorer("additive", server.url, "m", cache=tmp_path, per_criterion=True)
    assert scorer.score([row()])[0].status == "unscored"
    server.script, before = None, len(server.bodies)
    assert scorer.score([row()])[0].status == "ok"
    assert len(server.bodies) == before + 1


def test_identical_requests_in_flight_share_a_call(serve):
    server = serve()
    assert [
        s.reward
        for s in Scorer("protocol", server.url, "m").score(
            [row(dimensions=[{"name": "All", "criteria": [0, 1], "description": "A doctor"}])] * 8
        )
    ] == [1] * 8
    assert len(server.bodies) == 1


def test_the_python_api_writes_nothing_unasked(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Scorer("additive", serve().url, "m").score([row()])
    assert not list(tmp_path.iterdir())


def test_the_cache_gives_back_its_questions(serve, tmp_path):
    Scorer("additive", serve().url, "m", cache=tmp_path).score([row()])
    [(judge, batch, answers)] = Cache(tmp_path).answered()
    assert (judge, batch.response, [a.yes for a in answers]) == (
        "m",
        "See a doctor.",
        [True, False],
    )


def test_a_cache_from_a_later_version_is_refused(serve, tmp_path):
    with sqlite3.connect(tmp_path / "answers.sqlite") as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer"):
        Scorer("additive", serve().url, "m", cache=tmp_path).score([row()])


def command(server, data, out):
    flags = ["--judge", server.url, "--model", "m", "--concurrency", "4", "--out", out]
    return [sys.executable, "-m", "rubricate", "score", data, *flags]


def test_processes_share_a_cache(serve, jsonl, tmp_path):
    server, data = serve(), jsonl([row(f"A doctor, {n}.") for n in range(150)])
    outs = [tmp_path / f"{n}.jsonl" for n in range(3)]
    runs = [subprocess.Popen(command(server, data, out), stdout=subprocess.DEVNULL) for out in outs]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert len({out.read_bytes() for out in outs}) == 1


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_goes_on_without_paying_again(serve, jsonl, tmp_path, how):
    halfway = threading.Event()

    async def script(body):
        if len(server.bodies) > 50:
            halfway.set()
            await asyncio.sleep(3600)

    server, out = serve(script), tmp_path / "out.jsonl"
    data = jsonl([row(f"A doctor, {n}.") for n in range(100)])
    out.write_text("the last run")
    run = subprocess.Popen(command(server, data, out), stderr=subprocess.PIPE)
    assert halfway.wait(120)
    run.send_signal(how)
    assert b"Traceback" not in run.communicate()[1]
    assert out.read_text() == "the last run"
    server.script = None
    subprocess.run(command(server, data, out), check=True, stdout=subprocess.DEVNULL)
    assert len(out.read_text().splitlines()) == 100
    assert len(server.bodies) <= 100 + 8
    assert not list(tmp_path.glob(".*partial"))


@pytest.mark.parametrize("status", [200, 400, 401, 404])
def test_a_key_that_the_server_echoes_goes_nowhere(
    serve, cli, jsonl, tmp_path, monkeypatch, status
):
    key = "sk-test-0123456789abcdef"
    monkeypatch.setenv("OPENAI_API_KEY", key + "\r\n")
    echo = json.dumps({n: {"reason": key, "answer": False} for n in "12"})
    server = serve(lambda body: echo if status == 200 else error(status, f"You sent {key}"))
    flags = ["--judge", server.url, "--model", "m", "--reward", "additive", "--out", "out.jsonl"]
    run = cli("score", jsonl([row()]), *flags, "--explain")
    assert server.headers[0]["Authorization"] == f"Bearer {key}"
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(key.encode() in text for text in [*written, (run.stdout + run.stderr).encode()])


def test_a_password_in_the_address_goes_nowhere(serve, cli, jsonl):
    url = serve(lambda body: error(404)).url.replace("//", "//me:hunter2hunter2@")
    run = cli("score", jsonl([row()]), "--judge", url, "--model", "m")
    assert run.returncode == 2
    assert "hunter2" not in run.stdout + run.stderr


def test_the_query_is_in_the_key_but_a_secret_in_it_is_not(serve, tmp_path):
    server = serve()
    for query in ("deployment=a&api-key=1", "deployment=b&api-key=1", "deployment=b&api-key=2"):
        Scorer("additive", f"{server.url}?{query}", "m", cache=tmp_path).score([row()])
    assert len(server.bodies) == 2
