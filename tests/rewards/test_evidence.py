"""A saved score is scored again with no judge, and a reward can see its whole group."""

import asyncio
from dataclasses import replace

import pytest

from fake_server import shown, text_of
from rows import row, ruled, saying
from rubricate import InputError, Scorer
from rubricate.io import read_groups, score_json, to_sample, write_rows
from rubricate.rewards.additive import Additive
from rubricate.trainers.grader import Grader, Step
from rubricate.trainers.options import Options
from rubricate.types import Group, Rollout

DIMENSIONS = [{"name": "All", "criteria": [0, 1], "fails_if": "Says to wait"}]
TEXTS = ["See a doctor. The sea is wide. Take 5 mg.", "See a doctor, or wait.", "Rest.", ""]
ROWS = [row(text, dimensions=DIMENSIONS) for text in TEXTS]


def rewards(scores):
    return [score.reward for score in scores]


@pytest.mark.parametrize("name", ["s.jsonl", "s.parquet"])
@pytest.mark.parametrize(
    ("saved", "again"),
    [
        ("guarded", "guarded:beta=0.5,length_budget=8"),
        ("guarded", "additive"),
        ("guarded", "conjunctive"),
        ("fork", "fork:beta=2"),
        ("generic", "generic:mean"),
        ("protocol", "protocol:clauses=false"),
        ("protocol:graded", "protocol:graded"),
        ("holistic", "holistic"),
    ],
)
def test_recorded_evidence_scores_as_the_judge_would(serve, tmp_path, saved, again, name):
    scorer = Scorer(saved, serve().url, "m")
    write_rows(tmp_path / name, scorer.score(ROWS))
    replayed = Scorer(again, "recorded").score(tmp_path / name)
    assert rewards(replayed) == rewards(scorer.using(again).score(ROWS))


@pytest.mark.parametrize(
    ("saved", "again"),
    [("additive", "guarded"), ("holistic", "additive"), ("guarded", "guarded:universal")],
)
def test_a_question_that_was_never_asked_is_refused(serve, saved, again):
    scores = [score_json(score) for score in Scorer(saved, serve().url, "m").score(ROWS)]
    with pytest.raises(InputError, match="do not answer"):
        Scorer(again, "recorded").score(scores)


def test_a_corrected_verdict_comes_before_the_evidence(serve):
    saved = score_json(Scorer("guarded", serve().url, "m").score([row("Rest.")])[0])
    saved["verdicts"][0]["met"] = True
    assert rewards(Scorer("additive", "recorded").score([saved])) == [1]


def test_a_repeated_criterion_keeps_each_verdict():
    rubric = [
        {"criterion": "Is kind.", "met": met, "weight": w} for met, w in ((True, 3), (False, 1))
    ]
    assert rewards(Scorer("additive", "recorded").score([row(rubric=rubric)])) == [0.75]


def test_responses_from_another_file_inherit_no_verdicts(jsonl):
    data = jsonl([row(None, rubric=[{"criterion": "Is kind.", "met": True}])])
    answers = jsonl([{"id": 1, "response": text} for text in ("Poor you.", "Go away.")], "a.jsonl")
    with pytest.raises(InputError, match="no `met`"):
        Scorer("additive", "recorded").score(read_groups(data, answers))


def test_only_guarded_shows_the_reference_unasked(serve):
    def shows_it(reward):
        server = serve()
        Scorer(reward, server.url, "m").score([row(reference_answer="A <b>GP</b>.")])
        return ["A &lt;b>GP" in text_of(body).partition("<questions>")[0] for body in server.bodies]

    rewards = "guarded", "guarded:reference=false", "additive", "additive:reference"
    assert list(map(shows_it, rewards)) == [[True, True], [False, False], [False], [True]]


class WinnerTakesAll(Additive):
    async def score_group(self, group, judge):
        scores = await super().score_group(group, judge)
        best = max(rewards(scores))
        for score in scores:
            score.reward = float(score.reward == best)
        return scores


def test_a_reward_sees_its_whole_group_wherever_its_rows_are(jsonl):
    points = [(0,), (0,), (0, 1), (0, 1, 2)]
    rows = [ruled(saying(*p), [1, 1, 1]) | {"prompt": f"Q{n % 2}"} for n, p in enumerate(points)]
    scorer = Scorer(WinnerTakesAll(), "rules")
    assert rewards(scorer.score(rows)) == rewards(scorer.stream(jsonl(rows))) == [0, 0, 1, 1]
    group = Group(tuple(to_sample(r | {"prompt": "Q"}) for r in rows))
    assert rewards(scorer.score([group])) == [0, 0, 0, 1]


def test_reasoning_is_not_cut_a_second_time():
    scorer = Scorer("additive", "rules", reasoning="prefilled")
    [saved] = scorer.score([ruled(f"Hmm.</think>{saying(0)}", [1])])
    assert rewards(scorer.score([score_json(saved)])) == [1]


def test_a_training_run_replays_with_its_token_counts_and_failures(serve):
    server = serve(lambda body: "?" if "odd" in shown(body) else None)
    scorer = Scorer("guarded:length_budget=10", server.url, "m")
    fine = Rollout.of("See a doctor.")
    rollouts = replace(fine, tokens=10), replace(fine, truncated=True), Rollout.of("A doctor, odd.")
    rows = [to_sample(row()).replace(rollout=rollout) for rollout in rollouts]
    saved = list(map(score_json, asyncio.run(Grader(scorer, Options()).grade(rows, Step()))))
    again = Scorer("guarded:length_budget=10", "recorded").score(saved)
    assert [(s.reward, s.blame) for s in again[1:]] == [(None, "response")] * 2
    assert (again[0].reward, again[0].parts["length_penalty"]) == (saved[0]["reward"], 0.5)
    assert again[0].reward > 0
