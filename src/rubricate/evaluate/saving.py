"""The file of `eval --out`: the evaluation with its `responses`, or the responses alone."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import orjson

from rubricate.evaluate.grading import Keep
from rubricate.evaluate.result import Evaluation
from rubricate.io import as_cells, replacing, write_rows
from rubricate.io.files import file_type


def save(out: Path, run: Callable[[Keep], Evaluation]) -> Evaluation:
    """Any name but .json gets the responses alone. A bad name fails before `run` is called."""
    finished: list[Evaluation] = []

    def responses() -> Iterator[bytes]:
        """Run the evaluation. Its responses wait on disk until it ends."""
        with tempfile.TemporaryFile() as spool:

            def keep(row: dict[str, Any]) -> None:
                spool.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))

            finished.append(run(keep))
            spool.seek(0)
            yield from spool

    if out.suffix.lower() == ".json":
        with replacing(out) as file:
            rows = list(map(orjson.Fragment, responses()))
            file.write(orjson.dumps(finished[0].model_dump(mode="json") | {"responses": rows}))
    else:
        parsed = map(orjson.loads, responses())
        write_rows(out, map(as_cells, parsed) if file_type(out) == ".parquet" else parsed)
    return finished[0]
