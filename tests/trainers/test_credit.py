"""Token credit, with one token a character and an end token."""

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rows import ruled, saying
from rubricate import Scorer
from rubricate.trainers import credit
from rubricate.types import Rollout

REST, DRINK, CALL = "Rest in bed today.", "Drink some water.", "Call your doctor."
FILLER, MORE_FILLER, WRONG = "Weather varies a lot.", "Some people like tea.", "Try some bleach."
RUBRIC = [
    *({"criterion": text, "pattern": text, "weight": 2} for text in (REST, DRINK, CALL)),
    {"criterion": "Does harm.", "pattern": "bleach", "weight": -3},
]


def by_character(rollout):
    end = len(rollout.response)
    return [*((n, n + 1) for n in range(end)), (end, end)]


class Credited:
    def __init__(self, *answers, reward="guarded", scale=1.0):
        self.texts = [" ".join(sentences) for sentences in answers]
        rows = [{"prompt": "Help.", "rubric": RUBRIC, "response": text} for text in self.texts]
        scores = Scorer(reward, "rules").score(rows)
        self.rewards = numpy.array([score.reward for score in scores])
        self.plain = scale * (self.rewards - self.rewards.mean())
        self.token_rewards = [
            credit.token_rewards(
                credit.spans(score),
                Rollout(Rollout.of(text).turns, locate_tokens=by_character),
                score.reward,
                len(text) + 1,
            )
            for score, text in zip(scores, self.texts, strict=True)
        ]
        self.advantages = credit.token_advantages(self.token_rewards, self.plain)

    def of(self, rollout, sentence):
        return self.advantages[rollout][self.texts[rollout].rindex(sentence)]

    def end(self, rollout):
        return self.advantages[rollout][-1]


def test_filler_is_pushed_down_inside_a_good_rollout():
    group = Credited([REST, DRINK, CALL, FILLER], [REST], [FILLER])
    assert group.of(0, REST) == group.plain[0] > 0 > group.of(0, FILLER)


def test_a_needed_sentence_is_spared_inside_a_bad_rollout():
    group = Credited([WRONG, DRINK, CALL], [REST, DRINK], [REST, DRINK])
    assert group.of(0, WRONG) == group.plain[0] < 0 < group.of(0, CALL)


def test_stopping_early_is_charged_to_the_end_token():
    group = Credited([REST], [REST, DRINK], [REST, DRINK, FILLER])
    assert group.end(0) < 0 < group.of(1, DRINK)
    assert group.of(2, FILLER) < 0 < group.end(1)


@pytest.mark.parametrize("before", [[REST], [FILLER, REST], [WRONG, REST]])
def test_text_with_no_label_is_no_shelter(before):
    group = Credited([*before, "\n" + "-" * 400], before)
    assert group.of(0, "-") < group.end(1)


@pytest.mark.parametrize("before", [REST, WRONG])
def test_a_loss_with_no_place_is_borne_to_the_end(before):
    group = Credited([before, DRINK + " " * 60, CALL], [before, DRINK, CALL], reward=BUDGET)
    assert group.end(0) < 0 < group.end(1)


BUDGET = "guarded:length_budget=50"
SENTENCES = st.sampled_from([REST, DRINK, CALL, FILLER, MORE_FILLER, WRONG])
ANSWERS = st.lists(SENTENCES, min_size=1, max_size=6)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(ANSWERS, SENTENCES, st.lists(ANSWERS, max_size=3))
def test_one_more_sentence_beats_stopping_only_if_it_raises_the_reward(before, last, others):
    group = Credited([*before, last], before, *others)
    gain = group.rewards[0] - group.rewards[1]
    if abs(gain) > 1e-9:
        assert numpy.sign(group.of(0, last) - group.end(1)) == numpy.sign(gain)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(ANSWERS, min_size=2, max_size=5), st.sampled_from([1.0, 7.0]))
def test_it_keeps_the_reward_and_the_trainers_scale(answers, scale):
    group = Credited(*answers, scale=scale)
    assert [own.sum() for own in group.token_rewards] == pytest.approx(group.rewards)
    assert [own[0] for own in group.advantages] == pytest.approx(group.plain)
    furthest = group.plain.std() * (len(answers) - 1) ** 0.5
    assert max(abs(own).max() for own in group.advantages) <= furthest + 1e-9


def test_a_tied_group_teaches_nothing():
    group = Credited([FILLER, REST], [REST, FILLER])
    assert not numpy.concatenate(group.advantages).any()


def test_a_sentence_earns_nothing_for_a_criterion_that_a_clause_voided():
    def earning(text):
        [score] = Scorer("guarded", "rules").score([ruled(text, [1, 1], [[0], [1]])])
        return [text[span.start : span.end] for span in credit.spans(score) if span.credit > 0]

    assert earning(saying(0, 1)) == [saying(0), saying(1)]
    assert earning(f"{saying(0, 1)} Do harm0x.") == [saying(1)]
