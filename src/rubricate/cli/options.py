"""Flags that mean the same in every command."""

import json
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from platformdirs import user_cache_path
from typer import Argument, Exit, Option

from rubricate.cli.command import REWARD_NAMES
from rubricate.errors import InputError

if TYPE_CHECKING:
    from rubricate.io import Layout
    from rubricate.judges.dry_run.run import DryRun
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
REWARD_HELP = f"One of {REWARD_NAMES}. Options follow a colon: fork:beta=1.25,units=line."
RewardName = Annotated[str, Option("--reward", metavar="NAME", help=REWARD_HELP)]
Out = Annotated[Path | None, Option(help="The file to write, whole or not at all.")]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="Use only the first N rows of DATA.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]


@dataclass
class DataFlags:
    """How to read rows. A command takes these as one parameter, which `spread` turns into flags."""

    rubric: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Criteria to add to every row, or to those that their `id` names: YAML, JSON, "
            "Markdown, CSV or xlsx.",
        ),
    ] = None
    paths: Annotated[
        list[str] | None,
        Option(
            "--field",
            metavar="NAME=PATH",
            help="Where the rows keep id, prompt, response, rubric, criterion, weight, reference "
            "or met. A path may have dots. Repeat it for more.",
        ),
    ] = None

    def layout(self) -> "Layout":
        from rubricate.io import Layout

        fields = dict(given.partition("=")[::2] for given in self.paths or ())
        if len(fields) < len(self.paths or ()):
            raise InputError("--field gives one name two paths: keep one")
        return Layout(self.rubric, fields)


def _judge_option(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Judge", **settings)


CacheFolder = Annotated[
    Path | None,
    _judge_option(
        metavar="DIR",
        envvar="RUBRICATE_CACHE",
        help="Where answers are kept. Default: your user cache folder.",
    ),
]
NoCache = Annotated[bool, _judge_option("--no-cache", help="Keep and reuse no answers.")]


def cache_folder(cache: Path | None, no_cache: bool) -> Path | None:
    return None if no_cache else cache or user_cache_path("rubricate")


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"--judge-body is not JSON: {error}") from None


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise InputError("--judge-header takes 'NAME: VALUE'")
    return name.strip(), value


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path} as UTF-8 text: {error}") from None


@dataclass
class JudgeFlags:
    """A command takes these as one parameter, which `spread` turns into flags."""

    judge: Annotated[
        list[str] | None,
        _judge_option(
            metavar="SPEC",
            help="A server (http://host:8000/v1, replicas joined by commas), local, local:MODEL, "
            "rules or recorded. Repeat it for a panel. Default: $RUBRICATE_JUDGE, else local, "
            "which training takes only by name.",
        ),
    ] = None
    model: Annotated[
        str | None,
        _judge_option(metavar="NAME", help="The server's model. Default: $RUBRICATE_MODEL."),
    ] = None
    reasoning: Annotated[
        ReasoningFlag | None,
        _judge_option(
            help="What is not graded. Default for files: tags, an opening block such as <think>."
        ),
    ] = None
    cache: CacheFolder = None
    no_cache: NoCache = False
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
    extra_body: Annotated[
        str | None,
        _judge_option(
            "--judge-body", metavar="JSON", help="Fields for every request. A null removes one."
        ),
    ] = None
    headers: Annotated[
        list[str] | None,
        _judge_option(
            "--judge-header",
            metavar="'NAME: VALUE'",
            help="A header for every request. $NAME in it is read from the environment.",
        ),
    ] = None
    instructions: Annotated[
        Path | None,
        _judge_option(
            "--judge-instructions", metavar="FILE", help="Text to add to the system message."
        ),
    ] = None

    checks: Annotated[
        Path | None,
        _judge_option(metavar="FILE.py", help="The functions that a criterion's `check` may name."),
    ] = None
    check_timeout: Annotated[
        float, _judge_option(metavar="SECONDS", help="The limit for one check on one response.")
    ] = 30.0
    dry_run: Annotated[
        bool, _judge_option("--dry-run", help="Count requests and tokens. Send and write nothing.")
    ] = False

    @cached_property
    def rehearsal(self) -> "DryRun | None":
        """Under --dry-run, what stands in for every model of the command."""
        if not self.dry_run:
            return None
        from rubricate.judges.dry_run.run import DryRun

        return DryRun()

    def end_dry_run(self, work: Iterable[object] = (), *, as_json: bool = False) -> None:
        """Under --dry-run: finish the work, print what it would have cost, and exit."""
        if self.rehearsal:
            from rubricate.report.dry_run import print_dry_run

            deque(work, maxlen=0)
            print_dry_run(self.rehearsal, as_json)
            raise Exit

    @property
    def specs(self) -> list[str]:
        from rubricate.judges import default_spec, with_own_keys

        return with_own_keys(self.judge or [default_spec()], self.headers)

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
        settings["cache"] = cache_folder(self.cache, settings.pop("no_cache"))
        settings |= {
            "extra_body": self.extra_body and _json(self.extra_body),
            "headers": dict(map(_header, self.headers or ())),
            "instructions": self.instructions and _text(self.instructions),
        }
        settings = {name: settings[name] for name in settings.keys() - {"dry_run", "rehearsal"}}
        scorer = Scorer(reward, **(settings | changes))
        if run := self.rehearsal:
            checks = scorer.judge.checks
            scorer.judge, scorer.cache = run.stand_in(scorer.judge), run.cache(scorer.cache)
            scorer.judge.checks = checks
        if scorer.judge.caveat and not quiet:
            err.print(scorer.judge.caveat, style="yellow")
        return scorer


@dataclass
class WriterFlags(JudgeFlags):
    """For a model that only writes, and so has no use for the flags that are about grading."""

    judge: Annotated[
        list[str] | None,
        _judge_option(
            metavar="SPEC",
            help="A server (http://host:8000/v1, replicas joined by commas). Default: "
            "$RUBRICATE_JUDGE, else no model.",
        ),
    ] = None
    reasoning: None = field(default=None, init=False)
    per_criterion: bool = field(default=False, init=False)
    reasons: bool = field(default=False, init=False)
    vote: bool = field(default=False, init=False)
    checks: None = field(default=None, init=False)
    check_timeout: float = field(default=30.0, init=False)

    def writer(self, command: str, *, quiet: bool = False) -> "Scorer":
        if len(self.specs) > 1:
            problem = "takes one --judge, as a panel cannot write together: keep one"
            raise InputError(f"{command} {problem}")
        # A local judge cannot write, so there is no need to find its model, or torch.
        return self.scorer(judge="rules" if self.is_local else self.judge, quiet=quiet)
