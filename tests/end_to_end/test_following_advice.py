"""Every kind of suggestion is followed to the letter: with curl, with the command and in the console."""

import json
import re
import shlex
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

import chanest
from service.cli import main
from tests.api import plane_waves
from tests.backends import program
from tests.chanest.formats.cases import CASES, assert_stored
from tests.end_to_end.browser import console_of
from tests.threaded_server import threaded_server

FOR_EACH_FIELD = (
    "thousands.csv links.json range.csv filler.npz sheets.xlsx not-channels.csv square.npy dead.npy "
    "dead-in-panel.npy wifi.npy notch.npy"
)
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.file)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with threaded_server(tmp_path_factory.mktemp("data")) as server, chanest.Client(server.url) as client:
        server.client = client
        yield server


@each_case
def test_with_curl(server, tmp_path, case):
    name, fields = f"curl-{case.file}", dict(case.fields)

    def post():
        typed = " ".join(f"-F {field}={value}" for field, value in fields.items())
        line = f"{program('curl')} -s --noproxy '*' {server.url}/v1/datasets"
        line += f" -F file=@{case.file} -F name={name} {typed}"
        return json.loads(
            subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, check=True).stdout
        )

    case.written(tmp_path)
    for choice in case.choices:
        refusal = post()
        assert refusal["status"] == 422
        chosen = refusal["suggestions"][choice]
        assert refusal["detail"].startswith(f"{refusal['reason']} Send ")
        assert f"{chosen['field']}={chosen['value']} {chosen['note']}" in refusal["detail"]
        assert chosen["field"] in refusal["fields"] and not chosen["blanks"]
        fields[chosen["field"]] = chosen["value"]
    assert post().get("name") == name
    assert_stored(server.client.data(name), case.expected)


@each_case
def test_with_the_command(server, tmp_path, capsys, case):
    name = f"command-{case.file}"
    line = f"upload {case.written(tmp_path)} --name {name} --url {server.url}"
    line += "".join(f" --{field} {value}" for field, value in case.fields.items())
    for choice in (*case.choices, None):
        with pytest.raises(SystemExit) as ended:
            main(shlex.split(line))
        said = capsys.readouterr().err
        assert ended.value.code == (choice is not None), said
        if choice is not None:
            line += " " + re.findall(r"(?:Give|, or) (--\S+ \S+) ", said)[choice]
    assert_stored(server.client.data(name), case.expected)


@pytest.mark.parametrize(
    "case", [case for case in CASES if case.file in FOR_EACH_FIELD.split()], ids=lambda case: case.file
)
def test_in_the_console(server, tab, tmp_path, case):
    name, fields = f"console-{case.file}", dict(case.fields)
    with console_of(tab, server.url) as console:
        console.allow_status(422)
        console.open(f"upload?kind={fields.pop('kind', 'channels')}", "Upload a file")
        console.page.locator("summary", has_text="How to read").click()
        console.upload(case.written(tmp_path), {"Name": name} | {f.title(): v for f, v in fields.items()})
        for choice in case.choices:
            console.page.locator(".offers button").nth(choice).click()
        console.arrive(name)
        for part in server.client.dataset(name).left_out:
            expect(console.card("Left out")).to_contain_text(part["reason"])
    assert_stored(server.client.data(name), case.expected)


def test_the_client_takes_lists_and_the_dataset_keeps_each_subcarriers_place(server):
    h = plane_waves(20)[..., None] * np.exp(0.3j * np.fft.fftfreq(8, 1 / 8))
    fields = {"axes": "sample,antenna,subcarrier", "subcarrier_order": "FFT", "drop_subcarriers": [0, 4]}
    dataset = server.client.upload("wifi", h, keep_antennas=range(4), **fields)
    assert (dataset.shape, dataset.subcarrier_indices) == ((20, 4, 6), [4, 5, 6, 0, 1, 2])
    assert [(part["part"], part["which"]) for part in dataset.left_out] == [
        ("antennas", "4-7"),
        ("subcarriers", "0,4"),
    ]


def test_a_list_of_one_may_be_bare_as_matlab_writes_it(server):
    server.client.upload("site", plane_waves(50))
    job = server.client.submit("sweep", dataset="site", snr_db=10, observed=3, estimators={"method": "ls"})
    assert job.spec.items() >= {"snr_db": [10], "observed": [3], "estimators": [{"method": "ls"}]}.items()
