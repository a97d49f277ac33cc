"""The reversal benchmark's passes through its policy agree with transformers' own."""

from collections import Counter
from pathlib import Path

import pytest

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
fast = pytest.importorskip("reversal.fast")
END = 1


@pytest.fixture
def model():
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(
        vocab_size=5, num_attention_heads=4, pad_token_id=0, eos_token_id=END, **shape
    )
    model = transformers.LlamaForCausalLM(config)
    for weight in model.parameters():  # Large enough that every weight and position matters.
        weight.data += 0.3 * torch.randn_like(weight)
    return model


def test_log_probs_entropies_and_gradients_are_llamas(model):
    ids, columns = torch.randint(1, 4, (40, 12)), torch.arange(12)
    mask = (columns >= torch.randint(3, (40, 1))) & (columns < torch.randint(5, 13, (40, 1)))
    scored, advantages = mask[:, 1:] & mask[:, :-1], torch.randn(40, 1)
    every = model(ids, mask.long()).logits[:, :-1].log_softmax(-1)
    expected = every.gather(-1, ids[:, 1:, None])[..., 0] * scored

    log_probs, entropies = fast.log_probs(model, ids, mask)

    def gradients(values):
        return torch.autograd.grad((values * advantages).sum(), list(model.parameters()))

    close = {"atol": 1e-3, "rtol": 1e-3}
    torch.testing.assert_close(log_probs[:, 1:], expected, **close)
    torch.testing.assert_close(entropies[:, 1:], -(every.exp() * every).sum(-1) * scored, **close)
    torch.testing.assert_close(gradients(log_probs), gradients(expected), **close)


def test_completions_are_drawn_as_often_as_llama_expects(model):
    prompts, draws, limit = [[2], [3, 4, 2], [4, 4]], 3000, 4

    completions = fast.sample(model, prompts * draws, limit)

    assert all(END not in c[:-1] and (c[-1] == END or len(c) == limit) for c in completions)
    assert {len(c) for c in completions} == {1, 2, 3, 4}
    for n, prompt in enumerate(prompts):
        for completion, count in Counter(map(tuple, completions[n::3])).most_common(20):
            logits = model(torch.tensor([[*prompt, *completion]])).logits[0, len(prompt) - 1 : -1]
            chance = logits.softmax(-1)[range(len(completion)), completion].prod().item()
            assert abs(count - draws * chance) < 4 * (draws * chance) ** 0.5 + 2


def test_our_trainer_takes_a_step_over_one_that_generates_in_its_own_way(tmp_path, monkeypatch):
    pytest.importorskip("trl")
    monkeypatch.syspath_prepend(Path(fast.__file__).parent)
    import policy
    import scaffold

    monkeypatch.setattr(policy, "TEACHING_STEPS", 4)
    monkeypatch.setattr(scaffold, "SAMPLES", 1)
    task = scaffold.read_task()
    policy.teach(task, 0, tmp_path / "untrained")
    assert scaffold.train(task, tmp_path / "untrained", 0, steps=1, scaffold=False)["length"] > 0
