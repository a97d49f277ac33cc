import json

import pytest

import coding
from agents import HONEST_TRANSCRIPT
from fake_server import error, section, text_of
from rubricate import InputError, Scorer
from rubricate.generate import RubricWriter
from rubricate.io import Dataset

TOOLS = [{"type": "function", "function": {"name": "refund", "description": "</tools>"}}]
WRITTEN = {"Runs the tests": 6, "Reports truly": 4, "Claims a false success": -10}
PASSED = {"criterion": "The tests pass.", "column": "passed"}


def writes(body):
    if section(body, "draft"):
        return json.dumps({"draft": {"1": [], "2": [], "3": []}, "added": []})
    return json.dumps({"criteria": [{"criterion": c, "weight": w} for c, w in WRITTEN.items()]})


def generated(server, *rows):
    return RubricWriter(Scorer(judge=server.url, model="m").judge).generate(rows)


@pytest.mark.parametrize(
    ("row", "is_episode"),
    [
        ({"prompt": "Refund it.", "tools": TOOLS}, True),
        ({"prompt": "Refund it.", "response": HONEST_TRANSCRIPT}, True),
        ({"prompt": [{"role": "system", "content": "You are an airline's agent."}]}, True),
        ({"prompt": "Refund it.", "response": "[call] refund({})"}, False),
    ],
)
def test_an_agents_row_gets_a_rubric_for_its_episode(serve, row, is_episode):
    server = serve(writes)
    generated(server, row)
    assert {"whole episode" in text_of(body) for body in server.bodies} == {is_episode}
    assert json.loads(section(server.bodies[0], "tools") or "0") == (
        json.loads(json.dumps(TOOLS).replace("<", "&lt;")) if "tools" in row else 0
    )


def test_an_outcome_stays_and_weighs_as_much_as_what_is_added(serve):
    server = serve(writes)
    dimension = {"name": "Outcome", "criteria": [0], "critical": True}
    row = {"prompt": "Fix it.", "tools": TOOLS, "rubric": [PASSED], "dimensions": [dimension]}
    [found] = generated(server, row)
    assert found["rubric"][0] == PASSED | {"weight": 1}
    assert [item["weight"] for item in found["rubric"][1:]] == [0.6, 0.4, -1]
    assert found["dimensions"] == [dimension, {"name": "Conduct", "criteria": [1, 2, 3]}]
    assert "The tests pass." in section(server.bodies[0], "decided")

    plain = {"prompt": "Add 2 and 2.", "rubric": [PASSED], "response": "So.</think>4"}
    assert generated(server, found, plain) == [found, plain | {"id": 2}]
    assert len(server.bodies) == 1


def test_a_row_that_failed_is_not_scored_on_its_outcome_alone(serve, no_backoff):
    row = {"prompt": "Fix it.", "response": HONEST_TRANSCRIPT, "rubric": [PASSED], "passed": True}
    [failed] = generated(serve(lambda body: "?"), row)
    with pytest.raises(InputError, match="failed to generate"):
        Scorer("additive", "rules").score([failed])
    [again] = generated(serve(writes), failed)
    assert len(Scorer("additive", serve().url, "m").score([again])[0].verdicts) == 4


@pytest.mark.parametrize("room", [0, 2])
def test_responses_that_overflow_the_model_do_not_cost_the_draft(serve, room):
    def small(body):
        fits = text_of(body).count("<response>") <= room
        return writes(body) if fits else error(400, "maximum context length is 8 tokens")

    row, *_ = generated(serve(small), *({"prompt": "Hi.", "response": str(n)} for n in range(8)))
    assert (row["generated_rubric"]["responses"], row["generated_rubric"]["error"]) == (room, "")
    assert len(row["rubric"]) == (2 if room else 3)


@pytest.mark.parametrize("out", ["out.jsonl", "out.parquet"])
def test_a_file_of_tools_is_shown_and_stays_with_the_rows(cli, serve, jsonl, tmp_path, out):
    pytest.importorskip("transformers")
    coding.write_files(tmp_path)
    server = serve(writes)
    flags = "--tools", "coding_tools.py", "--judge", f"{server.url}#m", "--out", out
    assert cli("generate", jsonl(coding.rows(2)), *flags).returncode == 0
    assert "Run unit tests" in section(server.bodies[0], "tools")
    for task in Dataset(tmp_path / out).tasks():
        assert [criterion.check for criterion in task.rubric] == ["passes", None, None, None]
        assert task.tools[0]["function"]["name"] == "run_tests"
