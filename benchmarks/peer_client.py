"""Score a file of rows with one client, and print its time. `peers.py` runs this.

    python peer_client.py CLIENT ROWS.json URL CONCURRENCY

Imports and one warm-up row are left out of the time. Reading each row's rubric is in it.
"""

import asyncio
import json
import os
import sys
import tempfile
import time
from importlib.metadata import version
from itertools import groupby
from pathlib import Path


def query(row):
    return "\n".join(f"{message['role']}: {message['content']}" for message in row["prompt"])


def text(row):
    return row["response"] if isinstance(row["response"], str) else json.dumps(row["response"])


def criteria(row):
    return [{"weight": c["weight"], "requirement": c["criterion"]} for c in row["rubric"]]


def ours(reward, url, concurrency, scratch):
    from rubricate import Scorer

    scorer = Scorer(reward, url, "judge", cache=scratch, concurrency=concurrency, timeout=3600)

    async def run(rows):
        return [score.reward for score in await scorer.ascore(rows)]

    return run


def each(grade, concurrency):
    async def run(rows):
        gate = asyncio.Semaphore(concurrency)

        async def one(row):
            async with gate:
                return (await grade(row)).score

        results = await asyncio.gather(*map(one, rows), return_exceptions=True)
        return [None if isinstance(result, Exception) else result for result in results]

    return run


def rubric(transport, url, concurrency, scratch):
    """It leaves the request to its user: the OpenAI client is usual, and aiohttp is lightest."""
    import aiohttp
    from openai import AsyncOpenAI
    from rubric import OneShotOutput, Rubric
    from rubric.autograders import PerCriterionOneShotGrader

    schema = {"name": "output", "schema": OneShotOutput.model_json_schema()}
    fixed = {"model": "judge", "temperature": 0}
    fixed["response_format"] = {"type": "json_schema", "json_schema": schema}
    client = AsyncOpenAI(base_url=url, api_key="none", timeout=3600)
    session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(3600))

    async def generate(system, user):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        if transport == "aiohttp":
            async with session.post(
                f"{url}/chat/completions", json={**fixed, "messages": messages}
            ) as r:
                content = (await r.json())["choices"][0]["message"]["content"]
        else:
            completion = await client.chat.completions.create(**fixed, messages=messages)
            content = completion.choices[0].message.content
        return OneShotOutput.model_validate_json(content)

    grader = PerCriterionOneShotGrader(generate)
    return each(
        lambda row: Rubric.from_dict(criteria(row)).grade(text(row), grader, query(row)),
        concurrency,
    )


def autorubric(_, url, concurrency, scratch):
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    from autorubric import LLMConfig, Rubric
    from autorubric.graders import CriterionGrader

    config = LLMConfig("openai/judge", temperature=0, api_base=url, api_key="none", timeout=3600)
    grader = CriterionGrader(judge_model_config=config, llm_calls="per_item")
    return each(
        lambda row: Rubric.from_dict(criteria(row)).grade(text(row), grader, query(row)),
        concurrency,
    )


def ruler(_, url, concurrency, scratch):
    """ART's RULER scores a group in one request. It gets the row's rubric in place of its own."""
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    from art.rewards import ruler

    server, gate = {"api_base": url, "api_key": "none"}, asyncio.Semaphore(concurrency)

    def messages(row):
        if isinstance(row["response"], str):
            return [*row["prompt"], {"role": "assistant", "content": row["response"]}]
        return row["prompt"] + row["response"]

    async def one(group):
        rubric = "\n".join(f"- ({c['weight']:+}) {c['criterion']}" for c in group[0]["rubric"])
        async with gate:
            return await ruler(list(map(messages, group)), "openai/judge", server, rubric)

    async def run(rows):
        groups = [list(group) for _, group in groupby(rows, lambda row: row["prompt"])]
        return [each.score for scores in await asyncio.gather(*map(one, groups)) for each in scores]

    return run


CLIENTS = {"rubricate": ours, "rubric": rubric, "autorubric": autorubric, "openpipe-art": ruler}


async def main(client, path, url, concurrency):
    package, _, variant = client.partition(" ")
    warm_up, *rows = json.loads(Path(path).read_text())
    with tempfile.TemporaryDirectory() as scratch:
        run = CLIENTS[package](variant, url, int(concurrency), scratch)
        await run([warm_up])
        print("warm", flush=True)
        input()
        wall, cpu = time.perf_counter(), time.process_time()
        rewards = await run(rows)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    result = {"version": version(package), "wall": wall, "cpu": cpu, "failed": rewards.count(None)}
    print(json.dumps(result), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
