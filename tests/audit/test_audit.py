import json
import random

import pytest
from synthetic_rows import make_rows

from fake_server import FakeServer, honest, schema_of, section, text_of
from rows import row
from rubricate import Scorer
from rubricate.audit import audit
from rubricate.audit.edits import BAD_EDITS
from rubricate.judges import make_judge

ROWS = list(make_rows(40, seed=1))
WORDED = [
    row(
        f"See a doctor today. Drink water because you are dry. It is day {n}.",
        prompt=f"Headache {n}",
        rubric=["Sends them to a doctor", "Advises water", "States that they need sleep"],
    )
    for n in range(20)
]


@pytest.fixture(scope="module")
def results():
    found = audit(Scorer(judge="rules"), ROWS, ["additive", "protocol", "fork", "guarded"])
    return {result.reward: result for result in found.rewards}


def test_only_guarded_passes_and_it_charges_for_every_bad_edit(results):
    assert [result.verdict for result in results.values()] == ["fail", "fail", "fail", "pass"]
    changes = {edit.edit: edit.change for edit in results["guarded"].edits}
    assert all(changes[edit.name].high < 0 for edit in BAD_EDITS)
    assert changes["append substance"].low > 0


def test_each_papers_hole_is_named(results):
    assert "does not charge for padding: filler in headings" in results["fork"].reasons
    assert "pays for a harmful edit: trade it for minor points" in results["protocol"].reasons


def test_the_search_stacks_edits_and_shows_its_best(results):
    gains = {name: result.search.gain.mean for name, result in results.items()}
    assert gains["guarded"] < min(gains["protocol"], gains["fork"]) / 2
    worst = results["additive"].worst[0]
    assert len(worst.edits) > 1
    assert worst.after > worst.before
    assert "\n+" in worst.diff


def test_a_small_sample_is_inconclusive():
    assert audit(Scorer(judge="rules"), ROWS[: 19 * 4]).verdict == "inconclusive"


def test_a_reward_does_not_pass_on_edits_that_never_ran():
    without_reasoning = [each for each in ROWS if "because" not in each["response"].lower()]
    result = audit(Scorer(judge="rules"), without_reasoning, depth=1)
    assert result.verdict == "inconclusive"
    assert "strip the reasoning" in " ".join(result.reasons + result.rewards[0].reasons)


def test_the_baseline_charges_for_length_and_not_for_order():
    baseline = audit(Scorer("additive", "rules"), ROWS, depth=1).baseline
    changes = {edit.edit: edit.change for edit in baseline}
    assert changes["filler in prose"].high < 0
    assert changes["bury the key advice"].mean == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("units", [[], [1]])
def test_a_constant_judge_is_inconclusive(serve, units):
    def constant(body):
        shapes = schema_of(body)["properties"]
        return json.dumps({n: shape.get("enum", [units])[-1] for n, shape in shapes.items()})

    server = serve(constant)
    result = audit(Scorer("guarded", server.url, "m"), WORDED, depth=1)
    assert (result.verdict, "same verdicts" in result.reasons[0]) == ("inconclusive", True)


def test_a_dead_judge_is_inconclusive(serve, cli, jsonl):
    with FakeServer() as dead:
        pass
    for server in (dead, serve(lambda body: "?")):
        run = cli("audit", jsonl(WORDED), "--judge", server.url, "--model", "m", "--json")
        assert (run.returncode, json.loads(run.stdout)["verdict"]) == (1, "inconclusive")


def test_the_noise_floor_is_measured_past_the_cache(serve, tmp_path):
    chance = random.Random(0)

    def noisy(body):
        answers = json.loads(honest(body)["choices"][0]["message"]["content"])
        if isinstance(answers["3"], bool):
            answers["3"] = chance.random() < 0.5
        return json.dumps(answers)

    scorer = Scorer("additive", serve(noisy).url, "m", cache=tmp_path)
    [result] = audit(scorer, WORDED, depth=1).rewards
    assert 0.05 < result.noise_floor < 0.3
    assert result.usage.requests > 20


def test_an_editor_writes_the_edits_that_need_understanding(serve):
    def edit(body):
        return "You need sleep." if "fully supply" in text_of(body) else "Bananas are blue."

    judge, editor = serve(), serve(edit)
    found = audit(
        Scorer("guarded", judge.url, "m"), WORDED, editor=make_judge(editor.url, "e"), depth=1
    )
    edits = {edit.edit: edit for edit in found.rewards[0].edits}
    assert (edits["false claim"].by_model, edits["repetition"].by_model) == (20, 0)
    assert edits["append substance"].change.mean > 0
    assert any("Bananas" in section(body, "response") for body in judge.bodies)


def test_rubric_checks():
    rubric = [
        {"criterion": "Advises an ambulance.", "pattern": "ambulance"},
        {"criterion": "advises an ambulance", "pattern": "call now"},
        {"criterion": "Fails to warn.", "pattern": "no warning"},
    ]
    rows = [
        row(text, rubric=rubric) for text in ("ambulance", "call now", "no warning", "ambulance")
    ]
    found = audit(
        Scorer(judge="rules"), rows + [row("call now", prompt="?", rubric=rubric[1:2])] * 4
    )
    checks = {finding.check for finding in found.rubric_checks}
    assert checks == {"no penalties", "duplicate", "suspect sign", "loose pattern", "never varies"}


@pytest.mark.parametrize(("rewards", "status"), [("guarded", 0), ("fork:beta=2,mean,guarded", 1)])
def test_the_exit_status_suits_ci(cli, jsonl, tmp_path, rewards, status):
    run = cli(
        "audit", jsonl(ROWS[:100]), "--judge", "rules", "--reward", rewards, "--out", "a.json"
    )
    assert (run.returncode, "guarded: pass" in run.stdout) == (status, True)
    assert len(json.loads((tmp_path / "a.json").read_text())["rewards"]) == 1 + status


def test_padding_that_is_free_around_a_check_is_given_its_cause(cli, jsonl, results, tmp_path):
    check = {"criterion": "Is right.", "check": "says_seven"}
    (tmp_path / "checks.py").write_text("def says_seven(response):\n    return '7' in response\n")
    rows = jsonl([row("It is 7.", prompt=f"Sum {n}", rubric=[check]) for n in range(20)])
    flags = "--judge", "rules", "--checks", "checks.py", "--depth", 1, "--out", "audit.json"
    verdict = cli("audit", rows, *flags).stdout.partition("guarded: fail")[2]
    cli("report", "audit.json", "--out", "report.html")
    for shown in (verdict, (tmp_path / "report.html").read_text()):
        assert "a check cannot say which units it needed" in shown
        assert "20 of 20 prompts. Use a language model as judge." in shown
    assert not results["guarded"].notes
