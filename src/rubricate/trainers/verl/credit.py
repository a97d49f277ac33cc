"""`token_credit` under verl, which takes one number from a reward and shows an estimator no more.

So the tokens' rewards travel in `reward_extra_info`, and the sampler puts them in `rm_scores`.
"""

from collections import defaultdict
from typing import Any

import numpy
import orjson

from rubricate.errors import InputError
from rubricate.trainers import credit
from rubricate.types import Rollout, Score

NAME = "token_credit"
GRID = 2.0**-20
"""Multiples of it add up exactly in float32, so that a tie stays a tie."""
REASONING = -0.0
"""The reward of a reasoning token. Its sign is the one mark that reaches the estimator."""


def check(config: Any, *, wanted: bool) -> None:
    """Any one of its parts without the others would silently be plain GRPO."""
    named = config.algorithm.adv_estimator == NAME
    sampler = config.trainer.v1.sampler.custom_sampler
    ours = sampler.get("path") == "pkg://rubricate.trainers.verl" and config.trainer.use_v1
    if (wanted or named) and not (wanted and named and ours):
        raise InputError(
            f"`{NAME}` needs the option in reward_kwargs, algorithm.adv_estimator={NAME}, "
            "trainer.use_v1 and our Sampler: see recipes/verl/token-credit.yaml"
        )
    if wanted and config.algorithm.use_kl_in_reward:
        raise InputError(
            f"`{NAME}` would take each token's KL penalty for its credit: turn off "
            "algorithm.use_kl_in_reward, and use the actor's use_kl_loss"
        )
    if wanted and config.actor_rollout_ref.actor.policy_loss.loss_mode == "geo_mean":
        raise InputError(f"`{NAME}` is lost under geo_mean, which averages a rollout's advantages")


def packed(score: Score, rollout: Rollout, reward: float) -> str:
    """The tokens' rewards as text, which verl's validation does not try to average."""
    length = len(rollout.token_spans) or 1
    steps = (credit.token_rewards(credit.spans(score), rollout, reward, length) / GRID).round()
    steps[-1] += round(reward / GRID) - steps.sum()
    rewards = steps * GRID + 0.0  # Rounding can leave a zero with a sign.
    reasoning = [at == "reasoning" for at in rollout.token_spans] or [False]
    rewards[(rewards == 0) & reasoning] = REASONING
    return orjson.dumps(rewards.tolist()).decode()


def spread_rewards(batch: Any) -> None:
    """Replace each rollout's reward, which verl put on its last token, by its tokens' rewards."""
    import torch
    import transfer_queue
    from tensordict import TensorDict
    from verl.trainer.ppo.core_algos import register_adv_est

    register_adv_est(NAME)(estimator)  # The sampler is all of ours that the trainer's process has.
    where = {"keys": batch.keys, "partition_id": batch.partition_id}
    data = transfer_queue.kv_batch_get(**where, select_fields=["extra_fields", "rm_scores"])
    spread = []
    for key, extra, scores in zip(batch.keys, data["extra_fields"], data["rm_scores"], strict=True):
        if not key.endswith("_0"):
            raise InputError(f"`{NAME}` needs an agent loop that returns one output a rollout")
        own = orjson.loads(getattr(extra, "data", extra)["reward_extra_info"][NAME])
        spread.append(torch.tensor([0.0] * (len(scores) - len(own)) + own))
    nested = torch.nested.as_nested_tensor(spread, layout=torch.jagged)
    transfer_queue.kv_batch_put(**where, fields=TensorDict({"rm_scores": nested}, len(spread)))


def estimator(token_level_rewards: Any, response_mask: Any, index: Any, config: Any) -> Any:
    import torch
    from verl.trainer.ppo.core_algos import compute_grpo_outcome_advantage

    scaled = config.get("norm_adv_by_std_in_grpo", True)
    plain, _ = compute_grpo_outcome_advantage(
        token_level_rewards, torch.ones(1), index, norm_adv_by_std_in_grpo=scaled
    )
    rewards, groups = token_level_rewards.double().numpy(), defaultdict(list)
    for row, uid in enumerate(index):
        groups[uid].append(row)
    found = numpy.zeros_like(rewards)
    for rows in groups.values():
        found[rows] = credit.token_advantages(list(rewards[rows]), plain[rows, 0].tolist())
    is_reasoning = (token_level_rewards == 0) & token_level_rewards.signbit()
    advantages = torch.where(is_reasoning, plain, torch.from_numpy(found).to(plain)) * response_mask
    return advantages, advantages
