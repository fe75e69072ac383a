"""The README and the tutorials work as they are written. tests/end_to_end/manual.py has the rules."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

import chanest
from tests.backends import program
from tests.end_to_end.manual import blocks_of, run_page, write_inputs
from tests.servers import Server
from tests.threaded_server import threaded_server

ROOT = Path(__file__).parents[2]
TUTORIALS = ("estimating", "slots", "comparing", "simulating", "extracting", "tracking", "clients", "api")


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


@pytest.mark.parametrize("page", TUTORIALS)
def test_tutorial(follow, tmp_path, page):
    with threaded_server(tmp_path / "data") as server:
        assert follow(ROOT / "docs" / f"{page}.md", server) > 0


def test_comments_steer_only_the_block_below():
    page = "<!-- not run: slow -->\n```sh\na\n```\n<!-- test: b -> c -->\n```sh\nb --count 50000\n```\n"
    blocks = blocks_of(f"{page}```python\nb\n```\n```text\nd\n```\n", "")
    assert [block.code for block in blocks] == ["c --count 1000\n", "b\n"]


def test_a_failing_line_fails_the_page(follow, tmp_path):
    (page := tmp_path / "page.md").write_text(
        "```sh\ncurl http://127.0.0.1:8000/v1/models/none | cat\ntrue\n```"
    )
    with threaded_server(tmp_path / "data") as server, pytest.raises(AssertionError, match="status 22"):
        follow(page, server)


def test_the_python_reference_is_that_of_the_docstrings():
    written = runpy.run_path(ROOT / "docs" / "reference.py")["reference"]()
    assert (ROOT / "docs" / "python.md").read_text(encoding="utf-8") == written, "run docs/reference.py"


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
