import re
import subprocess

import pytest

import chanest
from service.demo import MARK, run_demo
from tests.api import plane_waves
from tests.servers import CHANEST, environment
from tests.threaded_server import threaded_server


@pytest.fixture
def server(tmp_path):
    with threaded_server(tmp_path / "data") as server, chanest.Client(server.url) as server.client:
        yield server


def demo(folder, **settings):
    command = [CHANEST, "demo", "--exit", "--port", "0", "--data-dir", folder / "data"]
    return subprocess.run(command, cwd=folder, env=environment(**settings), capture_output=True, text=True)


def test_the_command_prints_a_table_in_which_the_model_wins(tmp_path):
    run = demo(tmp_path, api_key="key")
    assert run.returncode == 0, run.stderr
    rows = re.findall(r"^ +(GMM|sample LMMSE|LS)\D.*?((?: +-?\d+\.\d\d){4})$", run.stdout, re.MULTILINE)
    at_10_db = {name: float(numbers.split()[2]) for name, numbers in rows}
    assert at_10_db["GMM"] + 1 < at_10_db["sample LMMSE"] < at_10_db["LS"] == pytest.approx(-10, abs=0.1)
    assert [line.split()[0] for line in run.stderr.splitlines()] == [
        *["Simulating"] * 2,
        "Fitting",
        "Comparing",
    ]


def test_a_failure_ends_the_command_with_its_cause(tmp_path):
    run = demo(tmp_path, max_antennas=8)
    assert run.returncode == 1 and "CHANEST_MAX_ANTENNAS" in run.stderr and "Traceback" not in run.stderr


def test_the_users_own_demo_stays_and_a_second_run_makes_nothing_new(server):
    client = server.client
    client.upload("demo-test", plane_waves(20))
    client.fit("demo-test", "demo-2", components=1)
    with server.worker_pause:  # as an interrupted run leaves it
        client.submit("simulate", name="demo-3", count=300, description=MARK)
        users = (client.dataset("demo-test"), client.model("demo-2"))
    first = run_demo(client, print, 300)
    client.fit("demo-3", components=1)
    second = run_demo(client, print, 300)
    assert first.ref == second.ref == "demo-3@1"
    assert first.sweep.result["rows"] == second.sweep.result["rows"]
    assert (client.dataset("demo-test"), client.model("demo-2")) == users
    assert {dataset.name for dataset in client.datasets()} == {"demo-test", "demo-3", "demo-3-test"}
    assert [model.ref for model in client.models()] == ["demo-3@2", "demo-2@1"]
