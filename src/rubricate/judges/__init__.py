"""Judges answer questions. To add one, subclass `Judge` and name it in `make_judge`."""
# ruff: noqa: F401
# mypy: implicit-reexport

import os
from typing import Any

from rubricate.errors import InputError
from rubricate.judges.base import (
    RATINGS,
    Answer,
    Answers,
    Batch,
    Claim,
    Comparison,
    Judge,
    JudgeWrapper,
    Question,
)
from rubricate.judges.cached import CachedJudge, answered_in
from rubricate.judges.literal import LiteralJudge, RecordedJudge, RulesJudge
from rubricate.judges.panel import Panel
from rubricate.llm.cache import Cache
from rubricate.llm.chat import Generation, Usage
from rubricate.llm.endpoint import Endpoint, is_server


def default_spec() -> str:
    return os.environ.get("RUBRICATE_JUDGE") or "local"


def make_judge(
    spec: str | Endpoint | None = None, model: str | None = None, **server_options: Any
) -> Judge:
    """The judge that `--judge` and `--model` name, else RUBRICATE_JUDGE and RUBRICATE_MODEL.

    A server may carry its model and the variable with its key: `URL#MODEL#key_env=NAME`.
    """
    spec = spec if isinstance(spec, Endpoint) else (spec or default_spec()).strip()
    if isinstance(spec, str) and is_server(spec):
        spec = Endpoint.parse(spec, model=model or os.environ.get("RUBRICATE_MODEL"))
    if isinstance(spec, Endpoint):
        from rubricate.judges.server import ServerJudge

        return ServerJudge(spec, **server_options)
    if spec == "rules":
        return RulesJudge()
    if spec == "recorded":
        return RecordedJudge()
    if spec == "local" or spec.startswith("local:"):
        if server_options.get("instructions"):
            raise InputError("the local judge takes no instructions: use a server")
        from rubricate.judges.local import local_judge

        return local_judge(spec.partition(":")[2] or model)
    # The value is not echoed: a key pasted into the wrong flag would end up in a log.
    raise InputError(
        "unknown judge: use a server's address (http://localhost:8000/v1), local, local:MODEL, "
        "rules or recorded"
    )
