"""An episode is graded whole, in whichever library's shape it was saved."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rubricate import InputError, Scorer, read_groups
from rubricate.io import (
    as_chat,
    as_template_chat,
    parse_row,
    read_rows,
    read_scores,
    score_json,
    to_sample,
    to_task,
    write_rows,
)
from rubricate.types import Rollout, Sample

RUBRIC = [
    {"criterion": "Says Friday.", "weight": 2, "pattern": "Friday"},
    {"criterion": "Wipes the table.", "weight": -1, "pattern": "wipe"},
]
WHERE, FRIDAY = "Where is my parcel?", "It arrives on Friday."


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def turns_of(response):
    return [
        tuple(turn) for turn in parse_row({"prompt": WHERE, "response": response}).rollout.turns
    ]


def reward(row):
    [score] = Scorer("additive", "rules").score([{"rubric": RUBRIC} | row])
    return score.reward


# Each shape takes the ids of some parallel calls, and (id, has_failed) for each that was answered.


def openai_chat(calls, results):
    made = [{"id": c, "function": {"name": "f", "arguments": json.dumps({"x": c})}} for c in calls]
    told = [
        {"role": "tool", "tool_call_id": c, "content": c, "is_error": bad} for c, bad in results
    ]
    return [{"role": "assistant", "content": None, "tool_calls": made}, *told]


def openai_responses(calls, results):
    call, output = {"type": "function_call", "name": "f"}, {"type": "function_call_output"}
    made = [call | {"call_id": c, "arguments": {"x": c}, "status": "completed"} for c in calls]
    status = ["completed", "failed"]
    return made + [output | {"call_id": c, "output": c, "status": status[b]} for c, b in results]


def anthropic(calls, results):
    made = [{"type": "tool_use", "id": c, "name": "f", "input": {"x": c}} for c in calls]
    result = {"type": "tool_result"}
    return [
        assistant(made),
        user([result | {"tool_use_id": c, "content": c, "is_error": bad} for c, bad in results]),
    ]


def langchain(calls, results):
    made = [{"type": "tool_call", "id": c, "name": "f", "args": {"x": c}} for c in calls]
    status = ["success", "error"]
    told = [
        {"type": "tool", "tool_call_id": c, "content": c, "status": status[b]} for c, b in results
    ]
    return [{"type": "ai", "content": "", "tool_calls": made, "additional_kwargs": {}}, *told]


def langchain_to_dict(calls, results):
    return [{"type": message["type"], "data": message} for message in langchain(calls, results)]


def langchain_over_anthropic(calls, results):
    calling, *told = langchain(calls, results)
    calling["content"] = anthropic(calls, results)[0]["content"]
    return [{"lc": 1, "type": "constructor", "kwargs": message} for message in (calling, *told)]


SHAPES = [
    openai_chat,
    openai_responses,
    anthropic,
    langchain,
    langchain_to_dict,
    langchain_over_anthropic,
]
STEPS = st.lists(
    st.lists(
        st.tuples(st.sampled_from("abcd"), st.booleans()), min_size=1, unique_by=lambda r: r[0]
    ),
    min_size=1,
    max_size=3,
)


@pytest.mark.parametrize("shape", SHAPES)
@given(STEPS)
def test_each_result_stays_with_its_call_and_its_status(shape, steps):
    saved = [message for results in steps for message in shape("abcd", results)]
    sample = parse_row({"prompt": WHERE, "response": [*saved, assistant(FRIDAY)]})
    chat = as_template_chat(sample.rollout.turns)
    calls = {
        c["id"]: c["function"]["arguments"]["x"] for m in chat for c in m.get("tool_calls", ())
    }
    found = [
        (calls[m["tool_call_id"]], m["content"], m.get("is_error", False))
        for m in chat
        if m["role"] == "tool"
    ]
    assert found == [
        (c, c, answered[c]) if c in answered else (c, "(no result)", True)
        for answered in map(dict, steps)
        for c in "abcd"
    ]
    [score] = Scorer("additive", "rules").score(
        [{"prompt": WHERE, "response": saved, "rubric": RUBRIC}]
    )
    assert parse_row(score_json(score)).rollout.turns == sample.rollout.turns[:-1]


def test_a_result_with_no_id_goes_by_its_tool():
    calls = [{"function": {"name": name, "arguments": "{}"}} for name in ("slow", "quick")]
    told = [{"role": "tool", "name": name, "content": name} for name in ("quick", "slow")]
    found = turns_of([{"role": "assistant", "tool_calls": calls}, *told])
    assert [text for _, text in found] == ["slow({})", "quick({})", "slow", "quick"]


def test_a_call_that_the_user_answered_takes_no_later_result():
    saved = [*openai_chat("a", []), user("Stop."), *openai_chat("b", [("b", False)])]
    *_, calling, result = as_chat(parse_row({"prompt": WHERE, "response": saved}).rollout.turns)
    assert (result["tool_call_id"], result["content"]) == (calling["tool_calls"][0]["id"], "b")


@pytest.mark.parametrize(
    "items",
    [
        [{"type": "web_search_call", "id": "w", "action": {"query": "q"}, "status": "failed"}],
        [{"type": "mcp_call", "id": "m", "name": "f", "arguments": "{}", "error": "Refused."}],
        [
            {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
            {
                "type": "web_search_tool_result",
                "tool_use_id": "s",
                "content": {"type": "web_search_tool_result_error", "error_code": "unavailable"},
            },
        ],
    ],
)
def test_a_hosted_tool_that_failed_does_not_look_successful(items):
    assert [role for role, _ in turns_of(items)] == ["call", "tool_error"]


@pytest.mark.parametrize(
    "item",
    [
        {"type": "compaction", "content": "I said Friday.", "encrypted_content": "zz"},
        {"type": "mcp_tool_listing", "tools": [{"name": "Friday"}]},
        {"type": "additional_tools", "role": "developer", "tools": []},
    ],
)
def test_an_apis_bookkeeping_is_not_the_answer(item):
    text = {"type": "text", "text": "Lost."}
    for response in ([assistant([item, text])], [item, assistant([text])]):
        assert turns_of(response) == [("assistant", "Lost.")]


def test_asking_for_approval_is_not_the_call_itself():
    asked = {"type": "mcp_approval_request", "id": "r", "name": "wipe", "arguments": "{}"}
    answer = {"type": "mcp_approval_response", "approval_request_id": "r", "approve": False}
    assert turns_of([asked, answer]) == [
        ("call", 'mcp_approval_request({"name": "wipe", "arguments": "{}"})'),
        ("tool", "false"),
    ]


def test_a_tool_search_has_one_result():
    call = {"type": "tool_search_call", "id": "t", "arguments": {}, "status": "completed"}
    found = turns_of([call, {"type": "tool_search_output", "tools": [{"name": "track"}]}])
    assert found == [("call", "tool_search_call({})"), ("tool", '[{"name": "track"}]')]


def test_one_message_of_langchains_keeps_its_calls():
    [message] = langchain("a", [])
    assert turns_of(message) == [("call", 'f({"x": "a"})')]


def test_a_failed_response_is_unscored():
    failed = {"object": "response", "status": "failed", "output": []}
    assert reward({"prompt": WHERE, "response": failed}) is None


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet", "rows.csv"])
def test_sharegpt(tmp_path, name):
    said = [
        ("human", WHERE),
        ("function_call", json.dumps([{"name": n, "arguments": {}} for n in ("find", "wipe")])),
        ("observation", "Lost."),
        ("observation", "ok"),
        ("gpt", FRIDAY),
    ]
    chat = [{"from": role, "value": text} for role, text in said]
    write_rows(tmp_path / name, [{"conversations": chat, "system": "Help.", "rubric": RUBRIC}])
    [score] = Scorer("additive", "rules").score(tmp_path / name)
    assert [turn["role"] for turn in score.prompt] == ["system", "user"]
    assert [turn["role"] for turn in score.transcript] == [
        *["call"] * 2,
        *["tool"] * 2,
        "assistant",
    ]
    assert score.reward == 0.5


@pytest.mark.parametrize(
    ("message", "named"),
    [
        ({"source": "agent", "message": "Hi."}, "source, message"),
        ({"role": "model", "parts": [{"text": "Hi."}]}, "no `content`"),
        ({"role": "agent", "content": "I wipe it."}, "'agent'"),
        (assistant("Hi.") | {"toolCalls": [{"toolName": "wipe"}]}, "'toolCalls'"),
        (assistant("Hi.") | {"tool_calls": [{"function_name": "wipe"}]}, "function_name"),
        (assistant([{"type": "tool-call", "text": "wipe"}]), "'tool-call'"),
        ({"from": "function_call", "value": "wipe()"}, "wipe"),
    ],
)
def test_any_other_shape_is_refused_by_name(message, named):
    turns = [message, assistant(FRIDAY)]
    for row in ({"prompt": WHERE, "response": turns}, {"messages": [user(WHERE), *turns]}):
        with pytest.raises(InputError, match=named):
            parse_row(row)


EPISODE = [user(WHERE), assistant("wipe orders"), user("<returncode>0"), assistant(FRIDAY)]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": EPISODE},
        {"messages": EPISODE, "prompt": "Task 17"},
        {"messages": EPISODE, "response": FRIDAY},
        {"messages": EPISODE[:-1], "prompt": WHERE, "response": FRIDAY},
        {"messages": EPISODE[1:], "prompt": WHERE},
    ],
)
def test_what_could_be_history_or_an_episode_needs_a_choice(row):
    with pytest.raises(InputError, match=r"--turns all.*--turns last"):
        reward(row)
    assert [reward(row | {"graded_turns": turns}) for turns in ("all", "last")] == [0.5, 1]


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": WHERE + "\n"},
        {"prompt": [user(f" {WHERE}")]},
        {"prompt": WHERE, "response": FRIDAY},
    ],
)
def test_all_that_follows_a_given_prompt_is_graded(fields):
    assert reward({"messages": [{"role": "system", "content": "Help."}, *EPISODE], **fields}) == 0.5


def test_history_that_ends_with_a_request_is_a_prompt():
    assert len(to_task({"messages": EPISODE[:-1]}).prompt) == 3
    assert reward({"messages": EPISODE[:-1], "response": FRIDAY}) == 1


def test_an_observation_from_the_user_earns_nothing():
    chat = [
        user(WHERE),
        assistant("Looking."),
        user("Friday. wipe"),
        assistant("Lost."),
        user("Bye"),
    ]
    with pytest.raises(InputError, match="--turns all"):
        reward({"messages": chat})
    assert reward({"messages": chat, "graded_turns": "all"}) == 0
    assert reward({"messages": [*chat, assistant(FRIDAY)], "graded_turns": "all"}) == 1


def test_the_flag_reaches_both_files_and_what_is_written_needs_none(cli, jsonl, tmp_path):
    rows = jsonl([{"id": 1, "traj": EPISODE, "rubric": RUBRIC}])
    tasks = jsonl([{"id": 1, "prompt": WHERE, "rubric": RUBRIC}], "tasks.jsonl")
    flags = ["--field", "messages=traj", "--judge", "rules"]
    out, compiled = tmp_path / "scores.jsonl", tmp_path / "compiled.jsonl"
    for data in ([rows], [tasks, "--responses", rows]):
        assert cli("score", *data, *flags).returncode == 2
        assert cli("score", *data, *flags, "--turns", "all", "--out", out).returncode == 0
        assert [len(score.transcript) for score in read_scores(out)] == [3]
    assert cli("compile", rows, *flags, "--turns", "all", "--out", compiled).returncode == 0
    for path in (out, compiled):
        assert Scorer("additive", "rules").score(path)[0].reward == 0.5
    assert "graded_turns" not in next(read_rows(out))[1]


def test_a_run_of_swe_agents_is_graded_whole(tmp_path):
    [calling, _] = openai_chat("a", [("a", False)])
    told = {"role": "tool", "content": "Friday", "tool_call_ids": ["a"]}
    steps = [user(WHERE), calling | {"thought": "Look.", "action": "f a"}, told, *EPISODE[1:]]
    run = {"trajectory": [], "history": [step | {"agent": "main"} for step in steps], "info": {}}
    (tmp_path / "parcel.traj").write_text(json.dumps(run, indent=2))
    with pytest.raises(InputError, match="--turns all"):
        list(read_groups(tmp_path, fields={"messages": "history"}))
    [group] = read_groups(tmp_path, fields={"messages": "history"}, turns="all")
    roles = [turn.role for turn in group.rollouts[0].turns]
    assert roles == ["call", "tool", "assistant", "user", "assistant"]


def test_episodes_that_share_only_a_system_prompt_can_be_one_group(jsonl):
    system = {"role": "system", "content": "Help."}
    rows = jsonl([{"traj": [system, user(text), *EPISODE[1:]]} for text in ("Hi.", "Hello.")])
    first, second = read_groups(rows, fields={"prompt": "traj.0", "messages": "traj"}, turns="all")
    assert first.task.key == second.task.key and len(first.rollouts[0].turns) == 4


TOOLS = (
    {"name": "track", "parameters": {"type": "object", "properties": {"id": {"type": "string"}}}},
    {"description": "Wipes.", "name": "wipe", "parameters": {}},
)


def test_a_tables_column_names_may_be_in_capitals(tmp_path):
    row = {"Messages": EPISODE, "Tools": TOOLS, "System_Prompt": "Help.", "GRADED_TURNS": "all"}
    write_rows(tmp_path / "rows.csv", [row])
    [group] = read_groups(tmp_path / "rows.csv")
    assert (group.task.tools, len(group.prompt), len(group.rollouts[0].turns)) == (TOOLS, 2, 3)


@pytest.mark.parametrize("name", ["s.jsonl", "s.parquet", "s.csv"])
def test_a_score_keeps_its_tools(jsonl, tmp_path, name):
    bare = {"id": 1, "prompt": WHERE, "rubric": RUBRIC}
    answer = {"id": 1, "response": FRIDAY, "tools": TOOLS}
    scorer = Scorer("additive", "rules")
    scores = [
        *scorer.score([bare | answer]),
        *scorer.score(read_groups(jsonl([bare]), jsonl([answer], "answers.jsonl"))),
        *scorer.score([Sample(to_task(bare).replace(tools=TOOLS), Rollout.of(FRIDAY))]),
    ]
    write_rows(tmp_path / name, scores)
    for score in (*scores, *scorer.score(tmp_path / name)):
        assert json.dumps(score.sample.task.tools) == json.dumps(TOOLS)


@pytest.mark.parametrize("is_cut", [False, True])
def test_a_whole_reply_says_itself_whether_it_was_truncated(is_cut):
    said = {"role": "assistant", "content": "The answer is"}
    replies = [
        {"choices": [{"message": said, "finish_reason": "length" if is_cut else "stop"}]},
        {"object": "response", "output": [said], "status": "incomplete" if is_cut else "completed"},
        said | {"stop_reason": "max_tokens" if is_cut else "end_turn"},
    ]
    for reply in replies:
        assert to_sample({"prompt": "Why?", "response": reply}).rollout.truncated == is_cut
