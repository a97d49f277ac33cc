"""Where a model is served, and which API key, if any, its server is sent."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

from yarl import URL

from rubricate.errors import InputError, JudgeUnavailable

T = TypeVar("T")

_KEY_ENV = "#key_env="
_OPENAI_KEY = "OPENAI_API_KEY"
_SECRET_PARAMETER = re.compile("key|token|secret|sig|code|auth|pass", re.IGNORECASE)


class Role(NamedTuple):
    """What a model is used for. Each role has its own key, so that no server gets another's."""

    title: str
    """What an error message calls the model."""
    flag: str
    model_flag: str
    key_variable: str


JUDGE = Role("the judge", "--judge", "--model", "RUBRICATE_API_KEY")
POLICY = Role("the policy {model}", "--policy", "--policy", "RUBRICATE_POLICY_API_KEY")
EDITOR = Role("the editor {model}", "--editor", "--editor", "RUBRICATE_EDITOR_API_KEY")
CONTROL = Role("the control {model}", "online_criteria", "online_criteria", POLICY.key_variable)


@dataclass(frozen=True, repr=False)  # An address may hold a key.
class Endpoint:
    urls: tuple[URL, ...]
    """The addresses are replicas of one model."""
    model: str
    role: Role = JUDGE
    key_env: str | None = None
    """The variable that holds the key, if it is not the role's own."""

    @classmethod
    def parse(cls, spec: str, role: Role = JUDGE, model: str | None = None) -> Self:
        """Read `URL[,URL]#MODEL#key_env=NAME`. `model` is used if the spec names none."""
        urls, own_model, key_env = _split(spec)
        if key_env is not None and not os.environ.get(key_env):
            raise InputError(
                f"what follows {_KEY_ENV} must name an environment variable that is set"
            )
        if not (model := own_model or model):
            how = "--model NAME" if role == JUDGE else f"{role.flag} URL#MODEL"
            raise InputError(f"a server needs the name of its model: pass {how}")
        return cls(urls, model, role, key_env)

    @property
    def title(self) -> str:
        return self.role.title.format(model=self.model)

    @property
    def key_variable(self) -> str:
        return self.key_env or self.role.key_variable

    def key_for(self, url: URL) -> str:
        """The key for one of the addresses. A judge at OpenAI falls back on OpenAI's variable."""
        key = os.environ.get(self.key_variable, "")
        if not key and self.role == JUDGE and _takes_openai_key(url):
            key = os.environ.get(_OPENAI_KEY, "")
        key = key.strip()
        if not (key.isascii() and key.isprintable()):
            raise JudgeUnavailable("the API key in the environment has characters that no key has")
        return key


def is_server(spec: str) -> bool:
    return spec.lower().startswith(("http://", "https://"))


def without_keys(url: URL) -> str:
    """The address without its keys, but with the rest of its query, which may choose the model."""
    kept = [pair for pair in url.query.items() if not _SECRET_PARAMETER.search(pair[0])]
    return str(url.with_user(None).with_query(kept))


def with_own_keys(specs: Sequence[T], headers: object = None) -> list[T | str]:
    """The specs of judges that work side by side, such that none is sent another's key."""
    parts = {spec: _split(spec) for spec in specs if isinstance(spec, str) and is_server(spec)}
    if headers and len({_server(urls[0]) for urls, _, _ in parts.values()}) > 1:
        raise InputError(
            "a header may hold a secret, so it is not sent to judges on several servers. In "
            "Python, give each its own: judge=[make_judge(URL, MODEL, headers=...), ...]"
        )
    sharing = {spec: urls[0] for spec, (urls, _, key_env) in parts.items() if key_env is None}
    if not os.environ.get(JUDGE.key_variable) or len(set(map(_server, sharing.values()))) < 2:
        return list(specs)
    has_openai_key = os.environ.get(_OPENAI_KEY)
    at_openai = [spec for spec, url in sharing.items() if has_openai_key and _takes_openai_key(url)]
    if len({_server(url) for spec, url in sharing.items() if spec not in at_openai}) > 1:
        raise InputError(
            f"{JUDGE.key_variable} is one key, and the judges are on several servers: name the "
            "variable that holds each one's key, as in URL#MODEL#key_env=NAME"
        )
    return [f"{spec}{_KEY_ENV}{_OPENAI_KEY}" if spec in at_openai else spec for spec in specs]


def _split(spec: str) -> tuple[tuple[URL, ...], str, str | None]:
    rest, names_key, key_env = spec.strip().partition(_KEY_ENV)
    addresses, _, model = rest.partition("#")
    return tuple(map(_parse_url, addresses.split(","))), model, key_env if names_key else None


def _parse_url(text: str) -> URL:
    url = _url(text)
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError("a server's address must look like http://localhost:8000/v1")
    path = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return url.with_path(path).with_query(url.query)


def _url(text: str) -> URL:
    try:
        return URL(text.strip())
    except ValueError:
        return URL()


def _takes_openai_key(url: URL) -> bool:
    is_openai = url.scheme == "https" and f".{url.host}".endswith(".api.openai.com")
    return is_openai or _server(url) == _server(_url(os.environ.get("OPENAI_BASE_URL", "")))


def _server(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port
