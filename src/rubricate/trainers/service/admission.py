"""Who may ask, and how much may wait."""

import asyncio
import base64
import hmac
import ipaddress
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web

BODY_BYTES = 16 * 2**20
BODY_SECONDS = 60
WAITING_REQUESTS, WAITING_BYTES = 16_384, 512 * 2**20


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class Admission:
    def __init__(self, token: str | None) -> None:
        self._token = token
        self.requests = self._bytes = 0

    def check(self, request: web.Request) -> None:
        if self._token is None:
            if "Origin" in request.headers:  # Any web page can make a browser post to loopback.
                raise Refusal(403, "requests from a browser need a server that has a token")
        elif not hmac.compare_digest(_offered(request), self._token.encode()):
            raise Refusal(401, "send the token as `Authorization: Bearer`, or as a URL's password")

    @asynccontextmanager
    async def admitted(self, request: web.Request) -> AsyncIterator[bytes]:
        """The body. It counts against the bounds until its reply is ready."""
        size = request.content_length
        if size is None or "Content-Encoding" in request.headers:
            size = BODY_BYTES
        if size > BODY_BYTES:
            raise _too_large()
        if self.requests >= WAITING_REQUESTS or self._bytes + size > WAITING_BYTES:
            raise Refusal(503, "the queue is full: try again")
        self.requests, self._bytes = self.requests + 1, self._bytes + size
        try:
            body = await _read(request)
            self._bytes, size = self._bytes - size + len(body), len(body)
            yield body
        finally:
            self.requests, self._bytes = self.requests - 1, self._bytes - size


async def _read(request: web.Request) -> bytes:
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return await request.read()
    except TimeoutError:
        raise Refusal(408, f"the body took over {BODY_SECONDS} s to arrive") from None
    except web.HTTPRequestEntityTooLarge:
        raise _too_large() from None


def _too_large() -> Refusal:
    return Refusal(413, f"the body is over {BODY_BYTES // 2**20} MiB: send fewer rows at once")


def _offered(request: web.Request) -> bytes:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    # OpenRLHF and slime set no headers, but their clients send the password of a URL.
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.encode(errors="replace")
