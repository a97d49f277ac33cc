import asyncio
import json

import pytest

import coding
from coding import calls
from fake_server import completion, error
from rubricate import InputError

schemas = pytest.importorskip("transformers.utils.chat_template_utils")

ROW = {"prompt": "Go.", "rubric": [{"criterion": "Counts.", "pattern": r"\[call\] count"}]}
TOOLS = '''
import asyncio, sys, time

_running = 0


def count() -> int:
    """Count the calls that are running."""
    global _running
    _running += 1
    time.sleep(0.005)
    found, _running = _running, _running - 1
    return found


async def later(word: str) -> str:
    """Echo.

    Args:
        word: What to say.
    """
    await asyncio.sleep(0.01)
    return word


def leave() -> None:
    """Exit."""
    sys.exit("Gone.")
'''


@pytest.fixture
def play(run, serve, jsonl, tmp_path):
    """The first episode of a policy that gives these replies in turn, and then its last again."""
    (tmp_path / "tools.py").write_text(TOOLS)

    def played(*replies, rows=(ROW,), **plan):
        async def script(body):
            await asyncio.sleep(0.02)
            turn = sum(message["role"] == "assistant" for message in body["messages"])
            reply = replies[min(turn, len(replies) - 1)]
            return reply() if callable(reply) else reply

        played.server = serve(script)
        plan = {"tools": tmp_path / "tools.py", "policies": [f"{played.server.url}#m"]} | plan
        run(jsonl(rows), reward="additive", **plan)
        return run.rows[0]

    return played


def turns(row):
    return [(turn["role"], turn["content"]) for turn in row["transcript"]]


def test_a_coding_task_runs_with_its_tools_and_one_check(cli, serve, jsonl, tmp_path):
    coding.write_files(tmp_path)
    policy, data = serve(coding.coder), jsonl(coding.rows(3))
    flags = ["--tools", "coding_tools.py", "--checks", "checks.py"]
    flags += ["--judge", "rules", "--json"]
    flags += ["--policy", f"{policy.url}#m"]

    def coverage(done):
        return json.loads(done.stdout)["benchmarks"][0]["models"][0]["metrics"]["coverage"]["mean"]

    assert coverage(cli("eval", data, *flags)) == 1
    own = {}
    exec(coding.TOOLS, own)
    assert all(b["tools"] == [schemas.get_json_schema(own["run_tests"])] for b in policy.bodies)
    *_, call, result, _, _ = policy.bodies[-1]["messages"]
    assert result["tool_call_id"] == call["tool_calls"][0]["id"]
    assert result["content"] == "{'error': 'AssertionError'}"

    stopped = cli("eval", data, *flags, "--max-turns", 1)
    assert (coverage(stopped), "3 of m's 3 episodes ran into" in stopped.stderr) == (0, True)


def test_each_call_gets_its_own_result_and_a_failure_is_marked(play):
    made = ("later", {"word": "Hi"}), ("count", ""), ("leave", {}), ("rm", {}), ("later", [1])
    row = play(calls(*made, text="<think>Hm.</think>Trying."), "Done.")
    assert turns(row)[0] == ("assistant", "Trying.")
    assert turns(row)[6:10] == [
        ("tool", "Hi"),
        ("tool", "1"),
        ("tool_error", "{'error': 'Gone.'}"),
        ("tool_error", "{'error': 'Tool rm not found.'}"),
    ]
    assert [role for role, _ in turns(row)[10:]] == ["tool_error", "assistant"]
    assert not row["given"].get("truncated")


def test_episodes_run_together_and_plain_functions_one_at_a_time(play, run):
    play(calls(("count", {})), "Done.", rows=[ROW | {"prompt": f"Go {n}."} for n in range(20)])
    assert play.server.most_running > 1
    assert {turns(row)[1] for row in run.rows} == {("tool", "1")}


@pytest.mark.parametrize("limit", ["turns", "tokens", "context"])
def test_an_episode_that_reaches_a_limit_is_truncated_and_keeps_its_calls(play, limit):
    second = {
        "turns": calls(("count", {})),
        "tokens": completion("And so", "length"),
        "context": lambda: error(400, "maximum context length is 8 tokens"),
    }[limit]
    row = play(calls(("count", {})), second, max_turns=3)
    assert (row["given"]["truncated"], row["reward"]) == (True, 1)
    assert [role for role, _ in turns(row)].count("tool") == (3 if limit == "turns" else 1)


def test_a_malformed_call_is_text_and_earns_nothing(play):
    row = play(calls(("count", '{"a')))
    assert (row["reward"], row["response"].strip()) == (0, 'count({"a)')


def test_a_row_that_lists_tools_gets_only_those(play):
    row = play(calls(("leave", {})), "Done.", rows=[ROW | {"tools": [{"name": "count"}]}])
    assert [tool["function"]["name"] for tool in play.server.bodies[0]["tools"]] == ["count"]
    assert turns(row)[1] == ("tool_error", "{'error': 'Tool leave not found.'}")


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"tools": None}, "line 1.*cannot run its tool `search`: pass --tools"),
        ({}, "cannot run its tool `search`"),
        ({"policies": []}, "--tools is for a --policy"),
        ({"policies": ["folder"], "rows": [ROW]}, "--tools needs a server"),
    ],
)
def test_tools_that_cannot_run_are_refused_before_any_request(play, plan, message):
    tools = [{"type": "function", "function": {"name": "search"}}]
    row = {"prompt": "Go.", "rubric": [{"criterion": "Finds.", "pattern": "x"}], "tools": tools}
    with pytest.raises(InputError, match=message):
        play("Done.", **{"rows": [row]} | plan)
    assert not play.server.bodies


def test_a_policy_is_not_credited_with_the_outcome_in_a_row(play):
    row = {"prompt": "Go.", "rubric": [{"criterion": "Passes.", "column": "ok"}], "ok": True}
    with pytest.raises(InputError, match="no column 'ok': use a `check`"):
        play("I refuse.", rows=[row])
    assert not play.server.bodies


def test_rows_that_differ_only_in_their_tools_are_each_played(play, run):
    play("Done.", rows=[ROW | {"tools": [{"name": name}]} for name in ("count", "leave")])
    assert len(run.rows) == 2


def test_a_response_from_a_file_needs_its_own_outcome(run, jsonl):
    rubric = [{"criterion": "Passes.", "column": "ok"}]
    data = jsonl([{"id": 1, "prompt": "Go.", "rubric": rubric, "response": "Done.", "ok": True}])
    other = {"id": 1, "response": "I refuse."}
    with pytest.raises(InputError, match="reads the column 'ok'"):
        run(data, responses=[str(jsonl([other], "other.jsonl"))], reward="additive")
    run(data, responses=[str(jsonl([other | {"ok": False}], "other.jsonl"))], reward="additive")
    assert run.rows[0]["reward"] == 0
