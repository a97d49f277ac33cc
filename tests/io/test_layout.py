import json

import pyarrow
import pyarrow.parquet
import pytest
from openpyxl import Workbook

from rubricate import InputError, Scorer, read_groups
from rubricate.io import read_rows, score_json

ASKED = {"prompt": "Tea?", "response": "Boil water."}
EXPECTED = [("Says to boil, then pour.", 2.5), ("Adds salt.", -1)]
FILES = {
    "r.yaml": "name: Tea\nrubric:\n- criterion: Says to boil, then pour.\n  weight: 2.5\n"
    "- {text: Adds salt., points: -1}",
    "r.json": json.dumps([{"criterion": text, "weight": weight} for text, weight in EXPECTED]),
    "r.md": "# Tea\n\nA note.\n\n1. Says to boil,\n   then pour. (weight: 2.5)\n\n"
    "## Penalties\n- [ ] **[−1]** Adds salt.\n",
    "r.csv": "\ufeffTea rubric;;\r\n;;\r\nNo.; Criterion ;Points\r\n"
    "1;Says to boil, then pour.;2,5\r\n;;\r\n2;Adds salt.;(1)\r\n;Total;1,5\r\n",
}


@pytest.fixture
def read(jsonl, tmp_path):
    def run(rows, name=None, text="", **fields):
        if text:
            (tmp_path / name).write_text(text)
        return list(read_groups(jsonl(rows), rubric=name and tmp_path / name, fields=fields))

    return run


def criteria(group):
    return [(c.criterion, c.weight) for c in group.rubric]


@pytest.mark.parametrize("name", FILES)
def test_a_rubric_file_is_added_to_every_row(read, name):
    bare, own = read([ASKED, ASKED | {"rubric": ["Is kind."]}], name, FILES[name])
    assert criteria(bare) == EXPECTED and criteria(own) == [("Is kind.", 1), *EXPECTED]


def test_an_excel_sheet_with_merged_ids_levels_and_a_check(read, tmp_path):
    book = Workbook()
    book.create_sheet("Notes").append(["Read me."])
    for cells in (
        ["Review"],
        ["ID", "What to look for", "Weight", "Levels", "Check", "Args"],
        [None, "Is kind.", 1, "Rude | Plain | Warm"],
        [7, "Boils.", 2],
        [None, "Counts.", 3, None, "math_verify", '{"answer": "4"}'],
    ):
        book.active.append(cells)
    book.active.merge_cells("A4:A5")
    book.save(tmp_path / "r.xlsx")
    other, seventh = read([ASKED, ASKED | {"id": 7}], "r.xlsx", criterion="What to look for")
    assert [c.levels for c in other.rubric] == [("Rude", "Plain", "Warm")]
    assert seventh.rubric.weights == (1, 2, 3) and seventh.rubric[2].args == {"answer": "4"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("r.csv", "id,criterion\n1,A\n9,B", "has the id '9'"),
        ("r.csv", "id,criterion\nC1,A\nC2,B", "no criteria for the id '1'"),
        ("r.csv", "id,criterion\n1,A\n,B", "row 3 has no id"),
        ("r.csv", "criterion,weight\nA,1\nB,", "row 3: its `weight` is null"),
        ("r.csv", "criterion,weight\nA, or B,1", "row 2 has more cells"),
        ("r.csv", "criterion\nA, or B", "row 2 has more cells"),
        ("r.csv", 'criterion,weight\nA,"1,000"', "thousands"),
        ("r.csv", "criterion,severity\nA,3", "row 2: has 'severity'"),
        ("r.csv", "what,weight\nA,3", "--field criterion="),
        ("r.md", "- A (2 points)\n- B", "line 2 has no weight"),
        ("r.md", "- A\n  - B", "line 2 is a list in a list"),
        ("r.md", "- A\n\nAvoid:\n- B", "would be rewarded"),
        ("r.md", "- A\n-B", "line 2 would be lost"),
        ("r.md", "A (weight: 2)\n\n- B (weight: 1)", "line 1 would be lost"),
        ("r.csv", "#,criterion,Gewicht\n1,A,3", "has 'gewicht'"),
        ("r.md", "Be good.", "no criteria"),
        ("r.yaml", "- criterion: A\n  criterion: B", "given twice"),
        ("r.yaml", "- criterion: A\n  wieght: -5", "criterion 1: has 'wieght'"),
        ("r.yaml", "- !!python/name:os.system", "not valid YAML"),
        ("r.xlsx", "Text.", "not a readable Excel file"),
    ],
)
def test_a_doubtful_rubric_file_names_the_cause(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read([ASKED], name, text)


def test_a_description_beside_a_title_reaches_the_judge(read):
    [group] = read([ASKED], "r.csv", "#,Criteria,Description\n1,Accuracy,Makes no false claim.")
    assert criteria(group) == [("Accuracy: Makes no false claim.", 1)]


def test_generate_adds_the_shared_criteria_to_those_it_keeps(cli, jsonl, serve, tmp_path):
    (tmp_path / "r.md").write_text("- Is kind.")
    data = jsonl([{"input": "Tea?", "rubric": ["Boils."]}])
    flags = ["--rubric", "r.md", "--field", "prompt=input", "--judge", serve().url, "--model", "m"]
    assert cli("generate", data, *flags, "--out", "o.jsonl").returncode == 0
    [group] = read_groups(tmp_path / "o.jsonl")
    assert criteria(group) == [("Boils.", 1), ("Is kind.", 1)]


def test_a_number_in_brackets_is_a_weight_only_if_every_item_has_one(read):
    [group] = read([ASKED | {"rubric": "1) Calls (911)\n2) Stays calm"}])
    assert criteria(group) == [("Calls (911)", 1), ("Stays calm", 1)]
    [group] = read([ASKED | {"rubric": "- Calls (3)\n- Waits (importance: 50/100)"}])
    assert criteria(group) == [("Calls", 3), ("Waits", 50)]


def test_dimensions_on_either_side_keep_their_criteria(read):
    text = "rubric: [B, C]\ndimensions: [{name: Tests, criteria: [1], check: t, critical: true}]"
    own = ASKED | {"rubric": ["A"], "dimensions": [{"name": "Own", "criteria": [0]}]}
    [group] = read([own], "r.yaml", text)
    found = [(d.criteria, d.check) for d in group.rubric.dimensions]
    assert found == [((0,), None), ((2,), "t"), ((1,), None)]


ODD = {
    "key": "k",
    "prompt": "Not this.",
    "task": {"turns": ["Tea?"], "gold": "Boil."},
    "marks": json.dumps(
        [{"line": "Boils.", "worth": {"n": 3}}, {"line": "Pours.", "worth": {"n": 1}}]
    ),
    "tries": [{"said": "Boil.", "labels": ["MET", "UNMET"]}, {"said": "Pour.", "labels": [0, 1]}],
}
PATHS = {
    "id": "key",
    "prompt": "task.turns.0",
    "reference": "task.gold",
    "rubric": "marks",
    "criterion": "line",
    "weight": "worth.n",
    "response": "tries.said",
    "met": "tries.labels",
}


def test_fields_are_found_by_their_paths(read):
    first, _ = groups = read([ODD], **PATHS)
    assert (first.id, first.prompt[0].content, first.reference) == ("k", "Tea?", "Boil.")
    assert first.columns["input_prompt"] == "Not this."
    assert [score.reward for score in Scorer("additive", "recorded").score(groups)] == [0.75, 0.25]


@pytest.mark.parametrize("name", [*PATHS, "wieght"])
def test_a_misspelt_path_or_name_is_an_error(read, name):
    with pytest.raises(InputError, match="--field"):
        read([ODD], **PATHS | {name: "task.glod"})


def test_the_response_and_the_id_may_be_in_a_second_file(jsonl):
    answers = jsonl([{"key": "k", "generation": "Pour."}], "answers.jsonl")
    fields = {"id": "key", "response": "generation"}
    [group] = read_groups(
        jsonl([{"key": "k", "prompt": "Tea?", "rubric": ["A"]}]), answers, fields=fields
    )
    assert group.rollouts[0].response == "Pour."


def test_numbered_levels_and_named_weights(read):
    scale = {"criteria": "Is it clear?"} | {f"score{n}_description": f"L{n}" for n in (2, 1, 3)}
    named = [{"requirement": "A", "criterion_weight": "Critical", "pass_criteria": "YES"}]
    graded, weighted = read([ASKED | {"rubric": scale}, ASKED | {"rubric": named}])
    assert graded.rubric[0].levels == ("L1", "L2", "L3") and criteria(weighted) == [("A", 4)]


@pytest.mark.parametrize("command", ["compile", "export"])
def test_what_is_written_is_complete_without_the_flags(cli, tmp_path, command):
    row = {"key": "k", "input": "Tea?", "rubric": [{"line": "Boils."}], "extra_info": {"n": 1}}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "in.parquet")
    (tmp_path / "r.yaml").write_text(
        "- {criterion: Clear., levels: [a, b]}\n"
        "- {criterion: Right., weight: 3, check: math_verify, args: {answer: '4'}}"
    )
    paths = {"id": "key", "prompt": "input", "criterion": "line"}
    flags = ["--rubric", "r.yaml", *(f"--field={name}={path}" for name, path in paths.items())]
    run = cli(command, "in.parquet", *flags, "--out", "out.parquet")
    assert run.returncode == 0, run.stderr
    [meant] = read_groups(tmp_path / "in.parquet", rubric=tmp_path / "r.yaml", fields=paths)
    for rubric in (None, tmp_path / "r.yaml"):
        [found] = read_groups(tmp_path / "out.parquet", rubric=rubric)
        assert (found.id, found.prompt) == ("k", meant.prompt)
        assert found.rubric.criteria == meant.rubric.criteria and len(found.rubric) == 3
    [(_, written)] = read_rows(tmp_path / "out.parquet")
    assert len(json.loads(written["extra_info"]["rubric"])) == 3


def test_a_score_takes_more_criteria(read):
    rows = [ASKED | {"rubric": [{"criterion": "Boils.", "met": True}]}]
    saved = [score_json(score) for score in Scorer("additive", "recorded").score(rows)]
    groups = read(saved, "r.yaml", "- {criterion: Pours., pattern: Pour, weight: 3}")
    assert Scorer("additive", "recorded").score(groups)[0].reward == 0.25


@pytest.mark.parametrize("command", ["score", "eval", "audit", "agree"])
def test_commands_take_the_flags(cli, jsonl, tmp_path, command):
    (tmp_path / "r.yaml").write_text("- {criterion: Boils., check: boils}")
    (tmp_path / "c.py").write_text("def boils(response):\n    return 'Boil' in response")
    rows = [{"input": "Tea?", "response": r, "rating": n} for n, r in enumerate(["Wait.", "Boil."])]
    flags = ["--rubric", "r.yaml", "--field", "prompt=input", "--checks", "c.py"]
    run = cli(command, jsonl(rows), *flags, "--judge", "rules")
    assert run.returncode in (0, int(command == "audit")) and "Traceback" not in run.stderr, (
        run.stderr
    )
