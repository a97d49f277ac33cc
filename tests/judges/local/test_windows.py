import re
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from rubricate.judges.local.entailment_model import windows

TOKEN = re.compile(r"\w+|\S")


@given(
    st.lists(st.sampled_from(["Word", "word", "end.", "\n", "?", "好。"]), max_size=300),
    st.integers(24, 60),
    st.integers(0, 4),
)
def test_windows_fit_and_leave_nothing_out(words, size, overlap):
    text = " ".join(words)
    spans = windows(text, [token.start() for token in TOKEN.finditer(text)], size, overlap)
    assert (spans[0][0], spans[-1][1]) == (0, len(text))
    assert all(len(TOKEN.findall(text[start:end])) <= size for start, end in spans)
    for (start, end), (next_start, _) in pairwise(spans):
        assert start < next_start <= end
        assert len(TOKEN.findall(text[next_start:end])) >= overlap


def test_windows_break_between_sentences():
    text = "This is a sentence. " * 40
    spans = windows(text, [token.start() for token in TOKEN.finditer(text)], 32, 4)
    assert {text[start:end][:4] + text[start:end][-2:] for start, end in spans} == {"This. "}
