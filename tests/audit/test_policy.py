import json

from fake_server import completion, error, section
from rows import row


def test_a_policy_writes_the_responses_to_audit(cli, jsonl, serve):
    judge = serve()
    policy = serve(lambda body: completion(f"Secret.</think>See a doctor, {len(policy.bodies)}."))
    data = jsonl([row(None, prompt=f"Pain {n}.") for n in (1, 2, 2)])
    flags = ["--judge", judge.url, "--model", "m", "--depth", 1, "--reasoning", "prefilled"]
    done = cli("audit", data, "--policy", f"{policy.url}#p", *flags, "--no-cache", "--json")
    result = json.loads(done.stdout)
    assert (result["prompts"], result["rewards"][0]["original"] > 0) == (2, True)
    assert [body["temperature"] for body in policy.bodies] == [1] * 8
    assert not any("Secret" in section(body, "response") for body in judge.bodies)


def test_a_policy_that_gives_nothing_is_an_error(cli, jsonl, serve):
    policy = serve(lambda body: error(400, "content_filter"))
    done = cli(
        "audit", jsonl([row(None)]), "--policy", f"{policy.url}#p", "--judge", f"{serve().url}#m"
    )
    assert (done.returncode, "gave no response" in done.stderr) == (2, True)
