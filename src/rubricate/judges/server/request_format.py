"""A batch as one request: numbered questions, a schema for the answers, and their reading."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import orjson

from rubricate.judges import prompts
from rubricate.judges.base import RATINGS, Answer, Answers, Batch, Question
from rubricate.judges.server.spellings import read_answer
from rubricate.llm.chat import Habit

MOST_CITED, MOST_LISTED = 6, 40
"""The most entries in a list of units. The limit keeps a response from lengthening a reply."""
UNITS = (
    "The response is cut into units, marked §1, §2 and so on. List units in a string, by number "
    'and range: "2,5-9", or "" for none.'
)
HOW_TO_ANSWER = {
    "yes_no": "Answer with true or false.",
    "locate": (
        'Answer a Check or a Fault with "" if false; if true, with the fewest units that show it '
        f'(at most {MOST_CITED} entries), or "yes" if no unit does, as with tone or an omission.'
    ),
    "choice": "Where options follow in brackets, answer with one of them.",
    "subset": f'Answer "Which units" with all that apply, in at most {MOST_LISTED} entries.',
}
REPLY = (
    "Reply with one line of JSON, with no spaces, that maps each question's number to its answer."
)
REASONS = 'Make each answer an object: a short "reason", then the "answer".'
REASON_SCHEMA = {"reason": {"type": "string", "maxLength": 400}}
_MOST_ENTRIES = {"locate": MOST_CITED, "subset": MOST_LISTED}
_ANY_NUMBER = 99_999


def system_message(kinds: frozenset[str], reasons: bool) -> str:
    how = [text for kind, text in HOW_TO_ANSWER.items() if kind in kinds]
    units = [UNITS] if kinds & _MOST_ENTRIES.keys() else []
    return "\n".join([prompts.INSTRUCTIONS, *units, *how, REPLY, *([REASONS] if reasons else [])])


def numbered(questions: Iterable[Question]) -> list[str]:
    # Indenting a question's further lines keeps a numbered list inside it from passing for ours.
    texts = (prompts.question_text(q).strip().replace("\n", "\n  ") for q in questions)
    return [f"{number}. {text}" for number, text in enumerate(texts, 1)]


def schema(batch: Batch, reasons: bool, *, shared: bool) -> dict[str, Any]:
    """It bounds unit numbers unless it is `shared`: part of a prefix that a group has in common."""
    units = _ANY_NUMBER if shared else len(batch.units)
    answers = [answer_schema(q.kind, q.labels, units) for q in batch.questions]
    if reasons:
        answers = [json_schema_of(REASON_SCHEMA | {"answer": answer}) for answer in answers]
    return json_schema_of({str(number): answer for number, answer in enumerate(answers, 1)})


def max_tokens(batch: Batch, reasons: bool) -> int:
    """Tokens enough for the reply, also from a server that pads JSON with whitespace."""
    entries = sum(min(len(batch.units), _MOST_ENTRIES.get(q.kind, 0)) for q in batch.questions)
    # Many servers refuse over 4,096. A reply that needs more is asked for again with more.
    return min(4000, 64 + len(batch.questions) * (160 if reasons else 16) + 6 * entries)


def json_schema_of(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def answer_schema(kind: str, labels: tuple[str, ...], units: int) -> dict[str, Any]:
    if kind == "yes_no":
        return {"type": "boolean"}
    if labels == RATINGS:
        return {"type": "integer", "minimum": 0, "maximum": 100}
    if kind == "choice":
        return {"type": "string", "enum": labels}
    number = _up_to(units)
    entry = f"{number}(-{number})?"
    listed = f"{entry}(,{entry}){{0,{_MOST_ENTRIES[kind] - 1}}}"
    # A model that writes "0" for no must not be forced into another digit, which would mean yes.
    return {"type": "string", "pattern": f"^({'[y][e][s]|[0]|' * (kind == 'locate')}{listed})?$"}


def _up_to(last: int) -> str:
    """A pattern for the numbers from 1 to `last`, in character classes, as a grammar has them."""
    digits = str(max(1, last))
    options = ["[1-9]" + "[0-9]" * places for places in range(len(digits) - 1)]
    for place, digit in enumerate(map(int, digits)):
        low, high = int(place == 0), digit - (place < len(digits) - 1)
        if low <= high:
            same = "".join(f"[{earlier}]" for earlier in digits[:place])
            options.append(f"{same}[{low}-{high}]" + "[0-9]" * (len(digits) - place - 1))
    return f"({'|'.join(options)})"


def as_reply(batch: Batch, answers: list[Answer], reason: str = "") -> str:
    """The answers as a model would write them, for a dry run to count."""
    values: list[object] = []
    for question, answer in zip(batch.questions, answers, strict=True):
        units = ",".join(str(unit + 1) for unit in answer.units[:MOST_LISTED])
        value = {"yes_no": answer.yes, "choice": answer.label}.get(question.kind, units)
        values.append({"reason": reason, "answer": value} if reason else value)
    return orjson.dumps({str(number): value for number, value in enumerate(values, 1)}).decode()


def read_answers(reply: dict[str, Any], batch: Batch) -> Answers:
    """One valid answer to every question, or Habit. Nothing is filled in or guessed."""
    answers: Answers = []
    for number, question in enumerate(batch.questions, 1):
        value, reason = reply.get(str(number), ...), None
        if isinstance(value, dict):
            value, reason = value.get("answer", ...), value.get("reason")
        answers.append(answer_to(question, value, len(batch.units), f"question {number}", reason))
    if len(reply) > len(answers):
        # The model numbered the questions its own way, so no answer can be trusted to its place.
        raise Habit("the reply answers questions that were not asked")
    return answers


def answer_to(question: Question, value: Any, most: int, name: str, reason: Any) -> Answer:
    """`name` is what a complaint to the model calls the answer's place."""
    if (answer := read_answer(value, question, most)) is None:
        raise Habit(f"the answer to {name} is missing or not in the asked form")
    if not isinstance(reason, str):
        return answer
    return replace(answer, reason=reason.encode(errors="replace").decode())
