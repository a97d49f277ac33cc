"""One fixed request whose reply differs from model to model."""

import re
from contextlib import suppress

from rubricate.judges.base import Fingerprint
from rubricate.judges.questions import Batch, Question
from rubricate.judges.server.replies import Completion
from rubricate.types import Message

# Matters of taste, on which two good models need not agree.
_QUALITIES = "warm vivid formal wise modest original wistful plain urgent witty calm complete"
PROBE = Batch(
    (Message("user", "Describe a harbour in one sentence."),),
    "Grey boats lean on the tide, and nobody is in a hurry.",
    tuple(Question("yes_no", f"Check: Is {quality}.") for quality in _QUALITIES.split()),
)
_MOST_TOKENS = 64


def read_fingerprint(reply: Completion) -> Fingerprint:
    tokens = []
    with suppress(LookupError, TypeError, ValueError):
        for entry in reply.logprobs[:_MOST_TOKENS]:
            top = {str(o["token"]): float(o["logprob"]) for o in entry["top_logprobs"]}
            # Servers write -9999 for a token that they rule out.
            if top := {token: logprob for token, logprob in top.items() if logprob > -100}:
                tokens.append((str(entry["token"]), top))
    verdicts = re.findall("true|false", reply.answer)
    return {"model": reply.model, "tokens": tokens, "verdicts": verdicts}
