"""Find a benchmark's files, on disk or on the Hugging Face Hub."""

import re
from collections.abc import Sequence
from pathlib import Path

from rubricate.errors import InputError, needs_extra
from rubricate.evaluate.benchmarks import BENCHMARKS

_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
_DATA_FILE = re.compile(r"\.(jsonl?|ndjson|parquet|[ct]sv|gz)$", re.IGNORECASE)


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
