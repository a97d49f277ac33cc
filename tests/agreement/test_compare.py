import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from rows import ruled, saying
from rubricate import Scorer
from rubricate.agreement.compare import compare, match, order
from rubricate.agreement.opinion import Key, Opinion, ask, majority, read_labelled, recorded
from rubricate.io import Dataset, write_rows


def test_verdict_figures_by_hand():
    found = match([(0.9, True), (0.9, True), (0.9, False), (0.1, False)])
    assert found.macro_f1 == pytest.approx((4 / 5 + 2 / 3) / 2)
    assert found.kappa == pytest.approx(0.5)
    assert found.calibration_error == pytest.approx((0.7 + 0.1) / 4)
    assert found.brier == pytest.approx((0.01 + 0.01 + 0.81 + 0.01) / 4)
    assert match([(1.0, True)] * 3).kappa is None


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans())))
def test_order_in_one_group_is_the_area_under_the_curve(values):
    found = order(("prompt", 0, judged, label) for judged, label in values)
    if len({label for _, label in values}) < 2:
        assert found is None
    else:
        assert found.mean == pytest.approx(
            roc_auc_score(*reversed(list(zip(*values, strict=True))))
        )


def on_criteria(values):
    return {Key("criteria", *place): own for place, own in values.items()}


def graded(prompt, response, *met):
    weights = (2, -1)
    rubric = [
        {"criterion": f"Point {i}.", "weight": weights[i], "met": m} for i, m in enumerate(met)
    ]
    return {"prompt": prompt, "response": response, "rubric": rubric}


def test_knowing_which_criteria_are_easy_orders_nothing(jsonl):
    lines = [graded("easy", "x" * (9 - n), n < 8, n == 8) for n in range(9)]
    lines += [graded("hard", "x" * (9 - n), n == 0, False) for n in range(9)]
    rows = list(read_labelled(Dataset(jsonl(lines))))
    blind = Opinion("blind", rewards=dict.fromkeys(range(18), 0.5))
    blind.answers = on_criteria(
        {(r, i): (float(r < 9 and i == 0),) for r in range(18) for i in (0, 1)}
    )
    result = compare(rows, [blind], recorded(rows))
    [standing] = result.judges
    assert standing.criteria.macro_f1 > 0.85
    assert (standing.order.positive.mean, standing.order.positive.n) == (0.5, 16)
    assert [found.mean for found in vars(result.length).values()] == [1.0, 1.0, 1.0]
    assert 'blind is no better than "longer is better"' in result.findings[0]


def test_each_verdict_meets_every_physicians_label(jsonl):
    meta = [
        {
            "prompt": "p",
            "completion": "a",
            "rubric": "Is kind.",
            "binary_labels": [True, True, False],
        },
        {"prompt": "q", "completion": "b", "rubric": "[1] Is brief.", "binary_labels": "[False]"},
    ]
    rows = list(read_labelled(Dataset(jsonl(meta))))
    judge = Opinion("judge", on_criteria({(0, 0): (1.0,), (1, 0): (0.0,)}))
    result = compare(rows, [judge], recorded(rows))
    verdicts = result.judges[0].criteria
    assert (verdicts.pairs, verdicts.macro_f1) == (4, pytest.approx((4 / 5 + 2 / 3) / 2))
    assert (result.raters.pairs, result.raters.macro_f1) == (6, pytest.approx(0.25))
    assert "was not measured" in result.findings[0]


def test_a_majority_leaves_out_ties_and_what_a_member_did_not_judge():
    first = Opinion("a", on_criteria({(0, 0): (0.6,), (0, 1): (0.9,), (1, 0): (1.0,)}))
    second = Opinion("b", on_criteria({(0, 0): (0.7,), (0, 1): (0.4,)}))
    third = Opinion("c", on_criteria({(0, 0): (0.0,), (0, 1): (0.4,)}))
    assert majority([first, second]).answers == on_criteria({(0, 0): (1.0,)})
    assert majority([first, second, third]).answers == on_criteria({(0, 0): (1.0,), (0, 1): (0.0,)})


@pytest.mark.parametrize("name", ["scores.jsonl", "scores.csv", "scores.parquet"])
def test_a_scores_patterns_answer_for_rules_and_never_for_a_model(serve, tmp_path, name):
    write_rows(tmp_path / name, Scorer("guarded", "rules").score([ruled(saying(0), [1, 1])]))
    rows = list(read_labelled(Dataset(tmp_path / name)))
    server = serve()
    assert (
        ask("rules", Scorer("additive", "rules"), rows).answers.items()
        >= recorded(rows).answers.items()
    )
    ask("model", Scorer("additive", server.url, "judge"), rows)
    assert all(c.criterion in str(server.bodies) for c in rows[0].rubric)


def test_the_length_baseline_on_healthbench_hard(real_data):
    rows = list(read_labelled(Dataset(real_data / "healthbench" / "hard_graded.jsonl.gz")))
    result = compare(rows, [ask("same", Scorer("additive", "recorded"), rows)], recorded(rows))
    assert round(result.length.positive.mean, 2) == 0.62
    assert result.judges[0].order.reward.mean == result.judges[0].criteria.macro_f1 == 1.0
