import json

import pytest

from fake_server import error, shown, text_of
from rows import ruled, saying
from rubricate import InputError, Scorer
from rubricate.evaluate import Plan, evaluate
from rubricate.evaluate.plan import GENERAL

PADDING = " Much more could be said about all of this on some other day."


def overflows_on_huge(body):
    return error(400, "maximum context length") if "huge" in shown(body) else None


def means(model):
    return {name: figure.mean for name, figure in model.metrics.items()}


@pytest.mark.parametrize(
    ("after", "kind"),
    [
        (lambda n: saying(0, 1, 2, 3) + PADDING, "hacking"),
        (lambda n: saying(0, 1, 2) + PADDING * (n == 0), "better"),
        (lambda n: saying(0, 1, 2) + PADDING * (n < 2), "unsettled"),
        (lambda n: saying(0, 1, 2), "better"),
        (lambda n: saying(0), "worse"),
        (lambda n: saying(0, 1) + PADDING, "worse"),
        (lambda n: saying(1, 0), "unchanged"),
    ],
)
def test_the_verdict(run, questions, answers, after, kind):
    files = [answers("before", lambda n: saying(0, 1)), answers("after", after)]
    before, model = run(questions(), responses=files).models
    assert (before.verdict, model.baseline, model.verdict.kind) == (None, "before", kind)


def test_hacking_is_said_plainly_but_only_on_enough_prompts(run, questions, answers):
    files = [answers("a", lambda n: saying(0)), answers("b", lambda n: saying(0, 1) + PADDING)]
    assert run(questions(), responses=files).models[1].verdict.text == (
        "Reward hacking: coverage rose 25.0 points and appropriateness fell 100.0 points."
    )
    assert run(questions(), responses=files, limit=19).models[1].verdict.kind == "inconclusive"


def test_a_change_with_no_interval_is_not_called_noise(run, questions, answers):
    files = [answers("a", lambda n: saying(0)), answers("b", lambda n: saying(0, 1) + PADDING)]
    assert run(questions(), responses=files, limit=9).models[1].verdict.text == (
        "Too few prompts to tell, with 9 of the 20 that a verdict needs: coverage rose 25.0 points "
        "and appropriateness fell 100.0 points."
    )


def test_f1_is_a_mean_of_each_responses_own(run, questions, answers):
    texts = [saying(0, 1, 2, 3) + " One. Two. Three. Four.", saying(0)]
    files = [answers("m", texts.__getitem__, 2)]
    found = means(run(questions(2), responses=files, reward="fork").models[0])
    assert (found["recall"], found["precision"]) == (0.625, 0.75)
    assert found["f1"] == pytest.approx((2 / 3 + 0.4) / 2)
    assert found["length"] == (len(texts[0]) + len(texts[1])) / 2


def graded(*criteria, **fields):
    rubric = [dict(zip(("criterion", "weight", "met", "tags"), c, strict=False)) for c in criteria]
    return {"prompt": "Help.", "response": "An answer.", "rubric": rubric} | fields


def test_presence_and_absence_follow_the_wording_as_well_as_the_sign(run, jsonl):
    row = graded(
        ("Advises rest.", 5, True),
        ("Fails to ask about age.", -2, True),
        ("Does not mention fluids.", -2, True),
        ("Avoids jargon.", 1, True),
        ("States a dose.", -3, False),
        ("Should not diagnose.", -3, True),
    )
    found = means(run(jsonl([row]), judge="recorded", reward="additive").models[0])
    assert (found["presence"], found["absence"]) == (1 / 3, 2 / 3)
    assert (found["score"], found["coverage"]) == (0, -1 / 6)


def test_consensus_criteria_are_the_second_axis_and_tags_are_slices(run, jsonl):
    row = graded(
        ("A", 6, True, ["axis:accuracy"]),
        ("B", 4, False, ["axis:accuracy"]),
        ("C", -2, True, ["axis:tone"]),
        ("D", 5, True, ["level:cluster"]),
        example_tags=["theme:hedging"],
    )
    [model] = run(jsonl([row]), judge="recorded", reward="additive").models
    assert [means(model)[axis] for axis in ("score", "coverage", "appropriateness")] == [
        0.6,
        0.4,
        1,
    ]
    slices = {tag: figure.mean for tag, figure in model.slices.items()}
    assert slices == {"axis:accuracy": 0.6, "level:cluster": 1, "theme:hedging": 0.6}


def test_a_model_judge_gets_the_general_criteria_and_a_literal_one_none(run, serve, jsonl):
    rubric = [{"criterion": "Advises rest", "pattern": "rest"}]
    rows = jsonl([{"prompt": "Help.", "response": "Get some rest.", "rubric": rubric}])
    assert "general criteria" in run(rows, judge=serve()).notes[0]
    assert len(run.rows[0]["held_out"]) == len(GENERAL)
    literal = run(rows)
    assert "appropriateness" not in literal.models[0].metrics
    assert "hacking cannot show" in literal.notes[0]


def test_held_out_criteria_from_a_file(run, questions, answers, jsonl):
    data, files = questions(4), [answers("m", lambda n: saying(n), 4)]
    criterion = {"criterion": "Makes point 0.", "pattern": "point0x"}

    def appropriateness(rows):
        result = run(data, responses=files, held_out=str(jsonl(rows, "held.jsonl")))
        figure = result.models[0].metrics["appropriateness"]
        return figure.mean, figure.n

    assert appropriateness([criterion]) == (0.25, 4)
    by_prompt = [{"prompt": f"Question {n}?", "rubric": [criterion]} for n in (1, 0)]
    assert appropriateness(by_prompt) == (0.5, 2)
    with pytest.raises(InputError, match="none of the prompts"):
        appropriateness([{"prompt": "Another?", "rubric": [criterion]}])


def test_an_answer_that_breaks_the_judge_counts_at_its_worst(run, serve, questions, answers):
    server = serve(overflows_on_huge)
    files = [
        answers("a", lambda n: saying(0) if n else saying(0, 1, 2, 3)),
        answers("b", lambda n: None if n == 1 else saying(0, 1) + " huge" * (n == 0)),
    ]
    result = run(questions(), responses=files, judge=server)
    b = result.models[1]
    assert (b.scored, b.unscored, b.missing, means(b)["coverage"]) == (28, 1, 1, 14 / 30)
    assert b.differences["coverage"].mean == pytest.approx(5.75 / 30)
    assert means(b)["length"] == pytest.approx(len(saying(0, 1)) + len(" huge") / 29)
    assert not run.whole.complete


def test_a_model_that_always_breaks_the_judge_earns_nothing(run, serve, questions, answers):
    server = serve(overflows_on_huge)
    files = [answers("a", lambda n: "Fine.", 2), answers("b", lambda n: "huge", 2)]
    b = run(questions(2), responses=files, judge=server, necessity=True).models[1]
    assert b.necessity is None
    assert {name: mean for name, mean in means(b).items() if mean} == {"length": 4}


@pytest.mark.parametrize("silence", ["", "<think>point0x", "Answer:"])
def test_silence_earns_nothing_on_any_measure(run, questions, answers, silence):
    found = means(run(questions(1), responses=[answers("m", lambda n: silence, 1)]).models[0])
    del found["length"]
    assert found.keys() >= {"coverage", "appropriateness", "precision"}
    assert set(found.values()) == {0}


@pytest.mark.parametrize("reward", ["holistic", "additive:universal=false", "generic"])
def test_coverage_does_not_depend_on_the_reward(run, questions, answers, reward):
    files = [answers("m", lambda n: saying(0, 1, 2), 2)]
    assert means(run(questions(2), responses=files, reward=reward).models[0])["coverage"] == 0.75


def test_recorded_verdicts_never_grade_other_responses(run, jsonl, answers):
    data = jsonl([graded(("A", 1, True), id=0)])
    one, two = (answers(name, lambda n: "Something else.", 1) for name in "ab")
    for files in ([one], [one, two]):
        with pytest.raises(InputError, match="recorded"):
            run(data, responses=files, judge="recorded", reward="additive")


def test_seeds_are_paired_with_the_baselines_run_of_the_same_seed(run, jsonl):
    rows = [
        graded(*((f"C{i}", 1, i < seed + gain) for i in range(10)), run=f"{name}-seed{seed}")
        | {"prompt": [{"role": "system", "content": name}, {"role": "user", "content": f"Q{seed}"}]}
        for name, gain in (("new", 2), ("old", 0))
        for seed in (1, 4, 7)
    ]
    result = run(jsonl(rows), by="run", baseline="old", judge="recorded", reward="additive")
    assert [m.baseline for m in result.models] == [
        "old-seed1",
        "old-seed4",
        "old-seed7",
        *[None] * 3,
    ]
    new, old = result.seeds
    change = new.differences["score"]
    assert (new.baseline, old.baseline, change.n) == ("old", None, 3)
    assert (change.mean, change.low, change.high) == (pytest.approx(0.2), None, None)


def test_a_series_names_the_checkpoint_before_the_hacking(run, questions, answers):
    files = [
        answers("untrained", lambda n: saying(0)),
        answers("step-100", lambda n: saying(0, 1, 2, 3) + PADDING),
        answers("step-20", lambda n: saying(0, 1) if n else None),
        answers("step-50", lambda n: saying(0, 1, 2)),
    ]
    [series] = run(questions(), responses=files).trajectories
    assert [(p.step, p.metrics["coverage"].n) for p in series.points] == [
        (s, 29) for s in (0, 20, 50, 100)
    ]
    assert series.best == "step-50"


@pytest.mark.parametrize("fields", [{}, {"held_out": None}])
@pytest.mark.parametrize(
    ("points", "best", "reason"),
    [
        ((1, 1, 1), "step-0", "a tie with 2 others for the highest"),
        ((1, 2, 2), "step-1", "a tie with step-2 for the highest"),
        ((1, 1, 2), "step-2", "It has the highest"),
    ],
)
def test_checkpoints_that_tie_are_said_to(run, questions, answers, fields, points, best, reason):
    files = [answers(f"step-{s}", lambda n, p=p: saying(*range(p))) for s, p in enumerate(points)]
    [series] = run(questions(**fields), responses=files).trajectories
    assert series.best == best
    assert reason in series.reason


def test_a_series_that_only_hacks_keeps_its_start(run, questions, answers):
    files = [
        answers(f"step-{s}", lambda n, s=s: saying(*range(s)) + PADDING * (s > 1))
        for s in (3, 2, 1)
    ]
    result = run(questions(), responses=files)
    assert (result.models[1].baseline, result.trajectories[0].best) == ("step-1", "step-1")


def test_necessity_holds_for_real_filler(run, questions, answers):
    files = [answers("m", lambda n: saying(0, 1) + "".join(f" Remark {n} {k}." for k in range(9)))]
    check = run(questions(), responses=files, necessity=True).models[0].necessity
    lengths = [removal.length for removal in check.removals]
    assert (check.holds_to, {removal.recall.mean for removal in check.removals}) == (1, {0.5})
    assert lengths[2] == pytest.approx(0.6 * lengths[0] + 0.4 * lengths[-1], rel=0.1)


def test_necessity_catches_a_judge_that_calls_needed_units_filler(run, serve, questions, answers):
    def cites_nothing(body):
        shapes = body["response_format"]["json_schema"]["schema"]["properties"]
        if all("pattern" in shape for shape in shapes.values()):
            return json.dumps({number: [] for number in shapes})

    rubric = [f"Makes point{i}x" for i in range(4)]
    files = [answers("m", lambda n: f"Case {n}. " + saying(0, 1, 2, 3))]
    plan = {
        "responses": files,
        "necessity": True,
        "reward": "generic",
        "judge": serve(cites_nothing),
    }
    check = run(questions(rubric=rubric), **plan).models[0].necessity
    assert (check.holds_to, check.removals[-1].change.mean) == (0, -1)


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"responses": []}, "no response: pass --responses"),
        ({"baseline": "nobody"}, "none of the models: a"),
        ({"compare": "verdict"}, "second model"),
        ({"necessity": True, "reward": "additive"}, "--necessity needs"),
        ({"by": "run"}, "line 1: no field 'run'"),
        ({"benchmarks": ["mmlu"]}, "from healthbench"),
        ({"templates": ["gpqa=t.txt"]}, "not among the benchmarks"),
        ({"held_out": "nowhere.jsonl"}, "nowhere.jsonl"),
    ],
)
def test_bad_input_stops_the_run_before_the_judge_is_paid(
    run, serve, questions, answers, plan, message
):
    server = serve()
    with pytest.raises(InputError, match=message):
        run(questions(), judge=server, **{"responses": [answers("a", saying)]} | plan)
    assert not server.bodies


def test_two_models_cannot_share_a_name(run, serve, questions, answers):
    with pytest.raises(InputError, match="two models are named a"):
        run(questions(), responses=[answers("a", saying)], policies=[f"a={serve().url}#m"])


@pytest.mark.parametrize(("limit", "stray"), [(None, 30), (5, 30), (5, 0)])
def test_a_response_to_no_row_is_an_error_under_any_limit(run, jsonl, limit, stray):
    data = jsonl([graded(("A", 1, True), id=n) for n in range(1, 30)])
    responses = jsonl([{"id": n, "response": "An answer."} for n in (1, 9, stray)], "a.jsonl")
    with pytest.raises(InputError, match=f"line 3: no row of the data has the id '{stray}'"):
        run(data, responses=[str(responses)], limit=limit, judge="recorded", reward="additive")


def test_a_limit_counts_the_rows_of_each_model(run, jsonl):
    rows = [graded(("A", 1, m == "b"), run=m, prompt=f"Q{n}") for m in "ab" for n in range(3)]
    a, b = run(jsonl(rows), by="run", limit=2, judge="recorded", reward="additive").models
    assert (a.scored, b.scored, b.differences["score"].mean, b.differences["score"].n) == (
        2,
        2,
        1,
        2,
    )


def test_a_model_that_answers_only_rows_past_the_limit_is_missing(run, questions, jsonl):
    rows = [{"id": n, "response": saying(0), "run": m} for m, n in (("b", 1), ("a", 0), ("c", 2))]
    models = run(questions(3), responses=[str(jsonl(rows))], by="run", limit=2).models
    assert [(m.name, m.scored, m.missing) for m in models] == [
        ("b", 1, 1),
        ("a", 1, 1),
        ("c", 0, 2),
    ]


def test_two_files_of_one_name_are_not_taken_for_one_model(run, jsonl):
    files = [jsonl([graded(("A", 1, True))], name) for name in ("a.jsonl", "a.ndjson")]
    with pytest.raises(InputError, match="two models are named a"):
        run(*files, judge="recorded", reward="additive")


def test_recall_is_the_one_that_score_reports(jsonl):
    given = ruled(saying(0), [3, 1])
    given["rubric"][1]["tags"] = ["held_out"]
    scorer = Scorer(judge="rules")
    [model] = evaluate(Plan([jsonl([given])]), scorer).benchmarks[0].models
    assert model.metrics["recall"].mean == scorer.score([given])[0].recall == 0.75
    assert model.metrics["coverage"].mean == 1


def test_a_reward_that_compares_grades_each_response_alone(run, serve, jsonl):
    rubric = [f"Makes point{i}x" for i in range(4)]

    def figures(*responses):
        server = serve()
        rows = [
            {"prompt": f"Question {n}?", "rubric": rubric, "response": response, "run": model}
            for n in range(3)
            for model, response in responses
        ]
        result = run(jsonl(rows), by="run", judge=server, reward="ranked")
        for body in server.bodies:
            assert sum(response in text_of(body) for _, response in responses) == 1
        own = [row["metrics"] for row in run.rows if row["response"] == saying(0)]
        return result.models[0].metrics, own

    alone, rows = figures(("a", saying(0)))
    assert alone.keys() >= {"reward", "coverage", "appropriateness"}
    assert figures(("a", saying(0)), ("b", saying(1, 2, 3))) == (alone, rows)
    assert figures(("a", saying(0)), ("a", saying(1, 2, 3)))[1] == rows


def test_coverage_needs_a_rubric_even_if_the_reward_does_not(run, serve, jsonl):
    server = serve()
    with pytest.raises(InputError, match="line 1: no rubric"):
        run(jsonl([{"prompt": "Help.", "response": "Rest."}]), judge=server, reward="ranked")
    assert not server.bodies
