"""Nothing paid for is lost, and no key is kept."""

import asyncio
import json
import multiprocessing
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from fake_server import FakeServer, completion, error, honest, text_of, token
from rows import row
from rubricate import InputError, Scorer, loop
from rubricate.judges import Cache, answered_in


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
    [(judge, batch, answers)] = answered_in(Cache(tmp_path))
    assert (judge, batch.response, [a.yes for a in answers]) == (
        "m",
        "See a doctor.",
        [True, False],
    )


def later_version(folder):
    with sqlite3.connect(folder / "answers.sqlite") as db:
        db.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    "spoil",
    [
        later_version,
        lambda folder: (folder / "answers.sqlite").write_bytes(b"garbage" * 1000),
        lambda folder: (folder / "answers.sqlite").mkdir(),
    ],
)
def test_an_unusable_cache_costs_one_warning(serve, tmp_path, caplog, spoil):
    spoil(tmp_path)
    scores = Scorer("additive", serve().url, "m", cache=tmp_path).score([row(), row("A doctor.")])
    assert [score.reward for score in scores] == [1, 1]
    assert len(caplog.records) == 1
    with pytest.raises(InputError, match="cannot read the cache"):
        list(answered_in(Cache(tmp_path)))


def test_a_full_disk_keeps_the_paid_answers(serve, tmp_path, caplog):
    server = serve()
    scorer = Scorer("additive", server.url, "m", cache=tmp_path)
    scorer.score([row()])
    scorer.cache._db.execute("PRAGMA max_page_count = 1")  # SQLite then fails as on a full disk.
    rows = [row(), *(row(f"A doctor, {n}. " * 100) for n in range(20))]
    assert {score.reward for score in scorer.score(rows)} == {1}
    assert (len(server.bodies), caplog.text.count("disk is full")) == (21, 1)


def released_cache(folder, count):
    """As 0.1.0 wrote it."""
    folder.mkdir(mode=0o755)
    claim = {"text": "Is kind.", "pattern": None, "recorded": None, "fault": False, "wanted": True}
    question = {"kind": "yes_no", "text": "Check: Is kind.", "claims": [claim], "labels": []}
    batch = {"prompt": [["user", "Hi"]], "questions": [question], "units": [], "draw": 0}
    answer = json.dumps([{"value": 1.0, "units": [], "label": None, "reason": None}])
    with closing(sqlite3.connect(folder / "answers.sqlite", isolation_level=None)) as db:
        db.execute("CREATE TABLE answers (key BLOB UNIQUE NOT NULL, judge, kind, answer, request)")
        db.execute("PRAGMA user_version = 1")
        for n in range(count):
            request = json.dumps(batch | {"response": f"{n} " * 2000})
            db.execute("INSERT INTO answers VALUES (?, 'old', 'batch', ?, ?)", (n, answer, request))


@pytest.mark.parametrize("exists", [False, True])
def test_the_cache_is_private(serve, tmp_path, exists):
    folder = tmp_path / "answers"
    if exists:
        released_cache(folder, 1)
    scorer = Scorer("additive", serve().url, "m", cache=folder)
    scorer.score([row()])
    assert folder.stat().st_mode & 0o777 == 0o700
    assert {path.stat().st_mode & 0o777 for path in folder.glob("*sqlite*")} == {0o600}


def test_the_oldest_answers_make_way_but_not_the_last_releases(serve, tmp_path, monkeypatch):
    released_cache(folder := tmp_path / "answers", 50)
    monkeypatch.setenv("RUBRICATE_CACHE_GB", "0.0002")
    scorer = Scorer("additive", serve().url, "m", cache=folder, concurrency=1)
    scorer.score([row(f"A doctor, {n}. " * 200, prompt=f"Q{n}") for n in range(150)])
    kept = [(judge, batch.response) for judge, batch, _ in answered_in(Cache(folder))]
    assert sum(judge == "old" for judge, _ in kept) == 50
    assert 20 < len(kept) - 50 < 70
    assert kept[-1][1].startswith("A doctor, 149.")


def with_logprobs(chance):
    return lambda body: completion("true", logprobs=[token("true", true=chance, false=1 - chance)])


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        (honest, lambda body: completion(json.dumps(dict.fromkeys(range(12), True))), False),
        (honest, lambda body: honest(body) | {"model": "m-2027-01-01"}, False),
        (with_logprobs(0.9), with_logprobs(0.99), False),
        (with_logprobs(0.9), with_logprobs(0.91), True),
        (lambda body: error(400, "content_filter"), lambda body: error(400, "moderation"), False),
    ],
)
def test_other_weights_under_one_name_are_asked_afresh(serve, tmp_path, old, new, same):
    server = serve()
    server.weights = old
    assert Scorer("additive", server.url, "m", cache=tmp_path).score([row()])[0].reward == 1
    server.weights, server.script = new, lambda body: '{"1": false, "2": false}'
    assert Scorer("additive", server.url, "m", cache=tmp_path).score([row()])[0].reward == same


def test_weights_that_change_in_mid_run_and_back(serve, tmp_path, monkeypatch):
    monkeypatch.setattr("rubricate.judges.cached.FRESH_SECONDS", 0)
    server = serve()
    scorer = Scorer("additive", server.url, "m", cache=tmp_path)
    for chance, requests in ((0.9, 1), (0.1, 2), (0.9, 2)):
        server.weights = with_logprobs(chance)
        scorer.score([row()])
        assert len(server.bodies) == requests


def test_a_finished_run_repeats_with_its_server_off(tmp_path):
    with FakeServer() as server:
        Scorer("additive", server.url, "m", cache=tmp_path).score([row(), row("Rest.")])
    assert len(server.probes) == 1
    assert Scorer("additive", server.url, "m", cache=tmp_path).score([row()])[0].reward == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_while_the_same_request_is_in_flight(serve):
    asked = threading.Event()

    async def script(body):
        if not asked.is_set():
            asked.set()
            await asyncio.sleep(3600)

    scorer = Scorer("additive", serve(script).url, "m")
    stalled = loop.submit(scorer.ascore([row()]))
    assert asked.wait(60)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(scorer.score([row()])[0].reward != 1), daemon=True
    )
    child.start()
    child.join(60)
    stalled.cancel()
    assert child.exitcode == 0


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
    # These are 50 groups, and each takes two requests.
    data = jsonl([row(f"A doctor, {n}.", prompt=f"Ache {n // 2}") for n in range(100)])
    out.write_text("the last run")
    # A shell's background job ignores SIGINT, and so would its children.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    run = subprocess.Popen(command(server, data, out), stderr=subprocess.PIPE)
    signal.signal(signal.SIGINT, usual)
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
    monkeypatch.setenv("RUBRICATE_API_KEY", key + "\r\n")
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
