"""A process that runs checks one at a time. Unlike a thread, it can be stopped.

Requests are pickles. Replies are JSON, because a check may have run a response's code.
"""

import asyncio
import faulthandler
import inspect
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any
from zlib import crc32

from rubricate.checks.builtin import BUILT_IN
from rubricate.errors import InputError, JudgeFailure

Source = Path | bytes
"""A file of checks, or pickled ones by name."""

LOAD_SECONDS = 120.0
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class CheckProcess:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._start()

    def _start(self) -> None:
        self._loaded: set[str] = set()
        # It has a session of its own, so that what a check starts is stopped with it.
        self._child = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        # A finalizer runs only once. After that, the process's id may be another's.
        self._stop = weakref.finalize(self, _kill, self._child, os.getpid())

    def run(self, name: str, call: bytes, seconds: float) -> float:
        """Run a check on `call`, which is its pickled response and arguments.

        Any failure is blamed on the response, even one that a harmless response has too. Otherwise
        a check that raises on finding no answer would get that response its group's mean.
        """
        if self._child.poll() is not None:
            self._stop()
            self._start()
        if name not in self._loaded:
            if problem := self._ask(("load", name, self._source), LOAD_SECONDS).get("error"):
                raise InputError(f"the check {name!r} cannot be loaded: it {problem}")
            self._loaded.add(name)
        reply = self._ask(("run", name, call), seconds)
        if "error" in reply:
            raise JudgeFailure(f"the check {name!r} {reply['error']}", blame="response")
        return float(reply["value"])

    def _ask(self, request: tuple[Any, ...], seconds: float) -> dict[str, Any]:
        assert self._child.stdin and self._child.stdout
        timer, line = threading.Timer(seconds, self._stop), b""
        timer.daemon = True
        timer.start()
        with suppress(BrokenPipeError, ValueError):  # It has ended, or the timer closed its pipes.
            self._child.stdin.write(pickle.dumps((seconds, *request)))
            self._child.stdin.flush()
            line = self._child.stdout.readline()
        timer.cancel()
        timer.join()
        if not self._stop.alive:
            return {"error": f"ran past its limit of {seconds:g} s (--check-timeout)"}
        if not line.endswith(b"\n"):
            self._stop()
            return {"error": "ended its process"}
        return dict(json.loads(line))


def _kill(child: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner:  # A fork leaves its parent's processes alone.
        # Leaving the block closes the child's pipes, and waits for it.
        with suppress(BrokenPipeError), child, suppress(ProcessLookupError, PermissionError):
            if hasattr(os, "killpg"):
                os.killpg(child.pid, signal.SIGKILL)
            child.kill()


def serve() -> None:
    """Answer the parent's requests. A check's input is empty, and it prints to standard error."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    own: dict[str, Callable[..., Any]] = {}
    while requests.peek(1):
        seconds, job, name, sent = pickle.load(requests)
        faulthandler.dump_traceback_later(seconds + 10, exit=True)  # If the parent is gone.
        reply: dict[str, Any] = {}
        try:
            if job == "run":
                response, args = pickle.loads(sent)
                reply = _result((BUILT_IN | own)[name](response, **args))
            else:
                own = own or load(sent)
                if name not in own:  # Slow imports must not count against a response's time.
                    BUILT_IN[name](r"$\frac{x}{2}$", "0.5 y")
        except BaseException as error:
            reply = {"error": f"raised {type(error).__name__}: {str(error)[:300]}"}
        faulthandler.cancel_dump_traceback_later()
        sys.stdout.flush()
        print(json.dumps(reply), file=replies, flush=True)


def load(source: Source) -> dict[str, Callable[..., Any]]:
    return functions_in(source) if isinstance(source, Path) else pickle.loads(source)


def run_file(path: Path, kind: str) -> ModuleType:
    """A user's Python file as a module. `kind` says what it should hold, for the error."""
    module = ModuleType(f"rubricate_checks_{crc32(bytes(path)):08x}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    if str(path.parent) not in sys.path:  # For the modules beside it.
        sys.path.append(str(path.parent))
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        why = f"{type(error).__name__}: {error}"
        raise InputError(f"cannot load the {kind} in {path}: {why}") from None
    return module


def functions_in(path: Path, kind: str = "checks") -> dict[str, Callable[..., Any]]:
    """The public functions that a user's file defines. Those that it imports are left out."""
    module = run_file(path, kind)
    found = {
        name: value
        for name, value in vars(module).items()
        if callable(value)
        and not (name.startswith("_") or inspect.isclass(value))
        and getattr(value, "__module__", None) == module.__name__
    }
    if not found:
        raise InputError(f"{path} defines no function, so it has no {kind}")
    return found


def _result(value: Any) -> dict[str, Any]:
    value = asyncio.run(value) if inspect.iscoroutine(value) else value
    if hasattr(value, "__float__") and 0 <= float(value) <= 1:
        return {"value": float(value)}
    return {"error": f"returned {ascii(value)[:80]}, which is neither a bool nor from 0 to 1"}
