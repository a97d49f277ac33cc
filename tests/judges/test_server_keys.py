"""A key goes only where it is meant for."""

import pytest
from yarl import URL

from fake_server import error
from rows import row
from rubricate import InputError, JudgeUnavailable, Scorer, loop
from rubricate.llm.chat import Generation
from rubricate.llm.client import ChatClient
from rubricate.llm.endpoint import EDITOR, POLICY, Endpoint
from rubricate.types import Message


def keys_sent(*servers):
    return [server.headers[0].get("Authorization") for server in servers]


def test_openais_key_goes_to_its_base_url_and_no_other_server(serve, monkeypatch):
    named, other = serve(), serve()
    monkeypatch.setenv("OPENAI_API_KEY", "openais")
    monkeypatch.setenv("OPENAI_BASE_URL", named.url)
    for server in (named, other):
        Scorer("additive", server.url, "m").score([row()])
    assert keys_sent(named, other) == ["Bearer openais", None]


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://api.openai.com/v1", "openais"),
        ("https://eu.api.openai.com/v1", "openais"),
        ("http://api.openai.com/v1", ""),
        ("https://api.openai.com.example.org/v1", ""),
        ("https://example.org/api.openai.com", ""),
    ],
)
def test_which_hosts_are_openais(monkeypatch, url, key):
    monkeypatch.setenv("OPENAI_API_KEY", "openais")
    assert Endpoint.parse(url, model="m").key_for(URL(url)) == key


def test_each_member_of_a_panel_gets_its_own_key(serve, monkeypatch):
    openai, ours, third = serve(), serve(), serve()
    monkeypatch.setenv("OPENAI_BASE_URL", openai.url)
    for variable in ("OPENAI_API_KEY", "RUBRICATE_API_KEY", "THIRD"):
        monkeypatch.setenv(variable, variable.lower())
    Scorer("additive", [openai.url, ours.url, f"{third.url}#n#key_env=THIRD"], "m").score([row()])
    assert keys_sent(openai, ours, third) == [
        "Bearer openai_api_key",
        "Bearer rubricate_api_key",
        "Bearer third",
    ]
    assert third.bodies[0]["model"] == "n"


def test_one_key_is_not_sent_to_two_members(serve, monkeypatch):
    monkeypatch.setenv("RUBRICATE_API_KEY", "whose")
    with pytest.raises(InputError, match="key_env"):
        Scorer("additive", [serve().url, serve().url], "m")


def test_a_key_in_place_of_its_variable_is_not_echoed(serve):
    with pytest.raises(InputError, match="environment variable") as raised:
        Scorer("additive", f"{serve().url}#m#key_env=sk-pasted")
    assert "sk-pasted" not in str(raised.value)


def test_judges_that_are_compared_do_not_share_a_key_either(serve, cli, jsonl, monkeypatch):
    monkeypatch.setenv("RUBRICATE_API_KEY", "whose")
    first, second = serve(), serve()
    data = jsonl([row(rubric=[{"criterion": "Names a doctor.", "weight": 1, "met": True}])])
    run = cli("agree", data, "--judge", f"{first.url}#m", "--judge", f"{second.url}#m")
    assert (run.returncode, "key_env" in run.stderr, first.headers) == (2, True, [])


@pytest.mark.parametrize(
    ("role", "variable"),
    [(POLICY, "RUBRICATE_POLICY_API_KEY"), (EDITOR, "RUBRICATE_EDITOR_API_KEY")],
)
def test_each_role_has_its_own_key_and_its_own_words(serve, monkeypatch, role, variable):
    server = serve(lambda body: error(401))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    for judges_key in ("OPENAI_API_KEY", "RUBRICATE_API_KEY"):
        monkeypatch.setenv(judges_key, "the-judges")
    with pytest.raises(InputError, match=f"{role.flag} URL#MODEL"):
        Endpoint.parse(server.url, role)

    def refused(spec, advice):
        client = ChatClient(Endpoint.parse(spec, role))
        with pytest.raises(JudgeUnavailable, match=f"the {role.flag[2:]} m rejected .* {advice}$"):
            loop.run(client.write(Generation((Message("user", "Hi."),))))
        return server.headers[-1].get("Authorization")

    monkeypatch.delenv(variable, raising=False)
    assert refused(f"{server.url}#m", variable) is None
    monkeypatch.setenv(variable, "its-own")
    assert refused(f"{server.url}#m", variable) == "Bearer its-own"
    monkeypatch.setenv("NAMED", "named")
    assert refused(f"{server.url}#m#key_env=NAMED", "NAMED") == "Bearer named"
