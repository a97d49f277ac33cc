"""The benchmarks: where their files are, and how their rows read as tasks.

To add one, write a reader for its rows and describe it in `BENCHMARKS`. What a protocol needs
besides the prompt and the rubric, such as a rival's answer, goes in the task's columns.
"""

import random
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import AliasChoices, BaseModel, Field

from rubricate.errors import InputError, input_at, needs_extra
from rubricate.evaluate import official
from rubricate.evaluate.official import Template
from rubricate.evaluate.rubrics import Scale
from rubricate.io import parse_row, read_rows, response_of, to_task, without_system
from rubricate.io.files import read_text
from rubricate.io.rows import group_in
from rubricate.text.reasoning import Reasoning
from rubricate.types import Message, Sample, Task

M = TypeVar("M", bound=BaseModel)

PIECES = 3
"""How many pieces Creative Writing v3 asks for on each prompt."""
SHUFFLES = 10
"""How many orders of its options a GPQA question is asked in."""
ARENA_BASELINES = {"hard_prompt": "o3-mini-2025-01-31", "creative_writing": "gemini-2.0-flash-001"}
GPQA_PROMPT = Template(
    "{Question}\n\nA. {A}\nB. {B}\nC. {C}\nD. {D}\n\nWork out which option is right, then finish "
    'with a line of the form "Answer: X", where X is its letter.'
)

_PROMPT_KEY = "(prompt key)"
"""The column of the tasks that count as one prompt, such as the shuffles of a question."""
_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
_DATA_FILE = re.compile(r"\.(jsonl?|ndjson|parquet|[ct]sv|gz)$", re.IGNORECASE)


def prompt_key(task: Task) -> str:
    """The key that figures are paired and resampled by. A model's system message is not in it."""
    if task.awaits_request:
        return group_in(task.columns, task)
    return task.columns.get(_PROMPT_KEY) or task.replace(prompt=without_system(task.prompt)).key


class Line(NamedTuple):
    """A row of a benchmark's file."""

    number: int
    where: str
    fields: dict[str, Any]
    reasoning: Reasoning | None = None

    def parsed(self, shape: type[M]) -> M:
        with input_at(f"{self.where}: not this benchmark's format"):
            return shape.model_validate(self.fields)

    def task(self, id: str | int, prompt: Sequence[Message], key: object, **columns: Any) -> Task:
        """A task with no rubric, whose `prompt_key` is `key`."""
        return Task(id, tuple(prompt), columns=columns | {_PROMPT_KEY: str(key)}, where=self.where)


@dataclass(frozen=True)
class Benchmark:
    protocol: Literal["rubric", "pairwise", "choice"]
    read: Callable[..., Iterator[Sample | Task]]
    """Gives a row's tasks, or its sample. It also gets what `read_others` returns."""
    tags: tuple[str, ...] = ()
    """The fields of a row by which scores are broken down."""
    files: tuple[str, ...] = ()
    """The names that the files are published under: the rows, then any others."""
    hub: str | None = None
    repository: str | None = None
    """Where the files are, if they are not on the Hugging Face Hub."""
    read_others: Callable[[Sequence[Path]], Any] | None = None
    scale: Scale | None = None
    by_likelihood: bool = False
    """The model picks the likeliest letter, and writes nothing."""
    temperature: float = 0.0
    max_tokens: int = 4096
    placeholders: tuple[str, ...] = ()
    """The placeholders that the official template must have."""
    official: Callable[..., Awaitable[Any]] | None = None
    """Grades with the official template. Without this, the template is the model's prompt."""
    note: str = ""


def _plain(line: Line, **changes: Any) -> Iterator[Sample | Task]:
    """Read any format that `rubricate score` reads, such as HealthBench's."""
    yield parse_row(line.fields | changes, line.number, line.where, line.reasoning)


class _WritingBench(BaseModel):
    checklist: list[dict[str, str]]


def _writingbench(line: Line) -> Iterator[Sample | Task]:
    checklist = line.parsed(_WritingBench).checklist
    # A criterion has a name, a description, and a line on each band of its scale.
    rubric = ["\n".join(f"{part}: {text}" for part, text in c.items()) for c in checklist]
    return _plain(line, rubric=rubric)


class _Creative(BaseModel):
    writing_prompt: str
    seed_modifiers: list[str] = Field(min_length=1)


class _CreativeCriteria(BaseModel):
    creative_writing_criteria: list[str]
    negative_criteria: list[str]


def _creative_criteria(paths: Sequence[Path]) -> list[dict[str, Any]]:
    """Read the two published lists, with a name on each line, or one JSON object with both."""
    if len(paths) == 1:
        where, fields = next(read_rows(paths[0]), (str(paths[0]), {}))
        listed = Line(1, where, fields).parsed(_CreativeCriteria)
        names, faults = listed.creative_writing_criteria, listed.negative_criteria
    else:
        names, faults = (read_text(path).splitlines() for path in paths[:2])
    negative = {name.strip() for name in faults}
    names = [name.strip() for name in names if name.strip()]
    return [{"criterion": name, "weight": -1 if name in negative else 1} for name in names]


def _creative(line: Line, rubric: list[dict[str, Any]]) -> Iterator[Task]:
    brief = line.parsed(_Creative)
    for piece, seed in enumerate(brief.seed_modifiers[:PIECES], 1):
        changes = {"prompt": brief.writing_prompt.replace("<SEED>", seed), "rubric": rubric}
        task = to_task(line.fields | changes, line.number, line.where)
        yield task.replace(id=f"{task.id}-{piece}", columns={_PROMPT_KEY: str(task.id)})


class _Arena(BaseModel):
    uid: str
    prompt: str
    category: str = ""


def _arena_answers(paths: Sequence[Path]) -> dict[str, dict[str, str]]:
    """For each question, the answer of each baseline."""
    answers: dict[str, dict[str, str]] = {}
    for path in paths:
        for where, fields in read_rows(path):
            key, answer = response_of(where, fields, "none")
            answers.setdefault(key.id, {})[str(fields.get("model"))] = answer.rollout.response
    return answers


def _arena_hard(line: Line, answers: dict[str, dict[str, str]]) -> Iterator[Task]:
    question = line.parsed(_Arena)
    rivals = answers.get(question.uid)
    if not rivals:
        raise InputError(f"{line.where}: no baseline file answers {question.uid}: add its file")
    usual = ARENA_BASELINES.get(question.category, "")
    model = usual if usual in rivals else next(iter(rivals))
    prompt = [Message("user", question.prompt)]
    task = line.task(question.uid, prompt, question.uid, rival=rivals[model])
    yield task.replace(tags=(f"against:{model}",))


class _MedQA(BaseModel):
    question: str
    options: dict[str, str]
    answer_idx: str = Field(pattern="^[A-E]$")


def _medqa(line: Line) -> Iterator[Task]:
    item = line.parsed(_MedQA)
    if item.answer_idx not in item.options:
        raise InputError(f"{line.where}: answer_idx is none of the options")
    listed = "".join(f"\n{letter}. {text}" for letter, text in item.options.items())
    prompt, letters = [Message("user", f"Question: {item.question}{listed}")], tuple(item.options)
    yield line.task(line.number, prompt, line.number, letter=item.answer_idx, letters=letters)


class _GPQA(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    question: str = Field(validation_alias=AliasChoices("Question", "question"))
    right: str = Field(alias="Correct Answer")
    wrong_1: str = Field(alias="Incorrect Answer 1")
    wrong_2: str = Field(alias="Incorrect Answer 2")
    wrong_3: str = Field(alias="Incorrect Answer 3")


def _gpqa(line: Line, template: Template = GPQA_PROMPT) -> Iterator[Task]:
    item = line.parsed(_GPQA)
    options = (item.right, item.wrong_1, item.wrong_2, item.wrong_3)
    orders = random.Random(item.question).sample(list(permutations(range(4))), SHUFFLES)
    for shuffle, order in enumerate(orders, 1):
        listed = {letter: options[index] for letter, index in zip("ABCD", order, strict=True)}
        prompt, letter = template.fill(Question=item.question, **listed), "ABCD"[order.index(0)]
        yield line.task(f"{line.number}-{shuffle}", prompt, line.number, letter=letter)


OWN_ROWS = Benchmark("rubric", _plain)

_HEALTHBENCH = Benchmark(
    "rubric",
    _plain,
    hub="openai/healthbench",
    placeholders=("conversation", "rubric_item"),
    official=official.healthbench,
)

BENCHMARKS = {
    "healthbench": replace(_HEALTHBENCH, files=("2025-05-07-06-14-12_oss_eval.jsonl",)),
    "healthbench-consensus": replace(_HEALTHBENCH, files=("consensus_2025-05-09-20-00-46.jsonl",)),
    "healthbench-hard": replace(_HEALTHBENCH, files=("hard_2025-05-08-21-00-10.jsonl",)),
    "researchqa": Benchmark(
        "rubric",
        _plain,
        tags=("general_domain",),
        files=("test.json",),
        hub="realliyifei/ResearchQA",
        scale=Scale("How fully does the response do this? ", official.COVERAGE_LEVELS),
        placeholders=("response", "questions"),
        official=official.researchqa,
    ),
    "writingbench": Benchmark(
        "rubric",
        _writingbench,
        tags=("domain1", "lang"),
        files=("benchmark_query/benchmark_all.jsonl",),
        repository="X-PLUG/WritingBench",
        scale=Scale("Rate the response on this scale.\n", tuple(map(str, range(1, 11))), 0.1),
        temperature=0.7,
        max_tokens=16000,
        placeholders=("query", "response", "criteria"),
        official=official.writingbench,
    ),
    "creative-v3": Benchmark(
        "rubric",
        _creative,
        tags=("category",),
        files=(
            "data/creative_writing_prompts_v3.json",
            "data/creative_writing_criteria.txt",
            "data/negative_criteria.txt",
        ),
        repository="EQ-bench/creative-writing-bench",
        read_others=_creative_criteria,
        scale=Scale(
            "From 0 to 20, how far does this apply to the piece? ", tuple(map(str, range(21)))
        ),
        temperature=0.7,
        placeholders=("writing_prompt", "test_model_response", "creative_writing_criteria"),
        official=official.creative,
        note="This is the rubric score, not the leaderboard's pairwise rating.",
    ),
    "arena-hard": Benchmark(
        "pairwise",
        _arena_hard,
        tags=("category", "subcategory"),
        files=(
            "data/arena-hard-v2.0/question.jsonl",
            *(f"data/arena-hard-v2.0/model_answer/{m}.jsonl" for m in ARENA_BASELINES.values()),
        ),
        hub="lmarena-ai/arena-hard-auto",
        read_others=_arena_answers,
        max_tokens=8192,
        placeholders=("QUESTION", "ANSWER_A", "ANSWER_B"),
        official=official.arena_hard,
        note="The score pools the categories, which the leaderboard ranks apart.",
    ),
    "medqa": Benchmark(
        "choice",
        _medqa,
        tags=("meta_info",),
        files=("phrases_no_exclude_test.jsonl",),
        hub="GBaker/MedQA-USMLE-4-options",
        by_likelihood=True,
    ),
    "gpqa": Benchmark(
        "choice",
        _gpqa,
        tags=("High-level domain",),
        files=("gpqa_diamond.csv",),
        hub="Idavidrein/gpqa",
        placeholders=("Question", "A", "B", "C", "D"),
    ),
}


def find_files(name: str, sources: Sequence[str]) -> list[Path]:
    """`sources` are files, a copy of the benchmark's repository, a Hub id, or nothing."""
    benchmark = BENCHMARKS[name]
    usage = f"--benchmark {name}={','.join(Path(file).name for file in benchmark.files)}"
    source = sources[0] if sources else benchmark.hub
    if source is None:
        raise InputError(
            f"{name} is not on the Hugging Face Hub: clone {benchmark.repository} from GitHub, and "
            f"pass --benchmark {name}=FOLDER"
        )
    if sources and Path(source).is_dir():
        return [Path(source, file) for file in benchmark.files]
    is_file = sources and (Path(source).exists() or _DATA_FILE.search(source))
    if not is_file and _HUB_ID.fullmatch(source):
        return [_download(source, file, usage) for file in benchmark.files]
    if benchmark.read_others and len(sources) < 2:
        raise InputError(f"{name} needs more than one file: {usage}")
    return [Path(source) for source in sources]


def _download(repository: str, file: str, usage: str) -> Path:
    with needs_extra("local", "a benchmark from the Hugging Face Hub"):
        from huggingface_hub import hf_hub_download
    try:
        return Path(hf_hub_download(repository, file, repo_type="dataset"))
    except Exception as error:  # The Hub's client and its transport each have their own classes.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot fetch {file} from {repository} ({cause}). If the data set is gated, accept "
            f"its terms and set HF_TOKEN. Or download it, and pass {usage}"
        ) from None
