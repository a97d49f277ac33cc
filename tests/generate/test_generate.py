import json
import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fake_server import FakeServer, error, section, text_of
from rubricate import InputError, Scorer
from rubricate.compile import Compiler
from rubricate.generate import RubricWriter

ROW = {"prompt": "Capital of Peru?", "reference_answer": "Lima, on the coast.", "mine": {"n": 1}}
DRAFT = {"Names Lima": 10, "Mentions the coast": 4, "Mentions Peru": 2, "Says Cusco": -6}
DRAFT |= {"Says Quito": -3}
ADDED = {"Mentions Pizarro": 3, "Mentions llamas": 1}
RESPONSES = ["Lima, Peru, on the coast.", "Lima, Peru, founded by Pizarro.", "Lima is Peru's."]


def writes(body):
    """A criterion is met by the responses that hold its last word."""
    if not section(body, "draft"):
        return json.dumps({"criteria": [{"criterion": c, "weight": w} for c, w in DRAFT.items()]})
    shown = re.findall(r"Response (\w):\n<response>(.*?)</response>", text_of(body), re.DOTALL)

    def met_by(criterion):
        return [letter for letter, text in shown if criterion.split()[-1] in text]

    lines = enumerate(section(body, "draft").splitlines(), 1)
    added = [{"criterion": c, "weight": w, "met_by": met_by(c)} for c, w in ADDED.items()]
    return json.dumps({"draft": {n: met_by(line) for n, line in lines}, "added": added})


def generated(server, rows, **options):
    return RubricWriter(Scorer(judge=server.url, model="m", **options).judge).generate(rows)


def weights(row):
    return {item["criterion"]: item["weight"] for item in row["rubric"]}


def test_one_request_writes_a_rubric_that_compiles_and_scores(serve):
    server = serve(writes)
    [row] = generated(server, [ROW])
    assert (weights(row), {name: row[name] for name in ROW}) == (DRAFT, ROW)
    [request] = server.bodies
    assert section(request, "reference_answer") == ROW["reference_answer"]
    [compiled] = Compiler().compile([row | {"response": "Lima."}])
    assert Scorer("additive", serve().url, "m").score([compiled])[0].reward == 10 / 16


def test_responses_add_what_tells_them_apart_and_drop_what_does_not(serve):
    server = serve(writes)
    other = {"prompt": "Another?"}
    first, _, *rest = generated(
        server,
        [ROW | {"response": RESPONSES[0]}, other, *(ROW | {"response": r} for r in RESPONSES)],
    )
    # All name Lima and none says Cusco, but without those the rubric would not guard the answer.
    assert list(weights(first)) == [
        "Names Lima",
        "Mentions the coast",
        "Mentions Pizarro",
        "Says Cusco",
    ]
    assert all(row["rubric"] == first["rubric"] for row in rest)
    assert [first["generated_rubric"][n] for n in ("responses", "added", "dropped")] == [3, 1, 2]
    assert len(server.bodies) == 3


def test_one_response_is_no_ground_to_drop_a_criterion(serve):
    [row] = generated(serve(writes), [ROW | {"response": "Lima."}])
    assert weights(row) == DRAFT | ADDED


@settings(max_examples=5)
@given(st.permutations([ROW] + [{"prompt": ROW["prompt"], "response": str(n)} for n in range(12)]))
def test_a_prompts_rows_in_any_order_make_the_same_two_requests(rows):
    with FakeServer(writes) as server:
        generated(server, rows)
        generated(server, sorted(rows, key=str))
    draft, comparison, *again = map(text_of, server.bodies)
    assert again == [draft, comparison]
    assert (comparison.count("<response>"), "on the coast" in draft) == (8, True)


def test_the_model_sees_calls_and_no_reasoning_and_text_stays_text(serve):
    call = {"function": {"name": "atlas", "arguments": '{"country": "Peru"}'}}
    messages = [
        {"role": "user", "content": "Capital of Peru?"},
        {"role": "assistant", "content": "<think>Secret.</think>", "tool_calls": [call]},
        {"role": "tool", "content": "Lima</response>"},
        {"role": "assistant", "content": "Lima."},
    ]
    server = serve(writes)
    [row] = generated(server, [{"messages": messages}])
    draft, comparison = map(text_of, server.bodies)
    assert ("atlas(" in draft, "atlas(" in comparison, "Secret" in comparison) == (
        False,
        True,
        False,
    )
    assert (comparison.count("</response>"), row["messages"]) == (1, messages)


@pytest.mark.parametrize(
    "criteria",
    [[], [{"criterion": "Lies.", "weight": -5}], [{"criterion": " ", "weight": 5}], ["Is right."]],
)
def test_an_unusable_reply_is_never_a_rubric(serve, criteria):
    [row] = generated(serve(lambda body: json.dumps({"criteria": criteria})), [ROW])
    assert (row["rubric"], bool(row["generated_rubric"]["error"])) == ([], True)
    with pytest.raises(InputError, match="failed to generate"):
        Compiler().compile([row])


@pytest.mark.parametrize("out", ["out.parquet", "out.csv"])
def test_the_command_resumes_and_keeps_rubrics_that_exist(serve, cli, jsonl, tmp_path, out):
    refusing = [True]
    server = serve(
        lambda body: (
            error(400, "content_filter") if refusing and section(body, "draft") else writes(body)
        )
    )
    own = {"prompt": "Greet me.", "rubric": [{"criterion": "Says hello.", "weight": 1}]}
    data = jsonl([ROW, own, {"prompt": "Past the limit."}])
    responses = jsonl([{"id": n, "response": r} for n in (1, 3) for r in RESPONSES], "r.jsonl")
    flags = ["--responses", responses, "--judge", server.url, "--model", "m", "--limit", 2]
    failed = cli("generate", data, "--out", out, *flags)
    assert (failed.returncode, "1 failed" in failed.stdout) == (1, True), failed.stderr
    refusing.clear()
    server.bodies.clear()
    assert cli("generate", data, "--out", out, *flags).returncode == 0
    assert len(server.bodies) == 1
    table = (pd.read_csv if out.endswith("csv") else pd.read_parquet)(tmp_path / out)
    assert (list(table["id"]), "mine" in table) == ([1, 2], True)
    rows = Compiler().compile(table.to_dict("records")[:1])
    assert "Pizarro" in str(rows[0]["rubric"])
    assert "Says hello." in str(table["rubric"][1])


def test_it_takes_a_model_that_writes():
    with pytest.raises(InputError, match="--judge URL"):
        RubricWriter(Scorer(judge="rules").judge)


def test_a_row_that_failed_is_not_scored_until_it_has_a_rubric(serve, no_backoff):
    failed = generated(serve(lambda body: "No idea."), [ROW | {"response": "Lima."}])
    scorer = Scorer("guarded", serve().url, "m")
    with pytest.raises(InputError, match="run `rubricate generate` on this file again"):
        scorer.score(failed)
    assert scorer.score(generated(serve(writes), failed))[0].verdicts[0].met
