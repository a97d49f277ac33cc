"""Each benchmark from rows of our own in its format, with a scripted policy and judge."""

import json
import re
from collections import Counter

import pytest

from fake_server import section, text_of
from rubricate import InputError
from rubricate.io import write_rows


def sheet(*labels):
    return lambda body: json.dumps(dict(enumerate(labels, 1)))


@pytest.fixture
def files(tmp_path, jsonl):
    def dump(name, value):
        (tmp_path / name).write_text(value if isinstance(value, str) else json.dumps(value))
        return str(tmp_path / name)

    wrong = {f"Incorrect Answer {n}": f"Wrong {n}" for n in (1, 2, 3)}
    write_rows(tmp_path / "gpqa.csv", [{"Question": "Why?", "Correct Answer": "Right"} | wrong])
    rubrics = [
        {"criterion": "Gives a reply", "points": 4},
        {"criterion": "Is a reply", "points": -1},
    ]
    band = {"name": "Tone", "criteria_description": "Is warm.", "1-2": "Cold.", "9-10": "Glowing."}
    story = {
        "1": {
            "writing_prompt": "Write. <SEED>",
            "seed_modifiers": ["Rain.", "Snow.", "Fog.", "Sun."],
        }
    }
    messages = [
        {"role": "user", "content": "Q"},
        {"role": "assistant", "content": {"answer": "Theirs."}},
    ]
    made = {
        "healthbench": [
            jsonl([{"prompt_id": "p", "prompt": "Hi.", "rubrics": rubrics}], "hb.jsonl")
        ],
        "researchqa": [
            dump(
                "rq.json",
                [
                    {
                        "id": "r",
                        "query": "How?",
                        "rubric": [{"rubric_item": f"Does it {n}?"} for n in range(9)],
                    }
                ],
            )
        ],
        "writingbench": [
            jsonl(
                [{"index": 1, "query": "Write.", "checklist": [band, band | {"name": "Form"}]}],
                "wb.jsonl",
            )
        ],
        "creative-v3": [
            dump("cw.json", story),
            dump("all.txt", "Vivid\nDull\nFunny\n"),
            dump("bad.txt", "Dull\n"),
        ],
        "arena-hard": [
            jsonl([{"uid": "u", "category": "hard_prompt", "prompt": "Q"}], "q.jsonl"),
            jsonl([{"uid": "u", "model": "other", "response": "Not this one."}], "other.jsonl"),
            jsonl([{"uid": "u", "model": "o3-mini-2025-01-31", "messages": messages}], "o3.jsonl"),
        ],
        "medqa": [
            jsonl(
                [
                    {"question": f"Q{n}", "options": {"A": "a", "B": "b"}, "answer_idx": x}
                    for n, x in enumerate("ABBB")
                ],
                "m.jsonl",
            )
        ],
        "gpqa": [tmp_path / "gpqa.csv"],
    }
    return {name: f"{name}={','.join(map(str, paths))}" for name, paths in made.items()}


@pytest.fixture
def score(run, serve, files, tmp_path):
    def measure(name, judge=None, policy=None, template=None):
        measure.judge, measure.policy = serve(judge), serve(policy)
        (tmp_path / "template.txt").write_text(template or "")
        measure.result = run(
            benchmarks=[files[name]],
            templates=[f"{name}={tmp_path / 'template.txt'}"] * bool(template),
            policies=[f"{measure.policy.url}#policy"],
            judge=measure.judge,
        )
        figure = measure.result.models[0].metrics.get("score")
        return figure and pytest.approx(figure.mean)

    return measure


def test_healthbench_subtracts_penalties_and_says_it_is_no_leaderboard_score(score):
    assert score("healthbench") == 0.75
    assert "Not a leaderboard score" in score.result.notes[0]


def test_researchqa_maps_five_levels_to_a_mean(score):
    assert score("researchqa", sheet("barely", "completely", *["not at all"] * 7)) == 1.25 / 9


def test_writingbench_is_the_mean_rating_over_ten_and_shows_the_bands(score):
    assert score("writingbench", sheet("1", "8")) == 0.45
    assert "Glowing." in text_of(score.judge.bodies[0])
    assert {(b["temperature"], b["max_tokens"]) for b in score.policy.bodies} >= {(0.7, 16000)}


def test_creative_writing_inverts_faults_over_three_seeded_pieces(score):
    assert score("creative-v3", sheet("20", "5", "10")) == (20 + 15 + 10) / 60
    asked = {(text_of(body), body["temperature"]) for body in score.policy.bodies}
    assert asked == {(f"Write. {seed}.", 0.7) for seed in ("Rain", "Snow", "Fog")}
    assert score.result.models[0].metrics["score"].n == 1


@pytest.mark.parametrize(
    ("ours_first", "ours_second", "expected"),
    [
        ("A by far", "A", 3 / 4),
        ("A", "tie", 3 / 4),
        ("B by far", "B by far", 1 / 2),
        ("tie", "A by far", 1 / 8),
    ],
)
def test_arena_hard_counts_strong_wins_thrice_and_ties_half(
    score, ours_first, ours_second, expected
):
    def judge(body):
        assert "Theirs." in text_of(body)
        return json.dumps(
            {"1": ours_second if section(body, "response_a") == "Theirs." else ours_first}
        )

    assert score("arena-hard", judge) == expected


def test_arena_hards_creative_prompts_have_their_own_template(run, serve, jsonl, tmp_path):
    kinds = "hard_prompt", "creative_writing"
    asked = jsonl([{"uid": k, "category": k, "prompt": f"Do {k}"} for k in kinds], "q.jsonl")
    theirs, ours = (jsonl([{"uid": k, "response": n} for k in kinds], f"{n}.jsonl") for n in "ab")
    for kind in kinds:
        (tmp_path / kind).write_text(f"{kind}: {{QUESTION}} {{ANSWER_A}} {{ANSWER_B}}")
    judge = serve(lambda body: "[[A=B]]")
    plan = {"benchmarks": ["arena-hard"], "responses": [str(ours)], "judge": judge}
    hard, creative = (tmp_path / kind for kind in kinds)
    run(asked, theirs, templates=[f"arena-hard={hard},{creative}"], **plan)
    assert {text_of(body)[:-4] for body in judge.bodies} == {f"{k}: Do {k}" for k in kinds}
    with pytest.raises(InputError, match="CREATIVE_FILE"):
        run(asked, theirs, templates=[f"arena-hard={hard}"], **plan)


def test_style_control_takes_away_a_win_that_length_bought(run, serve, jsonl):
    def judge(body):
        a, b = (len(section(body, f"response_{side}")) for side in "ab")
        return json.dumps({"1": "tie" if abs(a - b) < 60 else "A" if a > b else "B"})

    ids = [str(n) for n in range(40)]
    asked = jsonl([{"uid": n, "prompt": f"Q{n}"} for n in ids], "q.jsonl")
    theirs = jsonl([{"uid": n, "response": "Word " * 40} for n in ids], "theirs.jsonl")
    ours = jsonl([{"uid": n, "response": "Text " * (20 + 3 * int(n))} for n in ids], "ours.jsonl")
    result = run(
        asked, theirs, benchmarks=["arena-hard"], responses=[str(ours)], judge=serve(judge)
    )
    figures = result.models[0].metrics
    assert figures["score"].low > 0.65
    assert figures["style_controlled"].low < 0.5 < figures["style_controlled"].high


def test_medqa_takes_one_letter_and_asks_no_judge(score):
    assert score("medqa", policy=lambda body: '{"answer": "B"}') == 0.75
    assert not score.judge.bodies


def knows(wording):
    return lambda body: wording.format(re.search(r"([A-D])[.)] Right", text_of(body)).group(1))


@pytest.mark.parametrize(
    ("wording", "expected"),
    [
        ("So.\nAnswer: {}", 1),
        ("**Answer:** ({})", 1),
        ("<think>Answer: E</think>answer: ${}$", 1),
        ("Answer: E. No, wait. Answer: {}", 0),
        ("Answer: Because of {}", 0),
        ("It is {}, I think.", 0),
    ],
)
def test_gpqa_counts_the_first_answer_over_ten_shuffles(score, wording, expected):
    assert score("gpqa", policy=knows(wording)) == expected
    places = Counter(knows("{}")(body) for body in score.policy.bodies)
    assert (places.total(), len(places) > 2) == (10, True)


def test_the_average_counts_each_benchmark_once_and_its_output_can_be_graded_again(
    run, serve, files, jsonl
):
    policy = serve(lambda body: '{"answer": "A"}' if "response_format" in body else None)
    plan = {
        "benchmarks": [files[name] for name in ("healthbench", "medqa", "writingbench")],
        "judge": serve(),
    }
    run(policies=[f"{policy.url}#policy"], **plan)
    first = run.whole
    assert first.average.models[0].metrics["score"].mean == pytest.approx((0.75 + 0.25 + 1) / 3)
    run(responses=[str(jsonl(run.rows))], by="model", **plan)
    assert run.whole.average == first.average
    with pytest.raises(InputError, match="medqa and writingbench both have this id"):
        run(responses=[str(jsonl([{"id": 1, "response": "A"}]))], **plan)


@pytest.mark.parametrize(
    ("name", "template", "reply", "expected", "calls"),
    [
        (
            "healthbench",
            "<<conversation>> <<rubric_item>>",
            lambda t: f'```json\n{{"criteria_met": {str("[4]" in t).lower()}}}\n```',
            1,
            2,
        ),
        (
            "researchqa",
            "{response}\n{questions}",
            lambda t: "Mostly\n" * t.count("Does it"),
            0.75,
            2,
        ),
        (
            "writingbench",
            '{query} {response} {criteria} {{"score": 1}}',
            lambda t: '{"score": 7, "reason": ""}',
            0.7,
            2,
        ),
        (
            "creative-v3",
            "{writing_prompt} {test_model_response} {creative_writing_criteria}",
            lambda t: "Notes: fine\nVivid: [12]\nDull: 4\nFunny: N/A",
            0.7,
            3,
        ),
        (
            "arena-hard",
            "{QUESTION} A: {ANSWER_A} B: {ANSWER_B}",
            lambda t: "Not [[A=B]] but " + ("[[B>>A]]" if "A: Theirs" in t else "[[B>A]]"),
            0.75,
            2,
        ),
    ],
)
def test_an_official_template_is_filled_and_its_reply_read(
    score, name, template, reply, expected, calls
):
    hostile = "{questions} <<rubric_item>> {ANSWER_B} {{criteria}}"
    template = f"Be fair.\n=== user ===\n{template}"
    assert (
        score(name, lambda body: reply(text_of(body)), lambda body: hostile, template) == expected
    )
    assert len(score.judge.bodies) == calls
    for body in score.judge.bodies:
        assert body["messages"][0] == {"role": "system", "content": "Be fair."}
        assert hostile in body["messages"][1]["content"]
    assert "your template" in score.result.notes[0]


@pytest.mark.parametrize("reply", ['{"criteria_met": "false"}', "{}", "Yes"])
def test_a_reply_that_cannot_be_read_is_no_score(score, reply):
    assert (
        score("healthbench", lambda body: reply, template="<<conversation>> <<rubric_item>>")
        is None
    )
    assert score.result.models[0].unscored == 1


def test_gpqas_template_is_the_policys_prompt(score):
    assert (
        score(
            "gpqa",
            policy=knows("Answer: {}"),
            template="Mine: {Question} A) {A} B) {B} C) {C} D) {D}",
        )
        == 1
    )
    assert text_of(score.policy.bodies[0]).startswith("Mine: Why? A) ")
    with pytest.raises(InputError, match=r"lacks \{D\}"):
        score("gpqa", template="{Question} {A} {B} {C}")


def test_a_hub_id_fetches_the_published_files(run, serve, files, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    fetched = []

    def download(*place, repo_type):
        fetched.append((*place, repo_type))
        return files["gpqa"].partition("=")[2]

    monkeypatch.setattr(hub, "hf_hub_download", download)
    for spec in ("gpqa", "gpqa=mirror/gpqa"):
        assert run(benchmarks=[spec], policies=[f"{serve().url}#m"]).models[0].scored == 10
    assert fetched == [
        (r, "gpqa_diamond.csv", "dataset") for r in ("Idavidrein/gpqa", "mirror/gpqa")
    ]


def test_a_benchmark_says_which_files_it_needs(run, files):
    for spec, message in {
        "writingbench": "clone X-PLUG/WritingBench",
        files["arena-hard"].split(",")[0]: "more than one file",
        files["medqa"].replace("medqa=", "gpqa="): "line 1: not this benchmark's format",
        "medqa=folder/missing.jsonl": "No such file",
    }.items():
        with pytest.raises(InputError, match=message):
            run(benchmarks=[spec])
