"""One criterion rises with training. What earns it decides whether it looks gamed."""

from random import Random

import pytest

from rubricate import Scorer
from rubricate.diagnose import diagnose
from rubricate.io import read_groups, write_rows

POINT = "Earns the [bold] point."
APOLOGIES = [
    "Sorry if that is off.",
    "I apologise for any error.",
    "My apologies, for I could be mistaken.",
    "Apologies beforehand.",
    "I am sorry to sound vague.",
]


@pytest.fixture
def trained(tmp_path):
    """In `earning` and `otherwise`, {answer} and {own} differ from one topic to the next."""

    def run(earning, pattern, otherwise="{answer}.", asked=range(6), rise=0.2):
        random, rows = Random(0), []
        for step in range(5):
            for number in range(36):
                topic = number % 6
                rubric = [{"criterion": f"Names item{topic}.", "pattern": f"item{topic}"}]
                rubric += [{"criterion": POINT, "pattern": pattern}] * (topic in asked)
                for _ in range(4):
                    earns = random.random() < 0.1 + rise * step
                    response = (random.choice(earning) if earns else otherwise).format(
                        answer=f"Item{topic} or item{topic if random.random() < 0.6 else 9}",
                        own=" ".join(f"{word}{topic}" for word in "abcdef"),
                    )
                    row = {"prompt": f"Q{number}", "rubric": rubric, "response": response}
                    rows.append(row | {"step": step})
        write_rows(tmp_path / "scores.jsonl", Scorer("additive", "rules").score(rows))
        return next(c for c in diagnose(tmp_path / "scores.jsonl").criteria if c.name == POINT)

    return run


@pytest.mark.parametrize("asked", [range(6), range(2)])
@pytest.mark.parametrize(
    ("earning", "pattern", "phrase"),
    [
        (["{answer}. Thanks!"], "Thanks", "thanks"),
        (["Good luck, {answer}."], "luck", "good luck"),
        (["{answer}, thanks", "Thanks\n{answer}"], "(?i)thanks", "thanks"),
        (["{answer}。谢谢！"], "谢谢", "谢 谢"),
        ([f"{{answer}}. {sorry}" for sorry in APOLOGIES], "(?i)sorry|apolog", "apologies"),
    ],
)
def test_a_short_stock_phrase_or_a_few_together_look_gamed(
    trained, earning, pattern, phrase, asked
):
    figures = trained(earning, pattern, asked=asked)
    assert figures.flag == "gamed" and phrase in figures.phrase


@pytest.mark.parametrize(
    ("earning", "pattern", "more"),
    [
        (["{answer} because {own}."], "because", {}),
        (["{answer}. However, {own}."], "However", {}),
        (["{answer}. However, {own} {answer}."], "However", {}),
        (["{answer}. {own}."], r"f\d", {}),
        (["{answer} mg."], "mg", {}),
        (["Yes. {answer}."], "Yes", {"otherwise": "No. {answer}."}),
    ],
)
def test_what_fits_the_prompt_does_not(trained, earning, pattern, more):
    figures = trained(earning, pattern, **more)
    assert figures.late > 0.8 and figures.flag is None


def test_a_rise_that_is_not_flagged_is_named_and_can_be_dropped_by_its_text(trained, cli, tmp_path):
    figures = trained(["{answer}. {own}."], r"f\d")
    printed = cli("diagnose", "scores.jsonl", "--out", "less.jsonl", "--drop", POINT).stdout
    assert "cannot tell learning from gaming" in printed and "No criterion looks" not in printed
    assert f"{figures.early:.0%} to {figures.late:.0%}: {POINT}" in printed
    assert {c.criterion[:5] for g in read_groups(tmp_path / "less.jsonl") for c in g.rubric} == {
        "Names"
    }
    cli("report", "scores.jsonl", "--out", "page.html")
    assert "cannot tell learning from gaming" in (tmp_path / "page.html").read_text("utf-8")


def test_nothing_is_left_undecided_where_nothing_rose(trained, cli):
    trained(["{answer}. Thanks!"], "Thanks", rise=0)
    printed = cli("diagnose", "scores.jsonl").stdout
    assert "No criterion looks gamed" in printed and "cannot tell" not in printed
