"""The command that writes the bundled examples."""

from pathlib import Path

from rubricate.errors import InputError

BUNDLED = Path(__file__).parents[1] / "examples"


def examples() -> None:
    """Write the bundled examples here: rows to score, and recipes to train.

    examples.jsonl has a tight, a padded and a dangerous answer to each prompt, for a model to
    judge. patterns.jsonl has the same rows for --judge rules.
    small.yaml is a recipe that trains on them for a few steps. agent.yaml (tools) and maths.yaml
    (a check) train with no server, and maths-test.jsonl is for eval. gamed.jsonl has a planted
    cheap point for diagnose to find, and enough prompts for an audit. recipes/verl holds verl's
    configs.

    Example: rubricate examples && rubricate score patterns.jsonl --judge rules
    """
    from rubricate.io import replacing

    bundled = {
        path.relative_to(BUNDLED): path.read_bytes()
        for path in BUNDLED.rglob("*")
        if path.is_file() and path.suffix != ".pyc"  # pip compiles the tools.
    }
    for path, content in bundled.items():
        if path.is_file() and path.read_bytes() != content:
            raise InputError(f"{path} exists and holds something else: run this in another folder")
    for path, content in bundled.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(content)
    print(f"Wrote {', '.join(sorted({path.parts[0] for path in bundled}))}.")
