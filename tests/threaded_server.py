"""The API on a real loopback port, with its jobs, in threads of the test's process: quick to start."""

import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import uvicorn

from models_store.settings import Settings
from service.app import create_app
from tests.in_process import InProcessApi
from tests.servers import wait_until


@contextmanager
def threaded_server(data_dir, api_key=None, **settings):
    """Has `url`, and the lock `worker_pause`: while a test holds it, jobs stay queued."""
    app = create_app(Settings(data_dir=data_dir, **settings), api_key)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    jobs, stop, worker_pause = InProcessApi(SimpleNamespace(app=app)), threading.Event(), threading.Lock()

    def work():
        while not stop.wait(0.15):
            with worker_pause:
                jobs.work()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = threading.Thread(target=server.run, args=([listener],))
        working = threading.Thread(target=work)
        serving.start()
        wait_until(lambda: server.started, "the server to start")
        working.start()
        try:
            yield SimpleNamespace(
                url=f"http://127.0.0.1:{listener.getsockname()[1]}", worker_pause=worker_pause
            )
        finally:
            stop.set()
            working.join()
            server.should_exit = True
            serving.join()
