"""The benchmarks. To add one, describe it here and write a reader for its rows."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from rubricate.evaluate.benchmarks import official, readers
from rubricate.evaluate.items import Item
from rubricate.evaluate.protocols.rubric import Scale


@dataclass(frozen=True)
class Benchmark:
    protocol: Literal["rubric", "pairwise", "choice"]
    read: Callable[..., Iterator[Item]]
    """A row's items. It also gets what `read_others` returns."""
    files: tuple[str, ...] = ()
    """As they are published: the rows, then any others."""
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
    """Of the official template."""
    official: Callable[..., Awaitable[Any]] | None = None
    """Grades with the official template. Without this, the template is the model's prompt."""
    note: str = ""


OWN_ROWS = Benchmark("rubric", readers.rubric_rows)

_HEALTHBENCH = Benchmark(
    "rubric",
    readers.rubric_rows,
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
        readers.researchqa,
        files=("test.json",),
        hub="realliyifei/ResearchQA",
        scale=Scale("How fully does the response do this? ", official.COVERAGE_LEVELS),
        placeholders=("response", "questions"),
        official=official.researchqa,
    ),
    "writingbench": Benchmark(
        "rubric",
        readers.writingbench,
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
        readers.creative,
        files=(
            "data/creative_writing_prompts_v3.json",
            "data/creative_writing_criteria.txt",
            "data/negative_criteria.txt",
        ),
        repository="EQ-bench/creative-writing-bench",
        read_others=readers.creative_criteria,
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
        readers.arena_hard,
        files=(
            "data/arena-hard-v2.0/question.jsonl",
            *(
                f"data/arena-hard-v2.0/model_answer/{m}.jsonl"
                for m in readers.ARENA_BASELINES.values()
            ),
        ),
        hub="lmarena-ai/arena-hard-auto",
        read_others=readers.arena_answers,
        max_tokens=8192,
        placeholders=("QUESTION", "ANSWER_A", "ANSWER_B"),
        official=official.arena_hard,
        note="The score pools the categories, which the leaderboard ranks apart.",
    ),
    "medqa": Benchmark(
        "choice",
        readers.medqa,
        files=("phrases_no_exclude_test.jsonl",),
        hub="GBaker/MedQA-USMLE-4-options",
        by_likelihood=True,
    ),
    "gpqa": Benchmark(
        "choice",
        readers.gpqa,
        files=("gpqa_diamond.csv",),
        hub="Idavidrein/gpqa",
        placeholders=("Question", "A", "B", "C", "D"),
    ),
}
