import runpy
import socket
from pathlib import Path

import pytest

from fake_server import section, shown
from rubricate.judges.blame import HARMLESS


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    """No telemetry, no settings of the user's, and no host but this one."""
    for name in ("HF_HUB_OFFLINE", "DO_NOT_TRACK", "USE_HF"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    resolve, refused = socket.getaddrinfo, []

    def loopback_only(host, *args, **kwargs):
        if host not in ("127.0.0.1", "localhost"):
            refused.append(host)
            raise socket.gaierror(f"the tests may not reach {host}")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    yield
    assert not refused


@pytest.fixture
def judge(serve, monkeypatch):
    """The default judge. It garbles its reply on `odd`.

    Asked about one response, it garbles the control too, so it is to blame. In a comparison it
    answers the control, so `odd` is to blame, and the rest of the group is compared anew.
    """

    def script(body):
        return "?" if "odd" in shown(body) or HARMLESS in section(body, "response") else None

    server = serve(script)
    monkeypatch.setenv("RUBRICATE_JUDGE", server.url)
    monkeypatch.setenv("RUBRICATE_MODEL", "judge")
    return server


@pytest.fixture
def examples_folder():
    return Path(__file__).parents[2] / "examples" / "frameworks"


@pytest.fixture
def example(judge, examples_folder):
    return lambda name: runpy.run_path(str(examples_folder / name))


@pytest.fixture
def rubric():
    """The fake judge looks for each one's last word, and only the call has `refund_order`."""
    return [{"criterion": "Calls refund_order"}, {"criterion": "Says that it is done"}]
