import subprocess
import sys
from pathlib import Path

from tests.in_process import in_process_api
from tests.servers import Server


def test_no_generated_request_gets_a_5xx(tmp_path, deployed):
    with in_process_api(tmp_path, **deployed) as api:
        for name in ("demo", "demo-test"):
            api.run(kind="simulate", name=name, preset="umi-4x16", count=300)
        api.run(kind="fit", dataset="demo", name="demo", components=2)
    with Server(tmp_path, "--no-worker", **deployed) as server:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        command += [
            "--checks=not_a_server_error",
            "--phases=examples,fuzzing",
            "--max-examples=20",
            "--seed=1",
        ]
        ended = subprocess.run(
            [*command, "--suppress-health-check=all"], cwd=tmp_path, capture_output=True, text=True
        )
    assert ended.returncode == 0, ended.stdout[-6000:]
