import json
import os
import subprocess
import sys
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from fake_server import FakeServer

# TRL reports each trainer that is built, and the setting is read once, on import.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    keys = ("RUBRICATE_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL")
    for name in ("RUBRICATE_JUDGE", "RUBRICATE_MODEL", "RUBRICATE_CACHE_GB", *keys):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("rubricate.judges.blame.RESTART_SECONDS", 5)
    monkeypatch.setattr("rubricate.judges.blame.POLL_SECONDS", 0.02)
    monkeypatch.setenv("RUBRICATE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def serve():
    """Start fake servers that stop with the test."""
    with ExitStack() as stack:
        yield lambda script=None: stack.enter_context(FakeServer(script))


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("rubricate.llm.sender.random.uniform", lambda *_: 0)


@pytest.fixture
def cli(tmp_path):
    """Run the real command in the test's folder."""

    def run(*arguments):
        command = [sys.executable, "-m", "rubricate", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    return run


@pytest.fixture
def jsonl(tmp_path):
    def write(rows, name="rows.jsonl"):
        path = tmp_path / name
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write


@pytest.fixture
def examples():
    text = files("rubricate").joinpath("examples/patterns.jsonl").read_text("utf-8")
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def real_data():
    """Published data sets, which cannot be part of this repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the published data sets are not here")
    return folder


@pytest.fixture
def private_ray(monkeypatch, tmp_path):
    """Keep a Ray cluster that a test starts on loopback, and from calling out."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    # Without this file Ray asks the clouds' metadata services where it is, statistics or not.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    monkeypatch.setenv("HOME", str(tmp_path))
