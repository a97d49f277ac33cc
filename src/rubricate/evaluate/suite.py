"""A benchmark, or the user's own rows, loaded and ready to be answered."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

from rubricate.data import AS_IT_IS
from rubricate.errors import InputError
from rubricate.evaluate.benchmarks import BENCHMARKS, OWN_ROWS, Benchmark
from rubricate.evaluate.benchmarks.official import Examiner
from rubricate.evaluate.benchmarks.readers import Row
from rubricate.evaluate.benchmarks.sources import find_files
from rubricate.evaluate.benchmarks.template import Template
from rubricate.evaluate.held_out import HeldOut, has_its_own
from rubricate.evaluate.items import Item
from rubricate.evaluate.models.naming import model_name, named, refuse_repeats
from rubricate.evaluate.plan import Plan
from rubricate.evaluate.protocols.base import Grading
from rubricate.evaluate.protocols.choice import Choice
from rubricate.evaluate.protocols.pairwise import CREATIVE, Pairwise
from rubricate.evaluate.protocols.rubric import RubricGrading
from rubricate.io.dataset import Key
from rubricate.scorer import Scorer

NOT_OFFICIAL = "Not a leaderboard score: the prompts are rubricate's own. See --template."
OFFICIAL = "Run with your template. A leaderboard score also needs the official judge and sampling."
NO_HELD_OUT = "Appropriateness was not measured, so hacking cannot show. Pass --held-out FILE."
GENERAL = "Appropriateness is measured by rubricate's general criteria. Pass --held-out for yours."


@dataclass
class Suite:
    name: str
    benchmark: Benchmark
    protocol: Grading
    items: list[Item]
    owners: list[str]
    """For each item, the model whose response its row may hold."""
    past_limit: list[Key] = field(default_factory=list)
    """The items that `--limit` leaves out. A response to one of them is no mistake."""
    notes: list[str] = field(default_factory=list)


def load_suites(plan: Plan, scorer: Scorer) -> list[Suite]:
    sources = _by_benchmark("--benchmark", plan.benchmarks)
    templates = _by_benchmark("--template", plan.templates)
    if stray := templates.keys() - sources.keys():
        raise InputError(f"--template is for {min(stray)}, which is not among the benchmarks")
    data = [str(path) for path in plan.data]
    files = {name: source.split(",") if source else [] for name, source in sources.items()}
    if data and list(files.values()) == [[]]:  # eval FILE --benchmark NAME
        files, data = dict.fromkeys(files, data), []
    if not data and not files:
        raise InputError("nothing to evaluate on: pass a file of rows, or --benchmark NAME")
    if plan.layout and not data:
        raise InputError("--rubric and --field are for your own rows, and not for a benchmark")
    suites = [_load("rubric", OWN_ROWS, list(map(Path, data)), [], plan, scorer)] if data else []
    for name, given in files.items():
        own = _templates(name, templates[name]) if name in templates else []
        suites.append(_load(name, BENCHMARKS[name], find_files(name, given), own, plan, scorer))
    _add_held_out([s for s in suites if s.benchmark.protocol == "rubric"], plan.held_out, scorer)
    return suites


def needs_judge(plan: Plan) -> bool:
    """Multiple choice needs none."""
    given = _by_benchmark("--benchmark", plan.benchmarks)
    own_rows = bool(plan.data) and list(given.values()) != [""]
    return own_rows or any(BENCHMARKS[name].protocol != "choice" for name in given)


def _by_benchmark(flag: str, specs: Sequence[str]) -> Mapping[str, str]:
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


def _load(
    name: str,
    benchmark: Benchmark,
    paths: list[Path],
    templates: list[Template],
    plan: Plan,
    scorer: Scorer,
) -> Suite:
    others: list[Any] = [] if benchmark.official else templates
    if benchmark.read_others:
        paths, others = paths[:1], [benchmark.read_others(paths[1:])]
    suite = Suite(name, benchmark, _protocol(benchmark, templates, scorer), [], [])
    files, by = named([str(path) for path in paths]), None
    if not (plan.responses or plan.policies):  # Then the rows hold the models' responses.
        refuse_repeats([file for file, _ in files])
        by = plan.by
    layout = plan.layout if benchmark is OWN_ROWS else AS_IT_IS
    layout = layout.without_response() if plan.responses else layout
    for file, path in files:
        counts: Counter[str] = Counter()
        # The limit is for each model, and other files' ids are checked against every row.
        rows = layout.rows(path, None if by or plan.responses else plan.limit)
        for row in starmap(Row, rows):
            owner = model_name(file, by, row.where, row.fields, len(files))
            counts[owner] += 1
            for item in benchmark.read(row, *others):
                if plan.limit and counts[owner] > plan.limit:
                    suite.past_limit.append(Key(str(item.id), item.where, name))
                else:
                    suite.items.append(item)
                    suite.owners.append(owner)
    if (
        name == "arena-hard"
        and len(templates) == 1
        and any(CREATIVE in i.tags for i in suite.items)
    ):
        raise InputError(
            "arena-hard's creative prompts have a template of their own: pass --template "
            "arena-hard=FILE,CREATIVE_FILE"
        )
    if benchmark.placeholders:
        suite.notes += filter(None, [OFFICIAL if templates else NOT_OFFICIAL, benchmark.note])
    return suite


def _protocol(benchmark: Benchmark, templates: list[Template], scorer: Scorer) -> Grading:
    official = None
    if templates and benchmark.official:
        if not scorer.judge.writes:
            raise InputError("--template needs a judge that writes: pass --judge URL --model NAME")
        official = partial(benchmark.official, Examiner(scorer.judge, *templates))
    if benchmark.protocol == "rubric":
        return RubricGrading(scorer, benchmark.scale, official)
    return Pairwise(scorer.judge, official) if benchmark.protocol == "pairwise" else Choice()


def _add_held_out(suites: list[Suite], source: str | None, scorer: Scorer) -> None:
    """By default the rows' own. If the user's rows have none, the general ones."""
    given = HeldOut(source) if source and source != "none" else None
    for suite in suites:
        criteria = given
        if not given and suite.benchmark is OWN_ROWS and not any(map(has_its_own, suite.items)):
            if source is None and not scorer.judge.literal:
                criteria = HeldOut("general")
            suite.notes.append(GENERAL if criteria else NO_HELD_OUT)
        if criteria:
            suite.items = [criteria.attach(item) for item in suite.items]
    if given and not any(item.held_out for suite in suites for item in suite.items):
        raise InputError(f"--held-out {source} has criteria for none of the prompts with a rubric")
