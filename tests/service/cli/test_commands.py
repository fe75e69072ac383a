import io
import json
import os
import pty
import re
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import scipy.io

from chanest.client import connection
from chanest.errors import InvalidInputError
from service.cli.index_list import parse_indices
from service.cli.snr_list import parse_snr_list
from tests.api import plane_waves
from tests.servers import CHANEST, environment, free_port, wait_until


def test_from_a_mat_file_to_an_honest_figure(cli):
    scipy.io.savemat("my lab.mat", {"H": plane_waves(300)})
    assert "my-lab-test: 60 x 8" in cli("upload", "my lab.mat", "--test-share", "0.2").out
    assert "Fitted my-lab@1" in cli("fit my-lab --components 4").out
    job = cli("sweep my-lab --snr-db -10 -5 0 --json").json
    nmse_db = {row["method"]: row["nmse_db"] for row in job["result"]["rows"] if row["snr_db"] == 0}
    assert job["spec"]["dataset"] == "my-lab-test" and job["spec"]["snr_db"] == [-10, -5, 0]
    assert nmse_db["gmm"] < nmse_db["sample-lmmse"] < nmse_db["ls"]
    assert Path("my-lab-test-sweep/nmse.png").read_bytes().startswith(b"\x89PNG")
    assert "Saved in my-lab-test-sweep-2: " in cli(f"jobs download {job['id']}").out
    assert "holds files" in cli("sweep my-lab --out my-lab-test-sweep", code=1).err


def test_a_small_band_is_compared_with_both_lmmses(cli, server):
    band = plane_waves(800).reshape(200, 4, 8).mT
    server.client.upload("band", band, axes="sample,antenna,subcarrier", test_share=0.2)
    server.client.fit("band", components=2, max_iterations=3)
    rows = cli("sweep band --snr-db 10 --json").json["result"]["rows"]
    assert [row["method"] for row in rows] == ["gmm", "separable-lmmse", "joint-lmmse", "ls"]


def test_an_upload_takes_the_geometry(cli):
    np.save("panels.npy", plane_waves(20))
    fields = {"polarizations": 2, "terminal_antennas": 2, "carrier_hz": 3.5e9, "symbol_interval_s": 35.7e-6}
    fields |= {"subcarrier_spacing_hz": 3e4, "row_spacing_wavelengths": 0.7, "column_spacing_wavelengths": 1}
    options = [f"--{name.replace('_', '-')}={value}" for name, value in fields.items()]
    assert cli("upload panels.npy --json", *options).json.items() >= fields.items()


def test_a_sweep_never_falls_back_on_the_training_data(cli, server):
    server.client.fit("site-test", "lonely", components=1)
    assert "--test-share" in cli("sweep lonely", code=1).err


def test_the_version_and_a_presets_fields_can_be_shown(cli):
    assert cli("--version").out == f"chanest {version('chanest')}\n"
    assert re.search(r"carrier_hz +2180000000", cli("presets UMi-4x16").out)
    assert "uma-pedestrian" in cli("presets mars", code=1).err


def test_a_count_may_have_an_exponent(cli):
    assert cli("simulate few --count 1e1 --json").json["result"]["shape"] == [10, 64]
    assert "count" in cli("simulate half --count 2.5", code=1).err


def test_a_list_without_brackets_is_told_the_form(cli):
    assert "write a JSON list" in cli("simulate walk --set compare_with=route,other", code=1).err


def test_transposed_observations_are_told_the_option(cli):
    np.save("y.npy", plane_waves(20).T)
    assert "Give --axes antenna,sample." in cli("estimate site y.npy h.npy", code=1).err


@pytest.mark.parametrize("text", ["-10,0,10", "-10 0 10", "-10:10:10", "[-10, 0, 10]", "−10;0:10:15"])
def test_snr_lists(text):
    assert parse_snr_list(text) == [-10, 0, 10]


@pytest.mark.parametrize("text", ["", "ten", "0:0:5", "5:1:0", "0:1e-9:1", "1:2:3:4", "0:inf", "-10:20:5"])
def test_wrong_snr_lists(text):
    with pytest.raises(InvalidInputError, match="first:step:last"):
        parse_snr_list(text)


def test_a_spec_may_come_in_any_way(cli, server, monkeypatch):
    spec = {"kind": "fit", "dataset": "site", "name": "7", "components": 1}
    Path("spec.json").write_text(json.dumps(spec), encoding="utf-8-sig")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(spec).encode())))
    words = "fit --set dataset=site --set name=7 --set components=1"
    with server.worker_pause:
        for source in (["spec.json"], ["-"], [json.dumps(spec)], words.split()):
            job = cli("run --json --no-wait", *source).json
            assert job["spec"] == spec
            assert cli(f"cancel {job['id']} --json").json["state"] == "cancelled"
    assert cli(f"jobs wait {job['id']} --json", code=1).json["state"] == "cancelled"
    assert "not valid JSON" in cli("run {kind", code=1).err


def test_keeping_house(cli, server):
    job_id = cli("fit site --name spare --components 1 --no-wait").out.strip()
    assert "Fitted spare@1" in cli(f"jobs wait {job_id}").out
    assert job_id in cli("jobs --kind fit").out
    cli("models alias spare live")
    assert cli("models versions spare --json").json[0]["aliases"] == ["live"]
    assert "live" in cli("models delete spare@1", code=1).err
    cli("models unalias spare@live")
    cli("fit site --name spare --components 1")
    assert "Give --all-versions to delete them all." in cli("models delete spare", code=1).err
    assert "one version" in cli("models delete spare@2 --all-versions", code=1).err
    assert len(cli("models versions spare --json").json) == 2
    cli("models delete spare --all-versions")
    cli(f"jobs delete {job_id}")
    assert "spare" not in cli("models").out and job_id not in cli("jobs").out
    cli("datasets download site")
    np.testing.assert_array_equal(np.load("site.npy"), server.client.data("site"))
    assert "--force" in cli("datasets download site", code=1).err


def test_a_users_text_stays_text(cli):
    np.save("odd.npy", plane_waves(10))
    cli("upload odd.npy --description", "[red]x[/bold] :smile: \x1b[2J\x9b\nfake")
    for line in ("datasets", "datasets show odd"):
        assert r"[red]x[/bold] :smile: \x1b[2J\x9b\nfake" in cli(line).out
    assert "\x1b" not in cli("upload", "\x1b[2J.npy", code=1).err


def test_errors_name_the_way_out(cli, monkeypatch):
    np.save("wide.npy", plane_waves(20).T)
    assert "--axes antenna,sample" in cli("upload wide.npy", code=1).err
    monkeypatch.setattr(connection, "FIRST_PAUSE_S", 0)
    failure = cli(f"models --json --url 127.0.0.1:{free_port()}", code=1)
    assert failure.out == "" and "chanest serve" in failure.err
    cli("fit", code=2)


def test_a_terminal_shows_a_bar_and_ctrl_c_cancels_the_job(server):
    screen, terminal = pty.openpty()
    shown = bytearray()

    def bar_is_shown():
        shown.extend(os.read(screen, 4096))
        return b"fit: queued" in shown

    command = [CHANEST, "fit", "site", "--name", "stopped", "--json"]
    env = environment(url=server.url) | {"TERM": "xterm"}
    with (
        server.worker_pause,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=env) as run,
    ):
        os.close(terminal)
        wait_until(bar_is_shown, "the progress bar")
        run.send_signal(signal.SIGINT)
        assert (run.communicate()[0], run.returncode) == (b"", 130)
    rest = os.read(screen, 2**16)
    os.close(screen)
    assert b"is cancelled" in rest and b"Traceback" not in rest
    assert server.client.jobs()[0].state == "cancelled"


@pytest.mark.parametrize(
    ("text", "indices"),
    [("0-1", [0, 1]), ("5, 0 - 2", [5, 0, 1, 2]), ("0:2:5 7:8", [0, 2, 4, 7, 8]), ("3 1", [3, 1])],
)
def test_a_list_of_indices_takes_ranges_and_keeps_its_order(text, indices):
    assert parse_indices(text, "--dmrs-ports") == indices


@pytest.mark.parametrize("text", ["3-1", "-1", "0-", "1.5", "0:0:4", "1:2:3:4", "0-99999999"])
def test_a_bad_list_of_indices_names_its_option(text):
    with pytest.raises(InvalidInputError, match="--dmrs-ports must list whole numbers"):
        parse_indices(text, "--dmrs-ports")
