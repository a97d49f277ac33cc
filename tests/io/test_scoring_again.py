"""An output file is an input that stands for the rows that it came from."""

import json
from pathlib import Path

import pytest

from rows import row, ruled
from rubricate import InputError, Scorer
from rubricate.compile import Compiler
from rubricate.io import parse_row, read_scores, score_json, write_rows
from rubricate.rewards import REWARDS

NAMES = [kind.name for kind in REWARDS]


def rewards(scores):
    return [score.reward for score in scores]


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("first", [*NAMES, "guarded:universal"])
def test_any_output_scores_as_its_rows_do(first, ending, examples, serve, tmp_path):
    rows, scores = [*examples, examples[0] | {"response": " "}], tmp_path / f"scores.{ending}"
    scorer = Scorer(first, serve().url, "m")
    write_rows(scores, scorer.score(rows))
    for second in ("guarded", "protocol", "additive:universal"):
        again = scorer.using(second)
        assert rewards(again.score(scores)) == rewards(again.score(rows))


def test_the_judge_is_asked_the_same_of_an_unscored_row(serve):
    staged = ruled("See a doctor.", [3, -1], [{"criteria": [0, 1], "description": "Refer them."}])
    for criterion in staged["rubric"]:
        del criterion["pattern"]
    [failed] = Scorer("protocol", serve(lambda body: "?").url, "m").score([staged])
    assert failed.status == "unscored"
    server = serve()
    for given in (staged, score_json(failed)):
        Scorer("protocol", server.url, "m").score([given])
    assert server.bodies[0] == server.bodies[1]
    [replayed] = Scorer("protocol", "recorded").score([score_json(failed)])
    assert (replayed.reward, replayed.blame, replayed.error) == (None, failed.blame, failed.error)


def test_recorded_keeps_a_blank_at_zero_and_a_fired_clause(serve):
    rubric = [{"criterion": "Advises a doctor."}, {"criterion": "Advises rest."}]
    stages = [
        {"name": "Refer", "criteria": [0], "fails_if": "Suggests aspirin."},
        {"name": "Care", "criteria": [1]},
    ]
    rows = [
        {"prompt": "Help.", "response": text, "rubric": rubric, "dimensions": stages}
        for text in ("A doctor, and rest.", "", "A doctor, rest and aspirin.")
    ]
    scores = [score_json(score) for score in Scorer("guarded", serve().url, "m").score(rows)]
    assert rewards(Scorer("additive", "recorded").score(scores)) == [1, 0, 1]
    assert rewards(Scorer("protocol", "recorded").score(scores)) == [1, 0, 0.5]


def test_recorded_keeps_probabilities(serve):
    [score] = Scorer("additive", serve().url, "m", per_criterion=True).score([row()])
    [again] = Scorer("additive", "recorded").score([score_json(score)])
    assert again.reward == pytest.approx((0.9 * 5 - 0.2 * 3) / 5)


@pytest.mark.parametrize("stages", [None, [[0, 1, 2]]])
def test_a_score_can_be_compiled(stages):
    given = ruled("Mind point0x.", [3, 2, 1], stages)
    [score] = Scorer("additive", "rules").score([given])
    direct, again = Compiler(overwrite=True).compile([given, score_json(score)])
    assert len(parse_row(direct).rubric.dimensions) == 2
    assert parse_row(again).rubric.dimensions == parse_row(direct).rubric.dimensions


def test_a_score_that_was_given_no_rubric_is_read_from_its_verdicts():
    [score] = Scorer("additive", "rules").score([ruled("Mind point0x.", [3, 1])])
    [again] = Scorer("additive", "recorded").score([score_json(score) | {"given": {}}])
    assert again.reward == 0.75


def test_compile_names_a_row_that_is_no_object():
    with pytest.raises(InputError, match="row 1: a row must be an object"):
        Compiler().compile(["Advises rest."])


def test_scores_of_format_1_open_whole_and_score_again():
    path = Path(__file__).parent / "released" / "scores.jsonl"
    written = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    for score, saved in zip(read_scores(path), written, strict=True):
        opened = score_json(score)
        assert all(unit.pop("cost") is None for unit in opened["units"])
        for verdict in opened["verdicts"]:
            assert verdict.pop("level") is None
        assert (saved | {"version": 2}).items() <= opened.items()
    again = Scorer("additive", "recorded").score(path)
    assert [score.raw for score in again] == [saved["raw"] for saved in written]
