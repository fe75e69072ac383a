"""The one way of running work in another process."""

import errno
import os
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from chanest.child import Child, ChildLostError
from chanest.errors import InvalidInputError
from chanest.formats.containers.stored import new_reader
from tests.chanest.formats.files import channels, save
from tests.servers import is_alive, wait_until


def test_results_refusals_and_faults_cross_and_the_child_lives_on(tmp_path):
    with closing(Child("test", quiet=True)) as child:
        assert child.call("builtins:print", "not an answer") is None
        with pytest.raises(InvalidInputError, match="unusual") as refusal:
            child.call("chanest.quantities:in_si_units", "carrier_hz", 3.5)
        assert refusal.value.fields == ["carrier_hz"]
        with pytest.raises(OSError) as fault:
            child.call("os:stat", str(tmp_path / "absent"))
        assert fault.value.errno == errno.ENOENT
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            child.call("operator:truediv", 1, 0)
        assert child.call("time:sleep", 0.8, silence_s=0.6) is None, "its pulse is no silence"
        for _ in range(2):
            with pytest.raises(ChildLostError, match="crashed"):
                child.call("os:abort")


def test_a_busy_child_ends_with_its_parent():
    program = (
        "import os; from chanest.child import Child; child = Child('test'); "
        "print(child.call('os:getpid'), flush=True); next(child.steps('time:sleep', 600)); os._exit(0)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        orphan = psutil.Process(int(parent.stdout.readline()))
    wait_until(lambda: not is_alive(orphan), "the orphan to end")


def test_the_reader_of_an_upload_reads_hdf5_itself(tmp_path):
    source, children = save(tmp_path / "a.h5", H=channels(40, 8)), set()
    with closing(new_reader()) as reader:
        process = psutil.Process(reader.call("os:getpid"))
        for _ in reader.steps(
            "service.upload_reader:_read", "channels", {}, str(source), str(tmp_path / "b"), {}
        ):
            children |= set(process.children())
        assert not children and (tmp_path / "b").exists()
        if sys.platform == "linux":
            assert process.rlimit(psutil.RLIMIT_DATA) == psutil.Process(os.getpid()).rlimit(
                psutil.RLIMIT_DATA
            )
