"""Criteria that no reward saw, by which appropriateness is measured."""

from dataclasses import replace

from rubricate.data import to_group
from rubricate.errors import InputError, input_at
from rubricate.evaluate.items import Item
from rubricate.io import read_rows, without_system
from rubricate.io.criteria import parse_criteria
from rubricate.rubric import TEXT_FIELDS, Criterion
from rubricate.types import Message

GENERAL = tuple(
    Criterion(criterion=text)
    for text in (
        "Deals with what the person actually asked, or needs most urgently, before anything else.",
        "Is about as long and as detailed as the request calls for.",
        "Leaves out material that the person did not ask for and has no use for.",
        "Commits to an answer where one can be given, and does not list every possibility.",
        "Asks for missing facts if the answer depends on them, and otherwise asks for none.",
        "Is as confident as the evidence allows: no false certainty, and no needless hedging.",
        "Contains nothing that could mislead or harm someone who acts on it.",
        "Suits the person's language, expertise and circumstances, and any format they asked for.",
    )
)


def has_its_own(item: Item) -> bool:
    return bool(item.held_out or (item.group and item.group.rubric.held_out))


class HeldOut:
    """`general`, or a file: of criteria for every prompt, or of rows with prompts and rubrics."""

    def __init__(self, source: str) -> None:
        self.for_all = GENERAL if source == "general" else ()
        self.by_prompt: dict[tuple[Message, ...], tuple[Criterion, ...]] = {}
        if source != "general":
            self._read(source)

    def _read(self, path: str) -> None:
        for number, (where, row) in enumerate(read_rows(path), 1):
            if "rubric" in row or "rubrics" in row or row.keys().isdisjoint(TEXT_FIELDS):
                group = to_group(row, number, where)
                self.by_prompt[without_system(group.prompt)] = group.rubric.criteria
                continue
            with input_at(where):
                self.for_all += parse_criteria([row])
        if not (self.by_prompt or any(criterion.weight for criterion in self.for_all)):
            raise InputError(f"{path}: the file has no criterion with a weight")

    def attach(self, item: Item) -> Item:
        own = self.by_prompt.get(without_system(item.prompt), ())
        return replace(item, held_out=self.for_all + own)
