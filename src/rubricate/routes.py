"""Send each row to the scorer that its `data_source` names.

gsm8k: math_verify
health: {reward: guarded, judge: "http://localhost:8000/v1#NAME"}
code: pass
default: ranked
"""

import os
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import yaml

from rubricate.errors import InputError
from rubricate.io.files import read_text
from rubricate.llm.endpoint import with_own_keys
from rubricate.rewards import Reward
from rubricate.types import Sample, Task

SOURCE, DEFAULT = "data_source", "default"
LIMITS = ("concurrency", "timeout", "requests_per_minute", "tokens_per_minute")
_OF_THE_RUN = {"reasoning", "cache", "max_judge_tokens", "processes", "routes"}
_OF_ONE_SERVER = ("model", "headers", "extra_body")

T = TypeVar("T")
Settings = dict[str, Any]
GivenRoutes = Mapping[str, Any] | str | PathLike[str]
"""Each source's arguments of `Scorer`, or only its reward, or the path of a YAML file of these."""


class Routes(dict[str, T]):
    """What serves each source, such as a scorer."""

    def name(self, columns: Mapping[str, Any], where: str = "a row") -> str:
        source = columns.get(SOURCE)
        name = DEFAULT if source is None or str(source) not in self else str(source)
        if name not in self:
            raise InputError(
                f"{where}: its `{SOURCE}` is {source!r:.80}, which has no route: add one, or one "
                f"named `{DEFAULT}`. There are routes for {', '.join(self)}"
            )
        return name

    def of(self, row: Task | Sample) -> T:
        return self[self.name(row.columns, place(row))]


def place(row: Task | Sample) -> str:
    """Where the row is, for an error."""
    return (row if isinstance(row, Task) else row.task).where or f"id {row.id}"


def read_routes(given: GivenRoutes, shared: Settings) -> dict[str, Settings]:
    """Each source's arguments of `Scorer`. It takes those that it does not set from `shared`."""
    try:
        routes = given if isinstance(given, Mapping) else yaml.safe_load(read_text(Path(given)))
    except yaml.YAMLError as error:
        raise InputError(f"{given}: not valid YAML: {error}") from None
    if not (routes and isinstance(routes, Mapping)):
        raise InputError(f"routes map each `{SOURCE}` to a reward, as in `gsm8k: math_verify`")
    found = {}
    for source, route in routes.items():
        own = dict(route) if isinstance(route, Mapping) else {"reward": route}
        if not isinstance(own.get("reward", ""), str | Reward):
            raise InputError(
                f"the route {source!r} must be a reward, `pass`, or Scorer's arguments"
            )
        if fixed := own.keys() & _OF_THE_RUN:
            raise InputError(f"the route {source!r} sets `{min(fixed)}`, which is for a whole run")
        # A header may hold a secret, which must not follow a route to another server.
        others = dict.fromkeys(_OF_ONE_SERVER if "judge" in own else ())
        found[str(source)] = shared | others | own
    _share_servers(found)
    return found


def _share_servers(routes: dict[str, Settings]) -> None:
    """Give each server only its own key, and refuse two sets of limits for one judge."""
    specs = {source: as_specs(route["judge"]) for source, route in routes.items()}
    everyone = [spec for own in specs.values() for spec in own]
    keyed, limits = iter(with_own_keys(everyone)), dict[Any, Any]()
    for source, route in routes.items():
        judges = route["judge"] = [next(keyed) for _ in specs[source]]
        own = [route.get(name) for name in LIMITS]
        if any(limits.setdefault((judge, route["model"]), own) != own for judge in judges):
            raise InputError(
                f"the route {source!r} shares its judge with another, so give both the same "
                f"{', '.join(LIMITS)}"
            )


def as_specs(judge: Any) -> list[Any]:
    """The judges that `Scorer`'s argument names. None stands for one that nobody chose."""
    specs = judge if judge and isinstance(judge, list | tuple) else [judge or None]
    return [spec or os.environ.get("RUBRICATE_JUDGE") for spec in specs]
