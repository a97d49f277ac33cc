"""Flags that mean the same in every command."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from platformdirs import user_cache_path
from typer import Argument, Option

if TYPE_CHECKING:
    from rubricate.scorer import Scorer


class ReasoningFlag(StrEnum):
    none = "none"
    tags = "tags"
    prefilled = "prefilled"


Data = Annotated[
    Path,
    Argument(
        help="Rows with prompts and rubrics: JSON Lines, JSON, parquet, CSV, or a folder of them."
    ),
]
Responses = Annotated[Path | None, Option(help="A second file of responses, joined by id.")]
REWARD_HELP = (
    "guarded, additive, conjunctive, protocol, holistic, fork or generic. Options follow a colon: "
    "fork:beta=1.25,units=line."
)
RewardName = Annotated[str, Option("--reward", metavar="NAME", help=REWARD_HELP)]
Out = Annotated[Path | None, Option(help="The file to write, whole or not at all.")]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="Use only the first N rows of DATA.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]


def _judge_option(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Judge", **settings)


@dataclass
class JudgeFlags:
    """A command takes these as one parameter, which `spread` turns into flags."""

    judge: Annotated[
        list[str] | None,
        _judge_option(
            metavar="SPEC",
            help="A server (http://host:8000/v1, replicas joined by commas), local, local:MODEL, "
            "rules or recorded. Repeat it for a panel. Default: $RUBRICATE_JUDGE, else local.",
        ),
    ] = None
    model: Annotated[
        str | None,
        _judge_option(metavar="NAME", help="The server's model. Default: $RUBRICATE_MODEL."),
    ] = None
    reasoning: Annotated[
        ReasoningFlag | None,
        _judge_option(
            help="What is not graded. Default for files: tags, an opening <think> block."
        ),
    ] = None
    cache: Annotated[
        Path | None,
        _judge_option(
            metavar="DIR",
            envvar="RUBRICATE_CACHE",
            help="Where answers are kept. Default: your user cache folder.",
        ),
    ] = None
    no_cache: Annotated[bool, _judge_option("--no-cache", help="Keep and reuse no answers.")] = (
        False
    )
    timeout: Annotated[
        float, _judge_option(metavar="SECONDS", help="The deadline for one whole request.")
    ] = 300.0
    per_criterion: Annotated[
        bool, _judge_option("--per-criterion", help="One request a criterion, with probabilities.")
    ] = False
    reasons: Annotated[
        bool, _judge_option("--reasons", help="Have the judge write a reason for each verdict.")
    ] = False
    vote: Annotated[bool, _judge_option("--vote", help="Have a panel vote, not average.")] = False
    concurrency: Annotated[
        int, _judge_option(min=1, metavar="N", help="The most requests in flight.")
    ] = 256
    requests_per_minute: Annotated[
        float | None, _judge_option(metavar="N", help="Keep under this request rate.")
    ] = None
    tokens_per_minute: Annotated[
        float | None, _judge_option(metavar="N", help="Keep under this token rate.")
    ] = None

    @property
    def specs(self) -> list[str]:
        from rubricate.judges import default_spec

        return self.judge or [default_spec()]

    @property
    def is_local(self) -> bool:
        return any(spec.startswith("local") for spec in self.specs)

    def scorer(self, reward: str = "guarded", *, quiet: bool = False, **changes: Any) -> "Scorer":
        """A scorer with these flags, or `changes` to them. It says what its judge is good for."""
        from rubricate.report.terminal import err
        from rubricate.scorer import Scorer

        settings: dict[str, Any] = vars(self) | {
            "reasoning": self.reasoning and self.reasoning.value
        }
        cache = self.cache or user_cache_path("rubricate")
        settings["cache"] = None if settings.pop("no_cache") else cache
        scorer = Scorer(reward, **(settings | changes))
        if scorer.judge.caveat and not quiet:
            err.print(scorer.judge.caveat, style="yellow")
        return scorer


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """The command with each dataclass parameter replaced by that class's fields."""
    parameters: list[inspect.Parameter] = []
    bundles: dict[str, Any] = {}
    for parameter in inspect.signature(command).parameters.values():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            bundles[parameter.name] = parameter.annotation
            parameters += inspect.signature(parameter.annotation).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, bundle in bundles.items():
            given[name] = bundle(**{field.name: given.pop(field.name) for field in fields(bundle)})
        command(**given)

    flat = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run
