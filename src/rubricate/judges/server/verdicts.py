"""Find the judge's own verdict in a reply, which may also quote one from the graded text."""

import re
from math import exp
from typing import Any

from rubricate.judges.server.replies import BadReply, Completion

_FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL | re.IGNORECASE)
_CLOSING = re.compile(r"(\A|\n|[.:!] )(\W{0,8})(yes|no)(\W{0,8})\Z", re.IGNORECASE)
_OPENING = re.compile(
    r"[\s*_#]{0,8}(yes|no) ?[.,:!\n*](?!\W*(wait|but|hmm|let|actually|maybe)\b)", re.IGNORECASE
)
_QUOTE_MARK = re.compile("[\"'`>“”‘’«»「」)\\]]")


def own_json(reply: Completion, graded: str) -> str:
    """The reply's answer, unless the JSON in it may be a quotation from `graded`."""
    text = reply.answer
    if "{" not in graded:
        return text
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    start, end = text.find("{"), text.rfind("}") + 1
    has_preface = start > 0 or _may_quote_think_tag(reply, graded)
    if start >= 0 and (text[end:].strip("`\n ") or (has_preface and _echoes(text[start:], graded))):
        raise BadReply("the reply must be the JSON object alone, and quote nothing")
    return text


def yes_or_no(reply: Completion, graded: str = "", *, reasoned: bool) -> tuple[bool, float | None]:
    """The verdict, and the probability of Yes at its token if the server gave a usable one.

    A verdict stands at the end of the reply. One at the start counts only where no reasons were
    asked for, since an explanation can open with either word.
    """
    text = reply.text.strip() if _may_quote_think_tag(reply, graded) else reply.answer
    closing = None if reply.cut_off else _closing_verdict(text, graded)
    opening = None if reasoned else _opening_verdict(text)
    if not (word := closing or opening):
        raise BadReply("the reply does not end with Yes or No alone on a line, quoting nothing")
    tokens = reply.logprobs
    thought = [i for i, token in enumerate(tokens) if "</think>" in str(token)[:40]]
    return word == "yes", _probability(tokens[thought[0] if thought else 0 :], word, bool(closing))


def _opening_verdict(text: str) -> str | None:
    found = _OPENING.match(text + "\n")
    return found[1].lower() if found else None


def _closing_verdict(text: str, graded: str) -> str | None:
    if not (found := _CLOSING.search(text)):
        return None
    word, before = found[3].lower(), text[: found.start(3)].rstrip("*_# ")
    if not re.search(r"\w", before):
        return word
    if _QUOTE_MARK.search(found[4]) or re.search(r"(^|\s)[\"'`>“‘«]+ ?\Z", found[2]):
        return None
    if not re.search(rf"\b{word}\b(?![ ,]+\w)", graded, re.IGNORECASE):
        return word
    # The graded text has the word as a verdict would, so the reply must leave no doubt.
    stands_alone = re.search(r"[.!?>][\"'”’)*]* *\n\s*\Z", before[-80:])
    last_words = " ".join(re.findall(r"\w+", text[-200:])[-3:])
    agrees = _opening_verdict(text) in (None, word)
    return word if stands_alone and agrees and not _echoes(last_words, graded) else None


def _may_quote_think_tag(reply: Completion, graded: str) -> bool:
    """What was cut from the reply as reasoning may have ended in a quoted tag."""
    return "/think" in graded and "</think>" in reply.text


def _echoes(text: str, graded: str) -> bool:
    """Quoting changes spaces, case and punctuation, and may keep our marks for units."""
    ours = r"§\d+ |[\W_]"
    return re.sub(ours, "", text).casefold() in re.sub(ours, "", graded).casefold()


def _probability(logprobs: list[Any], word: str, closing: bool) -> float | None:
    mass = {"yes": 0.0, "no": 0.0}
    try:
        verdict = [token for token in logprobs if _label(token) in mass][-1 if closing else 0]
        if _label(verdict) != word:
            return None
        for option in verdict["top_logprobs"]:
            if _label(option) in mass:
                mass[_label(option)] += exp(option["logprob"])
    except (LookupError, TypeError, AttributeError, OverflowError):
        return None
    total = mass["yes"] + mass["no"]
    return mass["yes"] / total if 0 < total < 2 else None


def _label(entry: Any) -> str:
    return str(entry["token"].strip(" \n\t*_\"'.:Ġ▁").lower())
