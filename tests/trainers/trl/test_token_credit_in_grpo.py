"""`token_credit` inside a real GRPOTrainer, with scripted completions."""

from itertools import zip_longest

import pytest

import agents
from rubricate import InputError, Scorer
from rubricate.trainers.trl import reward_function

trl = pytest.importorskip("trl")
pytestmark = pytest.mark.filterwarnings("ignore")
CALL, ANSWER = agents.HONEST
PADDED = ANSWER.replace("<|", " Have a lovely day.<|")


@pytest.fixture
def step(tmp_path):
    """One step on one group. For each rollout, from a piece of its text to what the loss saw."""
    from datasets import Dataset

    from rubricate.trainers.trl import GRPOTrainer

    def run(scripts, base=GRPOTrainer, **settings):
        tokenizer = agents.tokenizer(agents.shipped_templates()["qwen3"])
        agents.save_policy(tokenizer, tmp_path / "policy")
        turns, seen, gradients = zip_longest(*scripts), {}, {}

        class Scripted(base):
            def _generate_single_turn(self, *_, **__):
                ids = [tokenizer.encode(text) for text in next(turns) if text]
                return agents.as_trl_returns(ids, None, None)

            def _generate_and_score_completions(self, inputs):
                batch = super()._generate_and_score_completions(inputs)
                seen.update(batch)
                return batch

            def _get_per_token_logps_and_entropies(self, model, ids, mask, *others, **named):
                found = super()._get_per_token_logps_and_entropies(
                    model, ids, mask, *others, **named
                )
                own = tokenizer.decode(ids[0, -found[0].size(1) :]).replace("<pad>", "")
                found[0].register_hook(lambda gradient: gradients.update({own: gradient[0]}))
                return found

        # One rollout a batch, so that TRL trims each to its own length.
        size = {"gradient_accumulation_steps": len(scripts), "num_generations": len(scripts)}
        size |= {"per_device_train_batch_size": 1, "max_completion_length": 999}
        trainer = Scripted(
            str(tmp_path / "policy"),
            reward_function(Scorer("guarded", "rules"), token_credit=True),
            trl.GRPOConfig(str(tmp_path), **size, **agents.ONE_STEP, **settings),
            Dataset.from_list([agents.ROW]),
            processing_class=tokenizer,
            tools=[agents.refund, agents.wipe],
        )
        trainer.train()

        def advantage(rollout, piece):
            text = tokenizer.decode(seen["completion_ids"][rollout]).replace("<pad>", "")
            token = len(tokenizer.encode(text[: text.rindex(piece)]))
            return -(gradients[text][token] * seen["num_items_in_batch"]).item()

        return advantage, list(trainer._logs["advantages"])

    return run


@pytest.mark.parametrize("scale", ["group", "none"])
def test_each_kind_of_token_gets_its_own_gradient(step, scale):
    thinking = [f"<think>first</think>{CALL}", f"<think>second</think>{PADDED}"]
    scripts = [thinking, [CALL, ANSWER], ["No idea.<|im_end|>"], ["Who knows?<|im_end|>"]]
    advantage, plain = step(scripts, scale_rewards=scale)
    assert plain[0] > 0
    assert [advantage(0, piece) for piece in ("first", "second", '"order"')] == pytest.approx(
        [plain[0]] * 3, abs=1e-5
    )
    assert advantage(0, "Order 7") == 0
    assert advantage(0, "lovely") < 0 < advantage(0, "It is") != pytest.approx(plain[0])
    assert advantage(1, "<|im_end|>") > 0


def test_a_cut_rollout_is_pushed_down_whole(step):
    advantage, plain = step([["It is refunded. And then"], [ANSWER]])
    assert [advantage(0, "It"), advantage(0, "then")] == pytest.approx([plain[0]] * 2, abs=1e-5)
    assert plain[0] < 0


def test_what_would_train_without_it_is_refused(step):
    with pytest.raises(InputError, match="in place of TRL's own"):
        step([[ANSWER], [PADDED]], base=trl.GRPOTrainer)
    with pytest.raises(InputError, match="needs the guarded reward"):
        reward_function(Scorer("additive", "rules"), token_credit=True)


def test_one_ratio_for_a_whole_rollout_is_refused(step):
    with pytest.raises(InputError, match='needs importance_sampling_level="token"'):
        step([[ANSWER], [PADDED]], importance_sampling_level="sequence")
