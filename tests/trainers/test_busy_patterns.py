"""Time that a pattern did not take itself never costs a response its reward."""

from itertools import chain, repeat

import pytest

from rubricate import Scorer
from rubricate.io import to_sample
from rubricate.text import patterns
from rubricate.trainers.service import requests as screening

ROW = {"prompt": "Hi.", "response": "Hello.", "rubric": [{"text": "Greets.", "pattern": "Hello"}]}


def test_a_search_that_other_threads_ran_out_of_time_is_tried_again(monkeypatch):
    compiled, errors = patterns.compile_pattern("Hello"), [TimeoutError()] * 3

    class Starved:
        search = compiled.search

        def finditer(self, text, timeout):
            if errors:
                raise errors.pop()
            return compiled.finditer(text)

    monkeypatch.setattr(patterns, "compile_pattern", lambda _: Starved())
    [score] = Scorer("guarded", "rules").score([ROW])
    assert not errors
    assert score.recall == 1


@pytest.fixture
def one_long_pause(monkeypatch):
    monkeypatch.setattr(screening, "thread_time", chain([0.0], repeat(5.0)).__next__)


def test_a_garbage_collection_does_not_make_a_response_too_slow(one_long_pause):
    assert screening.match_in_time(to_sample(ROW))


def test_a_garbage_collection_does_not_get_a_row_refused(one_long_pause):
    assert screening.compile_in_time(ROW) is None


def test_a_garbage_collection_during_a_search_leaves_no_response_unscored(monkeypatch):
    compiled, clock = patterns.compile_pattern("Hello"), [0.0]

    class Paused:
        search = compiled.search

        def finditer(self, text, timeout):
            if not clock[0]:
                clock[0] = 5.0
                raise TimeoutError
            return compiled.finditer(text)

    monkeypatch.setattr(patterns, "compile_pattern", lambda _: Paused())
    monkeypatch.setattr(patterns, "thread_time", lambda: clock[0])
    [score] = Scorer("guarded", "rules").score([ROW])
    assert (clock, score.recall) == ([5.0], 1)
