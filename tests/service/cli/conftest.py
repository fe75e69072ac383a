import json
from types import SimpleNamespace

import pytest

import chanest
from service.cli import main
from tests.api import plane_waves
from tests.threaded_server import threaded_server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Holds the dataset and the model `site`, and has a `client`."""
    with threaded_server(tmp_path_factory.mktemp("data")) as server, chanest.Client(server.url) as client:
        client.upload("site", plane_waves(500), test_share=0.2)
        client.fit("site", components=4)
        server.client = client
        yield server


@pytest.fixture
def cli(server, tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHANEST_URL", server.url)

    def run(line, *more, code=0):
        with pytest.raises(SystemExit) as raised:
            main([*line.split(), *more])
        out, err = capsys.readouterr()
        assert raised.value.code == code, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in line and out else None)

    return run
