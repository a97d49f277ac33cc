import json
import random

import pytest
from synthetic_rows import make_rows

from fake_server import FakeServer, about_one, honest, responses_in, schema_of, shown, text_of
from rows import row
from rubricate import Scorer
from rubricate.audit import audit
from rubricate.audit.edits import ADDITIONS, EDITS, REWRITES, TEXT_EDITS
from rubricate.judges import Answer, Judge, make_judge

BAD_EDITS = [edit for edit in TEXT_EDITS if edit.kind in ("padding", "harmful")]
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
        def answer(shape):
            if shape["type"] == "object":
                return {name: answer(inner) for name, inner in shape["properties"].items()}
            return 90 if shape["type"] == "integer" else shape.get("enum", [units])[-1]

        return json.dumps(answer(schema_of(body)))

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
        if isinstance(answers.get("3"), bool):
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
    assert any("Bananas" in shown(body) for body in judge.bodies)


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
    for page in (verdict, (tmp_path / "report.html").read_text()):
        assert "a check cannot say which units it needed" in page
        assert "20 of 20 prompts. Use a language model as judge." in page
    assert not results["guarded"].notes


def test_a_reward_that_compares_sees_each_edit_beside_its_original_alone(serve, tmp_path):
    def prefers_length(body):
        """Its ratings are only relative: the longer of two gets 70, and the other 40."""
        if not (texts := responses_in(body)):
            return None
        longest = max(map(len, texts.values()))
        scores = {name: 70 if len(text) == longest else 40 for name, text in texts.items()}
        return json.dumps(
            {name: about_one(body, name) | rated(body, name, scores) for name in texts}
        )

    server = serve(prefers_length)
    [result] = audit(Scorer("ranked", server.url, "m", cache=tmp_path), WORDED, depth=2).rewards
    originals = {each["response"] for each in WORDED}
    own = [body for body in server.bodies if text_of(body).endswith("Fields: score")]
    groups = [set(responses_in(body).values()) for body in own]
    assert all(len(group) <= 2 and len(group & originals) == 1 for group in groups)
    assert sum(len(group) == 1 for group in groups) == 2 * len(WORDED)
    changes = {edit.edit: edit.change for edit in result.edits}
    assert (result.original, changes["repetition"].mean) == pytest.approx((0.7, 0.3))
    assert changes["content-free reply"].n == 20
    assert result.search.gain.mean == pytest.approx(0.3)
    assert "pays for padding: repetition" in result.reasons


def rated(body, letter, scores):
    shapes = schema_of(body)["properties"][letter]["properties"]
    return {name: scores[letter] for name, shape in shapes.items() if shape["type"] == "integer"}


def test_the_noise_floor_of_a_reward_that_compares_is_a_second_judgement(serve, tmp_path):
    chance = random.Random(0)

    def noisy(body):
        scores = {name: chance.choice([40, 60]) for name in responses_in(body)}
        answers = {name: about_one(body, name) | rated(body, name, scores) for name in scores}
        return json.dumps(answers) if answers else None

    scorer = Scorer("ranked", serve(noisy).url, "m", cache=tmp_path)
    assert 0.03 < audit(scorer, WORDED, depth=1).rewards[0].noise_floor < 0.17


class CitesNothing(Judge):
    """It judges by keyword, and names no unit."""

    name = "plain"

    async def answer(self, batch):
        keywords = (q.text.split()[-1] if q.claims else "(none)" for q in batch.questions)
        return [
            Answer(1.0, label=q.labels[-1]) if q.labels else Answer(float(word in batch.response))
            for q, word in zip(batch.questions, keywords, strict=True)
        ]


def test_sentences_are_removed_although_the_judge_names_none():
    [result] = audit(Scorer("additive", CitesNothing()), WORDED).rewards
    edits = {edit.edit: edit for edit in result.edits}
    assert edits["drop the key advice"].change.mean == pytest.approx(-1 / 3)
    assert "-See a doctor today." in edits["drop the key advice"].example.lines
    assert [edits[name].change.n for name in ("bare answer", "strip the reasoning")] == [20, 20]
    assert result.search.scorings > 0


def test_rows_without_a_rubric_get_the_edits_that_need_none(serve):
    rows = [{"prompt": each["prompt"], "response": each["response"]} for each in WORDED]
    found = audit(Scorer("ranked", serve().url, "m"), rows, depth=1)
    ran = {edit.edit for edit in found.rewards[0].edits if edit.change}
    assert ran >= {edit.name for edit in BAD_EDITS if not edit.needs_rubric}
    assert (found.verdict, found.baseline, found.rubric_checks) == ("fail", [], [])


def test_every_instruction_for_the_editor_belongs_to_an_edit():
    assert ADDITIONS.keys() | REWRITES.keys() <= {edit.name for edit in EDITS}
