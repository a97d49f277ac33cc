"""Read one answer in any plain spelling. One that could also mean something else is not read."""

import re
from typing import Any

from rubricate.judges.base import RATINGS, Answer, Question

_YES = ("yes", "true")
_NO = ("no", "false", "none", "0")
# A remark after a word is dropped, unless it may take the word back. One after a number stays,
# since "2 (not met)" does not list 2.
_REMARK = re.compile(r"(?<=[a-z])(?: ?[(,:.]| [-–—] )(?!.*\b(?:but|except|yes|true|false)\b)\D*$")
_RANGE = re.compile("([0-9]{1,7})(?:-([0-9]{1,7}))?")


def read_answer(value: Any, question: Question, most: int) -> Answer | None:
    """`value` is from JSON, or `...` if the reply left it out. A list counts up to `most`."""
    if value is ... or (value is None and question.kind in ("yes_no", "choice")):
        return None
    if question.kind == "choice":
        return _choice(str(value), question.labels)
    if isinstance(value, list):
        entries = list(map(str, value))
        # [1, 1] gives a verdict on each of two things, and is no list of their numbers.
        value = ",".join(entries) if len(set(entries)) == len(entries) else "?"
    text = _plain(str(value))
    if question.kind == "yes_no":
        return Answer(float(text not in _NO)) if text in (*_YES, "1", *_NO) else None
    if text in ("", *_NO):
        return Answer(0.0)
    if text == "all" or (text in _YES and most == 1):
        return Answer(1.0, tuple(range(most)))
    if text in _YES:
        return Answer(1.0) if question.kind == "locate" else None
    return _listed(text, most)


def _plain(text: str) -> str:
    return _REMARK.sub("", text.strip().casefold()).removesuffix(".")


def _choice(text: str, labels: tuple[str, ...]) -> Answer | None:
    if text not in labels:
        text = re.sub(r"(\.0|%| ?/ ?100)$", "", text) if labels == RATINGS else text
        matching = [label for label in labels if label.casefold() == _plain(text)]
        if len(matching) != 1:
            return None
        [text] = matching
    return Answer(labels.index(text) / max(1, len(labels) - 1), label=text)


def _listed(text: str, most: int) -> Answer | None:
    text = re.sub(r"§|\b(units?|lines?|and)\b|[,;\[\]]", " ", text)
    listed: set[int] = set()
    for entry in re.sub(r" ?([-–—]|to) ?", "-", " ".join(text.split())).split():
        if not (found := _RANGE.fullmatch(entry)):
            return None
        first, last = sorted((int(found[1]), int(found[2] or found[1])))
        if first < 1 or last > most:
            return None
        listed.update(range(first - 1, last))
    return Answer(float(bool(listed)), tuple(sorted(listed)))
