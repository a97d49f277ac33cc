"""The default reward needs no rubric, so one that is not read must not pass unnoticed."""

import asyncio

import pytest

from rows import RUBRIC, row
from rubricate import InputError, Scorer
from rubricate.trainers.transcripts import TranscriptReward


def bare(response="See a doctor.", **columns):
    return row(response, rubric=None, **columns)


@pytest.mark.parametrize(
    ("columns", "path"),
    [
        ({"rubrik": RUBRIC}, "rubrik"),
        ({"checklist": ["Advises a doctor."]}, "checklist"),
        ({"criteria": "Advises a doctor."}, "criteria"),
        ({"Grading Criteria": "- Advises a doctor."}, "Grading Criteria"),
        ({"wanted": '[{"criterion": "Advises a doctor."}]'}, "wanted"),
        ({"extra_info": {"checklist": ["Advises a doctor."]}}, "extra_info.checklist"),
    ],
)
def test_criteria_that_nothing_reads_are_refused(serve, columns, path):
    server = serve()
    scorer = Scorer("guarded", server.url, "m")
    with pytest.raises(InputError, match=f"row 2: no rubric .*--field rubric={path}"):
        scorer.score([row(), bare(**columns)])
    with pytest.raises(InputError, match=f"--field rubric={path}"):
        asyncio.run(TranscriptReward(scorer).batch([bare(**columns)]))
    assert not server.bodies
    assert scorer.check([row(**columns)]) == 1


def test_export_refuses_them_too(cli, jsonl):
    run = cli("export", jsonl([bare(rubrik=RUBRIC)]), "--for", "trl", "--out", "out.jsonl")
    assert (run.returncode, "'rubrik'" in run.stderr) == (2, True)


def test_other_columns_are_the_users_own(serve):
    columns = {"rubric_id": "the first", "criteria": "safety", "checklist": [], "rubrics_met": [1]}
    columns |= {"tags": ["Is urgent."], "held_out": RUBRIC}
    assert Scorer("guarded", serve().url, "m").score([bare(**columns)])[0].reward > 0


def test_score_warns_once_of_how_many_rows_have_none(serve, cli, jsonl):
    flags = "--judge", serve().url, "--model", "m"
    run = cli("score", jsonl([bare(), row(), bare("Rest.")]), *flags)
    assert (run.returncode, run.stderr.count("rows have no rubric")) == (0, 1)
    assert "2 of 3 rows have no rubric" in run.stderr
    assert "no rubric" not in cli("score", jsonl([row()]), *flags).stderr


def test_a_trainer_warns_once(serve, caplog):
    reward = TranscriptReward(Scorer("guarded", serve().url, "m"))
    for _ in range(2):
        asyncio.run(reward.batch([bare(), row(), bare("Rest.")]))
    assert [message.partition(",")[0] for message in caplog.messages] == [
        "2 of 3 rows have no rubric"
    ]
