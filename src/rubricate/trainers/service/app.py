"""Routes, errors, and the life of the server."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST

from rubricate.errors import InputError, RubricateError
from rubricate.trainers.service.admission import BODY_BYTES, Admission, Refusal, is_loopback
from rubricate.trainers.service.endpoints import Service

DRAIN_SECONDS = 300


def make_app(service: Service, token: str | None = None) -> web.Application:
    admission, metrics = Admission(token), service.metrics
    metrics.waiting.set_function(lambda: admission.requests)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path == "/health":
            return await handler(request)
        try:
            admission.check(request)
            reply = await handler(request)
        except Refusal as refusal:
            reply = _error(refusal.status, refusal)
        except RubricateError as error:
            reply = _error(400 if isinstance(error, InputError) else 503, error)
        if request.method == "POST":
            metrics.replies.labels(reply.status).inc()
        return reply

    async def post(answer: Callable[[bytes], Awaitable[Any]], request: web.Request) -> web.Response:
        with metrics.seconds.time():
            async with admission.admitted(request) as body:
                return _json(await answer(body))

    async def health(_: web.Request) -> web.Response:
        return _json({"status": "ok"})

    async def figures(_: web.Request) -> web.Response:
        return web.Response(body=metrics.text(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application(middlewares=[guard], client_max_size=BODY_BYTES)
    for answer in (service.score, service.openrlhf, service.slime):
        app.router.add_post(f"/{answer.__name__}", partial(post, answer))
    app.router.add_get("/health", health)
    app.router.add_get("/metrics", figures)
    app.on_cleanup.append(lambda _: service.close())
    return app


async def listen(
    service: Service, host: str, port: int, token: str | None, announce: Callable[[str], None]
) -> None:
    """Serve until SIGINT or SIGTERM, then answer the requests that were already accepted."""
    if not token and not is_loopback(host):
        raise InputError(
            f"anyone who reaches {host!r} could spend the judge's money: set RUBRICATE_SERVE_TOKEN"
        )
    _allow_many_connections()
    # A client that has given up is no longer worth the judge's time.
    runner = web.AppRunner(
        make_app(service, token),
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=DRAIN_SECONDS,
    )
    await runner.setup()
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=8192).start()
        except OSError as error:
            raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
        announce(f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}")
        await stop.wait()
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):  # A second signal does not wait.
            asyncio.get_running_loop().remove_signal_handler(number)
        await runner.cleanup()


def _allow_many_connections() -> None:
    """The usual limit of 1,024 open files is less than one step's clients and judge calls."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _json(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(value), status=status, content_type="application/json")


def _error(status: int, error: Exception) -> web.Response:
    reply = _json({"error": str(error)}, status)
    if status == 503:
        reply.headers["Retry-After"] = "1"
    return reply
