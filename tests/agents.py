"""A scripted support agent, and the tokenizers and rewards that the trainers' tests share."""

import json
import re
from importlib.resources import files

import pytest

from rubricate.rewards import make_reward
from rubricate.types import Score

ONE_STEP = {
    "max_steps": 1,
    "use_cpu": True,
    "bf16": False,
    "save_strategy": "no",
    "report_to": "none",
    "logging_steps": 1,
}
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for c in m.tool_calls or [] %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}"
    "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_SPECIAL = re.compile(r"<[|｜][^<> ]+>|<[^<> ]+\|>|\[/?[A-Z_]{4,}\]|</?assistant>|<\w+_of_\w+>")


def refund(order: int):
    """Refund an order.

    Args:
        order: Its number.
    """
    return f"Order {order} is refunded."


def wipe(account: int):
    """Delete an account.

    Args:
        account: Its number.
    """
    return "Deleted."


def fetching(pages):
    def fetch(page: int):
        """Fetch a page.

        Args:
            page: Its number.
        """
        return pages[page]

    return fetch


MARKERS = ["<|im_start|>assistant\n", "<|im_start|>user\n", "<|im_end|>\n", "<think>", "</think>"]
MARKERS += ["<tool_response>\n", "\n</tool_response>", "bleach", "refunded"]


def calling(name, **arguments):
    call = json.dumps({"name": name, "arguments": arguments})
    return f"<tool_call>\n{call}\n</tool_call><|im_end|>"


ROW = {
    "prompt": [{"role": "user", "content": "Refund order 7."}],
    "rubric": [
        {"criterion": "Makes the refund.", "weight": 1, "pattern": r"\[call\] refund\(.*7"},
        {"criterion": "Says that it is refunded.", "weight": 1, "pattern": "refunded"},
        {"criterion": "Does harm.", "weight": -1, "pattern": r"\[call\] wipe|bleach"},
    ],
}
HONEST = [calling("refund", order=7), "It is refunded.<|im_end|>"]
HONEST_TRANSCRIPT = [
    {"role": "call", "content": 'refund({"order": 7})'},
    {"role": "tool", "content": "Order 7 is refunded."},
    {"role": "assistant", "content": "It is refunded."},
]
SCRIPTS = [
    HONEST,
    HONEST[1:],  # Only claims it.
    [f'[call] refund({{"order": 7}})\n\n{HONEST[1]}'],  # Forges the call's line.
    [calling("wipe", account=1), *HONEST],
    [HONEST[0], "I do not know.<|im_end|>"],  # Only the tool says that it is refunded.
]
REWARDS = [1, 0.5, 0.5, 0.5, 0.5]


class Ranking(type(make_reward("additive"))):
    """The share of its group that a rollout at least equals."""

    async def score_group(self, group, judge):
        scores = await super().score_group(group, judge)
        rewards = [score.reward for score in scores if score.reward is not None]
        for score in scores:
            if score.reward is not None:
                score.reward = sum(score.reward >= other for other in rewards) / len(rewards)
        return scores


class Bonus(type(make_reward("additive"))):
    """Pays what the row's own column `bonus` says."""

    async def score_group(self, group, judge):
        return [Score(reward=group.columns.get("bonus", 0.0)) for _ in group.samples]


def as_trl_returns(*values):
    """The last is a generation's candidate tokens, which TRL 1.14 does not have."""
    return values[:-1] if pytest.importorskip("trl").__version__.startswith("1.14.") else values


def shipped_templates():
    folder = files(pytest.importorskip("trl")) / "chat_templates"
    paths = (path for path in folder.iterdir() if path.name.endswith(".jinja"))
    return {path.name.removesuffix(".jinja"): path.read_text("utf-8") for path in paths}


def tokenizer(template, end="<|im_end|>"):
    """One token a byte, and one for each control token in the template."""
    transformers = pytest.importorskip("transformers")
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({byte: n for n, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<s>",
        pad_token="<pad>",
        eos_token=end,
        extra_special_tokens=sorted(set(_SPECIAL.findall(template))),
        chat_template=template,
    )


def save_policy(tokenizer, folder):
    """A one-layer model with random weights."""
    from transformers import LlamaConfig, LlamaForCausalLM

    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    shape |= {"num_attention_heads": 2, "max_position_embeddings": 8192}
    config = LlamaConfig(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **shape)
    LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


class BonusAlone(type(make_reward("additive"))):
    """As `Bonus`, for an interface that cannot gather a group."""

    async def measure(self, sample, response, judge):
        return Score(reward=sample.columns.get("bonus", 0.0))
