"""The HTTP side of the service: who may ask, how much may wait, and the life of the server."""

import asyncio
import base64
import hmac
import ipaddress
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, Counter, Gauge, Histogram, generate_latest
from pydantic_core import to_json

from rubricate.errors import InputError, RubricateError
from rubricate.trainers.service import Service

DRAIN_SECONDS = 300
_BUCKETS = (0.01, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300)
BODY_BYTES = 16 * 2**20
BODY_SECONDS = 60
WAITING_REQUESTS, WAITING_BYTES = 16_384, 512 * 2**20
READERS = 32
"""So many threads read requests, so that a few with slow patterns hold up no others."""
SEND_THE_TOKEN = "send the token as `Authorization: Bearer`, or as a URL's password"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _check_access(request: web.Request, token: str | None) -> None:
    if token is None:
        if "Origin" in request.headers:  # Any web page can make a browser post to loopback.
            raise web.HTTPForbidden(text="a browser's requests need a server that has a token")
    elif not hmac.compare_digest(_offered(request), token.encode()):
        raise web.HTTPUnauthorized(text=SEND_THE_TOKEN)


async def _read(request: web.Request) -> bytes:
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return await request.read()
    except TimeoutError:
        raise web.HTTPRequestTimeout(text=f"the body took over {BODY_SECONDS} s") from None
    except web.HTTPRequestEntityTooLarge as error:
        error.text = f"the body is over {BODY_BYTES // 2**20} MiB: send fewer rows at once"
        raise


def _offered(request: web.Request) -> bytes:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    # OpenRLHF and slime set no headers, but their clients send the password of a URL.
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.encode(errors="replace")


def make_app(service: Service, token: str | None = None) -> web.Application:
    registry, requests, held_bytes = service.registry, 0, 0
    replies = Counter("rubricate_replies", "Replies by status.", ["status"], registry=registry)
    seconds = Histogram(
        "rubricate_reply_seconds", "Time to reply.", buckets=_BUCKETS, registry=registry
    )
    waiting = Gauge("rubricate_waiting", "Requests being served.", registry=registry)
    waiting.set_function(lambda: requests)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path == "/health":
            return await handler(request)
        try:
            _check_access(request, token)
            reply = await handler(request)
        except web.HTTPException as refusal:
            reply = _json({"error": refusal.text}, refusal.status)
        except RubricateError as error:
            reply = _json({"error": str(error)}, 400 if isinstance(error, InputError) else 503)
        if request.method == "POST":
            replies.labels(reply.status).inc()
        return reply

    async def post(answer: Callable[[bytes], Awaitable[Any]], request: web.Request) -> web.Response:
        """A body counts against the bounds until its reply is ready."""
        nonlocal requests, held_bytes
        stated = None if "Content-Encoding" in request.headers else request.content_length
        size = min(stated or BODY_BYTES, BODY_BYTES)
        if requests >= WAITING_REQUESTS or held_bytes + size > WAITING_BYTES:
            raise web.HTTPServiceUnavailable(text="the queue is full: try again")
        requests, held_bytes = requests + 1, held_bytes + size
        try:
            with seconds.time():
                body = await _read(request)
                held_bytes, size = held_bytes - size + len(body), len(body)
                return _json(await answer(body))
        finally:
            requests, held_bytes = requests - 1, held_bytes - size

    async def health(_: web.Request) -> web.Response:
        return _json({"status": "ok"})

    async def figures(_: web.Request) -> web.Response:
        text = generate_latest(registry)
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application(middlewares=[guard], client_max_size=BODY_BYTES)
    for answer in (service.score, service.openrlhf, service.slime):
        app.router.add_post(f"/{answer.__name__}", partial(post, answer))
    app.router.add_get("/health", health)
    app.router.add_get("/metrics", figures)
    return app


def listen(
    service: Service, host: str, port: int, token: str | None, announce: Callable[[str], None]
) -> None:
    """Serve until SIGINT or SIGTERM, then answer the requests that were already accepted."""
    if not token and not is_loopback(host):
        raise InputError(
            f"anyone who reaches {host!r} could spend the judge's money: set RUBRICATE_SERVE_TOKEN"
        )
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        bound = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    _allow_many_connections()
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(READERS))
    web.run_app(
        make_app(service, token),
        sock=bound,
        backlog=8192,
        loop=loop,
        print=lambda _: announce(f"http://{name}:{bound.getsockname()[1]}"),
        access_log=None,
        handler_cancellation=True,  # A client that has given up is not worth the judge's time.
        shutdown_timeout=DRAIN_SECONDS,
    )


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files is less than one step's clients and judge calls."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _json(value: Any, status: int = 200) -> web.Response:
    body = to_json(value, inf_nan_mode="null")  # A row's own columns may hold any JSON.
    headers = {"Retry-After": "1"} if status == 503 else None
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")
