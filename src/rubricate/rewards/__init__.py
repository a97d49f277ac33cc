"""Rewards ask questions and turn the answers into a number. To add one, import it here."""
# ruff: noqa: F401

from pydantic import ValidationError

from rubricate.errors import InputError, first_problem
from rubricate.rewards.additive import Additive
from rubricate.rewards.base import Reward
from rubricate.rewards.conjunctive import Conjunctive
from rubricate.rewards.fork import Fork
from rubricate.rewards.generic import Generic
from rubricate.rewards.guarded import Guarded
from rubricate.rewards.holistic import Holistic
from rubricate.rewards.protocol import Protocol
from rubricate.rewards.ranked import Ranked

REWARDS: list[type[Reward]] = [
    kind for kind in globals().values() if isinstance(kind, type) and Reward in kind.__mro__[1:]
]

__all__ = ["REWARDS", "Reward", "make_reward"]


def make_reward(spec: str | Reward) -> Reward:
    """The reward that `--reward` names, with its options: "fork:beta=1.25,units=line"."""
    if isinstance(spec, Reward):
        return spec
    name, _, listed = spec.partition(":")
    kinds = {kind.name: kind for kind in REWARDS}
    kind = kinds.get(name.strip())
    if kind is None:
        raise InputError(f"unknown reward {name!r}: use one of {', '.join(kinds)}")
    pairs = (option.partition("=") for option in listed.split(",") if option.strip())
    options = {key.strip(): value.strip() if equals else True for key, equals, value in pairs}
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        raise InputError(
            f"reward {spec!r}: {first_problem(error)}. Write it as {name}:OPTION=VALUE,… with any "
            f"of {', '.join(kind.model_fields)}"
        ) from None
