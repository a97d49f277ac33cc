"""A real GRPOTrainer on two processes, with a group that straddles them."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from fake_server import text_of

pytest.importorskip("trl")

RANK = """
import json, sys
import datasets, trl
import agents, rubricate

policy, url, rubric, texts = json.loads(sys.argv[1])

def scripted(prompts, trainer):
    ids = [trainer.processing_class.encode(text + " <end>") for text in texts]
    logprobs = [[0.0] * len(own) for own in ids]
    return {"prompt_ids": [[5]] * len(ids), "completion_ids": ids, "logprobs": logprobs}

scorers = [rubricate.Scorer(reward, url, "m") for reward in ("additive", agents.Ranking())]
rewards = [rubricate.trainers.trl.reward_function(scorer) for scorer in scorers]
rewards[1].__name__ = "ranking"
guarded = rubricate.Scorer("guarded", url, "m")
rewards.append(rubricate.trainers.trl.reward_function(guarded, token_credit=True))

rewards.append(rubricate.trainers.trl.reward_function(rubricate.Scorer("ranked", url, "m")))
rewards.append(rubricate.trainers.trl.reward_function(rubricate.Scorer(agents.Bonus(), url, "m")))
rewards[-1].__name__ = "bonus"

class Trainer(rubricate.trainers.trl.GRPOTrainer):
    def _generate_and_score_completions(self, inputs):
        batch = super()._generate_and_score_completions(inputs)
        self.first_tokens = batch["advantages"][:, 0].tolist()
        return batch

config = trl.GRPOConfig(
    policy + "-out", per_device_train_batch_size=3, num_generations=2, **agents.ONE_STEP
)
rows = datasets.Dataset.from_list([{"prompt": "Help.", "rubric": rubric, "bonus": 0.5}] * 3)
trainer = Trainer(policy, rewards, config, rows, rollout_func=scripted)
trainer.train()
logs = trainer._logs["rewards"] | {"advantages": trainer._logs["advantages"]}
print(json.dumps({name: list(logs[name]) for name in logs} | {"own": trainer.first_tokens}))
"""


def test_groups_are_whole_across_processes(tiny_policy, flaky, tenths, worth):
    """All three groups have one prompt, and the second has a rollout on each process."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    shared |= {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    shared |= {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"}

    def start(rank, points):
        texts = ["odd" if n is None else worth(n) for n in points]
        given = json.dumps([str(tiny_policy), flaky.url, tenths, texts])
        env = shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)}
        return subprocess.Popen(
            [sys.executable, "-c", RANK, given], env=env, stdout=subprocess.PIPE, text=True
        )

    ranks = [start(0, [8, 1, 2]), start(1, [3, None, 6])]
    try:
        first, second = (json.loads(rank.communicate()[0].splitlines()[-1]) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert first.pop("own") + second.pop("own") == pytest.approx(first["advantages"])
    assert first == second
    assert first["additive"] == pytest.approx([0.8, 0.1, 0.2, 0.3, 0.6, 0.6])
    assert first["ranking"] == [1, 0.5, 0.5, 1, 1, 1]
    asked = [text_of(body) for body in flaky.bodies]
    both = [text for text in asked if text.count(worth(2)) == 2 and worth(4) not in text]
    fields = sorted(text.rpartition("Fields: ")[2] for text in both)
    assert fields == ["merit", "met, rules, wrong, waste", "score"]
    assert first["ranked"][2] < first["ranked"][3]
    assert first["bonus"] == [0.5] * 6
