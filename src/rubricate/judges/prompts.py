"""Lay a batch out as text for a language model, so that graded text stays text.

What a prompt's group shares comes first and the response after it, so a prefix cache has the most
to reuse. Everything is joined in one pass: no template ever sees a user's braces.
"""

import re
from collections.abc import Sequence
from importlib.resources import files
from itertools import pairwise

from rubricate.data import Message
from rubricate.judges.questions import Batch, Question

INSTRUCTIONS = files(__package__).joinpath("instructions.txt").read_text("utf-8").strip()

# Anything that could pass for one of our tags, or for a chat model's special token:
# <response>, < /Response >, <|im_end|>, <｜User｜>, <start_of_turn>, [INST], [e~[, ]~b].
_TAG_LIKE = re.compile(
    r"<(?=\s*/|[^\W\d]|[^\w\s=\-.]|\s+(?i:response|conversation|question|turn)\w*\s*>)"
    r"|\[(?=/?[A-Z_]{3,}\]|gMASK\]|\|\w|e~\[)"
    r"|\](?=~!?b)"
)
_ENTITIES = {"<": "&lt;", "[": "&#91;", "]": "&#93;"}


def escape(text: str) -> str:
    text = text.replace("§", "&sect;")  # Only we number units.
    if "<" in text or "[" in text or "]~" in text:
        return _TAG_LIKE.sub(lambda found: _ENTITIES[found.group()], text)
    return text


def tagged(tag: str, text: str) -> str:
    """`text` between tags that it cannot close."""
    return f"<{tag}>\n{escape(text)}\n</{tag}>"


def conversation(prompt: Sequence[Message]) -> str:
    if len(prompt) == 1 and prompt[0].role == "user":
        return tagged("conversation", prompt[0].content)
    turns = "\n".join(f"<turn>{escape(role)}: {escape(text)}</turn>" for role, text in prompt)
    return f"<conversation>\n{turns}\n</conversation>"


def response(batch: Batch) -> str:
    """The graded text, with §1, §2, … before its units."""
    if batch.rival is not None:
        return f"{tagged('response_a', batch.response)}\n{tagged('response_b', batch.rival)}"
    if not batch.units:
        return tagged("response", batch.response)
    text = batch.response
    spans = pairwise([0, *(start for start, _ in batch.units[1:]), len(text)])
    numbered = "".join([f"§{n} {escape(text[a:b])}" for n, (a, b) in enumerate(spans, 1)])
    return f"<response>\n{numbered}\n</response>"


def question_text(question: Question) -> str:
    options = f" ({' | '.join(question.labels)})" if question.kind == "choice" else ""
    return escape(question.text + options)
