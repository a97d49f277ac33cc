"""Find the answer in what a policy wrote, without giving it a place to hide text."""

from collections.abc import Mapping, Sequence
from typing import Any

from rubricate.data.reasoning import Reasoning, final_answer
from rubricate.errors import InputError

OPEN, CLOSE = "<think>", "</think>"
STARTING_POLICY = "starting_policy.txt"
"""In a training folder: the name or path of the untrained model."""


class ChatTemplate:
    """What a model's tokenizer and chat template say about its reasoning."""

    def __init__(self, tokenizer: Any, template_options: Mapping[str, Any] | None = None) -> None:
        self.tokenizer = tokenizer = getattr(tokenizer, "tokenizer", tokenizer)
        self.template_options = dict(template_options or {})
        self._template = str(self.template_options.get("chat_template") or tokenizer.chat_template)
        special = {n: t.content for n, t in tokenizer.added_tokens_decoder.items() if t.special}
        self._unprinted = {n for n, token in special.items() if token not in (OPEN, CLOSE)}
        self.loses_tags = CLOSE in special.values()
        """Decoding without special tokens runs its reasoning and its answer together."""

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode([n for n in ids if n not in self._unprinted]))

    def chat_reasoning(self) -> Reasoning | None:
        """How it answers chat messages, or None where the template leaves that open."""
        opening = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": "Hello"}],
            tokenize=False,
            add_generation_prompt=True,
            **self.template_options,
        )
        # Templates of models that never think mention the tags too, so only a switch is proof.
        switched_on = "enable_thinking" in self._template and CLOSE in self._template
        switched_on &= self.template_options.get("enable_thinking") is not False
        return self.reasoning_after(opening) or ("tags" if switched_on else None)

    def reasoning_after(self, opening: str) -> Reasoning | None:
        return reasoning_after(opening) or (None if "think" in self._template else "none")


def reasoning_after(opening: str) -> Reasoning | None:
    """What follows from the end of the text that the policy continues, if anything does."""
    end = opening.rstrip()
    return "prefilled" if end.endswith(OPEN) else "none" if end.endswith(CLOSE) else None


def answer_in(text: str, reasoning: Reasoning | None) -> str:
    """The text to grade. Either guess about a block could be gamed, so there is no guess."""
    if reasoning is None and (CLOSE in text or text.lstrip().startswith(OPEN)):
        raise InputError(
            "a completion holds a <think> block, and nothing says whether this policy thinks: set "
            "`reasoning` to tags or prefilled if it does, and to none if it does not"
        )
    return final_answer(text, reasoning or "none")
