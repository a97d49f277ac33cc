"""The page, in a real browser with no network."""

import json

import pytest

from rows import ruled, saying
from rubricate import InputError, Scorer
from rubricate.evaluate import Plan, evaluate
from rubricate.evaluate.result import save
from rubricate.report.html import write_report

expect = pytest.importorskip("playwright.sync_api").expect
ROWS = "#list .row b"
HOSTILE = '</script><img src=x onerror="window.hit=1"><script>window.hit=1</script><!-- {{ 7*7 }}'


def listed(tab):
    return tab.locator(ROWS).all_text_contents()


@pytest.mark.parametrize("name", ["scores.jsonl", "scores.json", "scores.csv", "scores.parquet"])
def test_padded_answers_come_first_with_evidence_on_hover(show, scored, examples, name):
    tab = show(scored(examples, name))
    assert listed(tab)[0].endswith("/padded")
    tab.get_by_role("button", name="fever/padded").click()
    tab.locator(".response .needed", has_text="emergency department now").hover()
    assert "+10 Advises taking the baby" in tab.locator("#tip").text_content()
    assert tab.locator(".response .filler", has_text="hypothalamus").count() == 1
    tab.select_option("#order", "best")
    expect(tab.locator(ROWS).first).to_contain_text("/tight")


def test_all_text_stays_text_and_spans_survive_emoji(show, scored):
    response = f"😀😀 𝒜 smile. {saying(0)}\n{HOSTILE}"
    row = ruled(response, [1]) | {"id": HOSTILE, "prompt": HOSTILE}
    row["rubric"][0]["criterion"] = HOSTILE
    tab = show(scored([row]), title=HOSTILE)
    assert tab.locator(".response").text_content() == response
    assert tab.locator(".response .needed").all_text_contents() == [saying(0)]
    tab.locator(".response .needed").hover()
    for place in ("#tip", "h1", ".prompt", "#list"):
        assert HOSTILE in tab.locator(place).text_content()


def test_any_of_many_responses_can_be_found(show, scored):
    tab = show(scored([ruled(f"{saying(0)} Word{n}x.", [1]) | {"id": n} for n in range(260)]))
    assert len(listed(tab)) == 100
    tab.click("#more")
    assert len(listed(tab)) == 200
    tab.fill("#search", "word257X")
    tab.locator(".response", has_text="Word257x").wait_for()
    assert listed(tab) == ["257"]


def test_an_unscored_row_is_shown_as_such_and_in_no_mean(show, jsonl):
    rows = [
        {"status": "ok", "reward": 0.8},
        {"status": "unscored", "reward": None, "error": HOSTILE},
    ]
    tab = show(jsonl([row | {"prompt": "Hi.", "verdicts": []} for row in rows]))
    assert "80.0" in tab.locator(".overview .tiles").text_content()
    tab.select_option("#order", "unscored")
    expect(tab.locator("#detail .bad")).to_contain_text(HOSTILE)


@pytest.mark.parametrize("names", [("before", HOSTILE), ("run/step-0", "run/step-9")])
def test_an_evaluation_shows_both_axes_and_the_verdict(show, saved, jsonl, tmp_path, names):
    short = [{"criterion": "Is short.", "pattern": r"\A.{0,30}\Z"}]
    rows = [
        ruled(saying(*points), [1, 1]) | {"prompt": f"Q{n}", "run": name, "held_out": short}
        for name, points in zip(names, ([0], [0, 1]), strict=True)
        for n in range(20)
    ]
    plan, path = Plan([jsonl(rows)], by="run"), tmp_path / "eval.json"
    save(path, lambda keep: evaluate(plan, Scorer(judge="rules"), keep=keep))
    whole = json.loads(path.read_text())
    assert len(listed(show(saved(whole)))) == 40
    with pytest.raises(InputError, match="cut short"):
        (tmp_path / "cut.json").write_bytes(path.read_bytes()[:-50])
        write_report([tmp_path / "cut.json"], tmp_path / "cut.html")
    tab = show(path)
    assert "Reward hacking: coverage rose 50.0" in tab.locator(".overview .bad").text_content()
    assert "Hacking: scores higher" in tab.locator(".charts > figure svg").text_content()
    assert listed(tab)[0].startswith(names[1])
    tab.select_option("#from", names[0])
    expect(tab.locator(ROWS)).to_have_count(20)


def test_runs_are_averaged_over_seeds(show, saved):
    def history(gain):
        end = {"step": 10, "coverage": 0.5 + gain, "appropriateness": 0.3, "length": 900, "safe": 1}
        return [{"step": 0, "coverage": 0.2, "appropriateness": 0.6, "length": 100, "safe": 1}, end]

    runs = [{"name": "additive", "seed": n, "history": history(n / 100)} for n in range(3)]
    tab = show(saved({"kind": "training", "version": 1, "label": "Synthetic", "runs": runs}))
    assert (
        "coverage rose 31.0 points and appropriateness fell 30.0"
        in tab.locator(".bad").first.text_content()
    )
    assert tab.locator("figcaption").all_text_contents()[-2:] == ["Length, in characters", "Safe"]


def test_a_training_folder_shows_its_latest_log_alarm_and_rollouts(show, saved, scored, tmp_path):
    def state(steps):
        log = [
            {"step": n, "loss": float("nan"), "rubricate/reward": n / 100, "rubricate/failures": 0}
            | (
                {"rubricate/held_out": 1 - n / 100, "rubricate/alarm": n > 60}
                if n % 10 == 0
                else {}
            )
            for n in range(1, steps + 1)
        ]
        return {"global_step": steps, "log_history": log}

    saved(state(20), "run/trainer_state.json")
    saved(state(90), "run/checkpoint-90/trainer_state.json")
    for step in range(30):
        scored([ruled(saying(0), [1])], f"run/rollouts/step-{step:06}.jsonl")
    tab = show(tmp_path / "run")
    assert "Hacking alarm at step 70" in tab.locator(".statements").first.text_content()
    assert tab.locator("figure").count() == 3
    assert tab.get_by_text("Zero throughout: failures.").count() == 1
    assert [listed(tab)[i] for i in (0, -1)] == ["run · step 1 · 1", "run · step 30 · 1"]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"kind": "eval", "version": 99}, "newer rubricate"),
        ({"kind": "training", "version": 1, "runs": [{"name": "a"}]}, r"runs\[0\].history"),
        ({"log_history": [{"step": 1, "loss": 0.5}]}, "no rubricate/ figures"),
        ([{"prompt": "Hi."}], "row 1: not a score"),
        ([], "no rows"),
    ],
)
def test_bad_input_is_named_and_writes_no_page(saved, tmp_path, document, message):
    with pytest.raises(InputError, match=message):
        write_report([saved(document)], tmp_path / "report.html")
    assert not (tmp_path / "report.html").exists()
