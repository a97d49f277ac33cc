"""What a policy's chat template says about its reasoning."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from rubricate.text.reasoning import KNOWN_MARKS, THINK, Marks, Reasoning

HELLO = {"role": "user", "content": "Hello"}


class ChatTemplate:
    def __init__(self, tokenizer: Any, options: Mapping[str, Any] | None = None) -> None:
        self.tokenizer = tokenizer = getattr(tokenizer, "tokenizer", tokenizer)
        self._options = dict(options or {})
        self._source = str(self._options.get("chat_template") or tokenizer.chat_template)
        self.marks = {o: c for o, c in KNOWN_MARKS.items() if o in self._source} or THINK
        """The reasoning tags of this template. Other models' tags are graded as ordinary text."""
        self._special = {n for n, token in tokenizer.added_tokens_decoder.items() if token.special}

    def decode(self, ids: Sequence[int]) -> str:
        """The text keeps its special tokens, which may be all that marks the reasoning."""
        return str(self.tokenizer.decode(ids, clean_up_tokenization_spaces=False))

    def control_tokens(self, ids: Sequence[int], ends: Collection[int]) -> re.Pattern[str]:
        """Matches the tokens in `ids` that no reader would see, other than marks of reasoning."""
        found = {self.decode([n]) for n in set(ids) if n in self._special or n in ends}
        found -= {"", *self.marks, *self.marks.values()}
        return re.compile("|".join(map(re.escape, sorted(found, reverse=True))) or r"\A\Z")

    def render(self, chat: Sequence[Mapping[str, Any]], *, to_answer: bool = True) -> str:
        text: str = self.tokenizer.apply_chat_template(
            chat, tokenize=False, add_generation_prompt=to_answer, **self._options
        )
        return text

    def reasoning_after(self, opening: str, *, is_chat: bool = True) -> Reasoning | None:
        """How the policy goes on from this text, or None where the template leaves that open."""
        if found := reasoning_after(opening, self.marks):
            return found
        # Templates of models that never think mention <think> too, so only a switch is proof.
        switched_on = "enable_thinking" in self._source and "</think>" in self._source
        switched_on &= is_chat and self._options.get("enable_thinking") is not False
        if switched_on or self.marks != THINK:
            return "tags"
        return None if "think" in self._source else "none"


def reasoning_after(opening: str, marks: Marks = THINK) -> Reasoning | None:
    """What follows from the end of the text that the policy continues, if anything does."""
    end = opening.rstrip()
    if end.endswith(tuple(marks)):
        return "prefilled"
    return "none" if end.endswith(tuple(marks.values())) else None
