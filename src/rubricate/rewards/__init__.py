"""Rewards ask questions and turn the answers into a number. To add one, import it here."""
# ruff: noqa: F401

from functools import cache
from inspect import isabstract
from pathlib import Path

from pydantic import ValidationError

from rubricate.checks.process import run_file
from rubricate.errors import InputError, first_problem
from rubricate.rewards import unjudged
from rubricate.rewards.additive import Additive
from rubricate.rewards.base import Reward
from rubricate.rewards.conjunctive import Conjunctive
from rubricate.rewards.fork import Fork, Generic
from rubricate.rewards.guarded import Guarded
from rubricate.rewards.holistic import Holistic
from rubricate.rewards.protocol import Protocol
from rubricate.rewards.ranked import Ranked

REWARDS: list[type[Reward]] = [
    kind for kind in globals().values() if isinstance(kind, type) and Reward in kind.__mro__[1:]
]

__all__ = ["REWARDS", "Reward", "make_reward"]


def make_reward(spec: str | Reward) -> Reward:
    """The reward that `--reward` names, with its options: "fork:beta=1.25,units=line".

    A user's own is named as "FILE.py:Class".
    """
    if isinstance(spec, Reward):
        return spec
    name, _, listed = spec.partition(":")
    kinds = {kind.name: kind for kind in REWARDS + unjudged.REWARDS}
    kind = kinds.get(name.strip())
    if name.endswith(".py"):
        class_name, _, listed = listed.partition(":")
        kind, name = _class_in(Path(name).absolute(), class_name), f"{name}:{class_name}"
    if kind is None:
        raise InputError(
            f"unknown reward {name!r}: use one of {', '.join(kinds)}, or FILE.py:Class"
        )
    pairs = (option.partition("=") for option in listed.split(",") if option.strip())
    options = {key.strip(): value.strip() if equals else True for key, equals, value in pairs}
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        raise InputError(
            f"reward {spec!r}: {first_problem(error)}. Write it as {name}:OPTION=VALUE,… with any "
            f"of {', '.join(kind.model_fields)}"
        ) from None


@cache
def _class_in(path: Path, name: str) -> type[Reward]:
    kind = getattr(run_file(path, "reward"), name, None)
    if not (isinstance(kind, type) and issubclass(kind, Reward)) or isabstract(kind):
        raise InputError(f"{path} has no subclass of Reward named {name!r} that defines `measure`")
    # Its scores must not go by the name of a reward that it extends.
    attributes = {"name": vars(kind).get("name", name), "__module__": kind.__module__}
    # Another process cannot import the file by its module's name, so it loads the file too.
    attributes["__reduce__"] = lambda self: (_unpickled, (path, name), self.__getstate__())
    return type(name, (kind,), attributes)


def _unpickled(path: Path, name: str) -> Reward:
    return object.__new__(_class_in(path, name))
