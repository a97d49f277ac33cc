"""A judge server on loopback with no model: it answers any JSON schema at once.

An answer depends only on the graded response and the question's place, so a run can be repeated.
In a comparison, a response meets 40% of the rubric and wastes one unit in ten.
It can fail on purpose, and it keeps what it was sent and what it wrote, for counting tokens.
"""

import asyncio
import multiprocessing
import random
import re
import socket
import urllib.request
from contextlib import contextmanager
from zlib import crc32

import orjson
from aiohttp import web

REASON = (
    "The response addresses this point in its second paragraph, although it does so briefly and "
    "without the specific detail that the criterion asks for."
)
FAULTS = ("429", "500", "503", "hang", "drop", "html", "prose", "partial", "empty", "cut", "null")
HABITS = ("all", "Yes", "None", "0", "bare", "true", "dash", "mark", "remark", "unclear")
MET = 0.4
WASTED, WRONG, MOST_LISTED = 0.1, 0.2, 39


def fill(schema, root, chance, place=0):
    """A value that fits the schema. A list of objects gets one for each criterion."""
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    if "anyOf" in schema:
        return fill(schema["anyOf"][0], root, chance, place)
    if "enum" in schema:
        return chance.choice(schema["enum"][:2] if "MET" in schema["enum"] else schema["enum"])
    if schema["type"] == "object":
        own = {"criterion_number": place + 1, "criterion_id": f"c{place}", "selected_option": None}
        own |= {"trajectory_id": str(place + 1), "score": round(place % 7 / 7, 2)}
        return {
            name: own[name] if name in own else fill(part, root, chance, place)
            for name, part in schema["properties"].items()
        }
    if "pattern" in schema:
        units = root["units"]
        starts = sorted(chance.sample(range(1, units + 1), min(units, chance.randint(1, 2))))
        spans = [(start, min(units, start + (chance.random() < 0.3))) for start in starts]
        return written(spans * (chance.random() < MET))
    if schema["type"] == "integer" and "maximum" in schema:
        return chance.randint(schema.get("minimum", 0), schema["maximum"])
    if schema["type"] == "array":
        return [fill(schema["items"], root, chance, n) for n in range(root["criteria"])]
    return chance.random() < MET if schema["type"] == "boolean" else REASON


def written(spans):
    return ",".join(f"{a}-{b}" if b > a else str(a) for a, b in spans)


def count_units(response):
    return int(response.rpartition("§")[2].split()[0]) if "§" in response else 0


def compared(schema, response, rubric_lines):
    """The fields about one response. Its neighbours do not sway them."""
    chance, units = random.Random(crc32(response.encode())), count_units(response)

    def some(count, share):
        numbers = [number for number in range(1, count + 1) if chance.random() < share]
        return ",".join(map(str, sorted(chance.sample(numbers, min(len(numbers), MOST_LISTED)))))

    known = {
        "merit": chance.randint(30, 95),
        "met": some(rubric_lines, MET),
        "moot": "",
        "rules": "kept",
        "wrong": some(units, WRONG / (units or 1)),
        "waste": some(units, WASTED),
    }
    return {
        name: known[name] if name in known else fill(part, {"units": units}, chance)
        for name, part in schema["properties"].items()
    }


def count_lines(asked):
    return len(re.findall(r"^\d+\. ", asked.partition("\n<rubric>\n")[2], re.MULTILINE))


def comparison(schema, asked):
    lines = count_lines(asked)
    return {
        letter: compared(about, tagged(f"response_{letter}", asked), lines)
        for letter, about in schema["properties"].items()
    }


def tagged(tag, text):
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]


def count_criteria(body):
    """The peers' schemas leave the length of the list open, but their prompts number the items."""
    marker = r"^\d+\. \[(?:POSITIVE|NEGATIVE)|<rubric_criterion id=|<trajectory id="
    return len(re.findall(marker, body["messages"][-1]["content"], re.MULTILINE))


def two_stages(size):
    stage = {"name": "A stage", "description": REASON, "fails_if": REASON, "critical": False}
    stages = [stage | {"criteria": list(range(k, size, 2))} for k in range(min(2, size))]
    return orjson.dumps({"dimensions": stages}).decode()


def written_rubric(schema):
    """For `generate`: a draft, or which of the responses meet each criterion of one."""
    if "criteria" in schema["properties"]:
        reply = {"criteria": [{"criterion": f"{REASON} {n}", "weight": 5} for n in range(10)]}
    else:
        reply = {
            "draft": {n: ["A"] for n in schema["$defs"]["Verdicts"]["properties"]},
            "added": [],
        }
    return orjson.dumps(reply).decode()


def answer(body):
    schema, criteria = body["response_format"]["json_schema"]["schema"], count_criteria(body)
    if "dimensions" in schema["properties"]:
        return two_stages(schema["$defs"]["Dimension"]["properties"]["criteria"]["maxItems"])
    if "criteria" in schema["properties"] or "draft" in schema["properties"]:
        return written_rubric(schema)
    asked = body["messages"][-1]["content"]
    if "A" in schema["properties"]:
        return orjson.dumps(comparison(schema, asked)).decode()
    graded = tagged("response", asked)
    root = schema | {"criteria": criteria, "units": count_units(graded)}
    return orjson.dumps(fill(schema, root, random.Random(crc32(graded.encode())))).decode()


def respelled(value, habit, name, counts):
    """An answer as an untidy judge writes it. `counts` has the length of what each list is of."""
    if isinstance(value, bool):
        words = {"Yes": ("No", "Yes"), "0": ("0", "1"), "None": ("None", "True")}
        return words[habit][value] if habit in words else value
    if name not in counts:
        return value
    listed = value.split(",")
    if not value:
        return {"None": "None", "0": "0", "Yes": "No", "true": False}.get(habit, "")
    if len(listed) == counts[name] and habit in ("all", "unclear"):
        return "all" if habit == "all" else "nearly everything"
    if counts[name] == 1 and habit in ("Yes", "true"):
        return "Yes" if habit == "Yes" else True
    if habit == "bare" and len(listed) == 1:
        return int(value)
    spelling = {"dash": "{0}–{0}", "mark": "§{0}"}.get(habit, "{0}")
    return ", ".join(map(spelling.format, listed))


def untidy(content, habit, asked):
    """The same answers, written with one of the `HABITS`. No reader could be sure of "unclear"."""
    answers = orjson.loads(content)
    for key, given in answers.items():
        if isinstance(given, dict):
            units = count_units(tagged(f"response_{key}", asked))
            counts = {"met": count_lines(asked), "wrong": units, "waste": units}
            answers[key] = {name: respelled(v, habit, name, counts) for name, v in given.items()}
        else:
            answers[key] = respelled(given, habit, key, {})
    content = orjson.dumps(answers).decode()
    return f"My verdicts:\n```json\n{content}\n```\nThat is all." if habit == "remark" else content


def reply(content, finish="stop"):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content},
        "finish_reason": finish,
    }
    body = {
        "id": "0",
        "object": "chat.completion",
        "created": 0,
        "model": "judge",
        "choices": [choice],
    }
    body["usage"] = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    return web.Response(body=orjson.dumps(body), content_type="application/json")


async def fail(kind, request, content):
    if kind.isdigit():
        return web.Response(status=int(kind), text="{}", headers={"Retry-After": "1"})
    if kind == "hang":
        await asyncio.sleep(3600)
    if kind == "drop":
        request.transport.abort()
    if kind in ("drop", "html"):
        return web.Response(text="<html>Bad gateway</html>")
    answers = orjson.loads(content)
    last = list(answers)[-1]
    return {
        "prose": reply("The response is good, and meets all of the criteria."),
        "partial": reply(orjson.dumps({k: v for k, v in answers.items() if k != last}).decode()),
        "empty": reply(orjson.dumps(answers | {last: {}}).decode()),
        "cut": reply(content[: len(content) // 2], "length"),
        "null": reply(None, "length"),
    }[kind]


def serve(listening, failing, delay, keep, habit):
    chance, seen = random.Random(0), {"requests": 0, "faults": 0, "exchanges": []}

    async def complete(request):
        body = orjson.loads(await request.read())
        content = answer(body)
        seen["requests"] += 1
        if habit:
            tidy, content = content, untidy(content, habit, body["messages"][-1]["content"])
            seen["faults"] += content != tidy
        if keep:
            seen["exchanges"].append((body["messages"], content))
        if delay:
            await delay(body["messages"], content)
        if chance.random() < failing:
            seen["faults"] += 1
            return await fail(chance.choice(FAULTS), request, content)
        return reply(content)

    async def take(_):
        body = orjson.dumps(seen)
        seen.update(requests=0, faults=0, exchanges=[])
        return web.Response(body=body)

    app = web.Application(client_max_size=2**26)
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/seen", take)])
    web.run_app(app, sock=listening, print=None, access_log=None, handler_cancellation=True)


@contextmanager
def running(failing=0.0, delay=None, keep=False, habit=None):
    """The address of a stand-in in a process of its own. It awaits `delay(messages, reply)`."""
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listening:
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=serve, args=(listening, failing, delay, keep, habit))
        process.start()
        try:
            url = f"http://127.0.0.1:{listening.getsockname()[1]}/v1"
            seen(url)
            yield url
        finally:
            process.kill()


def seen(url):
    """What the stand-in has seen since it was last asked."""
    with urllib.request.urlopen(f"{url}/seen") as response:
        return orjson.loads(response.read())
