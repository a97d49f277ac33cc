"""What to evaluate, and the suites of tasks that are loaded for it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from rubricate.checks.tools import Tool, read_tools
from rubricate.errors import InputError, input_at
from rubricate.evaluate.benchmarks import BENCHMARKS, OWN_ROWS, Benchmark, Line, find_files
from rubricate.evaluate.names import model_name, named, refuse_repeats
from rubricate.evaluate.official import Examiner, Template
from rubricate.evaluate.pairwise import CREATIVE, Arena
from rubricate.evaluate.protocols import Choice, Progress, Protocol
from rubricate.evaluate.rubrics import ByRubric
from rubricate.io import Layout, read_rows, to_task, without_system
from rubricate.io.criteria import parse_criteria
from rubricate.io.dataset import Key
from rubricate.judges.dry_run import DryRun
from rubricate.rubric import TEXT_FIELDS, Criterion
from rubricate.scorer import Scorer
from rubricate.text.patterns import needs_call
from rubricate.types import Message, Rollout, Sample, Task

Criteria = tuple[Criterion, ...]
CriteriaByPrompt = dict[tuple[Message, ...], Criteria]

NOT_OFFICIAL = "Not a leaderboard score: the prompts are rubricate's own. See --template."
OFFICIAL = "Run with your template. A leaderboard score also needs the official judge and sampling."
NO_HELD_OUT = "Appropriateness was not measured, so hacking cannot show. Pass --held-out FILE."
BY_GENERAL = (
    "Appropriateness is measured by rubricate's general criteria. Pass --held-out for yours."
)

GENERAL: Criteria = tuple(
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
"""The held-out criteria of `--held-out general`."""


@dataclass(frozen=True)
class Plan:
    """The fields are the flags of `rubricate eval`: see docs/evaluation.md."""

    data: Sequence[str | PathLike[str]] = ()
    benchmarks: Sequence[str] = ()
    templates: Sequence[str] = ()
    limit: int | None = None
    layout: Layout = field(default_factory=Layout)
    """The layout of `data`. A benchmark has its own."""

    responses: Sequence[str] = ()
    policies: Sequence[str] = ()
    by: str | None = None
    baseline: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    timeout: float = 300.0
    """The seconds that a policy's server may take for one response."""
    tools: str | PathLike[str] | None = None
    max_turns: int = 20

    held_out: str | None = None
    compare: Literal["verdict", "ratings"] | None = None
    equal_length: bool = False
    necessity: bool = False

    dry_run: DryRun | None = None
    progress: Progress = lambda steps, *_: steps

    @cached_property
    def toolbox(self) -> dict[str, Tool]:
        return read_tools(self.tools)

    def for_policy(self, task: Task) -> Task:
        """The task with the schemas of the tools that its row lists, or else of them all.

        Raises InputError if a policy could not be graded rightly on it.
        """
        if not self.policies:
            return task
        names = [str((tool.get("function") or tool).get("name")) for tool in task.tools]
        if absent := [name for name in names if name not in self.toolbox]:
            problem = f"the policy cannot run its tool `{absent[0]}`: pass --tools FILE.py with it"
        elif not self.tools and any(c.weight > 0 and needs_call(c.pattern) for c in task.rubric):
            problem = "its rubric rewards a call, and the policy has no tools: pass --tools FILE.py"
        elif columns := [c.column for c in task.rubric if c.column]:
            # The row's value is the outcome of some other rollout.
            problem = f"a policy's rollout has no column {columns[0]!r}: use a `check` in its place"
        else:
            return task.replace(tools=tuple(self.toolbox[n].schema for n in names or self.toolbox))
        raise InputError(
            f"{task.where}: {problem}, or pass transcripts with --responses. Only a served policy "
            "can run tools"
        )

    @property
    def rows_are_models(self) -> bool:
        """Whether the responses to evaluate are those in the rows."""
        return not (self.responses or self.policies)

    @property
    def needs_judge(self) -> bool:
        """Only multiple choice needs no judge."""
        return any(benchmark.protocol != "choice" for benchmark, _ in self.sources().values())

    def sources(self) -> dict[str, tuple[Benchmark, list[str]]]:
        """Each suite's benchmark, and the files or the Hub id that were given for it."""
        data, given = list(map(str, self.data)), _by_benchmark("--benchmark", self.benchmarks)
        if list(given.values()) == [""]:  # As in `eval FILE --benchmark NAME`.
            return {name: (BENCHMARKS[name], data) for name in given}
        sources = {"rubric": (OWN_ROWS, data)} if data else {}
        return sources | {n: (BENCHMARKS[n], s.split(",") if s else []) for n, s in given.items()}

    def files(self) -> list[Path]:
        """Every path that the plan may read."""
        specs = [*self.benchmarks, *self.templates, *self.responses, self.held_out or ""]
        parts = [part for spec in specs for part in (spec, *spec.partition("=")[2].split(","))]
        return [Path(path) for path in (*self.data, *parts, self.tools) if path]


@dataclass
class Suite:
    """A benchmark, or the user's own rows, loaded and ready to be answered."""

    name: str
    benchmark: Benchmark
    protocol: Protocol
    tasks: list[Task] = field(default_factory=list)
    written: list[tuple[str, Rollout | None]] = field(default_factory=list)
    """For each task, the model that its row is from, and any response that the row holds."""
    past_limit: list[Key] = field(default_factory=list)
    """The tasks that `--limit` leaves out. A response to one of them is no mistake."""
    notes: list[str] = field(default_factory=list)
    answers: dict[str, list[Sample]] = field(default_factory=lambda: defaultdict(list))
    """Each model's samples. Their `group` is the prompt's key, by which figures are paired."""


def load_suites(plan: Plan, scorer: Scorer) -> list[Suite]:
    sources, templates = plan.sources(), _by_benchmark("--template", plan.templates)
    if stray := templates.keys() - sources.keys():
        raise InputError(f"--template is for {min(stray)}, which is not among the benchmarks")
    if not sources:
        raise InputError("nothing to evaluate on: pass a file of rows, or --benchmark NAME")
    if plan.layout and "rubric" not in sources:
        raise InputError("--rubric and --field are for your own rows, and not for a benchmark")
    if plan.tools and (plan.benchmarks or not plan.policies):
        raise InputError("--tools is for a --policy on your own rows, with no --benchmark")
    suites = []
    for name, (benchmark, given) in sources.items():
        own = _templates(name, templates[name]) if name in templates else []
        suite = Suite(name, benchmark, _protocol(benchmark, own, scorer))
        paths = list(map(Path, given)) if benchmark is OWN_ROWS else find_files(name, given)
        _read_tasks(suite, paths, own, plan, scorer)
        if name == "arena-hard" and len(own) == 1 and any(CREATIVE in t.tags for t in suite.tasks):
            raise InputError(
                "arena-hard's creative prompts have a template of their own: pass --template "
                "arena-hard=FILE,CREATIVE_FILE"
            )
        if benchmark.placeholders:
            suite.notes += filter(None, [OFFICIAL if own else NOT_OFFICIAL, benchmark.note])
        suites.append(suite)
    _add_held_out([s for s in suites if s.benchmark.protocol == "rubric"], plan.held_out, scorer)
    return suites


def _by_benchmark(flag: str, specs: Sequence[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for spec in specs:
        name, _, value = spec.partition("=")
        if name not in BENCHMARKS or name in given:
            raise InputError(f"{flag} {spec}: name each once, from {', '.join(BENCHMARKS)}")
        given[name] = value
    return given


def _templates(name: str, given: str) -> list[Template]:
    if not BENCHMARKS[name].placeholders:
        raise InputError(f"{name} has no template: leave --template {name} out")
    paths = given.split(",", 1) if name == "arena-hard" else [given]
    return [Template.read(Path(path), BENCHMARKS[name].placeholders) for path in paths]


def _protocol(benchmark: Benchmark, templates: list[Template], scorer: Scorer) -> Protocol:
    official = None
    if templates and benchmark.official:
        if not scorer.judge.writes:
            raise InputError("--template needs a judge that writes: pass --judge URL --model NAME")
        official = partial(benchmark.official, Examiner(scorer.judge, *templates))
    if benchmark.protocol == "rubric":
        return ByRubric(scorer, benchmark.scale, official)
    return Arena(scorer.judge, official) if benchmark.protocol == "pairwise" else Choice()


def _read_tasks(
    suite: Suite, paths: list[Path], templates: list[Template], plan: Plan, scorer: Scorer
) -> None:
    benchmark = suite.benchmark
    others: list[Any] = [] if benchmark.official else templates
    if benchmark.read_others:
        paths, others = paths[:1], [benchmark.read_others(paths[1:])]
    files, by = named([str(path) for path in paths]), plan.by if plan.rows_are_models else None
    if plan.rows_are_models:
        refuse_repeats([file for file, _ in files])
    layout = plan.layout if benchmark is OWN_ROWS else Layout()
    layout = layout.without_response() if plan.responses else layout
    # A response that nobody grades must not stop the run with a doubt about its reasoning.
    reasoning = scorer.reasoning if plan.rows_are_models or scorer.judge.replays else "none"
    for file, path in files:
        counts: Counter[str] = Counter()
        # The limit is for each model, and other files' ids are checked against every row.
        for number, where, row in layout.rows(path, None if by or plan.responses else plan.limit):
            model = model_name(file, by, where, row, len(files))
            counts[model] += 1
            tags = tuple(f"{name}:{row[name]}" for name in benchmark.tags if row.get(name))
            for found in benchmark.read(Line(number, where, row, reasoning), *others):
                task = found.task if isinstance(found, Sample) else found
                rollout = found.rollout if isinstance(found, Sample) else None
                if plan.limit and counts[model] > plan.limit:
                    suite.past_limit.append(Key(str(task.id), task.where, suite.name))
                else:
                    suite.tasks.append(plan.for_policy(task.replace(tags=task.tags + tags)))
                    suite.written.append((model, rollout))


def _add_held_out(suites: list[Suite], source: str | None, scorer: Scorer) -> None:
    """Set each task's second rubric. The user's rows get the general one if they have none."""
    shared, by_prompt = GENERAL, CriteriaByPrompt()
    if not source or source == "none":
        own = [suite for suite in suites if suite.benchmark is OWN_ROWS]
        if not own or any(task.rubric.held_out for task in own[0].tasks):
            return
        if source or scorer.judge.literal:
            own[0].notes.append(NO_HELD_OUT)
            return
        suites = own
        own[0].notes.append(BY_GENERAL)
    elif source != "general":
        shared, by_prompt = _read_held_out(source)
    for suite in suites:
        for index, task in enumerate(suite.tasks):
            second = shared + by_prompt.get(without_system(task.prompt), ())
            suite.tasks[index] = task.replace(rubric=replace(task.rubric, second=second))
    if source and not any(task.rubric.second for suite in suites for task in suite.tasks):
        raise InputError(f"--held-out {source} has criteria for none of the prompts with a rubric")


def _read_held_out(path: str) -> tuple[Criteria, CriteriaByPrompt]:
    """The file's criteria for every prompt, and those in its rows that have a prompt."""
    shared: Criteria = ()
    by_prompt = {}
    for number, (where, row) in enumerate(read_rows(path), 1):
        if row.keys() & TEXT_FIELDS and not row.keys() & {"rubric", "rubrics"}:
            with input_at(where):
                shared += parse_criteria([row])
        else:
            task = to_task(row, number, where)
            if not task.rubric:
                raise InputError(f"{task.where}: a held-out row needs a `criterion` or a `rubric`")
            by_prompt[without_system(task.prompt)] = task.rubric.criteria
    if not (by_prompt or any(criterion.weight for criterion in shared)):
        raise InputError(f"{path}: the file has no criterion with a weight")
    return shared, by_prompt
