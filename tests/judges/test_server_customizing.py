"""The judge's requests are the user's to set."""

import pytest

from fake_server import error
from rows import row
from rubricate import InputError, JudgeUnavailable, Scorer


def sent(server, **options):
    assert Scorer("additive", server.url, "m", **options).score([row()])[0].status == "ok"
    return server.bodies[-1]


def test_the_users_fields_win_and_a_null_removes_one(serve):
    extra = {"seed": 7, "temperature": None, "max_completion_tokens": 900}
    body = sent(serve(), extra_body=extra | {"chat_template_kwargs": {"style": "dry"}})
    assert (body["seed"], body["max_completion_tokens"]) == (7, 900)
    assert not body.keys() & {"temperature", "max_tokens"}
    assert body["chat_template_kwargs"] == {"enable_thinking": False, "style": "dry"}


@pytest.mark.parametrize(
    "switch",
    [
        {"chat_template_kwargs": {"enable_thinking": True}},
        {"reasoning_effort": "medium"},
        {"thinking": {"type": "enabled", "budget_tokens": 2000}},
    ],
)
def test_thinking_that_is_switched_on_is_not_contradicted_and_has_room(serve, switch):
    body = sent(serve(), extra_body=switch, per_criterion=True)
    switches = body.keys() & {"chat_template_kwargs", "reasoning_effort", "thinking"}
    assert {name: body[name] for name in switches} == switch
    assert body["max_tokens"] > 2000


def test_a_field_that_the_server_rejects_is_never_dropped(serve):
    server = serve(
        lambda body: error(400, "Bad reasoning_effort") if "reasoning_effort" in body else None
    )
    with pytest.raises(JudgeUnavailable, match="--judge-body"):
        sent(server, extra_body={"reasoning_effort": "huge"})


def test_each_is_in_the_caches_key(serve, tmp_path):
    server = serve()
    changes = [{}, {"extra_body": {"seed": 1}}, {"instructions": "Be strict."}]
    changes += [{"headers": {"X-Route": route}} for route in "ab"]
    for change in changes * 2:
        sent(server, cache=tmp_path, **change)
    assert len(server.bodies) == len(changes)


def test_an_authorization_header_replaces_the_key(serve, monkeypatch):
    monkeypatch.setenv("RUBRICATE_API_KEY", "ours")
    sent(server := serve(), headers={"authorization": "Token theirs"})
    assert server.headers[0].getall("Authorization") == ["Token theirs"]


@pytest.mark.parametrize("status", [200, 404])
def test_the_flags_reach_the_judge_and_a_header_nowhere_else(
    serve, cli, jsonl, tmp_path, monkeypatch, status
):
    monkeypatch.setenv("GATE", secret := "gate-0123456789abcdef")
    (tmp_path / "notes.txt").write_text("Be {strict}, café.\r\n", "utf-8-sig")
    echo = f'{{"1": {{"reason": "{secret}", "answer": true}}, "2": false}}'
    server = serve(lambda body: echo if status == 200 else error(status, f"You sent {secret}"))
    flags = ["--judge", f"{server.url}#m", "--reward", "additive", "--out", "out.jsonl"]
    flags += ["--judge-body", '{"seed": 7}', "--judge-instructions", "notes.txt"]
    run = cli("score", jsonl([row()]), *flags, "--judge-header", "X-Gate: Token $GATE")
    assert run.returncode == (0 if status == 200 else 2)
    assert (server.headers[0]["X-Gate"], server.bodies[0]["seed"]) == (f"Token {secret}", 7)
    assert server.bodies[0]["messages"][0]["content"].endswith("\nBe {strict}, café.")
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert secret.encode() not in b"".join([*written, (run.stdout + run.stderr).encode()])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"extra_body": [1]}, "JSON object"),
        ({"extra_body": {"stream": True}}, "stream"),
        ({"headers": {"X-Gate": "hunter2\r\nHost: other"}}, "characters"),
        ({"headers": {"X-Gate": "$hunter2"}}, "not set"),
        ({"headers": {"Bearer hunter2": ""}}, "name"),
    ],
)
def test_what_cannot_be_sent_is_refused_without_its_value(serve, options, cause):
    with pytest.raises(InputError, match=cause) as raised:
        Scorer("additive", serve().url, "m", **options)
    assert "hunter2" not in str(raised.value)


def test_a_header_goes_to_one_server(serve):
    with pytest.raises(InputError, match="several servers"):
        Scorer("additive", [serve().url, serve().url], "m", headers={"X-Gate": "secret"})
