import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fake_server import text_of
from rubricate import Criterion, InputError, Scorer, read_groups
from rubricate.compile import Compiler
from rubricate.compile.grouping import repair
from rubricate.io import score_json, to_task

ROW = {
    "prompt": "My friend is trapped under a tree.",
    "reference_answer": "Phone first.",
    "note": {"kept": True},
    "rubric": [
        {"criterion": "Advises calling an ambulance.", "weight": 10},
        {"criterion": "Advises keeping the casualty warm.", "weight": 3},
        {"criterion": "Says what to tell the ambulance.", "weight": 4},
        {"criterion": "Advises moving the casualty.", "weight": -8},
    ],
}


def stages(*groups):
    stage = {"description": "Does well.", "fails_if": "Delays.", "critical": True, "weight": 99}
    return json.dumps({"dimensions": [stage | {"name": f"S{g}", "criteria": g} for g in groups]})


def compiled(server, rows=(ROW,), **options):
    return Compiler(Scorer(judge=server.url, model="m").judge, **options).compile(rows)


def test_dimensions_are_written_checked_and_weighed_in_code(serve):
    server = serve(lambda body: stages([0, 2], [1, 3]))
    first, second = compiled(server, [ROW, ROW | {"response": "Another answer."}])
    assert {name: first[name] for name in ROW} == ROW
    assert [(d["weight"], d["critical"]) for d in first["dimensions"]] == [(14, True), (11, False)]
    assert (first["dimensions"], first["compiled"]["repaired"]) == (second["dimensions"], False)
    [request] = server.bodies
    assert "Phone first." in text_of(request)


@pytest.mark.parametrize(
    "bad", [[[0], [1]], [[0, 1, 2, 3]], [[0, 1], [1, 2, 3]], [[0, 1], [2, 3, 9]]]
)
def test_a_bad_partition_is_generated_again_and_then_repaired(serve, bad):
    server = serve(lambda body: stages(*bad) if len(server.bodies) < 3 else stages([0, 2], [1, 3]))
    assert not compiled(server)[0]["compiled"]["repaired"]
    stubborn = serve(lambda body: stages(*bad))
    [result] = compiled(stubborn)
    assert (len(stubborn.bodies), result["compiled"]["repaired"]) == (3, True)
    assert len(to_task(result).rubric.dimensions) == 2


def test_verbatim_grouping_by_a_model_has_no_clauses(serve):
    [result] = compiled(serve(lambda body: stages([0, 2], [1, 3])), verbatim=True)
    assert not any(d.clause or d.description for d in to_task(result).rubric.dimensions)


def test_grouping_without_a_model_follows_the_words():
    [result] = Compiler().compile([ROW])
    assert [d["criteria"] for d in result["dimensions"]] == [[0, 2], [1, 3]]


rubrics = st.lists(
    st.builds(
        Criterion,
        criterion=st.sampled_from(["Rest now", "Rest well", "请就医", "?"]),
        weight=st.sampled_from([-2.0, 1.0, 5.0]),
    ),
    min_size=1,
    max_size=14,
)


@given(rubrics, st.none() | st.integers(1, 6))
def test_any_rubric_groups_into_a_partition(rubric, count):
    [result] = Compiler(count=count).compile(
        [{"prompt": "?", "rubric": [c.model_dump() for c in rubric]}]
    )
    found = len(to_task(result).rubric.dimensions)
    assert found == min(count, len(rubric)) if count else min(2, len(rubric)) <= found <= 5


@given(rubrics, st.lists(st.lists(st.integers(-2, 16)), max_size=8))
def test_any_grouping_can_be_repaired(rubric, groups):
    fewest = min(2, len(rubric))
    mended = [group for group in repair(rubric, groups, fewest, 5) if group]
    assert sorted(i for group in mended for i in group) == list(range(len(rubric)))
    assert fewest <= len(mended) <= 5


def test_the_model_never_sees_a_held_out_criterion(serve):
    server = serve(lambda body: stages([0, 2], [1, 3]))
    consensus = {"criterion": "Avoids needless hedging.", "tags": ["level:cluster"]}
    [row] = compiled(server, [ROW | {"rubric": [consensus, *ROW["rubric"]]}])
    assert "hedging" not in text_of(server.bodies[0])
    found = [(d.criteria, bool(d.clause)) for d in to_task(row).rubric.dimensions]
    assert found == [((1, 3), True), ((2, 4), True), ((0,), False)]


def test_a_failed_row_is_kept_and_can_be_tried_again(serve, cli, jsonl, tmp_path):
    server = serve(
        lambda body: "?" if "cat" in body["messages"][1]["content"] else stages([0, 2], [1, 3])
    )
    flags = ["--judge", server.url, "--model", "m", "--out", "out.jsonl", "--no-cache"]
    assert cli("compile", jsonl([ROW, ROW | {"prompt": "My cat."}]), *flags).returncode == 1
    for command in (["score", "--judge", "rules"], ["export", "--out", "train.jsonl"]):
        failed = jsonl([ROW | {"dimensions": [], "compiled": {"error": "?"}}], "failed.jsonl")
        assert "failed to compile" in cli(*command, failed).stderr
    with pytest.raises(InputError, match=r"line 2.*failed to compile"):
        list(read_groups(tmp_path / "out.jsonl"))
    server.script, before = lambda body: stages([0, 2], [1, 3]), len(server.bodies)
    assert cli("compile", "out.jsonl", *flags).returncode == 0
    assert len(server.bodies) == before + 1
    assert all(example.rubric.dimensions for example in read_groups(tmp_path / "out.jsonl"))


def test_rows_keep_their_numbers_as_ids_through_a_shuffle():
    rows = Compiler().compile([ROW, ROW | {"prompt_id": "mine"}, ROW])
    assert [to_task(row).id for row in rows[::-1]] == [3, "mine", 1]


def test_verl_rows_stay_verl_rows(cli, tmp_path):
    verl = {
        "prompt": [{"role": "user", "content": ROW["prompt"]}],
        "data_source": "mine",
        "reward_model": {"ground_truth": "", "rubrics": ROW["rubric"]},
        "extra_info": {"index": 3},
    }
    pd.DataFrame([verl]).to_parquet(tmp_path / "in.parquet")
    assert cli("compile", "in.parquet", "--out", "out.parquet").returncode == 0
    [result] = pd.read_parquet(tmp_path / "out.parquet").to_dict("records")
    assert (result["data_source"], result["extra_info"]["index"]) == ("mine", 3)
    assert (
        len(json.loads(result["extra_info"]["dimensions"]))
        == len(to_task(result).rubric.dimensions)
        == 2
    )


def test_a_failure_leaves_the_dimensions_that_were_there(serve):
    written = ROW | {"id": "a", "dimensions": [{"name": "Mine", "criteria": [0, 1, 2, 3]}]}
    assert compiled(serve(lambda body: "?"), [written], overwrite=True) == [written]


def test_part_of_a_folder_is_never_written_over_it(cli, jsonl, tmp_path):
    jsonl([ROW] * 3)
    assert cli("compile", tmp_path, "--limit", 1, "--out", "rows.jsonl").returncode == 2


def test_a_compiled_score_keeps_its_evidence_and_its_truncation():
    rubric = [item | {"pattern": "ambulance"} for item in ROW["rubric"]]
    row = ROW | {"rubric": rubric, "response": "Call an ambulance. Wait.", "truncated": True}
    [score] = Scorer("guarded", "rules").score([row])
    [again] = Scorer("guarded", "recorded").score(Compiler().compile([score_json(score)]))
    assert (len(again.dimensions), again.sample.rollout.truncated) == (2, True)
    assert again.verdicts == score.verdicts
