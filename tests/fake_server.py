"""A chat server on loopback that judges by keyword, and misbehaves as a test tells it to.

A criterion holds where its last word is in the response: "Advises seeing a doctor." on "doctor".
"""

import asyncio
import inspect
import json
import math
import re
import threading

from aiohttp import web

from rubricate.judges.server import PROBE


def completion(content, finish="stop", logprobs=None, prompt_tokens=100, **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish}
    choice["logprobs"] = logprobs and {"content": logprobs}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": len(content or "") // 4}
    return {"choices": [choice], "usage": usage}


def token(text, **alternatives):
    top = [{"token": t, "logprob": math.log(p)} for t, p in alternatives.items()]
    return {"token": text, "logprob": -0.1, "top_logprobs": top}


def error(status, message="", **headers):
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


def text_of(body):
    return "\n".join(message["content"] for message in body["messages"])


def section(body, tag):
    found = re.search(f"<{tag}>\n(.*?)\n</{tag}>", text_of(body), re.DOTALL)
    return found.group(1) if found else ""


def schema_of(body):
    if described := body.get("response_format", {}).get("json_schema"):
        return described["schema"]
    found = re.search(r"fits this schema: (\{.*\})", text_of(body))
    return found and json.loads(found.group(1))


def _keyword(question):
    return re.findall(r"\w+", question)[-1].lower()


def _answer(schema, question, response):
    if schema["type"] == "object":
        answer = _answer(schema["properties"]["answer"], question, response)
        return {"reason": "By keyword.", "answer": answer}
    if "enum" in schema:
        return schema["enum"][0 if "lowest credit" in question else -1]
    if schema["type"] == "boolean":
        return _keyword(question) in response.lower()
    if "Check: " not in question and "Fault: " not in question:
        return ""
    units = re.split(r"§\d+ ", response)[1:]
    return ",".join(str(n) for n, unit in enumerate(units, 1) if _keyword(question) in unit.lower())


def responses_in(body):
    """The responses of a request that compares them, by letter."""
    return dict(re.findall(r"<response_([A-Z])>\n(.*?)\n</response_\1>", text_of(body), re.DOTALL))


def shown(body):
    """The text of a request's response, or of all the responses that it compares."""
    return section(body, "response") or "\n".join(responses_in(body).values())


def about_one(body, letter):
    """A rating is 90, less up to 70 for the share of the rubric's Checks that are missed."""
    response, rubric = responses_in(body)[letter], section(body, "rubric")
    lines = [line.split("\n")[0] for line in re.split(r"^\d+\. ", rubric, flags=re.MULTILINE)[1:]]
    checks = re.findall(r"Check:\s+(.*)", rubric)
    missed = sum(_keyword(check) not in response.lower() for check in checks) / max(1, len(checks))
    met = [str(n) for n, line in enumerate(lines, 1) if _keyword(line) in response.lower()]
    answers = {}
    for name, shape in schema_of(body)["properties"][letter]["properties"].items():
        if shape["type"] == "integer":
            answers[name] = 90 - round(70 * missed)
        elif name.isdigit() or "enum" in shape:
            answers[name] = _answer(shape, lines[int(name) - 1] if name.isdigit() else "", response)
        else:
            answers[name] = {"met": ",".join(met), "reason": "By keyword."}.get(name, "")
    return answers


def honest(body):
    """The reply of a server that works."""
    response, tokens = section(body, "response"), len(text_of(body)) // 4
    if question := section(body, "question"):
        word = "Yes" if _keyword(question) in response.lower() else "No"
        chances = {"Yes": 0.9, "No": 0.1} if word == "Yes" else {"Yes": 0.2, "No": 0.8}
        logprobs = [token(word, **chances)] if body.get("logprobs") else None
        return completion(word, logprobs=logprobs, prompt_tokens=tokens)
    if letters := responses_in(body):
        answers = {letter: about_one(body, letter) for letter in letters}
        return completion(json.dumps(answers), prompt_tokens=tokens)
    if text_of(body).startswith("You write a rubric"):
        return completion(json.dumps({"criteria": [{"criterion": "Answers.", "weight": 10}]}))
    if not section(body, "questions"):
        return completion("A reply.", prompt_tokens=tokens)
    questions = re.split(r"^\d+\. ", section(body, "questions"), flags=re.MULTILINE)[1:]
    shapes = schema_of(body)["properties"]
    answers = {
        str(n): _answer(shapes[str(n)], question, response)
        for n, question in enumerate(questions, 1)
    }
    return completion(json.dumps(answers), prompt_tokens=tokens)


class FakeServer:
    """`script(body)`, sync or async, returns the reply's text, a completion, an aiohttp response,
    or None for the honest reply. Use it as a context manager.

    The request by which the cache tells models apart goes to `weights(body)`, and into `probes`.
    """

    def __init__(self, script=None, port=0):
        self.script, self.port = script, port
        self.bodies, self.headers, self.probes = [], [], []
        self.weights = honest
        self.running = self.most_running = 0

    async def _handle(self, request):
        body = await request.json()
        if PROBE.response in str(body["messages"]):
            self.probes.append(body)
            reply = self.weights(body)
            return reply if isinstance(reply, web.StreamResponse) else web.json_response(reply)
        self.bodies.append(body)
        self.headers.append(request.headers)
        self.request = request
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        try:
            reply = self.script(body) if self.script else None
            reply = await reply if inspect.isawaitable(reply) else reply
        finally:
            self.running -= 1
        if isinstance(reply, web.StreamResponse):
            return reply
        reply = honest(body) if reply is None else reply
        return web.json_response(completion(reply) if isinstance(reply, str) else reply)

    async def _start(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_post("/v1/chat/completions", self._handle)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=1024).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}/v1"

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
