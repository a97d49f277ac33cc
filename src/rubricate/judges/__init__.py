"""Judges answer questions. To add one, subclass `Judge` and name it in `make_judge`."""

import os
from collections.abc import Sequence
from typing import Any, TypeVar

from rubricate.errors import InputError
from rubricate.judges.base import Judge, Usage
from rubricate.judges.cache import Cache
from rubricate.judges.cached import CachedJudge
from rubricate.judges.literal import LiteralJudge
from rubricate.judges.panel import Panel
from rubricate.judges.questions import (
    RATINGS,
    Answer,
    Answers,
    Batch,
    Claim,
    Comparison,
    Generation,
    Question,
)
from rubricate.judges.recorded import RecordedJudge
from rubricate.judges.rules import RulesJudge

__all__ = [
    "RATINGS",
    "Answer",
    "Answers",
    "Batch",
    "Cache",
    "CachedJudge",
    "Claim",
    "Comparison",
    "Generation",
    "Judge",
    "LiteralJudge",
    "Panel",
    "Question",
    "Usage",
    "default_spec",
    "is_server",
    "make_judge",
    "with_own_keys",
]

T = TypeVar("T")

_KEY_ENV = "#key_env="


def default_spec() -> str:
    return os.environ.get("RUBRICATE_JUDGE") or "local"


def is_server(spec: str) -> bool:
    return spec.lower().startswith(("http://", "https://"))


def make_judge(spec: str | None = None, model: str | None = None, **server_options: Any) -> Judge:
    """The judge that `--judge` and `--model` name, else RUBRICATE_JUDGE and RUBRICATE_MODEL.

    A server may carry its model and the variable with its key: `URL#MODEL#key_env=NAME`.
    """
    spec = (spec or default_spec()).strip()
    if spec == "rules":
        return RulesJudge()
    if spec == "recorded":
        return RecordedJudge()
    if spec == "local" or spec.startswith("local:"):
        if server_options.get("instructions"):
            raise InputError("the local judge takes no instructions: use a server")
        from rubricate.judges.local import local_judge

        return local_judge(spec.partition(":")[2] or model)
    if is_server(spec):
        from rubricate.judges.server import ServerJudge

        spec, names_key, variable = spec.partition(_KEY_ENV)
        if names_key and not os.environ.get(variable):
            raise InputError(
                f"what follows {_KEY_ENV} must name an environment variable that is set"
            )
        if names_key:
            server_options["key_from"] = [variable]
        urls, _, own_model = spec.partition("#")
        model = own_model or model or os.environ.get("RUBRICATE_MODEL")
        if not model:
            raise InputError("a server needs the name of its model: pass --model NAME")
        return ServerJudge(urls, model, **server_options)
    # The value is not echoed: a key pasted into the wrong flag would end up in a log.
    raise InputError(
        "unknown judge: use a server's address (http://localhost:8000/v1), local, local:MODEL, "
        "rules or recorded"
    )


def with_own_keys(specs: Sequence[T], headers: object = None) -> list[T | str]:
    """The specs of judges that work side by side, such that none is sent another's key."""
    servers: list[str] = [spec for spec in specs if isinstance(spec, str) and is_server(spec)]
    if len(servers) < 2:
        return list(specs)
    from rubricate.judges.server.keys import OPENAIS, needing_openais
    from rubricate.judges.server.replicas import parse_url

    urls = {spec: parse_url(spec.partition("#")[0].partition(",")[0]) for spec in servers}
    if headers and len({url.origin() for url in urls.values()}) > 1:
        raise InputError(
            "a header may hold a secret, so it is not sent to judges on several servers. In "
            "Python, give each its own: judge=[make_judge(URL, MODEL, headers=...), ...]"
        )
    needing = needing_openais({spec: url for spec, url in urls.items() if _KEY_ENV not in spec})
    return [f"{spec}{_KEY_ENV}{OPENAIS}" if spec in needing else spec for spec in specs]
