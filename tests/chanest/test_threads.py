import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from chanest import machine
from chanest.threads import CORES, StoppedError, parallel_map, single_threaded_blas, stoppable


def blas_threads(*_):
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blas_has_one_thread_whichever_thread_asks():
    with threadpool_limits(2), ThreadPoolExecutor(1) as other:
        with single_threaded_blas():
            assert blas_threads() == {1}
        assert other.submit(parallel_map, blas_threads, range(4)).result() == [{1}] * 4
        assert blas_threads() == {2}


def test_nested_work_stops_on_every_thread():
    stop, done = threading.Event(), []

    def inner(item):
        stop.set()
        done.append(item)

    with stoppable(stop), pytest.raises(StoppedError):
        parallel_map(lambda _: parallel_map(inner, range(1000)), range(1000))
    assert 0 < len(done) <= CORES


VERSION_2 = {
    "proc/self/cgroup": "0::/lab/api\n",
    "sys/fs/cgroup/lab/cpu.max": "50000 100000\n",
    "sys/fs/cgroup/lab/memory.max": "1000000\n",
    "sys/fs/cgroup/lab/memory.events": "oom_kill 9\n",
    "sys/fs/cgroup/lab/api/cpu.max": "max 100000\n",
    "sys/fs/cgroup/lab/api/memory.max": "max\n",
    "sys/fs/cgroup/lab/api/memory.events": "oom 5\noom_kill 3\noom_group_kill 0\n",
}
VERSION_1 = {
    "proc/self/cgroup": "4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "100000\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000000\n",
    "sys/fs/cgroup/memory/memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_a_containers_limits_count(tmp_path, files):
    assert (machine.memory_bytes(tmp_path), machine.out_of_memory_kills(tmp_path)) == (
        psutil.virtual_memory().total,
        0,
    )
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = machine.cores(tmp_path), machine.memory_bytes(tmp_path), machine.out_of_memory_kills(tmp_path)
    assert found == (1, 10**6, 3)


FORKS = """
import os, signal, threading, time
from types import SimpleNamespace
from threadpoolctl import threadpool_info, threadpool_limits
from numba.core.compiler_lock import global_compiler_lock
import chanest.compiled
from chanest.cache import Cache
from chanest.threads import parallel_map, single_threaded_blas

cache, building = Cache(2**20), threading.Event()
threadpool_limits(2)

def estimate():
    while True:
        with single_threaded_blas(), global_compiler_lock:
            time.sleep(0)
        time.sleep(0)

def build():
    with single_threaded_blas():
        building.set()
        time.sleep(600)

threading.Thread(target=estimate, daemon=True).start()
threading.Thread(target=cache.get, args=("filters", build), daemon=True).start()
building.wait()
for _ in range(20):
    if not os.fork():
        signal.alarm(20)
        with global_compiler_lock:
            assert parallel_map(abs, [-1, -2]) == [1, 2]
        assert cache.get("filters", lambda: SimpleNamespace(nbytes=8)).nbytes == 8
        os._exit({each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"} != {2})
    assert os.wait()[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_while_other_threads_work_neither_hangs_nor_keeps_their_limit():
    subprocess.run([sys.executable, "-W", "ignore", "-c", FORKS], check=True)


@pytest.mark.parametrize("is_writable", [True, False])
def test_compiled_code_is_kept_where_it_can_be_and_runs_where_it_cannot(tmp_path, is_writable):
    (tmp_path / "loop.py").write_text(
        "from chanest.compiled import compiled\n@compiled\ndef twice(x): return 2 * x\nprint(twice(21))\n"
        "import chanest.simulation.api, chanest.tracking.api"
    )
    folder = tmp_path / ("cache" if is_writable else "loop.py/cache")
    only_there = {"NUMBA_CACHE_DIR": str(folder), "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    printed = subprocess.check_output([sys.executable, tmp_path / "loop.py"], env=os.environ | only_there)
    assert (printed.strip(), any(tmp_path.rglob("*.nbi"))) == (b"42", is_writable)
