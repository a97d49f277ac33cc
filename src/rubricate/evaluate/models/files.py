"""Responses that were written earlier."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from rubricate.errors import Blame, InputError, input_at
from rubricate.evaluate.items import NO_RESPONSE, Attempt, Item
from rubricate.evaluate.models.naming import model_name, named, refuse_repeats
from rubricate.evaluate.suite import Suite
from rubricate.io import Layout, Row, response_of
from rubricate.io.dataset import Key, answered_by, join, last_asked
from rubricate.text.reasoning import Reasoning
from rubricate.types import Rollout

Attempts = dict[str, dict[str, list[Attempt]]]
"""By model, then by suite."""


def in_rows(suites: Sequence[Suite], reasoning: Reasoning | None) -> Attempts:
    """The responses that stand in the rows themselves."""
    attempts: Attempts = {}
    for suite in suites:
        for item, owner in zip(suite.items, suite.owners, strict=True):
            if item.group is None or not item.group.rollouts:
                raise InputError(
                    f"{item.where}: no response: pass --responses FILE or --policy MODEL"
                )
            attempt = _attempt(item, item.group.rollout, reasoning)
            attempts.setdefault(owner, {}).setdefault(suite.name, []).append(attempt)
    return attempts


def _attempt(item: Item, rollout: Rollout, reasoning: Reasoning | None) -> Attempt:
    """The item takes the rollout with it, for the sake of its transcript and recorded verdicts."""
    rollout = answered_by(item.group, rollout).rollout if item.group else rollout
    with input_at(item.where):
        answer = rollout.without_reasoning(reasoning)
    if item.group:
        item = replace(item, group=item.group.with_rollout(answer))
    return Attempt(item, answer.response)


def in_files(
    specs: Sequence[str],
    suites: Sequence[Suite],
    by: str | None,
    reasoning: Reasoning | None,
    layout: Layout,
) -> Attempts:
    """The responses in other files, joined to the items by id."""
    attempts: Attempts = {}
    for file, path in named(specs):
        own = _in_file(
            path, suites, reasoning, partial(model_name, file, by, files=len(specs)), layout
        )
        refuse_repeats([*attempts, *own])
        attempts |= own
    return attempts


def _in_file(
    path: str,
    suites: Sequence[Suite],
    reasoning: Reasoning | None,
    model_of: Callable[[str, Row], str],
    layout: Layout,
) -> Attempts:
    attempts: Attempts = {}

    def responses() -> Iterator[tuple[Key, tuple[str, str, Rollout, str | None, Blame]]]:
        for where, row in layout.responses(path):
            key, rollout = response_of(where, row)
            benchmark = str(row.get("benchmark") or "")
            if benchmark in ("", *(suite.name for suite in suites)):
                model = model_of(where, row)
                attempts.setdefault(model, {})  # The file's order decides the baseline.
                # A row of an earlier `--out` may record that generation failed.
                _, failed, why = str(row.get("error")).partition(NO_RESPONSE)
                blame: Blame = "response" if row.get("blame") == "response" else "judge"
                response = where, model, rollout, why if failed else None, blame
                yield key._replace(benchmark=benchmark), response

    first_use: dict[str, tuple[str, Item]] = {}
    for (suite, item), found in join(_prompts(suites), responses()):
        if item is None:
            continue
        for where, model, rollout, error, blame in found:
            other, its_item = first_use.setdefault(where, (suite, item))
            if its_item.prompt != item.prompt:
                raise InputError(
                    f"{where}: {other} and {suite} both have this id: name one in a field "
                    "`benchmark`"
                )
            attempt = _attempt(item, rollout, reasoning)._replace(error=error, blame=blame)
            attempts[model].setdefault(suite, []).append(attempt)
    if not attempts:
        raise InputError(
            f"{path}: no response has the id, and any `benchmark`, of a row of the data"
        )
    return attempts


def _prompts(suites: Sequence[Suite]) -> Iterator[tuple[Key, tuple[str, Item | None]]]:
    for suite in suites:
        for item in suite.items:
            key = Key(str(item.id), item.where, suite.name, last_asked(item.prompt))
            yield key, (suite.name, item)
        for key in suite.past_limit:
            yield key, (suite.name, None)
