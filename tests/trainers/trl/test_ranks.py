import json
import subprocess
import sys

import pytest

pytest.importorskip("torch")

RANK = """
import asyncio, json, sys, types
import torch.distributed
import rubricate

rank, store, url, rubric, texts = json.loads(sys.argv[1])
torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)

class Trainer:
    processing_class = types.SimpleNamespace(chat_template="", added_tokens_decoder={})
    model = types.SimpleNamespace(training=True)
    chat_template, chat_template_kwargs, num_generations = None, {}, 4
    def log(self, name, value): pass

function = rubricate.trainers.trl.reward_function(rubricate.Scorer("additive", url, "m"))
call = function(["Help."] * 2, texts, rubric=[rubric] * 2, log_metric=Trainer().log)
print(asyncio.run(call))
torch.distributed.destroy_process_group()
"""


def test_a_failure_gets_the_mean_of_a_group_that_straddles_processes(
    flaky, tenths, worth, tmp_path
):
    shares = [[worth(8), worth(1)], [worth(3), "odd"]]
    given = [[n, str(tmp_path / "store"), flaky.url, tenths, s] for n, s in enumerate(shares)]
    commands = [[sys.executable, "-c", RANK, json.dumps(arguments)] for arguments in given]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    rewards = [json.loads(rank.communicate()[0].splitlines()[-1]) for rank in ranks]
    assert rewards == [[0.8, 0.1], [0.3, pytest.approx(0.4)]]
