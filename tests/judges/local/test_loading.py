import asyncio
import pickle
import subprocess
import sys

import pytest

import tiny_models
from rubricate import InputError, JudgeUnavailable, Scorer, loop
from rubricate.judges.local import ModelThread, checkpoint, local_judge

pytest.importorskip("torch")

ROWS = [
    {"prompt": "a", "response": f"{'a b c ' * n}d.", "rubric": ["b", "c d"]} for n in (1, 90, 3)
]


def test_making_a_judge_does_not_import_torch(tmp_path):
    code = (
        "import sys; from rubricate.judges.local import local_judge; "
        "local_judge(sys.argv[1]); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tiny_models.entailment(tmp_path)], check=True)


def test_a_score_depends_neither_on_its_neighbours_nor_on_pickling(tmp_path):
    scorer = Scorer("guarded", f"local:{tiny_models.entailment(tmp_path)}")
    together = [score.reward for score in scorer.score(ROWS)]
    assert scorer.usage.requests == len(ROWS)
    copy = pickle.loads(pickle.dumps(scorer))
    assert [copy.score([row])[0].reward for row in ROWS] == together


def test_other_weights_are_another_identity(tmp_path):
    before = local_judge(tiny_models.causal(tmp_path)).identity
    assert local_judge(str(tmp_path)).identity == before
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"x")
    assert local_judge(str(tmp_path)).identity != before


def test_unusable_models_say_what_to_do(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="cannot find the model"):
        local_judge(str(tmp_path / "absent"))
    with pytest.raises(InputError, match="label named `entailment`"):
        local_judge(tiny_models.entailment(tmp_path, labels=("sad", "glad")))
    tiny_models.entailment(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(JudgeUnavailable, match="cannot load"):
        Scorer("additive", f"local:{tmp_path}").score(ROWS)
    monkeypatch.setattr(checkpoint, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"rubricate\[local\]"):
        local_judge()


class Echo:
    responses_at_once, tokens_at_once = 8, 6

    def __init__(self):
        self.batches = []

    def run(self, jobs):
        self.batches.append(list(jobs))
        if "bad" in jobs:
            raise RuntimeError("out of memory")
        return [job.upper() for job in jobs]


def test_the_worker_batches_across_responses_and_reports_a_broken_model():
    worker = ModelThread(Echo)

    async def one(job):
        async with worker.turn() as model:
            return (await worker.run(model, [job]))[0], model

    async def three():
        return await asyncio.gather(*map(one, ["aa", "longest", "b"]))

    results, (model, *_) = zip(*loop.run(three()), strict=True)
    assert results == ("AA", "LONGEST", "B")
    assert model.batches == [["longest"], ["b", "aa"]]
    with pytest.raises(JudgeUnavailable, match="out of memory"):
        loop.run(one("bad"))
