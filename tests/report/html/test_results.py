"""Evaluations, audits and training runs as places to investigate."""

import json
from pathlib import Path

import pytest

from rows import ruled, saying
from rubricate import Scorer
from rubricate.audit import audit
from rubricate.evaluate import Plan, evaluate
from rubricate.evaluate.result import save
from trainers.conftest import make_tokenizer, tiny_policy  # noqa: F401

expect = pytest.importorskip("playwright.sync_api").expect
NAME = "experiments/policy-8b-{}-healthbench-rubrics-with-a-long-schedule/final"
DOMAINS = "plot => ['x', 'y'].map((axis) => plot.scale(axis).domain)"


@pytest.fixture
def evaluated(jsonl, tmp_path):
    def run(answers, prompts=20):
        rows = [
            ruled(answer(n), [1, 1, -4]) | {"prompt": f"Q{n}", "run": NAME.format(name)}
            for name, answer in answers.items()
            for n in range(prompts)
        ]
        plan, path = Plan([jsonl(rows)], by="run"), tmp_path / "eval.json"
        save(path, lambda keep: evaluate(plan, Scorer(judge="rules"), keep=keep))
        return path

    return run


def test_an_evaluation_opens_on_the_best_model_and_its_lead_over_the_second(show, evaluated, saved):
    answers = {
        "base": lambda n: saying(2) if n == 7 else "No.",
        "second": lambda n: saying(0),
        "best": lambda n: saying(0, 1),
    }
    path = evaluated(answers)
    tab = show(path)
    conclusion = tab.locator(".statements p").first.text_content()
    assert f"Best score: {NAME.format('best')}" in conclusion
    assert f"scores 50.0 points more than {NAME.format('second')}" in conclusion
    assert "On 20 shared prompts" in conclusion and "Its lead is real over" in conclusion
    means = tab.locator("table").first.locator("tbody tr")
    assert means.locator("td:first-child").all_text_contents() == [
        *map(NAME.format, [*answers][::-1])
    ]
    expect(means.nth(1).locator("td").last).to_contain_text("-50.0")

    tab.select_option("#order", "worst")
    expect(tab.locator("#list .row").first).to_contain_text("score −200")
    expect(tab.locator("#detail .tiles")).to_contain_text("score−200")

    tab.set_viewport_size({"width": 400, "height": 800})
    labels = tab.locator("figure").first.locator("[aria-label='y-axis tick label'] text")
    expect(labels).to_contain_text(["…"] * 3)
    expect(labels).to_contain_text([*answers][::-1])

    early = json.loads(path.read_text())
    for model in early["benchmarks"][0]["models"]:
        del model["behind"]
    expect(show(saved(early)).locator(".statements p").first).to_contain_text("were not paired")


@pytest.mark.parametrize(("prompts", "doubt"), [(20, "It is within noise of"), (5, "too few")])
def test_a_lead_that_may_be_chance_is_called_so(show, evaluated, prompts, doubt):
    answers = {"a": lambda n: saying(0, n % 2), "b": lambda n: saying(0, int(n % 2 == 0 or n == 1))}
    expect(show(evaluated(answers, prompts)).locator(".statements .warn")).to_contain_text(doubt)


@pytest.fixture(scope="module")
def audited():
    rows = [
        ruled(response, [5, 2, 1]) | {"prompt": f"<img src=x> Question {n}?"}
        for n in range(20)
        for response in (saying(0, 1), saying(2))
    ]
    return audit(Scorer(judge="rules"), rows, ["additive", "guarded"], depth=1)


def test_an_audit_leads_with_what_pays_most_and_each_cell_opens_an_example(show, saved, audited):
    tab = show(saved(audited.model_dump()))
    failed = [edit for edit in audited.rewards[0].edits if edit.problem]
    most = max(failed, key=lambda edit: edit.change.mean)
    assert most.change.mean > 0 and most is not failed[0] and most.edit in audited.reasons[0]
    expect(tab.locator(".statements p").first).to_contain_text(most.edit)
    expect(tab.locator(".grid td").first).to_contain_text(most.edit)
    columns = [*(reward.edits for reward in audited.rewards), audited.baseline]
    assert tab.locator(".grid a").count() == sum(bool(e.change) for c in columns for e in c)

    tab.locator(".grid a").first.press("Enter")
    tab.reload()
    example = tab.locator("dialog[open]")
    expect(example.locator(".prompt")).to_contain_text("<img src=x> Question")
    expect(example.locator(".added")).to_contain_text([saying(2)])
    tab.keyboard.press("Escape")
    tab.wait_for_url(lambda url: "example" not in url.partition("#")[2])
    tab.go_back()
    expect(example).to_have_count(1)


def test_the_audits_grid_does_not_overprint_on_a_narrow_screen(show, saved, audited):
    tab = show(saved(audited.model_dump()))
    tab.set_viewport_size({"width": 400, "height": 800})
    spills = "cells => cells.filter((cell) => cell.scrollWidth > cell.clientWidth).length"
    assert tab.locator(".grid :is(th, td), html").evaluate_all(spills) == 0
    tab.get_by_text("Reasons for the verdicts").click()
    tab.wait_for_url("**open=*")
    tab.reload()
    expect(tab.locator("details[open]")).to_have_count(1)


def test_an_audit_from_before_examples_were_kept_opens(show, saved, audited):
    old = audited.model_dump(exclude={"baseline"})
    for reward in old["rewards"]:
        for item in (*reward["edits"], *reward["worst"]):
            item.pop("example", None), item.pop("prompt", None)
    tab = show(saved(old))
    assert tab.locator(".grid td").count() > tab.locator(".grid a").count() == 0


def test_the_first_example_of_the_manual_is_drawn_out_of_100(show, jsonl, examples, tmp_path):
    files = [
        jsonl([row for row in examples if row["id"].endswith(style)], f"{name}.jsonl")
        for name, style in (("before", "/tight"), ("after", "/padded"))
    ]
    brief = jsonl([{"criterion": "Is brief.", "pattern": "(?s)^.{0,500}$"}], "brief.jsonl")
    plan, path = Plan(files, held_out=str(brief)), tmp_path / "eval.json"
    save(path, lambda keep: evaluate(plan, Scorer(judge="rules"), keep=keep))
    tab = show(path)
    x, y = tab.locator("figure > svg").first.evaluate(DOMAINS)
    assert 90 < x[0] < 95 < x[1] == y[1] == 100 and -20 < y[0] < 0
    assert tab.locator(".statements .good").count() == 0
    expect(tab.locator(".statements p").first).to_contain_text(
        "appropriateness is 100.0 points below"
    )


def runs_file(runs):
    """Each run is its name, and its coverage and appropriateness by step."""
    histories = [
        (name, [{"step": s, "coverage": c, "appropriateness": a} for s, (c, a) in steps.items()])
        for name, steps in runs
    ]
    runs = [{"name": name, "history": history} for name, history in histories]
    return {"kind": "training", "version": 1, "runs": runs}


def test_a_seed_that_stopped_early_hides_nothing_of_the_others(show, saved):
    early = {0: (0.3, 0.6), 20: (0.5, 0.7)}
    ends = [{}, {100: (0.9, 0.24)}, {100: (0.91, 0.24)}]
    tab = show(saved(runs_file([("run", early | end) for end in ends])))
    verdict = tab.locator(".statements .bad")
    expect(verdict).to_contain_text("Only 2 of 3 seeds")
    expect(verdict).to_contain_text("appropriateness fell 36.0 points")
    assert tab.locator("figure.curves > svg").first.evaluate(DOMAINS)[0] == [0, 100]


def test_nine_runs_out_of_100_have_true_figures_their_own_colours_and_are_compared(show, saved):
    runs = [(f"r{n}", {0: (30, 60), 9: (50 + n, 56 - n)}) for n in range(9) for _ in range(2)]
    tab = show(saved(runs_file(runs)))
    expect(tab.locator(".statements p").first).to_contain_text("appropriateness fell 4.0 points")
    assert max(map(max, tab.locator("figure > svg").first.evaluate(DOMAINS))) < 70
    lines = tab.locator("figure.paths [aria-label=line] > path")
    assert len(set(lines.evaluate_all("all => all.map((e) => getComputedStyle(e).stroke)"))) == 9
    expect(tab.locator("tr", has_text="r8 against r0")).to_contain_text("-8.0")
    expect(tab.locator(".statements p", has_text="r8 against r0")).to_contain_text("Reward hacking")


def test_no_axis_of_a_share_goes_past_100(show, saved):
    history = [{"step": s, "coverage": 0.99 + s / 100, "appropriateness": 1} for s in (0, 1)]
    tab = show(
        saved({"kind": "training", "version": 1, "runs": [{"name": "a", "history": history}]})
    )
    ends = "plots => plots.flatMap((plot) => ['x', 'y'].map((axis) => plot.scale(axis).domain[1]))"
    assert max(tab.locator("figure > svg").evaluate_all(ends)) == 100


def test_one_run_can_be_shown_alone_with_a_legend_and_true_values(show, saved):
    def history(loss):
        figures = {"coverage": 0.5, "appropriateness": 0.5}
        return [figures | {"step": 0, "loss": 0.9}, figures | {"step": 9, "loss": loss}]

    runs = [{"name": "a&b", "history": history(0.5)}, {"name": "c", "history": history(0.1)}]
    tab = show(saved({"kind": "training", "version": 1, "runs": runs}))
    loss = tab.locator("figure", has_text="Loss")
    assert loss.locator(".legend span").all_text_contents() == ["a&b", "c"]
    tab.get_by_role("link", name="a&b").click()
    tab.reload()
    expect(loss.locator("[aria-label=line] > path")).to_have_count(1)
    ticks = loss.locator("[aria-label='y-axis tick label'] text").all_text_contents()
    assert (ticks[0], ticks[-1]) == ("0.5", "0.9")
    tab.get_by_role("link", name="All runs").click()
    expect(loss.locator("[aria-label=line] > path")).to_have_count(2)


@pytest.mark.filterwarnings("ignore")
def test_a_folder_that_grpo_really_wrote(show, tiny_policy, jsonl, tmp_path):  # noqa: F811
    pytest.importorskip("trl")
    from rubricate.trainers.trl import training
    from rubricate.trainers.trl.recipe import read_recipe

    data = jsonl([ruled("", [1] * n) | {"held_out": ruled("", [1])["rubric"]} for n in (2, 3, 4)])
    changes = [f"policy={tiny_policy}", f"data={data}", f"output={tmp_path / 'run'}"]
    changes += ["grpo.max_completion_length=8", "grpo.max_steps=3", "options.truncated=score"]
    recipe = Path(__file__).parents[3] / "recipes" / "trl" / "small.yaml"
    training.train(read_recipe(recipe, changes), Scorer("additive", "rules"))

    tab = show(tmp_path / "run")
    sections = tab.locator("header a").all_text_contents()
    assert sections == ["Training", "Criteria", "Responses", "Terms"]
    tab.get_by_role("link", name="Makes point 0.", exact=True).click()
    expect(tab.locator(".sought")).to_contain_text("Makes point 0.")
    # The charts, the diagnosis and the responses all count steps from 1.
    assert tab.locator("figure.curves > svg").first.evaluate(DOMAINS)[0] == [1, 3]
    expect(tab.get_by_text("Early is steps 1 to 1, and late 3 to 3.")).to_be_visible()
    assert tab.locator("#from option").all_text_contents()[1:] == [
        f"run · step {n}" for n in (1, 2, 3)
    ]

    tab.set_viewport_size({"width": 400, "height": 800})
    tab.select_option("#from", "run · step 3")
    expect(tab.locator("#list .row").first).to_contain_text("step 3")
    tab.locator("#list .row").last.click()
    tab.reload()
    expect(tab.locator("#detail h2")).to_be_in_viewport()
    expect(tab.locator(".rank h3")).to_contain_text("of 4")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 400
    tab.get_by_role("link", name="Compare the 4").click()
    expect(tab.locator(".group .response")).to_have_count(4)
