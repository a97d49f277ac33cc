"""Flags that mean the same in every command."""

# Typer reads each field's default as its flag, so no instance shares one.
# ruff: noqa: RUF009

import json
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from platformdirs import user_cache_path
from typer import Argument, Exit, Option

from rubricate.errors import InputError, input_at

if TYPE_CHECKING:
    from rubricate.io import Layout
    from rubricate.judges.dry_run import DryRun
    from rubricate.llm.budget import Budget
    from rubricate.scorer import Scorer


def option(help: str, metavar: str | None = None, *, flag: str = "", **settings: Any) -> Any:
    """A flag is named after its parameter, unless `flag` names it.

    A switch needs `flag` in any case, or typer would give it a second form that starts with --no-.
    """
    return Option(*([flag] if flag else []), help=help, metavar=metavar, **settings)


def _field(help: str, metavar: str | None = None, flag: str = "", **settings: Any) -> Any:
    """A flag as the field of a dataclass, which only the command line fills in."""
    settings = {"default": None, "help": help, "metavar": metavar} | settings
    return Option(settings.pop("default"), *([flag] if flag else []), **settings)


_judge = partial(_field, rich_help_panel="Judge")
_switch = partial(_judge, default=False)

ReasoningFlag = Literal["none", "tags", "prefilled"]
"""A copy of `text.reasoning.Reasoning`, whose module is too slow to load for --help."""

_DATA_HELP = "Rows with prompts and rubrics: JSON Lines, JSON, parquet, CSV, or a folder of them."
Data = Annotated[Path, Argument(help=_DATA_HELP)]
Responses = Annotated[Path | None, option("A second file of responses, joined by id.")]
REWARD_NAMES = "{reward names}"
"""This is a placeholder in a flag's help, so that the rewards load only when it is shown."""
REWARD_HELP = f"One of {REWARD_NAMES}. Options follow a colon: fork:beta=1.25,units=line."
RewardName = Annotated[str, option(REWARD_HELP, "NAME", flag="--reward")]
RoutesFile = Annotated[
    Path | None, option("YAML that gives each `data_source` its reward and judge.", "FILE")
]
Tools = Annotated[Path | None, option("The functions that a served policy may call.", "FILE.py")]
Limit = Annotated[int | None, option("Use only the first N rows of DATA.", "N", min=1)]
Json = Annotated[bool, option("Print the result as one JSON object.", flag="--json")]


@dataclass
class DataFlags:
    """How to read rows. A command takes these as one parameter, which `spread` turns into flags."""

    rubric: Path | None = _field(
        "Criteria to add to every row, or to those that their `id` names: YAML, JSON, Markdown, "
        "CSV or xlsx.",
        "FILE",
    )
    paths: list[str] | None = _field(
        "Where the rows keep id, prompt, response, messages, rubric, criterion, weight, reference "
        "or met. A path may have dots. Repeat it for more.",
        "NAME=PATH",
        "--field",
    )
    turns: Literal["all", "last"] | None = _field(
        "Grade all the assistant's turns in `messages`, or those after the user's last."
    )

    def layout(self) -> "Layout":
        from rubricate.io import Layout

        fields = dict(given.partition("=")[::2] for given in self.paths or ())
        if len(fields) < len(self.paths or ()):
            raise InputError("--field gives one name two paths: keep one")
        return Layout(self.rubric, fields, self.turns)


_cache = partial(option, rich_help_panel="Judge")
_CACHE_HELP = "Where answers are kept. Default: your user cache folder."
CacheFolder = Annotated[Path | None, _cache(_CACHE_HELP, "DIR", envvar="RUBRICATE_CACHE")]
NoCache = Annotated[bool, _cache("Keep and reuse no answers.", flag="--no-cache")]


def cache_folder(cache: Path | None, no_cache: bool) -> Path | None:
    return None if no_cache else cache or user_cache_path("rubricate")


def _json(text: str) -> Any:
    with input_at("--judge-body is not JSON"):
        return json.loads(text)


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise InputError("--judge-header takes 'NAME: VALUE'")
    return name.strip(), value


_A_SERVER = "A server (http://host:8000/v1, replicas joined by commas)"


@dataclass
class WriterFlags:
    """How to ask a model. A command takes these as one parameter, which `spread` makes flags."""

    judge: list[str] | None = _judge(
        f"{_A_SERVER}. Default: $RUBRICATE_JUDGE, else no model.", "SPEC"
    )
    model: str | None = _judge("The server's model. Default: $RUBRICATE_MODEL.", "NAME")
    cache: CacheFolder = None
    no_cache: NoCache = False
    timeout: float = _judge("The deadline for one whole request.", "SECONDS", default=300.0)
    concurrency: int = _judge("The most requests in flight.", "N", default=256, min=1)
    requests_per_minute: float | None = _judge("Keep under this request rate.", "N")
    tokens_per_minute: float | None = _judge("Keep under this token rate.", "N")
    max_judge_tokens: int | None = _judge(
        "Stop before the judges read and write more tokens.", "N", min=0
    )
    extra_body: str | None = _judge(
        "Fields for every request. A null removes one.", "JSON", "--judge-body"
    )
    headers: list[str] | None = _judge(
        "A header for every request. $NAME in it is read from the environment.",
        "'NAME: VALUE'",
        "--judge-header",
    )
    instructions: Path | None = _judge(
        "Text to add to the system message.", "FILE", "--judge-instructions"
    )
    dry_run: bool = _switch("Count requests and tokens. Send and write nothing.", flag="--dry-run")

    @cached_property
    def rehearsal(self) -> "DryRun | None":
        """Under --dry-run, this stands in for every model of the command."""
        from rubricate.judges.dry_run import DryRun

        return DryRun() if self.dry_run else None

    @cached_property
    def budget(self) -> "Budget":
        """All the judges of a command share one cap."""
        from rubricate.llm.budget import Budget

        return Budget(self.max_judge_tokens)

    def end_dry_run(self, work: Iterable[object] = (), *, as_json: bool = False) -> None:
        """Under --dry-run, finish the work, print what it would have cost, and exit."""
        if self.rehearsal:
            from rubricate.report.terminal import print_dry_run

            deque(work, maxlen=0)
            print_dry_run(self.rehearsal, as_json)
            raise Exit

    @property
    def specs(self) -> list[str]:
        from rubricate.judges import default_spec
        from rubricate.llm.endpoint import with_own_keys

        return with_own_keys(self.judge or [default_spec()], self.headers)

    def scorer(self, reward: str = "guarded", *, quiet: bool = False, **changes: Any) -> "Scorer":
        """A scorer with these flags, or `changes` to them. It says what its judge is good for."""
        from rubricate.io.files import read_text
        from rubricate.report.terminal import err
        from rubricate.scorer import Scorer

        own = ("no_cache", "dry_run", "rehearsal", "budget")
        settings: dict[str, Any] = {k: v for k, v in vars(self).items() if k not in own} | {
            "cache": cache_folder(self.cache, self.no_cache),
            "extra_body": self.extra_body and _json(self.extra_body),
            "headers": dict(map(_header, self.headers or ())),
            "instructions": self.instructions and read_text(self.instructions),
        }
        if "processes" not in changes:  # Otherwise the scorer divides the cap among them.
            settings["max_judge_tokens"] = self.budget
        scorer = Scorer(reward, **(settings | changes))
        for judge in scorer.judges:
            if judge.caveat and not quiet:
                err.print(judge.caveat, style="yellow")
        if run := self.rehearsal:
            scorer.cache = run.cache(scorer.cache)
            for route in scorer.routes.values():
                route.judge = run.stand_in(route.judge)
        return scorer

    def writer(self, command: str, *, quiet: bool = False) -> "Scorer":
        if len(self.specs) > 1:
            problem = "takes one --judge, as a panel cannot write together: keep one"
            raise InputError(f"{command} {problem}")
        # A local judge cannot write, so there is no need to find its model, or torch.
        is_local = self.specs[0].startswith("local")
        return self.scorer(judge="rules" if is_local else self.judge, quiet=quiet)


@dataclass
class JudgeFlags(WriterFlags):
    """The further flags of a model that grades."""

    judge: list[str] | None = _judge(
        f"{_A_SERVER}, local, local:MODEL, rules or recorded. Repeat it for a panel. Default: "
        "$RUBRICATE_JUDGE, else local, which training takes only by name.",
        "SPEC",
    )
    reasoning: ReasoningFlag | None = _judge(
        "What is not graded. Default for files: tags, an opening block such as <think>."
    )
    per_criterion: bool = _switch(
        "One request a criterion, with probabilities.", flag="--per-criterion"
    )
    reasons: bool = _switch("Have the judge write a reason for each verdict.", flag="--reasons")
    vote: bool = _switch("Have a panel vote, not average.", flag="--vote")
    checks: Path | None = _judge("The functions that a criterion's `check` may name.", "FILE.py")
    check_timeout: float = _judge(
        "The limit for one check on one response.", "SECONDS", default=30.0
    )
