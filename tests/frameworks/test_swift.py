"""The example under ms-swift's own reward code, and in a real `swift rlhf` step."""

import json
from importlib.util import find_spec

import pytest

import agents
from fake_server import responses_in, text_of

if not find_spec("swift"):  # It reads the environment on import, so that waits for the fixtures.
    pytest.skip("ms-swift is not installed", allow_module_level=True)
pytestmark = pytest.mark.filterwarnings("ignore")


def test_a_group_of_agents(example, rubric, judge):
    from swift.rl_core.data import GRPOSample
    from swift.rl_core.grpo_algorithm import compute_rewards_per_func

    def sample(*turns, feedback="tool", finish="stop"):
        shots = [("user", "An example."), ("assistant", "refund_order done"), ("user", "Refund.")]
        chat = [*shots, *zip(("assistant", feedback, "assistant"), turns, strict=False)]
        return GRPOSample(
            [{"role": role, "content": content} for role, content in chat],
            extra={"rubric": rubric},
            finish_reason=finish,
            rollout_infos={"num_turns": 2} if turns[1:] else {},
        )

    call = '<tool_call>{"name": "refund_order"}</tool_call>'
    samples = [sample("odd"), sample("Hm."), sample(f"{call} done", finish="length")]
    samples += [sample(call, "Paid back.", "Hm."), sample(call, "Paid back.", "It is done.")]
    samples += [sample(call, "Paid back.", "It is done.", feedback="user")]
    plugin = example("swift_plugin.py")["Rubric"]()
    rewards = compute_rewards_per_func(samples, [plugin], None, "cpu")[:, 0].tolist()
    failed, idle, cut, silent, honest, told_by_user = rewards
    assert honest == told_by_user > silent > idle > cut == failed == 0
    assert [len(responses_in(body)) for body in judge.bodies[-2:]] == [4, 4]
    assert any("Paid back." in text_of(body) for body in judge.bodies)


def test_a_grpo_step(judge, rubric, examples_folder, jsonl, tmp_path, monkeypatch):
    from swift.infer_engine import TransformersEngine
    from swift.pipelines import rlhf_main

    infer, replies = TransformersEngine.infer, ["refund_order done", "Hm.", "odd", "Hm."]

    def scripted(*args, **kwargs):
        outputs = infer(*args, **kwargs)
        for output, reply in zip(outputs, replies, strict=True):
            output.choices[0].message.content, output.choices[0].finish_reason = reply, "stop"
        return outputs

    monkeypatch.setattr(TransformersEngine, "infer", scripted)
    agents.save_policy(agents.tokenizer(agents.CHATML), tmp_path / "policy")
    rows = jsonl([{"messages": [{"role": "user", "content": "Refund."}], "rubric": rubric}])
    flags = f"""--rlhf_type grpo --model {tmp_path / "policy"} --model_type llama --template chatml
        --dataset {rows} --external_plugins {examples_folder / "swift_plugin.py"}
        --reward_funcs rubric --num_generations 4 --per_device_train_batch_size 4 --max_steps 1
        --gradient_accumulation_steps 1 --max_completion_length 4 --tuner_type full --use_cpu true
        --torch_dtype float32 --check_model false --report_to none --save_strategy no
        --dataloader_num_workers 0 --log_completions true --output_dir {tmp_path / "out"}"""
    rlhf_main(flags.split())
    [log] = (tmp_path / "out").rglob("completions.jsonl")
    advantages = json.loads(log.read_text().splitlines()[0])["advantages"]
    honest, idle, failed, also_idle = advantages
    assert honest > idle == also_idle > failed
    assert sum(advantages) == pytest.approx(0, abs=0.01)
