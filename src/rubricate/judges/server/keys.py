"""Decide which API key, if any, a server is sent."""

import os
from collections.abc import Mapping, Sequence

from yarl import URL

from rubricate.errors import InputError, JudgeUnavailable

OURS, OPENAIS = "RUBRICATE_API_KEY", "OPENAI_API_KEY"


def key_for(url: URL, variables: Sequence[str] | None) -> str:
    """The first of `variables` that is set. By default ours, else OpenAI's where that is meant."""
    if variables is None:
        variables = (OURS, OPENAIS) if _takes_openais(url) else (OURS,)
    key = next(filter(None, map(os.environ.get, variables)), "").strip()
    if not (key.isascii() and key.isprintable()):
        raise JudgeUnavailable("the API key in the environment has characters that no key has")
    return key


def needing_openais(urls: Mapping[str, URL]) -> list[str]:
    """Which of several judges must be held to OpenAI's key, so that ours goes to one server."""
    if not os.environ.get(OURS) or len(set(map(_server, urls.values()))) < 2:
        return []
    held = [name for name, url in urls.items() if _takes_openais(url) and os.environ.get(OPENAIS)]
    if len({_server(url) for name, url in urls.items() if name not in held}) > 1:
        raise InputError(
            f"{OURS} is one key, and the judges are on several servers: name the variable that "
            "holds each one's key, as in URL#MODEL#key_env=NAME"
        )
    return held


def _takes_openais(url: URL) -> bool:
    if url.scheme == "https" and f".{url.host}".endswith(".api.openai.com"):
        return True
    try:
        return _server(url) == _server(URL(os.environ.get("OPENAI_BASE_URL", "").strip()))
    except ValueError:
        return False


def _server(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port
