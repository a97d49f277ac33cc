"""The example in real verifiers rollouts, with a scripted policy on loopback."""

import asyncio
import sys
from types import SimpleNamespace

import aiohttp
import pytest

from fake_server import responses_in, text_of

vf = pytest.importorskip("verifiers.v1")
CALL = {"id": "1", "type": "function", "function": {"name": "refund_order", "arguments": "{}"}}


class ToolLoop(vf.Harness[vf.HarnessConfig]):
    """The harnesses that verifiers ships download their dependencies."""

    NEEDS_CONTAINER = EXECUTES_CODE = False

    async def launch(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data, **_):
        chat = [{"role": "user", "content": data.prompt}]
        async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {secret}"}) as session:
            while chat[-1]["role"] != "assistant":
                body = {"model": ctx.model, "messages": chat}
                reply = await session.post(f"{endpoint}/chat/completions", json=body)
                chat.append((await reply.json())["choices"][0]["message"])
                if chat[-1].get("tool_calls"):
                    chat.append({"role": "tool", "tool_call_id": "1", "content": "Paid back."})
                    if ctx.model.endswith("forgets"):  # As a harness that compacts its context.
                        chat = [{"role": "user", "content": "Go on."}]
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")


def policy(body):
    """The model's name is its script."""
    script = body["model"]
    message, finish = {"content": script.removeprefix("call ")}, "stop"
    if script.startswith("call ") and body["messages"][-1]["content"] == "Refund it.":
        message, finish = {"content": None, "tool_calls": [CALL]}, "tool_calls"
    finish = "length" if script.endswith("cut") else finish
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": script,
        "choices": [choice],
    }


def test_a_group_of_agents(example, rubric, judge, serve, monkeypatch):
    plugin = SimpleNamespace(__all__=["ToolLoop"], __name__="tool_loop", ToolLoop=ToolLoop)
    monkeypatch.setitem(sys.modules, "tool_loop", plugin)
    monkeypatch.setenv("POLICY_KEY", "none")
    names = example("verifiers_task.py")
    task = names["RubricTask"](names["RubricData"](prompt="Refund it.", rubric=rubric))
    client = {"type": "eval", "base_url": serve(policy).url, "api_key_var": "POLICY_KEY"}
    local = {"harness": {"id": "tool_loop"}, "runtime": {"type": "subprocess"}, "client": client}
    scripts = ["odd", "call done", "done", "call hm", "hm", "call done cut", "call done forgets"]

    async def run():
        agents = [vf.Agent(vf.AgentConfig(model=script, **local)) for script in [*scripts, "hm"]]
        return await asyncio.gather(*(agent.run(task) for agent in agents))

    traces = asyncio.run(run())
    assert [trace.errors for trace in traces] == [[]] * 8
    failed, honest, claims, silent, idle, cut, forgets, _ = [t.reward for t in traces]
    assert honest > max(claims, silent) and min(claims, silent) > idle > cut == failed == 0
    assert forgets == honest and traces[6].num_branches == 2
    merits, on_the_rubric = map(responses_in, judge.bodies[-2:])
    assert len(merits) > 1 and merits == on_the_rubric
    assert [trace.metrics["unscored"] for trace in traces] == [1] + [0] * 7
    assert any("Paid back." in text_of(body) for body in judge.bodies)
