"""Stand between a client and a llama.cpp server: count tokens, and keep the comparison fair.

A small model would answer one of a peer's criteria and stop, or never stop. So the peers' schemas
are held to one entry a criterion, and their reasons to 200 characters, or to none. Each run's
system message opens with a word of its own, so that it finds nothing in the server's cache.
"""

import asyncio
import secrets
import threading
from collections import Counter
from contextlib import contextmanager

import aiohttp
import stand_in
from aiohttp import web

REASON_CHARACTERS = 200


def bound(body, reasons):
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema", {})
    for entry in schema.get("$defs", {}).values():
        if "explanation" in entry.get("properties", {}):
            text = {"type": "string", "maxLength": REASON_CHARACTERS * reasons}
            entry["properties"]["explanation"] = text
            [listed] = (part for part in schema["properties"].values() if "items" in part)
            listed["minItems"] = listed["maxItems"] = stand_in.count_criteria(body)


@contextmanager
def running(server, reasons):
    counts, salt, loop = Counter(), secrets.token_hex(2), asyncio.new_event_loop()

    async def forward(request):
        body = await request.json()
        bound(body, reasons)
        body["messages"][0]["content"] = f"{salt}\n{body['messages'][0]['content']}"
        forever = aiohttp.ClientTimeout()
        url = f"{server}/chat/completions"
        async with aiohttp.request("POST", url, json=body, timeout=forever) as response:
            reply = await response.json()
        timings = reply.get("timings", {})
        counts.update(
            requests=1,
            read=timings.get("prompt_n", 0),
            cached=timings.get("cache_n", 0),
            written=timings.get("predicted_n", 0),
        )
        return web.json_response(reply, status=response.status)

    async def take(_):
        reply = web.json_response(counts)
        counts.clear()
        return reply

    app = web.Application(client_max_size=2**26)
    app.add_routes([web.post("/v1/chat/completions", forward), web.get("/v1/seen", take)])
    runner = web.AppRunner(app)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
