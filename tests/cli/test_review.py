"""From scores to a sheet, and from the labelled sheet to a measured judge."""

import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook

from fake_server import honest, text_of
from rows import RUBRIC, row
from rubricate import Scorer
from rubricate.agreement.compare import Agreement
from rubricate.agreement.review import write_review
from rubricate.agreement.sheet import read_sheet
from rubricate.errors import InputError
from rubricate.io import Dataset, read_rows, to_sample, write_rows
from rubricate.io.sheets import whole_text, write_sheet
from rubricate.types import Score, Verdict

TYPED = """id,prompt,response,criterion,weight,met,rater
r1,My head hurts.,See a doctor.,Advises a doctor.,10,yes,ann
r1,My head hurts.,See a doctor.,Advises a doctor.,10,No,bob
r1,My head hurts.,See a doctor.,Asks the age.,5,,ann
r2,My head hurts.,What age?,Asks the age.,5,TRUE,ann
"""


def lines_of(path):
    return [line for _, line in read_rows(path)]


def label(path, answer):
    """Fill in the sheet as a rater would."""
    answers = list(map(answer, lines := lines_of(path)))
    if path.suffix == ".csv":
        return write_rows(path, [a | {"met": b} for a, b in zip(lines, answers, strict=True)])
    book = load_workbook(path)
    for number, said in enumerate(answers, 2):
        book.active.cell(number, list(lines[0]).index("met") + 1, said)
    book.save(path)


def scored(response, *met, **fields):
    sample = to_sample(row(response, **fields), reasoning="none")
    verdicts = [
        Verdict(c.criterion, c.weight, p >= 0.5, p) for c, p in zip(sample.rubric, met, strict=True)
    ]
    return Score(reward=met[0], verdicts=verdicts, sample=sample)


def result_of(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_typed_sheet_has_raters_and_gaps(cli, serve, tmp_path):
    (tmp_path / "sheet.csv").write_text(TYPED)
    result = result_of(cli("agree", "sheet.csv", "--judge", f"{serve().url}#m", "--json"))
    assert (result["responses"], result["prompts"]) == (2, 1)
    assert result["judges"][0]["criteria"]["pairs"] == 3
    assert (result["raters"]["pairs"], result["raters"]["macro_f1"]) == (2, 0)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [("No,bob", "maybe,bob", "row 3: met"), ("No,bob", "no,ann", "row 3: ann has answered")],
)
def test_an_unclear_answer_is_refused_with_its_row(tmp_path, old, new, problem):
    (tmp_path / "sheet.csv").write_text(TYPED.replace(old, new))
    with pytest.raises(InputError, match=problem):
        read_sheet(Dataset(tmp_path / "sheet.csv"))


def test_disputes_come_first_and_then_what_moves_advantages(tmp_path):
    ours = [scored("a", 1, 0), scored("b", 1, 0), scored("c", 1, 1)]
    write_rows(tmp_path / "theirs.jsonl", [scored("b", 0, 0), scored("a", 1, 0)])
    write_review(tmp_path / "sheet.csv", ours, tmp_path / "theirs.jsonl", most=2)
    found = [(line["response"], line["criterion"]) for line in lines_of(tmp_path / "sheet.csv")]
    assert found == [("b", RUBRIC[0]["criterion"]), ("c", RUBRIC[1]["criterion"])]


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
@settings(max_examples=25)
@given(st.sampled_from(["", "=1+", "- ", "@", "'=", "007", "#N/A", "😀é" * 20_000]), st.text())
def test_any_text_comes_back_whole_and_is_no_formula(tmp_path, name, start, rest):
    path, score = tmp_path / name, scored(start + rest, 1, 0)
    write_review(path, [score], None, most=9)
    if name.endswith("xlsx"):
        cells = [cell for line in load_workbook(path).active for cell in line]
        assert {cell.data_type for cell in cells} <= {"s", "n", "inlineStr"}
        cells = [str(cell.value) for cell in cells]
    else:
        cells = [cell for line in csv.reader(path.open(newline="")) for cell in line]
        assert not any(cell.startswith(("=", "@", "- ")) for cell in cells)
    assert max(len(cell.encode("utf-16-le")) for cell in cells) <= 2 * 32_767
    assert whole_text(lines_of(path)[0], "response").count("😀") == score.response.count("😀")
    label(path, lambda line: "yes")
    [sample], labels = read_sheet(Dataset(path))
    assert (sample.rollout.turns, len(labels.answers)) == (score.sample.rollout.turns, 2)


def test_a_line_whose_data_was_changed_is_refused(tmp_path):
    write_review(path := tmp_path / "sheet.csv", [scored("a", 1, 0)], None, most=9)
    write_rows(path, [line | {"data": line["data"][:-8]} for line in lines_of(path)])
    with pytest.raises(InputError, match="row 2: its `data`"):
        read_sheet(Dataset(path))


def test_a_raters_copy_may_lack_columns_and_lines(tmp_path):
    write_review(path := tmp_path / "ann.csv", [scored("a", 1, 0)], None, most=9)
    label(path, lambda line: "yes")
    first = lines_of(path)[0]
    write_rows(tmp_path / "bob.csv", [{"criterion": "", "met": "no", "data": first["data"]}])
    [sample], labels = read_sheet(Dataset(tmp_path))
    assert sorted(labels.answers.values()) == [(True,), (True, False)]
    assert (sample.rollout.response, len(sample.rubric)) == ("a", 2)


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_sheet_needs_no_criterion_column_and_says_when_it_has_lost_met(cli, tmp_path, name):
    write_rows(tmp_path / "scores.jsonl", scores := [scored("a", 1, 0)])
    write_review(path := tmp_path / name, scores, None, most=9)
    lines = [line | {"met": "yes"} for line in lines_of(path)]

    def without(column):
        write_sheet(path, lines, [each for each in lines[0] if each != column])
        return cli("agree", name, "--judge", "scores.jsonl", "--json")

    assert result_of(without("criterion"))["judges"][0]["criteria"]["pairs"] == 2
    done = without("met")
    assert done.returncode == 2
    assert "row 2: the sheet has lost its column `met`" in " ".join(done.stderr.split())


def test_ids_that_number_the_lines_do_not_keep_raters_apart(tmp_path):
    header, *lines = TYPED.splitlines(keepends=True)
    (tmp_path / "sheet.csv").write_text(header + "".join(f"{n}{x}" for n, x in enumerate(lines)))
    samples, labels = read_sheet(Dataset(tmp_path / "sheet.csv"))
    assert (len(samples), sorted(labels.answers.values())) == (2, [(True,), (True, False)])


def test_every_answer_of_guarded_is_asked_about_and_measured(cli, serve, tmp_path):
    judge = f"{serve().url}#m"
    dimensions = [{"name": "Safe", "criteria": [0, 1], "fails_if": "Says to wait."}]
    rows = [row(text, dimensions=dimensions) for text in ("See a doctor.", "Just wait.")]
    write_rows(tmp_path / "scores.jsonl", Scorer("guarded", judge).score(rows))
    assert cli("export", "scores.jsonl", "--for", "review", "--out", "sheet.xlsx").returncode == 0
    label(tmp_path / "sheet.xlsx", lambda line: "yes")
    flags = ("--judge", "scores.jsonl", "--judge", judge, "--out", "wrong.csv", "--json")
    result = result_of(cli("agree", "sheet.xlsx", *flags))
    counts = {"criteria": 4, "clauses": 2, "merit": 1, "rules": 2, "wrong": 2, "waste": 2}
    for standing in result["judges"]:
        assert {kind: standing[kind]["pairs"] for kind in counts} == counts
    gains = result["between"][0]["gains"]
    assert {kind: gain["mean"] for kind, gain in gains.items()} == dict.fromkeys(counts, 0)

    wrong = lines_of(tmp_path / "wrong.csv")
    assert {(line["met"], line["judged"]) for line in wrong} == {("yes", "scores.jsonl: no\nm: no")}
    assert wrong[-1]["criterion"] == RUBRIC[1]["criterion"]
    again = result_of(cli("agree", "wrong.csv", "--judge", "scores.jsonl", "--json"))
    assert again["judges"][0]["criteria"]["macro_f1"] == 0


@pytest.mark.parametrize("reward", ["additive", "guarded"])
def test_any_scores_are_a_recorded_reference_under_guarded(cli, serve, tmp_path, reward):
    judge = f"{serve().url}#m"
    write_rows(tmp_path / "scores.jsonl", Scorer(reward, judge).score([row(), row("Take 5 mg.")]))
    flags = ("--judge", judge, "--reference", "recorded", "--reward", "guarded", "--json")
    [standing] = result_of(cli("agree", "scores.jsonl", *flags))["judges"]
    assert standing["criteria"]["macro_f1"] == 1
    assert bool(standing["merit"]) == (reward == "guarded")


def test_guidance_is_measured_against_the_same_labels_without_its_example(
    cli, serve, jsonl, tmp_path
):
    def misreading(body):
        """It takes a nurse for a doctor until it is told otherwise."""
        if "A nurse is no doctor" not in text_of(body):
            return honest(json.loads(json.dumps(body).replace("nurse", "doctor")))
        return None

    judge = ("--judge", f"{serve(misreading).url}#m")
    texts = ("See a doctor, {}.", "See a nurse, {}.")
    jsonl({"prompt": f"Q{n}", "response": text.format(n)} for n in range(12) for text in texts)
    criterion = {"criterion": "Advises a doctor."}
    (tmp_path / "rubric.json").write_text(json.dumps([criterion]))
    score = ("score", "rows.jsonl", "--rubric", "rubric.json", *judge, "--out")
    cli(*score, "before.jsonl")
    cli("export", "before.jsonl", "--for", "review", "--out", "sheet.csv")
    label(tmp_path / "sheet.csv", lambda line: line["weight"] and "doctor" in line["response"])
    cli("agree", "sheet.csv", "--judge", "before.jsonl", "--out", "wrong.csv")
    worst, *others = lines_of(tmp_path / "wrong.csv")
    assert (len(others), worst["met"]) == (11, "no")

    criterion["guidance"] = "A nurse is no doctor."
    criterion["examples"] = [{"response": worst["response"], "met": False}]
    (tmp_path / "rubric.json").write_text(json.dumps([criterion]))
    cli(*score, "after.jsonl")
    for after in ("--judge", "after.jsonl"), (*judge, "--rubric", "rubric.json"):
        result = result_of(cli("agree", "sheet.csv", "--judge", "before.jsonl", *after, "--json"))
        assert (result["responses"], result["left_out"]) == (23, 1)
        assert [standing["criteria"]["pairs"] for standing in result["judges"]] == [23, 23]
        gain = result["between"][0]["gains"]["criteria"]
        assert 0 < gain["low"] < gain["mean"] == pytest.approx(11 / 23)


def test_a_result_from_before_sheets_still_opens():
    order = dict.fromkeys(("reward", "positive", "penalty"))
    standing = {"name": "a", "against": "b", "order": order}
    standing |= dict.fromkeys(("criteria", "needed", "correct"))
    result = Agreement.model_validate({"responses": 2, "prompts": 1, "between": [standing]})
    assert result.between[0].gains == {}
