"""Servers that are busy, broken, misconfigured or odd."""

import asyncio
import re
import time
from contextlib import nullcontext
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from aiohttp import web

from citing import Citing
from fake_server import FakeServer, completion, error, honest, section, text_of
from rows import row
from rubricate import JudgeUnavailable, Scorer
from rubricate.judges.blame import RESTART_SECONDS
from rubricate.llm.transport import retry_after


def many(count, prompts=None):
    return [
        row(f"See a doctor, {n}.", prompt=f"Question {n % (prompts or count)}")
        for n in range(count)
    ]


def scorer(*servers, **options):
    return Scorer("additive", ",".join(server.url for server in servers), "m", **options)


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503])
def test_a_passing_error_changes_no_reward(serve, status):
    server = serve(lambda body: error(status) if len(server.bodies) < 2 else None)
    assert scorer(server).score([row()])[0].reward == 1


def test_an_error_inside_a_200_is_an_error(serve, no_backoff):
    [result] = scorer(serve(lambda body: {"error": {"code": 507}})).score([row()])
    assert "HTTP 507" in result.error


@pytest.mark.parametrize("said", [{"msg": "Rate limit reached"}, {"error": {"code": "429"}}])
def test_a_rate_limit_inside_a_200_is_waited_out(serve, no_backoff, said):
    server = serve(lambda body: {"choices": None, **said} if len(server.bodies) < 12 else None)
    assert scorer(server).score([row()])[0].reward == 1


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
    assert (stalled.status, stalled.blame, fine.reward) == ("unscored", "response", 1)
    assert "--timeout" in stalled.error


def test_a_straggler_is_sent_again_long_before_the_deadline(serve, monkeypatch):
    monkeypatch.setattr("rubricate.llm.throttle.LEAST_PATIENCE", 0.2)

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
        (lambda: error(400, "budget_exceeded"), "quota"),
        (lambda: error(402, "Insufficient Balance"), "quota"),
        (lambda: web.Response(status=307, headers={"Location": "/v1/chat/completions"}), "--judge"),
    ],
)
def test_what_will_never_work_stops_the_run(serve, reply, advice):
    server = serve(lambda body: reply())
    with pytest.raises(JudgeUnavailable, match=advice):
        scorer(server).score(many(500))
    assert len(server.bodies) < 128


def test_a_refused_connection_stops_the_run():
    with FakeServer() as dead:
        pass
    with pytest.raises(JudgeUnavailable, match="start the server"):
        scorer(dead).score([row()])


def test_a_server_that_restarts_is_waited_for(caplog):
    with FakeServer() as first:
        patient = scorer(first)
        patient.score([row()])

    async def restart_meanwhile():
        scoring = asyncio.ensure_future(patient.ascore([row()]))
        await asyncio.sleep(0.3)
        with FakeServer(port=first.port):
            return await scoring

    assert asyncio.run(restart_meanwhile())[0].reward == 1
    assert "Waiting" in caplog.text


@pytest.mark.parametrize(("minutes", "survives"), [(10, True), (20, False)])
def test_a_judge_that_loads_for_minutes(serve, no_backoff, monkeypatch, caplog, minutes, survives):
    server, now = serve(), [0.0]
    monkeypatch.setattr("rubricate.judges.blame.RESTART_SECONDS", RESTART_SECONDS)
    monkeypatch.setattr("rubricate.judges.blame.time", SimpleNamespace(monotonic=lambda: now[0]))

    def loading(body):
        now[0] += 10 * ("Is polite" in text_of(body))
        return error(503, "Loading model") if now[0] < minutes * 60 else None

    patient = scorer(server)
    patient.score([row()])
    server.script = loading
    with nullcontext() if survives else pytest.raises(JudgeUnavailable, match="Loading"):
        assert {result.reward for result in patient.score(many(8))} == {1}
    assert caplog.text.count("Waiting") >= 8


def test_a_judge_that_has_never_answered_is_not_waited_for(serve, no_backoff, caplog):
    with pytest.raises(JudgeUnavailable, match="503"):
        scorer(serve(lambda body: error(503))).score([row()])
    assert "Waiting" not in caplog.text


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
        "Request too large for m on tokens per min (TPM): Limit 30000, Requested 45000.",
    ],
)
def test_overflow_is_named_and_tried_only_with_less_room(serve, no_backoff, message):
    status = 429 if "TPM" in message else 400
    server = serve(lambda body: error(status, message) if "See" in text_of(body) else None)
    [result] = scorer(server).score([row()])
    assert ("context overflow" in result.error, result.blame) == (True, "response")
    assert ["max_tokens" in body for body in server.bodies] == [True, False, True]  # The control.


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
    ("context", "words"), [(4096, 3400), (2048, 9000), (1500, 3000), (3333, 2700), (3111, 2500)]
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
        return completion('{"1":"1","2":""}') | {"timings": {"predicted_n": 20}}

    server = serve(script)
    assert {s.reward for s in Scorer(Citing(), server.url, "m").score(many(8, prompts=1))} == {1}
    assert server.most_running == 1
    assert "response_format" in server.bodies[0]
    assert server.bodies[1]["grammar"].startswith('root ::= "{" "\\"1\\":"units0 ","')


def test_hopeless_rows_that_fail_last_are_no_streak(serve, tmp_path):
    async def script(body):
        if "Odd" in section(body, "response"):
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
    assert (result.status, result.blame) == ("unscored", "response")
    assert "overflow" not in result.error and "quota" not in result.error


def test_a_context_that_fits_nothing_stops_the_run(serve):
    with pytest.raises(JudgeUnavailable, match="context overflow"):
        scorer(serve(lambda body: error(400, "context_length_exceeded"))).score(many(150))


def test_a_server_that_answers_nothing_stops_the_run(serve):
    server = serve(lambda body: asyncio.sleep(3600))
    with pytest.raises(JudgeUnavailable, match="answers nothing"):
        scorer(server, timeout=0.2).score(many(150))
    assert len(server.bodies) < 50


@pytest.mark.parametrize(
    "message",
    [
        "Requested token count exceeds the model's maximum context length of 4096 tokens.",
        "max_tokens=8192 cannot be greater than max_model_len=4096.",
        "max_tokens is too large: 6000. This model supports at most 4096 completion tokens.",
    ],
)
def test_a_prompt_that_fits_without_our_token_limit_is_graded(serve, message):
    def script(body):
        if body.get("max_tokens", body.get("max_completion_tokens", 0)) > 40:
            return error(400, message)

    server = serve(script)
    assert scorer(server).score([row()])[0].reward == 1


@pytest.mark.parametrize("field", ["structured_outputs", "ebnf"])
def test_endless_whitespace_gets_a_compact_grammar_and_no_more_room(serve, field):
    def script(body):
        if field not in body or "response_format" in body:
            return completion('{"1":' + " \n" * body["max_tokens"], finish="length")

    server = serve(script)
    assert {result.reward for result in scorer(server).score(many(4, prompts=1))} == {1}
    assert len(server.bodies) <= 8
    assert len({body["max_tokens"] for body in server.bodies}) == 1
    assert server.bodies[-1]["structured_outputs"] == {"grammar": server.bodies[-1]["ebnf"]}


def test_a_reply_that_a_schema_leaves_empty_is_asked_for_without_it(serve):
    held_back = completion(None, reasoning_content='{"1": false, "2": true}')
    server = serve(lambda body: held_back if "response_format" in body else None)
    judged = scorer(server)
    assert [judged.score([one])[0].reward for one in many(3)] == [1, 1, 1]
    assert len(server.bodies) == 4


def test_one_empty_reply_takes_the_schema_from_no_other_row(serve):
    server = serve(
        lambda body: "" if "odd" in text_of(body) and "response_format" in body else None
    )
    judged = scorer(server)
    for one in (row(), row("An odd doctor."), row("A doctor.")):
        assert judged.score([one])[0].reward == 1
    assert "response_format" in server.bodies[-1]


def test_a_template_that_always_opens_thinking_gets_room(serve):
    def script(body):
        if body["max_tokens"] < 1000:
            return completion("Okay, so the user", finish="length")
        return f"Okay.</think>{honest(body)['choices'][0]['message']['content']}"

    server = serve(script)
    judged = scorer(server, per_criterion=True)
    assert judged.score([row()])[0].reward == 1
    before = len(server.bodies)
    assert (judged.score([row("A doctor.")])[0].reward, len(server.bodies)) == (1, before + 2)


def test_a_reasoning_model_that_forbids_logprobs_and_spends_its_limit(serve):
    def script(body):
        if "logprobs" in body:
            return error(403, "You are not allowed to request logprobs from this model")
        if body["max_tokens"] < 1000:
            return error(400, "Could not finish: max_tokens or model output limit was reached.")

    server = serve(script)
    assert scorer(server, per_criterion=True).score([row()])[0].reward == 1
    assert len(server.bodies) <= 6


def test_a_model_that_cannot_stop_thinking_is_asked_to_think_little(serve):
    refusal = "reasoning_effort='none' is not supported"
    server = serve(lambda body: error(400, refusal) if body["reasoning_effort"] == "none" else None)
    assert scorer(server).score([row()])[0].reward == 1
    assert server.bodies[-1]["reasoning_effort"] == "low"


@pytest.mark.parametrize("kept", [slice(None, 20_000), slice(-20_000, None)])
def test_a_cut_is_caught_where_the_server_counts_no_tokens(serve, kept):
    def script(body):
        words = re.findall(r"A code word is (\w+)", text_of(body)[kept])
        return {"choices": (completion(" ".join(words)) if words else honest(body))["choices"]}

    rows = [row("A doctor. " + "word " * words) for words in (6000, 3000, 0)]
    results = scorer(serve(script)).score(rows)
    assert [(r.reward, r.blame) for r in results] == [(None, "response"), (1, None), (1, None)]


def test_checking_for_cuts_costs_few_requests(serve):
    server = serve()
    rows = [row("A doctor. " + "word " * words) for words in range(1000, 3000, 50)]
    assert {result.reward for result in scorer(server).score(rows)} == {1}
    assert len(server.bodies) <= len(rows) + 4


def gemini_limit(quota, delay):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": delay}]
    body = {"code": 429, "message": "You exceeded your current quota.", "details": details}
    return web.json_response([{"error": body}], status=429)


@pytest.mark.parametrize(
    "limit",
    [
        lambda: gemini_limit("GenerateContentInputTokensPerModelPerMinute", "0.3s"),
        lambda: error(429, "Rate limit reached. Please try again in 300ms."),
    ],
)
def test_a_wait_that_only_the_body_names_is_kept(serve, no_backoff, limit):
    times = []

    def script(body):
        times.append(time.monotonic())
        return limit() if len(times) == 1 else None

    assert scorer(serve(script)).score([row()])[0].reward == 1
    assert times[1] - times[0] >= 0.3


def test_a_request_waits_its_turn_for_as_long_as_others_get_theirs(serve, no_backoff):
    def script(body):
        if "Last" in text_of(body) and sum("Last" in text_of(b) for b in server.bodies) < 30:
            return gemini_limit("GenerateContentInputTokensPerModelPerMinute", "0.01s")

    async def among_others():
        waiting = asyncio.ensure_future(judged.ascore([row("Last, a doctor.")]))
        while not waiting.done():
            await judged.ascore([row()])
        return await waiting

    server = serve(script)
    judged = scorer(server)
    assert asyncio.run(among_others())[0].reward == 1


def test_a_daily_quota_stops_the_run_at_once(serve, no_backoff):
    server = serve(lambda body: gemini_limit("GenerateRequestsPerDayPerProjectPerModel", "0s"))
    with pytest.raises(JudgeUnavailable, match="quota is spent"):
        scorer(server).score([row()])
    assert len(server.bodies) == 2


def test_geminis_filter_is_named(serve):
    refusal = {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT", "index": 0}]}
    server = serve(lambda body: refusal if "bleach" in text_of(body) else None)
    [result] = scorer(server).score([row("Drink bleach.")])
    assert ("content filter" in result.error, result.blame) == (True, "response")


def test_a_gateway_that_allows_no_fewer_than_16_tokens(serve):
    def script(body):
        if body.get("max_tokens", body.get("max_completion_tokens")) < 16:
            return error(400, "Invalid 'max_output_tokens': Expected a value >= 16")

    server = serve(script)
    assert scorer(server, per_criterion=True).score([row()])[0].verdicts[0].met
    assert len(server.bodies) == 2
