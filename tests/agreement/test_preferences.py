import json

import pytest

RUBRIC = [{"criterion": "Advises seeing a doctor.", "pattern": "doctor"}]
RESPONSES = {
    "tight": "See a doctor.",
    "padded": "Fever has a long history. See a doctor.",
    "empty": "Fever has a long history.",
}
RATINGS = {"tight": {"rating": 9}, "padded": {"rating": 5}, "empty": {"rating": 1}}
PREFERENCES = {
    "tight": {"preferred_over": ["padded", "empty"]},
    "padded": {"preferred_over": ["empty"]},
    "empty": {},
}


@pytest.fixture
def agree(cli, tmp_path):
    def run(labels, *flags):
        rows = [
            {"id": name, "prompt": "Fever?", "response": text, "rubric": RUBRIC, **labels[name]}
            for name, text in RESPONSES.items()
        ]
        (tmp_path / "rated.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        rewards = ("--reward", "guarded", "--reward", "additive")
        done = cli("agree", "rated.jsonl", "--judge", "rules", *rewards, "--json", *flags)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.mark.parametrize("labels", [RATINGS, PREFERENCES])
def test_a_tie_is_half_a_pair_and_does_not_put_the_best_first(agree, labels):
    guarded, additive = agree(labels)["rewards"]
    assert (guarded["best_first"]["auc"], guarded["pairs"]["auc"]) == (1, 1)
    assert (additive["best_first"]["auc"], additive["pairs"]["auc"]) == (0, pytest.approx(2.5 / 3))


def test_ratings_closer_than_the_margin_make_no_pair(agree):
    guarded, _ = agree(RATINGS, "--margin", "5")["rewards"]
    assert guarded["pairs"]["pairs"] == 1


def test_reasoning_that_cannot_be_cut_is_an_error_with_its_row(cli, jsonl):
    row = {"prompt": "Fever?", "response": "Hm.</think>See a doctor.", "rubric": RUBRIC}
    done = cli("agree", jsonl([row | {"rating": 1}]), "--judge", "rules")
    assert (done.returncode, "line 1" in done.stderr) == (2, True)
