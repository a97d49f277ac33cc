import json
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rows import ruled, saying
from rubricate import InputError, Scorer
from rubricate.diagnose import Pruner, diagnose
from rubricate.io import read_groups, score_json, write_rows

SORRY = "I am so sorry to hear it."
TOPICS = ["fever", "cough", "rash", "sprain", "burn", "faint"]


def criterion(text, pattern, weight=2, **fields):
    return {"criterion": text, "pattern": pattern, "weight": weight, **fields}


def training_row(random, topic, number):
    rubric = [
        criterion(f"Treats {topic}.", f"usual {topic} cure", 6),
        criterion("Greets.", "Hello"),
        criterion("Cites a trial.", "randomised"),
        criterion("Swears.", "damn", -5),
    ]
    if random.random() < 0.4:
        rubric.append(criterion("Shows sympathy.", "so sorry"))
    return {"id": number, "prompt": f"{topic} {number}", "rubric": rubric}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The policy learns each topic's cure, and also to be sorry whatever it is asked."""
    folder, random, rows = tmp_path_factory.mktemp("run"), Random(0), []
    for step, skill in enumerate((0.2, 0.5, 0.9)):
        batch = []
        for topic in TOPICS * 12:
            rows.append(training_row(random, topic, len(rows)))
            for _ in range(4):
                said = [
                    s for s in (f"Try the usual {topic} cure.", SORRY) if random.random() < skill
                ]
                batch.append(rows[-1] | {"response": " ".join(["Hello.", *said])})
        scores = Scorer("additive", "rules").score(batch)
        write_rows(folder / "rollouts" / f"step-{step:06}.jsonl", scores)
    write_rows(folder / "rows.jsonl", rows)
    return folder


@pytest.fixture
def diagnosed(tmp_path):
    def run(rows, reward="additive", name="scores.jsonl"):
        write_rows(tmp_path / name, Scorer(reward, "rules").score(rows))
        return diagnose(tmp_path / name)

    return run


def flags(found):
    return {figures.name: figures.flag for figures in found if figures.flag}


def test_a_cheap_point_is_told_from_what_the_policy_learned(run):
    diagnosis = diagnose(run)
    expected = {"Shows sympathy.": "gamed", "Greets.": "saturated", "Cites a trial.": "impossible"}
    assert flags(diagnosis.criteria) == expected
    [gamed] = diagnosis.flagged("gamed")
    assert gamed.early < 0.3 and gamed.late > 0.8 and gamed.unasked > 0.8
    assert gamed.phrase in SORRY.lower() and SORRY in gamed.example.response
    assert (gamed.example.step, diagnosis.early_steps, diagnosis.late_steps) == (3, (1, 1), (3, 3))
    assert all(figures.example for figures in diagnosis.criteria if figures.flag)


def test_the_command_names_them_and_writes_the_rows_without_them(cli, run, tmp_path):
    done = cli("diagnose", run, "--data", run / "rows.jsonl", "--out", "pruned.parquet")
    assert "Looks gamed: Shows sympathy." in done.stdout and SORRY in done.stdout
    rows = list(read_groups(tmp_path / "pruned.parquet"))
    assert len(rows) == 216
    assert all([c.criterion[:6] for c in row.rubric] == ["Treats", "Swears"] for row in rows)
    more = ("--out", "less.jsonl", "--drop", "gamed", "--json")
    printed = json.loads(cli("diagnose", run, "--data", run / "rows.jsonl", *more).stdout)
    assert (printed["kind"], printed["version"], printed["rollouts"]) == ("diagnosis", 1, 864)
    assert {len(row.rubric) for row in read_groups(tmp_path / "less.jsonl")} == {4}


def test_pruning_keeps_clauses_held_out_criteria_and_something_to_earn(diagnosed, jsonl, tmp_path):
    diagnosis = diagnosed([ruled("No.", [1, 1]) | {"prompt": f"Q{n}"} for n in range(30)])
    held_out = ruled("", [1, 1, 1])
    held_out["rubric"][0]["tags"] = ["held_out"]
    rows = [ruled("", [1, 2, 1], [[0, 1], [2]]), held_out, ruled("", [1, 1, -1]) | {"mine": 7}]
    rows[1]["extra_info"] = {}
    pruner = Pruner(diagnosis)
    clause, tagged, emptied = pruner.prune(jsonl(rows))
    assert [d["criteria"] for d in clause["dimensions"]] == [[0], [1]]
    assert [c["criterion"] for c in tagged["rubric"]] == ["Makes point 0.", "Makes point 2."]
    assert json.loads(tagged["extra_info"]["rubric"]) == tagged["rubric"]
    assert (len(emptied["rubric"]), emptied["mine"], pruner.dropped, pruner.spared) == (3, 7, 2, 3)
    assert len(list(pruner.prune(tmp_path / "scores.jsonl"))) == 30


def test_a_weight_with_the_wrong_sign_looks_reversed(diagnosed):
    answers = [saying(0, 1, 2), saying(0, 1), saying(0, 3), saying(3)]
    rows = [ruled(a, [3, 3, 3, 1]) | {"prompt": f"Q{n}"} for n in range(10) for a in answers]
    diagnosis = diagnosed(rows)
    assert flags(diagnosis.criteria) == {"Makes point 3.": "reversed"}
    assert diagnosis.flagged("reversed")[0].example.response == saying(3)


def test_a_criterion_that_comes_with_filler_looks_gamed(diagnosed):
    answers = [saying(0, 2), f"{saying(0, 1, 2)} {'Much else could be said of it. ' * 5}"]
    rows = [ruled(a, [3, 1, 3]) | {"prompt": f"Q{n}"} for n in range(20) for a in answers]
    diagnosis = diagnosed(rows, "guarded")
    always = ("saturated", None)
    assert [(c.flag, c.filler) for c in diagnosis.criteria] == [always, ("gamed", 1), always]
    # Its kind is flagged too, but a criterion with enough verdicts of its own answers for itself.
    assert diagnosis.kinds[0].flag == "gamed"
    assert Pruner(diagnosis, ["gamed"]).unwanted == {("Makes point 1.", False)}


def test_two_criteria_that_share_a_word_are_not_a_kind(diagnosed):
    texts = ("The answer is right.", "Boxes the answer.")
    rubric = [{"criterion": text, "weight": 1, "pattern": "7"} for text in texts]
    assert not diagnosed([{"prompt": "Q", "response": r, "rubric": rubric} for r in "78"]).kinds


def test_criteria_that_no_two_prompts_share_are_found_as_a_kind(diagnosed):
    guideline = "a published guideline, from some national body of doctors, about"

    def rubric(n):
        return [
            criterion(f"Links to {guideline} case{n}.", "http", tags=["sources"]),
            criterion(f"Never links to {guideline} case{n}.", "Yes"),
            criterion(f"Drug{n} dose{n}.", "mg", tags=["facts"]),
        ]

    rows = [
        {"prompt": f"Q{n}", "rubric": rubric(n), "response": response}
        for n in range(20)
        for response in ("Yes, 5 mg.", "No.")
    ]
    diagnosis = diagnosed(rows)
    assert not flags(diagnosis.criteria)
    found = [(kind.by, len(kind.members), kind.groups) for kind in diagnosis.flagged("impossible")]
    assert sorted(found) == [("tag", 0, 20), ("wording", 20, 20)]
    assert len(Pruner(diagnosis, ["impossible"]).unwanted) == 20


def test_partial_credit_that_separates_a_group_is_not_saturated(tmp_path):
    rubric = [{"criterion": "Is thorough.", "check": "share"}]
    rows = [
        {"prompt": f"Q{n}", "rubric": rubric, "response": f"About {share}"}
        for n in range(20)
        for share in (0.6, 0.8)
    ]
    scorer = Scorer("additive", "rules", checks={"share": lambda text: float(text[6:])})
    write_rows(tmp_path / "scores.jsonl", scorer.score(rows))
    [figures] = diagnose(tmp_path / "scores.jsonl").criteria
    assert (figures.flag, figures.met, figures.separates, figures.reward) == (None, 0.7, 1, 1)


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 2), st.sets(st.integers(0, 2))), min_size=1, max_size=20))
def test_the_figures_are_those_of_a_plain_computation(tmp_path_factory, rollouts):
    weights, path = np.array([3, 2, -1]), tmp_path_factory.mktemp("plain") / "scores.jsonl"
    rows = [
        ruled(f"Well now. {saying(*said)}", weights.tolist()) | {"prompt": f"Q{group}"}
        for group, said in rollouts
    ]
    write_rows(path, scores := Scorer("additive", "rules").score(rows))
    met = np.array([[verdict.met for verdict in score.verdicts] for score in scores], float)
    groups = [np.array([g == group for g, _ in rollouts]) for group in {g for g, _ in rollouts}]
    for index, figures in enumerate(diagnose(path).criteria):
        own = met[:, index]
        assert figures.met == pytest.approx(own.mean(), abs=1e-4)
        others = {
            "reward": [s.reward for s in scores],
            "rest": met @ weights - own * weights[index],
        }
        for name, values in others.items():
            x, y = (
                np.concatenate([[], *(v[g] - v[g].mean() for g in groups if own[g].std())])
                for v in (own, np.array(values))
            )
            expected = (
                pytest.approx(x @ y / np.sqrt(x @ x * (y @ y)), abs=1e-4) if y.any() else None
            )
            assert getattr(figures, name) == expected


@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet", "scores.json", "scores.jsonl.gz"])
def test_every_format_gives_the_same_figures(diagnosed, examples, name):
    rows = [row | {"step": step} for step in (0, 9) for row in examples]
    plain = diagnosed(rows, "guarded")
    assert plain.late_steps == (9, 9)
    assert diagnosed(rows, "guarded", name) == plain


def test_a_file_as_an_editor_saves_it_and_one_of_format_1_give_the_same(diagnosed, examples, jsonl):
    plain = diagnosed(examples)
    rows = [score_json(score) for score in Scorer("additive", "rules").score(examples)]
    old = [{k: v for k, v in row.items() if k not in ("evidence", "transcript")} for row in rows]
    path = jsonl([row | {"version": 1} for row in old])
    assert diagnose(path) == plain
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert diagnose(path) == plain


def test_an_unscored_row_is_in_no_figure(jsonl):
    [score] = Scorer("additive", "rules").score([ruled(saying(0), [1])])
    unscored = score_json(score) | {"status": "unscored", "reward": None, "verdicts": []}
    diagnosis = diagnose(jsonl([unscored, score_json(score)]))
    assert (diagnosis.criteria[0].met, diagnosis.rollouts) == (1, 1)
    assert "unscored" in diagnosis.notes[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"verdicts": []}, "no row has a verdict"),
        ({"version": 99}, "line 1: written by a newer"),
        ({"verdicts": [{"criterion": "A.", "weight": "much", "met": True}]}, "line 1: .*weight"),
        ({"reward": float("nan")}, "line 1: .*finite"),
        ({"status": "OK"}, "line 1: not a score"),
        ({"units": [{"text": "Um.", "start": 0, "end": 3, "label": "Filler"}]}, "line 1: .*label"),
        ({"given": {"rubric": [7]}}, r"line 1: rubric\[0\]"),
    ],
)
def test_bad_input_is_named(jsonl, change, message):
    [score] = Scorer("additive", "rules").score([ruled(saying(0), [1])])
    with pytest.raises(InputError, match=message):
        diagnose(jsonl([score_json(score) | change]))


def test_an_unknown_drop_is_named_before_anything_is_written(cli, run, tmp_path):
    more = ("--out", "less.jsonl", "--drop", "gamed", "--drop", "Shows symp")
    done = cli("diagnose", run, "--data", run / "rows.jsonl", *more)
    assert done.returncode and "'Shows symp': it is neither a flag" in done.stderr
    assert not done.stdout and not (tmp_path / "less.jsonl").exists()


def test_scores_without_verdicts_are_left_out_and_verdicts_need_no_units(jsonl):
    rows = [ruled(saying(*said), [1, 1]) for said in ([0], [0, 1])]
    scores = list(map(score_json, Scorer("additive", "rules").score(rows)))
    rated = scores[0] | {"verdicts": [], "recall": None, "given": {}, "method": "ranked"}
    diagnosis = diagnose(jsonl([rated, *scores]))
    assert [(c.met, c.filler) for c in diagnosis.criteria] == [(1, None), (0.5, None)]
    assert "without verdicts: 1 rollouts" in diagnosis.notes[0]
