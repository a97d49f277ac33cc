import asyncio
import gc
import threading

import pytest

from rubricate import loop


def thresholds_during_and_after():
    may_end, ended = threading.Event(), threading.Event()
    future = loop.submit(asyncio.to_thread(may_end.wait))
    future.add_done_callback(lambda _: ended.set())
    during = gc.get_threshold()[0]
    may_end.set()
    ended.wait()
    return during, gc.get_threshold()[0]


@pytest.fixture
def usual(monkeypatch):
    monkeypatch.setattr(loop, "_running", set())  # Other tests may have left work running.
    before = gc.get_threshold()
    gc.set_threshold(*loop._USUAL_THRESHOLDS)
    yield loop._USUAL_THRESHOLDS[0]
    gc.set_threshold(*before)


def test_garbage_is_collected_rarely_only_while_there_is_work(usual):
    during, after = thresholds_during_and_after()
    assert during > usual == after


@pytest.mark.parametrize("chosen", [0, 123])
def test_a_programs_own_threshold_is_left_alone(usual, chosen):
    gc.set_threshold(chosen)
    assert thresholds_during_and_after() == (chosen, chosen)
