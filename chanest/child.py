"""Runs work in a child process, whose memory the parent can measure and which it can kill.

The parent names a function as "module:function" and sends its arguments as a line of JSON. The child answers
with a line that holds the result or the error, and until then with empty lines as its pulse. It keeps its
state from call to call. It is a new interpreter, since forking after BLAS has run can hang.
"""

import faulthandler
import json
import math
import os
import queue
import subprocess
import sys
import threading
import traceback
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, Any

import psutil

from chanest import machine
from chanest.errors import ChanestError, InvalidInputError, LimitExceededError

_POLL_S = 0.05
_PULSE_S = 0.2
_START = (  # the parent decides when the child stops, so it ignores Ctrl-C from its first moment
    "from signal import *; signal(SIGINT, SIG_IGN); signal(SIGTERM, SIG_IGN); "
    "from chanest import child; child.serve()"
)
_ERRORS = {kind.__name__: kind for kind in (LimitExceededError, InvalidInputError, ChanestError)}
"""The errors that a child can pass to its parent. Each is listed before its base class."""

is_child = False
"""Whether this process is a child. It then needs no child of its own to survive a crash."""


class ChildLostError(Exception):
    """The process has ended, or has been silent for too long. The message says which."""


class Child:
    """A child process. `role` labels it in a list of processes, and it imports `preload` before any call.

    A `quiet` child prints nothing, even if it crashes.
    """

    def __init__(
        self, role: str, *, preload: str = __name__, quiet: bool = False, **environment: str
    ) -> None:
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, role, preload],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if quiet else None,
            env=os.environ | environment,
        )
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # Windows cannot wait for a pipe with a timeout, so a thread does the reading.
        threading.Thread(target=self._listen, args=(self._process.stdout,), daemon=True).start()

    def steps(
        self, function: str, *arguments: object, silence_s: float = math.inf
    ) -> Generator[None, None, Any]:
        """Call `function`, yield many times a second while it runs, and return its result.

        The child's silence is counted in polls and not in seconds, so a pause of the parent does not count.
        """
        assert self._process.stdin is not None
        with suppress(OSError):  # a child that has died gives no answer, which is reported below
            self._process.stdin.write(json.dumps([function, *arguments]).encode() + b"\n")
            self._process.stdin.flush()
        silent_polls = 0
        while silent_polls * _POLL_S < silence_s:
            try:
                line = self._lines.get(timeout=_POLL_S)
            except queue.Empty:
                silent_polls += 1
            else:
                if not line.endswith(b"\n"):
                    self._lines.put(b"")  # for the next call
                    raise ChildLostError("The process that ran it crashed or was killed.")
                if line != b"\n":
                    return _result(json.loads(line))
                silent_polls = 0
            yield
        raise ChildLostError("The process that ran it froze.")

    def call(self, function: str, *arguments: object, silence_s: float = math.inf) -> Any:
        steps = self.steps(function, *arguments, silence_s=silence_s)
        try:
            while True:
                next(steps)
        except StopIteration as end:
            return end.value

    def memory_bytes(self) -> int:
        return machine.own_memory_bytes(self._process.pid)

    def close(self) -> None:
        """Kill it, whatever state it is in."""
        assert self._process.stdin is not None
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._process.stdin.close()

    def _listen(self, answers: IO[bytes]) -> None:
        with answers:
            for line in answers:
                self._lines.put(line)
        self._lines.put(b"")


def _result(answer: dict[str, Any]) -> Any:
    if "refusal" in answer:
        raise _ERRORS[answer["refusal"]].from_json(answer)
    if "errno" in answer:
        raise OSError(answer["errno"], answer["traceback"])
    if "traceback" in answer:
        raise RuntimeError(f"A child process failed.\n{answer['traceback']}")
    return answer["result"]


def serve() -> None:
    """The child's side. Only its idle main thread ever waits on standard input.

    On Windows, a thread that waits there makes others hang as they load a library or start a process.
    """
    global is_child
    is_child, answers = True, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not get among the answers
    resolve_name(sys.argv[2])
    for line in sys.stdin.buffer:
        with _pulsing(answers):
            answer = _answer(*json.loads(line))
        _send(answers, answer)


def _answer(function: str, *arguments: object) -> bytes:
    try:
        return json.dumps({"result": resolve_name(function)(*arguments)}).encode()
    except ChanestError as error:
        answer = error.to_json() | {
            "refusal": next(n for n, kind in _ERRORS.items() if isinstance(error, kind))
        }
    except OSError as error:
        answer = {"traceback": traceback.format_exc(), "errno": error.errno}
    except Exception:
        answer = {"traceback": traceback.format_exc()}
    return json.dumps(answer).encode()


def _send(answers: IO[bytes], line: bytes) -> None:
    try:
        answers.write(line + b"\n")
        answers.flush()
    except OSError:  # the parent is gone, and with it the limits on this work
        os._exit(1)


@contextmanager
def _pulsing(answers: IO[bytes]) -> Iterator[None]:
    stop = threading.Event()

    def pulse() -> None:
        while not stop.wait(_PULSE_S):
            _send(answers, b"")

    thread = threading.Thread(target=pulse, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextmanager
def bounded(data_bytes: int) -> Iterator[None]:
    """In a child: end it if this step on `data_bytes` takes far too long, and on Linux cap its memory."""
    faulthandler.dump_traceback_later(15 + data_bytes / 2**21, exit=True)
    if sys.platform == "linux":
        import resource

        former = resource.getrlimit(resource.RLIMIT_DATA)
        most = psutil.Process().memory_info().data + 2**27 + 4 * data_bytes
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if former[1] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (most, former[1]))
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
        if sys.platform == "linux":
            resource.setrlimit(resource.RLIMIT_DATA, former)
