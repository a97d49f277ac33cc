import pytest

from fake_server import text_of
from rows import row
from rubricate import Scorer


@pytest.fixture
def judges(serve):
    """Two that are right, and one that sees a dose everywhere."""
    return [serve(), serve(), serve(lambda body: '{"1": true, "2": true}')]


@pytest.mark.parametrize(("vote", "reward"), [(True, 1), (False, 0.8)])
def test_a_panel_votes_or_averages_and_reports_its_noise(judges, vote, reward):
    [score] = Scorer("additive", [f"{j.url}#m" for j in judges], vote=vote).score([row()])
    assert score.reward == pytest.approx(reward)
    assert score.parts["noise"] == pytest.approx(0.08**0.5)  # The spread of 1, 1 and 0.4.
    assert [len(judge.bodies) for judge in judges] == [1, 1, 1]


def test_judges_that_agree_have_no_noise(judges):
    text = "See a doctor. The sky is wide. So is the sea."
    [alone] = Scorer("guarded", judges[0].url, "m").score([row(text)])
    [together] = Scorer("guarded", [j.url for j in judges[:2]], "m").score([row(text)])
    assert (together.reward, together.units, together.parts["noise"]) == (
        alone.reward,
        alone.units,
        0,
    )


def test_one_failing_member_leaves_the_row_unscored(judges):
    judges[2].script = lambda body: "?"
    assert Scorer("additive", [j.url for j in judges], "m").score([row()])[0].status == "unscored"


def test_a_member_that_cannot_write_takes_the_units_that_another_cut(serve):
    server = serve(lambda body: '{"units": ["A doctor."]}' if "Cut the" in text_of(body) else None)
    rubric = [{"criterion": "Names a doctor.", "weight": 1, "pattern": "doctor"}]
    [score] = Scorer("fork:units=model", [server.url, "rules"], "m").score([row(rubric=rubric)])
    assert (score.status, score.recall) == ("ok", 1)
