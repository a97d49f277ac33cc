"""Post one request to one replica, and say what an HTTP error means for the run."""

import os
import re
import threading
import time
import urllib.request
import weakref
from collections.abc import Mapping
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any, Literal

import aiohttp
import orjson
from yarl import URL

from rubricate import loop
from rubricate.errors import JudgeUnavailable
from rubricate.llm.chat import BadReply, Overflow, Refused
from rubricate.llm.endpoint import Endpoint

_REST_SECONDS = 10
_MOST_BYTES = 32 * 2**20
_OVERFLOW = re.compile(
    r"context.(length|size|window)|longer than the maximum|prompt is too long|maximum model len"
    r"|max_model_len|max_(completion_)?tokens\W{0,3} (is too large|must be (less|at most))",
    re.IGNORECASE,
)
_QUOTA = re.compile(
    r"insufficient.(quota|balance)|credit balance|billing_hard|budget.(has.been.)?exceeded"
    r"|quotaId\W+\w+PerDay",
    re.IGNORECASE,
)
_RATE_LIMIT = re.compile(r"rate.?limit|too many requests", re.IGNORECASE)
_SPENT_ON_REASONING = re.compile(r"max_tokens or model output limit was reached")
_NO_MODEL = re.compile(
    r"model_not_found|model not exist|(invalid|unknown|no such) model"
    r"|model\b[^{}]{0,120}(does not exist|not found)",
    re.IGNORECASE,
)
_FILTER = re.compile(r"content.(filter|policy|management)|invalid_prompt|moderation", re.IGNORECASE)
_ECHO = re.compile(
    r"<(conversation|response|questions?)\b.*</(conversation|response|question)\w*>", re.DOTALL
)
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h)")
_WAIT = re.compile(r"(?:retryDelay\W+|retry in |try again in )([\d.hms]+)")
_BAD_KEY = re.compile(r"(invalid|incorrect).api.key|api key not valid", re.IGNORECASE)


@dataclass(eq=False)
class Transient(Exception):
    """The same request may work later, or on another replica."""

    message: str
    kind: Literal["rate_limit", "down", "unreachable", "timeout", "other"] = "other"
    """A server is "down" if the connection broke, a proxy has no server behind it, or the model is
    loading. It is "unreachable" if nothing listens at its address."""
    wait: float = 0.0
    crowded: bool = False


@dataclass(eq=False)
class Rejected(Exception):
    """The server does not take the request as it was put."""

    message: str
    complaint: str


def _error_for(status: int, body: str, headers: Mapping[str, str], at: Endpoint) -> Exception:
    said = f"HTTP {status}: {' '.join(body.split())[:300]}"
    body = _ECHO.sub("", body)  # In an echo of our request, a response could write its own error.
    # llama.cpp's "Context size has been exceeded" is about all of its slots, not this request.
    if status == 500 and _OVERFLOW.search(body) and "has been exceeded" not in body:
        return Overflow(at, said)
    if status in (408, 409, 425) or (status >= 500 and status != 501):
        is_down, crowded = status in (502, 503, 504), status in (503, 529)
        return Transient(said, "down" if is_down else "other", retry_after(headers), crowded)
    if status == 402 or _QUOTA.search(body):
        return JudgeUnavailable(f"{at.title}'s quota is spent: add credit or change keys ({said})")
    # OpenAI's "Request too large" is over a whole minute's tokens, so no wait would let it through.
    if status == 429 and "Request too large" in body:
        return Overflow(at, said)
    if status == 429:
        wait = retry_after(headers) or max(map(_seconds, _WAIT.findall(body)), default=0.0)
        return Transient(said, "rate_limit", wait, crowded=True)
    if _FILTER.search(body):
        return Refused(f"{at.title}'s content filter refused the request ({said})")
    if status == 403 and "logprob" in body:
        return Rejected(said, "logprobs")
    if status in (401, 403) or _BAD_KEY.search(body):
        rejected = f"{at.title} rejected the API key (HTTP {status})"
        return JudgeUnavailable(f"{rejected}: set {at.key_variable}")
    if status == 413 or _OVERFLOW.search(body):
        return Overflow(at, said)
    if _NO_MODEL.search(body):
        advice = f"check {at.role.model_flag}"
        return JudgeUnavailable(f"the server has no model {at.model!r}: {advice} ({said})")
    if status in (404, 405) or 300 <= status < 400:
        advice = f"check that {at.role.flag} ends in /v1, and {at.role.model_flag}"
        return JudgeUnavailable(f"no chat endpoint or model there: {advice} ({said})")
    return Rejected(said, body[:2000])


def _status_inside(reply: dict[str, Any], body: str) -> int:
    """The status of an error that a gateway reports inside a 200."""
    error = reply.get("error")
    code = str((error if isinstance(error, dict) else reply).get("code"))
    if re.fullmatch("[45][0-9][0-9]", code):
        return int(code)
    return 429 if _RATE_LIMIT.search(body) or _QUOTA.search(body) else 500


def retry_after(headers: Mapping[str, str]) -> float:
    """Seconds that the server asks us to wait, in any of the ways that servers say so."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    waits = [0.0]
    for kind in ("requests", "tokens"):
        if headers.get(f"x-ratelimit-remaining-{kind}") == "0":
            waits.append(_seconds(headers.get(f"x-ratelimit-reset-{kind}", "")))
    return max(waits)


def _seconds(duration: str) -> float:
    """A duration is written as in "6m0.5s"."""
    seconds = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
    return sum(float(amount) * seconds[unit] for amount, unit in _DURATION.findall(duration))


@dataclass
class Replica:
    url: URL
    key: str = field(repr=False)
    resting_until: float = 0.0
    failures_in_a_row: int = 0

    @cached_property
    def proxy(self) -> str | None:
        host = self.url.host or ""
        direct = host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host)
        return None if direct else urllib.request.getproxies().get(self.url.scheme)

    def rest(self) -> None:
        """Leave the replica alone for a while, if another can take its work."""
        self.resting_until = time.monotonic() + _REST_SECONDS


class Transport:
    """One process's connections to an endpoint. No error or reply that it passes on holds a key."""

    def __init__(self, endpoint: Endpoint, headers: dict[str, str]) -> None:
        self.endpoint, self._headers = endpoint, headers
        if "Authorization" in headers:
            self.replicas = [Replica(url.with_user(None), "") for url in endpoint.urls]
        else:
            self.replicas = [
                Replica(u, "" if u.user else endpoint.key_for(u)) for u in endpoint.urls
            ]
        secrets = [s for r in self.replicas for s in (r.key, r.url.password, *r.url.query.values())]
        secrets += [s for value in headers.values() for s in (value, value.partition(" ")[2])]
        self._secrets = [secret for secret in secrets if secret and len(secret) > 5]

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json"} | self._headers,
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        weakref.finalize(self, _close_from_any_thread, session, os.getpid())
        return session

    def pick(self, group: int, moves: int) -> Replica:
        """The group's own replica or, after `moves` failures or while it rests, the next one."""
        now = time.monotonic()
        turn = (group + moves) % len(self.replicas)
        in_turn = self.replicas[turn:] + self.replicas[:turn]
        return next((r for r in in_turn if r.resting_until <= now), in_turn[0])

    async def post(self, replica: Replica, body: dict[str, Any]) -> Any:
        """The reply's JSON. The caller sets the deadline."""
        try:
            # A redirect would carry the prompts, and maybe the key, to another host.
            async with self._session.post(
                (replica.url / "chat/completions").with_query(replica.url.query),
                data=orjson.dumps(body),
                headers={"Authorization": f"Bearer {replica.key}"} if replica.key else None,
                allow_redirects=False,
                proxy=replica.proxy,
            ) as reply:
                content = bytearray()
                while len(content) < _MOST_BYTES and (chunk := await reply.content.readany()):
                    content += chunk
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            replica.rest()
            cause = self._redact(str(getattr(error, "os_error", "no answer")))
            address = replica.url.with_user(None).with_query(None)  # These may hold a key.
            raise Transient(f"cannot connect to {address} ({cause})", "unreachable") from None
        except aiohttp.ClientError as error:
            raise Transient(f"the connection broke ({type(error).__name__})", "down") from None
        text = content.decode(errors="replace")
        if reply.status == 400 and _SPENT_ON_REASONING.search(text):
            # Other servers report this as a reply that was truncated.
            return {"choices": [{"message": {}, "finish_reason": "length"}]}
        if reply.status != 200:
            raise _error_for(reply.status, self._redact(text), reply.headers, self.endpoint)
        try:
            # Short stand-ins for a key, such as "secret", also occur as ordinary words.
            parsed = orjson.loads(self._redact(text, shortest=16))
        except orjson.JSONDecodeError:
            raise BadReply("the server's reply is not JSON") from None
        is_empty = isinstance(parsed, dict) and not parsed.get("choices")
        if is_empty and (parsed.get("choices") is None or parsed.get("error")):
            status = _status_inside(parsed, text)
            raise _error_for(status, self._redact(text), reply.headers, self.endpoint)
        return parsed

    def _redact(self, text: str, shortest: int = 0) -> str:
        for secret in self._secrets:
            if len(secret) >= shortest:
                text = text.replace(secret, "[key]")
        return text


def _close_from_any_thread(session: aiohttp.ClientSession, owner: int) -> None:
    if os.getpid() == owner:
        closing = loop.submit(session.close())
        if not threading.main_thread().is_alive():  # At exit, nothing else will wait for it.
            wait([closing], timeout=1)
