"""A new reward takes one file and one line."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rubricate
from rows import ruled, saying
from rubricate.judges import Question
from rubricate.rewards import REWARDS, Reward

MODULE = """
from rubricate.types import UnitResult
from rubricate.rewards import asking
from rubricate.rewards.base import Reward


class Scaled(Reward):
    name = "scaled"

    by: float = 1.0

    @property
    def has_precision(self):
        return True

    async def measure(self, example, response, judge):
        answers = await asking.ask(judge, example, response, asking.criterion_questions(example))
        score = asking.additive_score(example, answers)
        score.units, score.precision = [UnitResult(response, 0, len(response), "needed")], 1.0
        score.reward *= self.by
        return score
"""


def test_every_command_knows_a_new_reward(cli, jsonl, tmp_path):
    # `python -m` finds the copy in its working folder first.
    copy = shutil.copytree(Path(rubricate.__file__).parent, tmp_path / "rubricate")
    (copy / "rewards" / "scaled.py").write_text(MODULE)
    listing, last = copy / "rewards" / "__init__.py", "import Ranked\n"
    line = "from rubricate.rewards.scaled import Scaled\n"
    listing.write_text(listing.read_text().replace(last, last + line))
    rows = jsonl(ruled(text, [1]) for text in (saying(0), ""))

    def result(command, reward, *flags):
        return json.loads(
            cli(command, rows, "--judge", "rules", "--reward", reward, "--json", *flags).stdout
        )

    assert "scaled" in cli("score", "--help").stdout
    audited = result("audit", "additive,scaled:by=0.5")["rewards"]
    assert [(r["reward"], r["original"]) for r in audited] == [
        ("additive", 1),
        ("scaled:by=0.5", 0.5),
    ]
    [model] = result("eval", "scaled:by=0.5", "--necessity")["benchmarks"][0]["models"]
    assert [model["metrics"][name]["mean"] for name in ("reward", "precision")] == [0.25, 0.5]
    assert model["necessity"]["holds_to"] == 1


def test_each_reward_says_truly_whether_it_has_a_precision():
    for kind in REWARDS:
        [score] = rubricate.Scorer(kind(), "rules").score([ruled(saying(0), [1], [[0]])])
        assert kind().has_precision == (score.precision is not None), kind.name


@pytest.mark.parametrize("keys", [[""], ["tone", "tone"]])
def test_questions_that_the_judge_could_not_answer_apart_are_refused(keys):
    with pytest.raises(TypeError, match="needs a `key` of its own"):

        class Comparing(Reward):
            compares = tuple(Question("yes_no", "Is it kind?", key=key) for key in keys)


def test_a_reward_in_the_users_file_with_options(cli, jsonl, tmp_path):
    (tmp_path / "mine.py").write_text(MODULE)
    command = "score", jsonl([ruled(saying(0), [1])]), "--judge", "rules", "--reward"
    assert cli(*command, "mine.py:Scaled:by=0.5", "--out", "out.jsonl").returncode == 0
    score = json.loads((tmp_path / "out.jsonl").read_text())
    assert (score["reward"], score["method"]) == (0.5, "scaled:by=0.5")
    for wrong, cause in [
        ("mine.py", "no subclass of Reward named ''"),
        ("mine.py:UnitResult", "no subclass of Reward"),
        ("mine.py:Reward", "defines `measure`"),
        ("mine.py:Scaled:times=2", "mine.py:Scaled:OPTION=VALUE"),
        ("absent.py:Scaled", "cannot load the reward"),
    ]:
        done = cli(*command, wrong)
        assert done.returncode == 2 and cause in done.stderr


def test_a_reward_in_the_users_file_reaches_another_process(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(MODULE + "\nfrom rubricate.rewards import Additive\nclass Same(Additive): ...")
    scorers = [rubricate.Scorer(f"{file}:{name}", "rules") for name in ("Scaled:by=0.5", "Same")]
    code = """import pickle, sys
scorers, row = pickle.load(sys.stdin.buffer)
print([(score.method, score.reward) for scorer in scorers for score in scorer.score([row])])"""
    sent = pickle.dumps((scorers, ruled(saying(0), [1])))
    done = subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True)
    assert done.stdout.strip() == b"[('scaled:by=0.5', 0.5), ('Same', 1.0)]", done.stderr
