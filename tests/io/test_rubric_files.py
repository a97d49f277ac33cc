import json

import pytest
from openpyxl import Workbook

from rubricate import InputError, Scorer, read_groups

ASKED = {"prompt": "Tea?", "response": "Boil water."}
TWO = "Criterion,Points\nDoctor,5\nWater,3\n"
BOTH = [("Doctor", 5), ("Water", 3)]


@pytest.fixture
def read(jsonl, tmp_path):
    def run(content, suffix=".csv", merged=()):
        path = tmp_path / f"rubric{suffix if isinstance(content, str) else '.xlsx'}"
        if isinstance(content, str):
            path.write_text(content)
        else:
            book = Workbook()
            for cells in content:
                book.active.append(cells)
            for cells in merged:
                book.active.merge_cells(cells)
            book.save(path)
        [group] = read_groups(jsonl([ASKED]), rubric=path)
        return group.rubric

    return run


def weighted(rubric):
    return [(c.criterion, c.weight) for c in rubric]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TWO + "Total possible,8", BOTH),
        (TWO + "TOTAL (out of 8),8", BOTH),
        (TWO + ",8", BOTH),
        (TWO + "Bleach,-2\nMaximum score,8", [*BOTH, ("Bleach", -2)]),
        (TWO + "Subtotal,8\nRest,1\nSubtotal,1\nGrand total,9", [*BOTH, ("Rest", 1)]),
        (TWO + "Tells them to rest,8", [*BOTH, ("Tells them to rest", 8)]),
        (TWO + "States the total cost,4", [*BOTH, ("States the total cost", 4)]),
        ("Section,Criterion,Points\nSum,Doctor,5\nTotal,Water,3", BOTH),
        ("Section,Criterion,Points\nCare,,8\n,Doctor,5\n,Water,3\nGesamt,,8", BOTH),
        (TWO + "Total cost is stated,3", [*BOTH, ("Total cost is stated", 3)]),
        (TWO + "Maximum dose is stated,8", [*BOTH, ("Maximum dose is stated", 8)]),
        ("Part,Criterion,Weight\nPenalties,Bleach,-5E+00", [("Bleach", -5)]),
        (TWO + "Style,8", [*BOTH, ("Style", 8)]),
        ("Criterion,Weight,Way\nDoctor,5,1\nBleach,-5,-1", [("Doctor", 5), ("Bleach", -5)]),
        ("Criterion,Points,Notes\nDoctor,5,-\nWater,3,-", BOTH),
        ("Category,Criterion,Points\nAvoid jargon,Doctor,5\nNegative numbers,Water,3", BOTH),
        ("Kind,Criterion,Weight\nPenalties,Bleach,-5", [("Bleach", -5)]),
    ],
)
def test_totals_sections_and_signs(read, text, expected):
    assert weighted(read(text)) == expected


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        (".csv", TWO + "Total,9", "cell A4.*total"),
        (
            ".csv",
            "Criterion,Points\nSays see a doctor,5\nSays drink water,3\nGesamt,8",
            "cell A4.*total",
        ),
        (".csv", TWO + "Total cost is stated,8", "cell A4.*total"),
        (".csv", "Criterion,Points\nCare,8\nSays see a doctor,5\nSays drink water,3", "cell A2"),
        (
            ".csv",
            "Category,Criterion,Weight\nCare,Doctor,5\nPenalties,Bleach,5",
            "row 3.*Penalties",
        ),
        (".csv", "Part,Criterion,Weight\nThings to avoid,,\n,Bleach,5", "row 3.*rewarded"),
        (".csv", "Criterion\nDoctor\nPenalties:\nBleach", "row 4.*rewarded"),
        (".csv", "Penalties\nCriterion,Weight\nBleach,5", "row 3.*rewarded"),
        (".csv", "Criterion,Weight,+/-\nDoctor,5,+\nBleach,5,-", "cell C3.*sign"),
        (".csv", TWO + "Rest,N/A\nTotal,9", "row 4: weight"),
        (".csv", "Part,Criterion,Weight\nPenalties,Bleach,", "row 2.*rewarded"),
        (".csv", TWO + ",4", "cell A4.*total"),
        (".csv", "Criterion,Weight,Poor,Fair,Excellent\nClarity,4,A,B,C", "cell C2.*level"),
        (".csv", "Criterion,Schwach,Mittel,Stark\nClarity,A,B,C", "cell B2.*level"),
        (".csv", "Criterion,Levels\nClarity,3 - Crisp|2 - Plain|1 - Dim", "row 2.*best to worst"),
        (".csv", "Criterion,Levels\nClarity,Excellent|Fair|Poor", "row 2.*best to worst"),
        (".csv", "Criterion,1 - Excellent,2 - Poor\nClarity,Crisp,Dim", "row 2.*best to worst"),
        (".yaml", "- {criterion: Clarity, levels: [3, 2, 1]}", "criterion 1.*best to worst"),
        (".yaml", "- {criterion: Bleach, weight: 5, kind: Deductions}", "criterion 1.*sign"),
        (".md", "## Should\n- Doctor\n\n## Should not\n- Recommend bleach", "line 5.*rewarded"),
        (".md", "- Doctor\n\nNever\n-----\n- Recommend bleach", "line 5.*rewarded"),
        (".md", "- Doctor (5 points)\n- Water (3 points)\n- Total (8 points)", "line 3.*total"),
    ],
)
def test_a_doubt_stops_the_run_and_names_its_place(read, suffix, text, message):
    with pytest.raises(InputError, match=message):
        read(text, suffix)


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
@pytest.mark.parametrize(
    "bullet",
    ["\x1b[32m-", "\x1b[1;32m-\x1b[0m", " \x1b[K2.", "[32m-", "\u200b-", "\ufeff*", "> -"],
)
def test_an_item_behind_stray_characters_is_not_lost(read, gap, bullet):
    with pytest.raises(InputError, match=f"line {1 + len(gap)} has stray characters"):
        read(f"- Doctor{gap}{bullet} Water", ".md")


@pytest.mark.parametrize("note", ["## 1. Care", "**1. Care**", "<!-- A note. -->", "> A note."])
def test_a_note_with_marks_of_its_own_is_no_item(read, note):
    assert weighted(read(f"{note}\n\n- Doctor", ".md")) == [("Doctor", 1)]


@pytest.mark.parametrize(
    "names", ["Excellent (3),Fair (2),Poor (1)", "3,2,1", "3 - Best,2 - Fair,1 - Weak"]
)
def test_numbered_columns_are_levels(read, names):
    [criterion] = read(f"Criterion,Weight,{names}\nClarity,4,Crisp,Plain,Dim")
    assert criterion.levels == ("Dim", "Plain", "Crisp")


def test_levels_that_count_faults_may_count_down(read):
    assert read("Criterion,Levels\nSpelling,2 errors|1 error|0 errors")[0].levels[0] == "2 errors"


def test_a_rows_own_levels_are_not_judged_upside_down(serve):
    row = ASKED | {"rubric": [{"criterion": "Clarity", "levels": ["3: Crisp", "1: Dim"]}]}
    with pytest.raises(InputError, match=r"rubric\[0\].*best to worst"):
        Scorer("additive", serve().url, "m").score([row])


def test_merged_cells(read):
    head, doctor, water = ["Criterion", "Weight"], *map(list, BOTH)
    assert weighted(read([head, doctor, [], [], water], merged=["A2:A4", "B2:B4"])) == BOTH
    assert weighted(read([head, ["Care"], doctor, water], merged=["A2:B2"])) == BOTH
    with pytest.raises(InputError, match=r"cell B3.*merged"):
        read([head, doctor, ["Water"]], merged=["B2:B3"])
    with pytest.raises(InputError, match=r"cell A3.*merged"):
        read([head, doctor, [None, 3]], merged=["A2:A3"])


def test_a_formula_needs_its_saved_value_unless_it_is_a_total(read):
    assert weighted(read([["Criterion", "Weight"], *BOTH, ["Total", "=SUM(B2:B3)"]])) == BOTH
    with pytest.raises(InputError, match=r"cell B2.*formula"):
        read([["Criterion", "Weight"], ["Doctor", "=2+3"], ["Bleach", "=-5"]])


@pytest.mark.parametrize("written", ["010", "1:30", "1:30.5", "0x1F"])
def test_yaml_reads_no_number_in_another_base(read, written):
    text = f"- criterion: Right.\n  weight: 010\n  check: same\n  args:\n    answer: {written}"
    [criterion] = read(text, ".yaml")
    assert (criterion.weight, criterion.args) == (10, {"answer": written})


def test_score_bands_are_levels(jsonl):
    bands = {
        "criteria_description": "Is warm.",
        "9-10": "Moving.",
        "1-2": "Cold.",
        "5-6": "Polite.",
    }
    [group] = read_groups(jsonl([ASKED | {"checklist": [bands]}]), fields={"rubric": "checklist"})
    assert group.rubric[0].levels == ("Cold.", "Polite.", "Moving.")


@pytest.mark.parametrize(("kind", "meaning"), [("not-llm-rubric", "sign"), ("contains", "check")])
def test_an_assertions_type_is_not_ignored(jsonl, kind, meaning):
    asserted = [{"type": "llm-rubric", "value": "Boils."}, {"type": kind, "value": "Salt"}]
    fields = {"rubric": "assert", "criterion": "value"}
    with pytest.raises(InputError, match=rf"rubric\[1\] has 'type'.*{meaning}"):
        list(read_groups(jsonl([ASKED | {"assert": asserted}]), fields=fields))


EXAMPLES = [{"response": "Heat it.", "met": False}]
GUIDED = [
    {"criterion": "Boils.", "guidance": "Simmering is not enough.", "examples": EXAMPLES},
    {"criterion": "The tests pass.", "column": "passed"},
]
SHEET = [
    ["Criterion", "Guidance", "Examples", "Column"],
    ["Boils.", "Simmering is not enough.", json.dumps(EXAMPLES), ""],
    ["The tests pass.", "", "", "passed"],
]


@pytest.mark.parametrize(
    ("content", "suffix"),
    [
        (json.dumps(GUIDED), ".json"),
        (json.dumps(GUIDED), ".yaml"),
        (SHEET, ".xlsx"),
        ("\n".join(map("\t".join, SHEET)), ".tsv"),
    ],
)
def test_guidance_examples_and_columns_arrive_from_each_format(read, content, suffix):
    assert read(content, suffix).fields["rubric"] == GUIDED


def test_examples_in_prose_are_guidance(read):
    [criterion] = read("Criterion,Guidance,Examples\nBoils.,Be strict.,[1] A rolling boil")
    assert criterion.guidance == "Be strict.\nExamples: [1] A rolling boil"


def test_a_column_that_no_row_has_is_named(jsonl, tmp_path):
    (tmp_path / "r.csv").write_text("Column,Criterion\nLeft,Boils.")
    with pytest.raises(InputError, match=r"column.*'Left'"):
        Scorer("additive", "rules").score(read_groups(jsonl([ASKED]), rubric=tmp_path / "r.csv"))
