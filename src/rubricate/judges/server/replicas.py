"""Send one request to one of a judge's servers."""

import re
import time
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import aiohttp
import orjson
from yarl import URL

from rubricate.errors import InputError
from rubricate.judges.server.keys import key_for
from rubricate.judges.server.replies import BadReply
from rubricate.judges.server.statuses import (
    SPENT_ON_REASONING,
    Down,
    Unreachable,
    error_for,
    status_inside,
)

_KEY_NAME = re.compile("key|token|secret|sig|code|auth|pass", re.IGNORECASE)
_REST_SECONDS = 10
_MOST_BYTES = 32 * 2**20


@dataclass
class Replica:
    url: URL
    key: str = field(repr=False)
    resting_until: float = 0.0
    failures_in_a_row: int = 0

    @cached_property
    def endpoint(self) -> URL:
        return (self.url / "chat/completions").with_query(self.url.query)

    @cached_property
    def proxy(self) -> str | None:
        host = self.url.host or ""
        direct = host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host)
        return None if direct else urllib.request.getproxies().get(self.url.scheme)

    @property
    def name(self) -> str:
        return public_name(self.url)

    def rest(self) -> None:
        """Leave it alone for a while, if another can take its work."""
        self.resting_until = time.monotonic() + _REST_SECONDS


def parse_url(text: str) -> URL:
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError("a server's address must look like http://localhost:8000/v1")
    path = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return url.with_path(path).with_query(url.query)


def public_name(url: URL) -> str:
    """The address without the parts that may hold a key."""
    return str(url.with_user(None).with_query(None))


def without_keys(url: URL) -> str:
    """The address with the rest of its query, which may choose the model."""
    kept = [(name, value) for name, value in url.query.items() if not _KEY_NAME.search(name)]
    return str(url.with_user(None).with_query(kept))


def _is_error(reply: dict[str, Any]) -> bool:
    return reply.get("choices") is None or bool(reply.get("error"))


class Replicas:
    def __init__(
        self, urls: list[URL], model: str, key_from: Sequence[str] | None, headers: dict[str, str]
    ) -> None:
        if "Authorization" in headers:
            urls, key_from = [url.with_user(None) for url in urls], ()
        self.all = [Replica(url, "" if url.user else key_for(url, key_from)) for url in urls]
        self.model = model
        secrets = [s for r in self.all for s in (r.key, r.url.password, *r.url.query.values())]
        secrets += [s for value in headers.values() for s in (value, value.partition(" ")[2])]
        self._secrets = [secret for secret in secrets if secret and len(secret) > 5]
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json"} | headers,
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    def pick(self, group: int, moves: int) -> Replica:
        """The group's own replica or, after `moves` failures or while it rests, the next one."""
        now = time.monotonic()
        turn = (group + moves) % len(self.all)
        in_turn = self.all[turn:] + self.all[:turn]
        return next((r for r in in_turn if r.resting_until <= now), in_turn[0])

    async def post(self, replica: Replica, body: dict[str, Any]) -> Any:
        """The reply's JSON. The caller sets the deadline."""
        try:
            # A redirect would carry the prompts, and maybe the key, to another host.
            async with self._session.post(
                replica.endpoint,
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
            raise Unreachable(f"cannot connect to {replica.name} ({cause})") from None
        except aiohttp.ClientError as error:
            raise Down(f"the connection broke ({type(error).__name__})") from None
        text = content.decode(errors="replace")
        if reply.status == 400 and SPENT_ON_REASONING.search(text):
            return {"choices": [{"message": {}, "finish_reason": "length"}]}  # As others say it.
        if reply.status != 200:
            raise error_for(reply.status, self._redact(text), reply.headers, self.model)
        try:
            # Short stand-ins for a key, such as "secret", also occur as ordinary words.
            parsed = orjson.loads(self._redact(text, shortest=16))
        except orjson.JSONDecodeError:
            raise BadReply("the server's reply is not JSON") from None
        if isinstance(parsed, dict) and not parsed.get("choices") and _is_error(parsed):
            status = status_inside(parsed, text)
            raise error_for(status, self._redact(text), reply.headers, self.model)
        return parsed

    def _redact(self, text: str, shortest: int = 0) -> str:
        for secret in self._secrets:
            if len(secret) >= shortest:
                text = text.replace(secret, "[key]")
        return text

    async def close(self) -> None:
        await self._session.close()
