"""Responses that were written earlier."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rubricate.data import Reasoning, final_answer, read_rows, response_of
from rubricate.errors import InputError
from rubricate.evaluate.items import NO_RESPONSE, Attempt, Item
from rubricate.evaluate.models.naming import model_name, named, refuse_repeats

Attempts = dict[str, dict[str, list[Attempt]]]
"""By model, then by suite."""


def in_rows(
    items: Sequence[Item], owners: Sequence[str], reasoning: Reasoning
) -> dict[str, list[Attempt]]:
    """The responses that stand in the rows themselves, by model."""
    attempts = defaultdict(list)
    for item, owner in zip(items, owners, strict=True):
        if item.example is None or item.example.response is None:
            where = item.example.where if item.example else f"item {item.id}"
            raise InputError(f"{where}: no response: pass --responses FILE or --policy MODEL")
        answer = final_answer(item.example.response, reasoning)
        if answer != item.example.response:  # Recorded verdicts are about the answer.
            item = replace(item, example=item.example.replace(response=answer))
        attempts[owner].append(Attempt(item, answer))
    return attempts


def in_files(
    specs: Sequence[str],
    suites: Mapping[str, Sequence[Item]],
    by: str | None,
    reasoning: Reasoning,
    limited: bool,
) -> Attempts:
    """Responses joined to the items by id. With a limit, ids that match nothing are passed over."""
    index = _by_id(suites) if specs else {}
    attempts: Attempts = {}
    for file, path in named(specs):
        own: Attempts = {}
        for where, row in read_rows(path):
            identifier, _, response = response_of(where, row)
            if row.get("benchmark") and row["benchmark"] not in suites:
                continue
            found = _matching(index.get(identifier, {}), row.get("benchmark"), where)
            # Ids that count from 0 against rows that count from 1 would all be off by one.
            if not found and (not limited or (identifier == "0" and "1" in index)):
                raise InputError(f"{where}: no row of the data has the id {identifier!r}")
            # A row of an earlier `--out` may record that generation failed.
            _, failed, why = str(row.get("error")).partition(NO_RESPONSE)
            for suite, item in found.items():
                attempt = Attempt(item, final_answer(response, reasoning), why if failed else None)
                model = model_name(file, by, where, row, len(specs))
                own.setdefault(model, {}).setdefault(suite, []).append(attempt)
        if not own:
            raise InputError(
                f"{path}: no response has the id, and any `benchmark`, of a row of the data"
            )
        refuse_repeats([*attempts, *own])
        attempts |= own
    return attempts


def _by_id(suites: Mapping[str, Sequence[Item]]) -> dict[str, dict[str, Item]]:
    index: dict[str, dict[str, Item]] = defaultdict(dict)
    for suite, items in suites.items():
        for item in items:
            if index[str(item.id)].setdefault(suite, item) is not item:
                raise InputError(f"joining responses needs unique ids, and {item.id!r} comes twice")
    return index


def _matching(items: dict[str, Item], benchmark: str | None, where: str) -> dict[str, Item]:
    if benchmark:
        return {suite: item for suite, item in items.items() if suite == benchmark}
    if len(items) > 1 and len({item.prompt for item in items.values()}) > 1:
        raise InputError(
            f"{where}: {' and '.join(items)} both have this id: name one in a field `benchmark`"
        )
    return items
