"""The manual's code works as it is written. tests/end_to_end/manual.py has the rules."""

import json
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import chanest
from tests.backends import program
from tests.end_to_end.manual import blocks_of, figures_of, run_page, write_inputs
from tests.servers import Server
from tests.threaded_server import threaded_server

ROOT = Path(__file__).parents[2]
GUIDES = (
    "estimating",
    "slots",
    "comparing",
    "simulating",
    "extracting",
    "tracking",
    "clients",
    "api",
    "conventions",
)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_inputs(folder)
    return folder


@pytest.fixture
def follow(inputs, tmp_path, monkeypatch):
    for name in ("bash", "curl", "jq"):
        program(name)
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "reader"))

    def follow(page, server):
        monkeypatch.setenv("CHANEST_URL", server.url)
        with chanest.Client() as client:
            return run_page(page, client)

    return follow


def test_the_readme_leads_to_a_figure(follow, tmp_path):
    with Server(tmp_path / "data") as server:
        follow(ROOT / "README.md", server)
    assert list(Path().glob("*/nmse.png"))


@pytest.mark.parametrize("page", GUIDES)
def test_guide(follow, tmp_path, page):
    with threaded_server(tmp_path / "data") as server:
        assert follow(ROOT / "docs" / f"{page}.md", server) > 0


def test_every_figure_of_the_papers_is_drawn(follow, tmp_path):
    page = ROOT / "docs" / "papers.md"
    with threaded_server(tmp_path / "data") as server:
        follow(page, server)
    figures = re.findall(r"`(\S+\.png)`", page.read_text(encoding="utf-8"))
    assert len(figures) == 13 and [name for name in figures if not Path(name).exists()] == []


@pytest.fixture
def tutorial(tmp_path, monkeypatch):
    """Follows a tutorial in an empty folder, and gives its Python names. It must draw what it shows."""
    (tmp_path / "reader").mkdir()
    monkeypatch.chdir(tmp_path / "reader")
    with threaded_server(tmp_path / "data") as server:
        monkeypatch.setenv("CHANEST_URL", server.url)

        def tutorial(name, drawn_elsewhere=()):
            page, names = ROOT / "docs" / f"tutorial-{name}.md", {}
            with chanest.Client() as client:
                run_page(page, client, names)
            assert figures_of(page)
            assert [str(file) for file in figures_of(page) if not file.exists()] == list(drawn_elsewhere)
            return names

        yield tutorial


def test_the_receivers_tutorial_shows_what_it_says(tutorial):
    names = tutorial("receiver", drawn_elsewhere=["bler.png"])  # by tests/chanest/test_sionna.py
    ls, smoother, generic, learned, with_data = map(np.mean, names["nmse_db"].values())
    assert smoother < ls and generic < smoother - 3
    assert 0.3 < generic - learned < 2 and with_data < learned - 4


def test_the_labs_tutorial_shows_what_it_says(tutorial):
    names = tutorial("lab")
    table, lifetimes = names["table"], names["report"].summary()["lifetime_m"]
    assert names["found"].summary["explained_share"] > 0.95
    measured = 10 ** table["lg_ds_mean"], 10 ** table["lg_asd_mean"], table["clusters"]
    assert measured == pytest.approx((460e-9, 16, 16), rel=0.1)
    assert 20 < lifetimes["kaplan_meier_median"] < 30
    ls, generic, trained = names["nmse_db"].mean(axis="columns")
    assert trained + 1 < generic < ls


def test_the_services_tutorial_shows_what_it_says(tutorial):
    for name in ("bash", "curl"):
        program(name)
    names = tutorial("service")
    np.testing.assert_allclose(np.load("h_hat.npy"), names["h_hat"], atol=1e-5)
    assert np.mean(abs(names["h_hat"] - names["spring"][:100]) ** 2) == pytest.approx(0.03, abs=0.005)
    assert json.loads(Path("check/mismatch.json").read_text())["verdict"] == "mismatch"
    nmse_db = pd.read_csv("comparison/sweep.csv").groupby("label")["nmse_db"].mean()
    assert nmse_db.idxmin() == "GMM (cell@2)"
    with chanest.Client() as client:
        assert client.model("cell@live").version == 2


def test_comments_steer_only_the_block_below():
    page = "<!-- not run: slow -->\n```sh\na\n```\n<!-- test: b -> c -->\n```sh\nb --count 50000\n```\n"
    blocks = blocks_of(f"{page}```python\nb\n```\n```text\nd\n```\n", "")
    assert [block.code for block in blocks] == ["c --count 1000\n", "b\n"]


def test_blocks_that_need_sionna_run_apart():
    page = "```python\na(count=5000)\n```\n<!-- needs: sionna -->\n```python\nb\n```\n"
    assert [block.code for block in blocks_of(page, "", as_written=True)] == ["a(count=5000)\n"]
    assert [block.code for block in blocks_of(page, "", sionna=True)] == ["b\n"]


def test_a_failing_line_fails_the_page(follow, tmp_path):
    (page := tmp_path / "page.md").write_text(
        "```sh\ncurl http://127.0.0.1:8000/v1/models/none | cat\ntrue\n```"
    )
    with threaded_server(tmp_path / "data") as server, pytest.raises(AssertionError, match="status 22"):
        follow(page, server)


@pytest.mark.parametrize("page", ["python.md", "fields.md"])
def test_the_reference_is_that_of_the_code(page):
    """A field without a description fails here too, since its row cannot be written."""
    written = runpy.run_path(ROOT / "docs" / "reference.py")["PAGES"][page]()
    assert (ROOT / "docs" / page).read_text(encoding="utf-8") == written, "run docs/reference.py"


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
