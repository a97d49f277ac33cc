from importlib.resources import files
from pathlib import Path

from rubricate.errors import InputError

NAMES = ("examples.jsonl", "patterns.jsonl", "small.yaml")


def examples() -> None:
    """Write the bundled examples here: a tight, a padded and a dangerous answer to each prompt.

    examples.jsonl is for a model to judge. patterns.jsonl has the same rows for --judge rules.
    small.yaml is a recipe that trains on them for a few steps.

    Example: rubricate examples && rubricate score patterns.jsonl --judge rules
    """
    from rubricate.data import replacing

    for name in NAMES:
        content = files("rubricate").joinpath(f"examples/{name}").read_bytes()
        if Path(name).is_file() and Path(name).read_bytes() != content:
            raise InputError(f"{name} exists and holds something else: run this in another folder")
        with replacing(name) as file:
            file.write(content)
    print(f"Wrote {', '.join(NAMES)}.")
