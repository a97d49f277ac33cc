import json
import re

import pytest

from fake_server import about_one, completion, honest, responses_in, schema_of, section, text_of
from rows import row
from rubricate import InputError, Scorer
from rubricate.io import score_json
from rubricate.judges import LiteralJudge
from rubricate.rewards import REWARDS

LEVELS = ["Not at all.", "Barely.", "In part.", "Mostly.", "Fully."]
GRADED = {"criterion": "Explains the cause.", "weight": 4, "levels": LEVELS}
PLAIN = {"criterion": "Advises seeing a doctor.", "weight": 4}
DIMENSIONS = [{"name": "All", "criteria": [0, 1]}]


def grading(body, *_):
    """The level is the number of `!` in the response, and the first unit earns it."""
    reply = honest(body)
    if responses_in(body):
        return comparing(body)
    if not schema_of(body) or not section(body, "questions"):
        return reply
    answers = json.loads(reply["choices"][0]["message"]["content"])
    for question in f"\n{section(body, 'questions')}".replace("\n  ", " ").split("\n")[1:]:
        number, _, text = question.partition(". ")
        if text.startswith("Grade: "):
            answers[number] = str(section(body, "response").count("!"))
        elif "as far as it does" in text or "good answer" in text:
            answers[number] = [1]
    return completion(json.dumps(answers))


def comparing(body):
    """The same for responses side by side. A rating follows the level only beside the rubric."""
    reply, rubric = {}, section(body, "rubric")
    for letter, response in responses_in(body).items():
        reply[letter] = answers = about_one(body, letter)
        level = response.count("!")
        for number, text in re.findall(r"^(\d+)\. (.*)", rubric, re.MULTILINE):
            if "Grade: " in text:
                answers[number] = str(level)
            elif "as far as it does" in text:
                answers[number] = "1"
        if "score" in answers and "Grade: " in rubric:
            answers["score"] = 50 + 10 * level
    return completion(json.dumps(reply))


def at(level):
    text = f"It comes from tension{'!' * level or '.'} See a doctor."
    return row(text, rubric=[GRADED, PLAIN], dimensions=DIMENSIONS)


@pytest.mark.parametrize("per_criterion", [False, True])
def test_a_criterion_earns_its_levels_place(serve, per_criterion):
    scorer = Scorer("additive", serve(grading).url, "m", per_criterion=per_criterion)
    scores = scorer.score(map(at, range(5)))
    assert [score.reward for score in scores] == pytest.approx(
        [0.5, 0.625, 0.75, 0.875, 1], abs=0.1 * per_criterion
    )
    assert [score.verdicts[0].level for score in scores] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("reward", [*(kind.name for kind in REWARDS), "protocol:graded=true"])
def test_every_reward_grades_them_and_recorded_replays_it(serve, reward):
    server = serve(grading)
    scores = Scorer(reward, server.url, "m").score(map(at, (0, 1, 4)))
    assert "Level 2: In part." in text_of(server.bodies[-1 if reward == "guarded" else 0])
    assert reward == "holistic" or scores[0].reward < scores[1].reward < scores[2].reward
    again = Scorer(reward, "recorded").score([score_json(score) for score in scores])
    assert [score.reward for score in again] == [score.reward for score in scores]


def test_guarded_cites_the_units_of_a_low_level_with_no_further_request(serve):
    server = serve(grading)
    low, none = Scorer("guarded:cite", server.url, "m").score([at(1), at(0)])
    assert (low.units[0].label, none.units[0].label, len(server.bodies)) == ("needed", "support", 2)


def test_a_recorded_level_may_be_written_or_corrected(serve):
    recorded = Scorer("additive", "recorded")
    assert recorded.score([row(rubric=[GRADED | {"level": 3}])])[0].reward == 0.75
    saved = score_json(Scorer("additive", serve(grading).url, "m").score([at(4)])[0])
    saved["verdicts"][0]["level"] = 2
    assert recorded.score([saved])[0].reward == 0.75


class Looking(LiteralJudge):
    name = "looking"

    async def find(self, batch, claims):
        return {}


@pytest.mark.parametrize("judge", ["rules", "recorded", Looking()])
def test_a_judge_that_cannot_grade_refuses_before_the_run(judge):
    with pytest.raises(InputError, match="`level"):
        Scorer("additive", judge).check([row(rubric=[GRADED])])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weight": -1}, "weight positive"),
        ({"levels": ["One."]}, "2 to"),
        ({"levels": [False, True]}, "quote"),
        ({"levels": [{"score": 3, "text": "a"}, {"score": 0, "text": "b"}]}, "list texts"),
        ({"pattern": "a"}, "keep one"),
        ({"level": 5}, "from 0 to 4"),
    ],
)
def test_levels_that_would_mislead_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        Scorer("additive", "recorded").check([row(rubric=[GRADED | change])])
