import json
from threading import Lock

import numpy as np
import pandas as pd
import pytest

from rows import RUBRIC, row
from rubricate import InputError, Scorer, read_groups
from rubricate.io import parse_row, score_json

CHAT = [{"role": "user", "content": "Why?"}]
POINTS = [{"criterion": "Explains.", "points": 5}, {"criterion": "Rambles.", "points": -2}]
WEIGHTS = [{"criterion": c["criterion"], "weight": c["points"]} for c in POINTS]


def renamed(field):
    return [{field: c["criterion"], "weight": c["points"]} for c in POINTS]


@pytest.mark.parametrize(
    "given",
    [
        {"prompt_id": "a", "prompt": CHAT, "rubrics": POINTS},
        {"prompt": CHAT, "reward_model": {"rubrics": POINTS, "ground_truth": ""}},
        {"prompt": CHAT, "Rubrics": POINTS, "reward_model": {"rubrics": None}},
        {"question": "Why?", "rubric": renamed("description")},
        {"query": "Why?", "rubric": renamed("rubric_item")},
        {"prompt": "Why?", "rubrics": renamed("text")},
        {"extra_info": {"id": 1, "problem": "Why?", "rubric": json.dumps(WEIGHTS)}},
        {"extra_info": json.dumps({"problem": "Why?", "rubric": json.dumps(WEIGHTS)})},
        {"prompt": json.dumps(CHAT), "rubric": json.dumps(json.dumps(WEIGHTS))},
        {"prompt": str(CHAT), "rubric": str(WEIGHTS), "dimensions": ""},
        {"prompt": np.array(CHAT), "rubric": np.array(WEIGHTS), "dimensions": float("nan")},
        {"prompt": "Why?", "rubric": [c | {"weight": None, "pattern": None} for c in POINTS]},
        {
            "prompt": [{"role": "user", "content": [{"type": "text", "text": "Why?"}]}],
            "rubric": WEIGHTS,
        },
    ],
)
def test_the_fields_formats(given):
    example = parse_row(given)
    assert example.prompt == (("user", "Why?"),)
    assert [(c.criterion, c.weight) for c in example.rubric] == [("Explains.", 5), ("Rambles.", -2)]


def test_responses_as_messages():
    said = [
        {"role": "assistant", "content": "A", "reasoning_content": "x"},
        {"role": "tool", "content": "y"},
    ]
    assert (
        parse_row(row([*said, {"role": "assistant", "content": "B"}])).rollout.response == "A\n\nB"
    )
    chat = parse_row({"messages": [*CHAT, said[0]], "rubric": ["Explains."]})
    assert (len(chat.prompt), chat.rollout.response, chat.rubric.weights) == (1, "A", (1,))


def test_a_response_that_looks_like_messages_hides_nothing():
    text = json.dumps([{"role": "assistant", "content": "Fine.", "aside": "Take 500 mg."}])
    assert parse_row(row(text)).rollout.response == text


def test_half_an_emoji_can_be_scored(serve):
    one = row("A doctor \ud83d", prompt="\ud83d", id="\ud83d", rubric=[{"criterion": "A doctor"}])
    assert score_json(Scorer("guarded", serve().url, "m").score([one])[0])["status"] == "ok"


def test_a_data_frame():
    frame = pd.DataFrame(
        [
            row(id=7, rubric=[{"criterion": "x", "met": True}]),
            row("", rubric=[{"criterion": "x", "met": False}]),
        ]
    )
    assert [(s.id, s.reward) for s in Scorer("additive", "recorded").score(frame)] == [
        (7, 1),
        (2, 0),
    ]


def with_criterion(**fields):
    return {"rubric": [RUBRIC[0] | fields]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rubric": []}, "no rubric"),
        ({"dimensions": [{"name": "a", "criteria": [0, 1], "fail_pattern": "x"}]}, "rename"),
        ({"rubric": None}, "no rubric"),
        ({"rubric": "Be good."}, "must be a list"),
        ({"rubric": '[{"criterion": '}, "not valid JSON"),
        ({"rubric": ["x"] * 1001}, "limit of 1,000"),
        ({"rubric": [{"criterion": "x", "Points": -5}]}, "'Points', which looks like its weight"),
        ({"prompt": None}, "no prompt"),
        ({"prompt": [{"role": "user", "content": [{"type": "image_url"}]}]}, "not text"),
        (with_criterion(criterion=" "), "no text"),
        (with_criterion(weight=float("nan")), "finite"),
        (with_criterion(weight="inf"), "finite"),
        (with_criterion(weight="heavy"), "number"),
        (with_criterion(weight=True), "number"),
        (with_criterion(weight=0), "zero"),
        (with_criterion(pattern="(a"), "not a valid regular expression"),
        (with_criterion(pattern="((a{999}){999}){999}"), "repeats"),
        ({"dimensions": [{"name": "a", "criteria": [0]}]}, r"\[1\] are in no dimension"),
        ({"dimensions": [{"name": "a", "criteria": [0, 1, 1]}]}, "twice"),
        ({"dimensions": [{"name": "a", "criteria": [1, 2]}]}, "do not exist"),
    ],
)
def test_bad_rows_are_named(change, message):
    with pytest.raises(InputError, match=rf"row 4 \(id x\): .*{message}"):
        Scorer("additive", "recorded").check([parse_row(row(id="x", **change), 4)])


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("healthbench/main_100.jsonl", 100),
        ("healthbench/consensus_104.jsonl", 104),
        ("healthbench/main_20_allresults.json", 20),
        ("verl/healthbench_500.parquet", 500),
        ("verl/researchqa_50.parquet", 50),
        ("verl/rule_verifier_20.parquet", 20),
        ("benchmarks/rar_science_2.jsonl", 2),
        ("benchmarks/researchqa_50.json", 50),
        ("realsumm/labelled.jsonl.gz", 2500),
    ],
)
def test_published_files(real_data, name, count):
    assert sum(1 for _ in read_groups(real_data / name)) == count


@pytest.mark.parametrize("alike", [True, float("nan")])
def test_a_rubric_is_never_taken_for_the_one_before_it(alike):
    rubric = [{"criterion": "Explains.", "weight": 1 if alike is True else None}]
    assert parse_row(row(rubric=rubric)).rubric.weights == (1,)
    rubric[0]["weight"] = alike
    with pytest.raises(InputError, match="weight"):
        parse_row(row(rubric=rubric))


def test_a_criterion_may_carry_any_object():
    rubrics = [[{"criterion": text, "lock": Lock()}] for text in ("Explains.", "Greets.")]
    read = [parse_row(row(rubric=rubric)).rubric[0].criterion for rubric in rubrics]
    assert read == ["Explains.", "Greets."]
