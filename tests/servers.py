"""Real `chanest` processes on loopback, for tests and benchmarks."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil

CHANEST = str(Path(sys.executable).with_name("chanest"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, what, seconds=120, pause=0.05):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(pause)
    return value


def environment(**settings):
    """This process's environment, with no settings of chanest but these: `lease_seconds=2`."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CHANEST_")}
    return inherited | {f"CHANEST_{name.upper()}": str(value) for name, value in settings.items()}


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Program:
    """A process with its descendants, which can be stopped, killed or frozen, and started again."""

    def __init__(self, command, log, **popen):
        self.command, self.log, self._popen = [str(part) for part in command], Path(log), popen
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._popen,
            )
        try:
            wait_until(
                lambda: self.process.poll() is not None or self.is_ready(), f"{self.command[0]} to start"
            )
            assert self.process.poll() is None, self.log.read_text()
        except BaseException:
            self.kill()
            raise
        return self

    def is_ready(self):
        return True

    def family(self):
        if self.process is None or self.process.poll() is not None:
            return []
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def job_processes(self):
        return [process for process in self.family() if "chanest-job" in process.cmdline()]

    def signal_all(self, number):
        family = self.family()
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return family

    def kill(self):
        """kill -9 of every process."""
        self.signal_all(signal.SIGSTOP)  # so that none starts another meanwhile
        family = self.signal_all(signal.SIGKILL)
        if self.process:
            self.process.wait()
        wait_until(lambda: not any(map(is_alive, family)), "the killed processes to go")


class Server(Program):
    """`with Server(folder) as server:` has `chanest serve` ready at `server.url`."""

    def __init__(self, data_dir, *arguments, cwd=None, **settings):
        port = self.port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        command = [CHANEST, "serve", "--port", port, "--data-dir", data_dir, *arguments]
        self.environment = environment(**settings)
        super().__init__(command, Path(data_dir, f"serve-{port}.log"), cwd=cwd, env=self.environment)
        key = {"Authorization": f"Bearer {settings['api_key']}"} if "api_key" in settings else {}
        self.http = httpx.Client(base_url=self.url, headers=key, timeout=120, trust_env=False)

    def __exit__(self, *_):
        self.http.close()
        self.kill()

    def is_ready(self):
        with contextlib.suppress(httpx.TransportError):
            return self.http.get("/health/ready").is_success
        return False


class Worker(Program):
    def __init__(self, data_dir, **settings):
        command = [CHANEST, "worker", "--data-dir", data_dir]
        super().__init__(command, Path(data_dir, f"worker-{id(self)}.log"), env=environment(**settings))
