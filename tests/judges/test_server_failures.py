"""Servers that are busy, broken, misconfigured or odd."""

import asyncio
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from fake_server import FakeServer, completion, error, honest, section, text_of
from rows import row
from rubricate import JudgeUnavailable, Scorer
from rubricate.judges.server.statuses import retry_after


def many(count, prompts=None):
    return [
        row(f"See a doctor, {n}.", prompt=f"Question {n % (prompts or count)}")
        for n in range(count)
    ]


def scorer(*servers, **options):
    return Scorer("additive", ",".join(server.url for server in servers), "m", **options)


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("rubricate.judges.server.sender.random.uniform", lambda *_: 0)


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503])
def test_a_passing_error_changes_no_reward(serve, status):
    server = serve(lambda body: error(status) if len(server.bodies) < 2 else None)
    assert scorer(server).score([row()])[0].reward == 1


def test_an_error_inside_a_200_is_an_error(serve, no_backoff):
    [result] = scorer(serve(lambda body: {"error": {"code": 502}})).score([row()])
    assert "HTTP 502" in result.error


def test_retry_after_is_honoured(serve):
    times = []

    def script(body):
        times.append(time.monotonic())
        return error(429, **{"Retry-After": "1"}) if len(times) == 1 else None

    scorer(serve(script)).score([row()])
    assert times[1] - times[0] >= 1


def test_the_ways_to_say_how_long_to_wait():
    assert retry_after({"retry-after-ms": "250"}) == 0.25
    assert 25 < retry_after({"retry-after": formatdate(time.time() + 60, usegmt=True)}) <= 60
    spent = {"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "6m0.5s"}
    assert retry_after(spent) == 360.5
    assert retry_after({"retry-after": "soon"}) == 0


def test_concurrency_adapts_to_a_server_that_takes_few(serve):
    async def script(body):
        if server.running > 3:
            return error(429)
        await asyncio.sleep(0.02)

    server = serve(script)
    assert {result.reward for result in scorer(server).score(many(100))} == {1}
    assert len(server.bodies) < 200


@pytest.mark.parametrize("rate", [{"requests_per_minute": 600}, {"tokens_per_minute": 150_000}])
def test_rates_are_kept(serve, rate):
    times = []
    scorer(serve(lambda body: times.append(time.monotonic())), **rate).score(many(21))
    assert times[-1] - times[0] > 0.9


def test_a_group_stays_on_one_replica(serve):
    servers = [serve(), serve()]
    scorer(*servers).score(many(64, prompts=16))
    first, second = ({section(body, "conversation") for body in s.bodies} for s in servers)
    assert first and second and not first & second


def test_a_cold_group_waits_for_its_first_request(serve):
    seen = []

    async def script(body):
        await asyncio.sleep(0.1)
        seen.append(len(server.bodies))

    server = serve(script)
    scorer(server).score(many(8, prompts=1))
    assert seen[0] == 1
    assert server.most_running > 1


def test_work_moves_off_a_dead_or_failing_replica(serve):
    with FakeServer() as dead:
        pass
    for bad in (dead, serve(lambda body: error(500))):
        assert {result.reward for result in scorer(serve(), bad).score(many(16))} == {1}


def test_the_deadline_covers_a_reply_that_drips(serve):
    async def script(body):
        if "stall" not in text_of(body):
            return None
        reply = web.StreamResponse()
        await reply.prepare(server.request)
        while True:
            await reply.write(b"\n")
            await asyncio.sleep(0.05)

    server = serve(script)
    stalled, fine = scorer(server, timeout=0.7).score([row("A doctor; stall."), row()])
    assert (stalled.status, stalled.blame, fine.reward) == ("unscored", "judge", 1)
    assert "--timeout" in stalled.error


def test_a_straggler_is_sent_again_long_before_the_deadline(serve, monkeypatch):
    monkeypatch.setattr("rubricate.judges.server.traffic.LEAST_PATIENCE", 0.2)

    async def script(body):
        if len(server.bodies) == 3:
            await asyncio.sleep(3600)

    server = serve(script)
    assert {result.reward for result in scorer(server, timeout=3600).score(many(40))} == {1}


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (lambda: error(401, "Bad credentials"), "API_KEY"),
        (lambda: error(404, "The model `m` does not exist."), "--model"),
        (lambda: error(400, "Model Not Exist"), "--model"),
        (lambda: error(429, "insufficient_quota"), "quota"),
        (lambda: error(402, "Insufficient Balance"), "quota"),
        (lambda: web.Response(status=307, headers={"Location": "/v1/chat/completions"}), "--judge"),
    ],
)
def test_what_will_never_work_stops_the_run(serve, reply, advice):
    server = serve(lambda body: reply())
    with pytest.raises(JudgeUnavailable, match=advice):
        scorer(server).score(many(500))
    assert len(server.bodies) < 64


def test_a_refused_connection_stops_the_run():
    with FakeServer() as dead:
        pass
    with pytest.raises(JudgeUnavailable, match="start the server"):
        scorer(dead).score([row()])


def test_a_server_that_restarts_is_waited_for():
    with FakeServer() as first:
        patient = scorer(first)
        patient.score([row()])

    async def restart_meanwhile():
        scoring = asyncio.ensure_future(patient.ascore([row()]))
        await asyncio.sleep(0.3)
        with FakeServer(port=first.port):
            return await scoring

    assert asyncio.run(restart_meanwhile())[0].reward == 1


@pytest.mark.parametrize("reply", [lambda: "nonsense", lambda: error(500)])
def test_nothing_but_failures_stops_the_run(serve, no_backoff, reply):
    server = serve(lambda body: reply())
    with pytest.raises(JudgeUnavailable, match="in a row"):
        scorer(server, concurrency=8).score(many(2000))
    assert len(server.bodies) < 1000


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 4096 tokens; lower max_tokens.",
        "exceed_context_size_error",
        "The input is longer than the maximum allowed.",
        "context_length_exceeded",
    ],
)
def test_overflow_is_named_and_not_retried(serve, message):
    server = serve(lambda body: error(400, message))
    [result] = scorer(server).score([row()])
    assert ("context overflow" in result.error, result.blame) == (True, "response")
    assert len(server.bodies) == 1


@pytest.mark.parametrize("names_it", [True, False])
@pytest.mark.parametrize("per_criterion", [True, False])
@pytest.mark.parametrize(
    "parameter",
    ["response_format", "logprobs", "temperature", "max_tokens", "reasoning_effort", "thinking"],
)
def test_a_server_that_lacks_a_parameter(serve, parameter, per_criterion, names_it):
    message = f"Unsupported parameter: '{parameter}'" if names_it else "Bad request"
    server = serve(lambda body: error(400, message) if parameter in body else None)
    adaptable = scorer(server, per_criterion=per_criterion)
    assert all(result.verdicts[0].met for result in adaptable.score(many(4)))
    before = adaptable.usage.retries
    adaptable.score([row("Another doctor.")])
    assert adaptable.usage.retries == before
    if parameter not in ("logprobs", "response_format"):
        assert server.bodies[-1].keys() & {"logprobs", "response_format"}


def test_a_server_without_a_system_role(serve):
    def script(body):
        if body["messages"][0]["role"] == "system":
            return error(400, "System role not supported")

    assert scorer(serve(script)).score([row()])[0].reward == 1


def test_one_rejected_row_switches_nothing_off(serve):
    server = serve(lambda body: error(400, "Nope") if "odd" in text_of(body) else None)
    odd, usual = scorer(server).score([row("An odd doctor."), row()])
    assert (odd.status, usual.reward) == ("unscored", 1)
    assert "response_format" in server.bodies[-1]


@pytest.mark.parametrize("per_criterion", [True, False])
def test_thinking_that_cannot_be_switched_off(serve, per_criterion):
    def script(body):
        if body["max_tokens"] < 3000:
            return completion(None, finish="length", reasoning="Hmm")

    assert scorer(serve(script), per_criterion=per_criterion).score([row()])[0].verdicts[0].met


@pytest.mark.parametrize(
    ("context", "words"), [(4096, 3400), (2048, 9000), (1500, 3000), (3333, 2700)]
)
def test_a_server_that_cuts_prompts_silently_is_caught(serve, context, words):
    def script(body):
        reply = honest(body)
        reply["usage"]["prompt_tokens"] = min(context, reply["usage"]["prompt_tokens"])
        return reply | ({"system_fingerprint": "fp_ollama"} if context == 3333 else {})

    long, short = scorer(serve(script)).score([row("A doctor. " + "word " * words), row()])
    assert (long.status, long.blame, short.reward) == ("unscored", "response", 1)
    assert "cut the prompt" in long.error


def test_text_that_packs_well_is_not_taken_for_cut(serve):
    def script(body):
        reply = honest(body)
        reply["usage"]["prompt_tokens"] = len(text_of(body).split())
        return reply

    assert (
        scorer(serve(script)).score([row("A doctor. " + "extraordinarily " * 900)])[0].reward == 1
    )


def test_llama_cpp_gets_a_group_in_turn_and_a_grammar_without_whitespace(serve):
    async def script(body):
        await asyncio.sleep(0.01)
        return completion('{"1":[1],"2":[],"3":[],"4":[]}') | {"timings": {"predicted_n": 20}}

    server = serve(script)
    assert {s.reward for s in Scorer("guarded", server.url, "m").score(many(8, prompts=1))} == {1}
    assert server.most_running == 1
    assert "response_format" in server.bodies[0]
    assert (
        'from0 ::= "0" | "1"\nfrom1 ::= "1"\nroot ::= "{" "\\"1\\":""["'
        in server.bodies[1]["grammar"]
    )


def test_hopeless_rows_that_fail_last_are_no_streak(serve, tmp_path):
    async def script(body):
        if "doctor" not in section(body, "response"):
            await asyncio.sleep(0.05)
            return "nonsense"

    rows = [row(f"Odd {n}.", prompt=f"Q{n}") for n in range(60)] + many(60)
    resumable = scorer(serve(script), cache=tmp_path)
    for _ in ("first run", "with the good rows cached"):
        assert [s.status for s in resumable.score(rows)] == ["unscored"] * 60 + ["ok"] * 60


def test_a_replica_that_keeps_failing_is_left_alone(serve):
    broken = serve(lambda body: error(503))
    assert {result.reward for result in scorer(serve(), broken).score(many(300))} == {1}
    assert len(broken.bodies) < 50


@pytest.mark.parametrize(
    "reply",
    [
        lambda body: error(422, f"Invalid: {body['messages']}"),
        lambda body: error(503, "The content filter is unavailable"),
        lambda body: error(403, "Blocked"),
    ],
)
def test_one_rows_error_is_not_misread(serve, no_backoff, reply):
    judged = scorer(serve(lambda body: reply(body) if "balance" in text_of(body) else None))
    judged.score([row()])
    [result] = judged.score([row("Insufficient balance in the context window.")])
    assert (result.status, result.blame) == ("unscored", "judge")


def test_a_context_that_fits_nothing_stops_the_run(serve):
    with pytest.raises(JudgeUnavailable, match="context overflow"):
        scorer(serve(lambda body: error(400, "context_length_exceeded"))).score(many(150))


def test_a_server_that_answers_nothing_stops_the_run(serve):
    server = serve(lambda body: asyncio.sleep(3600))
    with pytest.raises(JudgeUnavailable, match="answers nothing"):
        scorer(server, timeout=0.2).score(many(150))
    assert len(server.bodies) < 50
