"""Runs the code blocks of a Markdown page, as a reader would type them.

Every block fenced `sh` or `python` runs, in order, in a folder that holds the files of `write_inputs`.
Shell variables and Python names last through the page. Each job must succeed before the next block starts.
Comments right above a block steer this:

    <!-- not run: the reason -->
    <!-- test: OLD -> NEW -->      replaces text, to keep a long example quick
    <!-- needs: sionna -->         runs apart from the other blocks, in `run_sionna_blocks`

Counts are cut to `MOST_COUNT`, except in a tutorial, which runs exactly as it is written.
Lines that install chanest or start a server are passed over.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.io
from markdown_it import MarkdownIt

from chanest.formats.paths import paths_csv
from chanest.metrics import complex_noise
from chanest.simulation.presets import PRESETS
from chanest.simulation.simulator import simulate_channels
from service.demo import run_demo
from tests.received import received
from tests.synthetic_routes import Recipe, synthetic_route

MOST_COUNT = 1000

_COUNT = re.compile(r'(--count[ =]|"count": ?|\bcount=)(\d[\d_]*)')
_SET_UP = re.compile(
    r"^(chanest (serve|demo|worker)|pipx?|uvx?|git|make|cd|source|\.|python3? -m (venv|pip))( .*)?$",
    re.MULTILINE,
)
_DEMO = re.compile(r"^(chanest|make) demo\b", re.MULTILINE)
_PRELUDE = """set -aeo pipefail
curl() { command curl --silent --show-error --fail-with-body --noproxy '*' "$@"; }
"""


@dataclass
class Block:
    language: str
    code: str
    line: int


def blocks_of(markdown, url, *, as_written=False, sionna=False):
    comments = ""
    for token in MarkdownIt().parse(markdown):
        is_wanted = "not run:" not in comments and ("needs: sionna" in comments) == sionna
        if token.type == "fence" and token.info in ("sh", "bash", "python") and is_wanted:
            code = token.content
            if not as_written:
                for old, new in re.findall(r"<!-- test: (.+?) -> (.*?) ?-->", comments):
                    assert old in code, f"line {token.map[0] + 1}: {old!r} is not in the block"
                    code = code.replace(old, new)
                code = _COUNT.sub(lambda match: f"{match[1]}{min(int(match[2]), MOST_COUNT)}", code)
            code = re.sub(r"(127\.0\.0\.1|localhost):8000", url.removeprefix("http://"), code)
            yield Block(token.info, code, token.map[0] + 1)
        comments = comments + token.content if token.type == "html_block" else ""


def run_page(page, client, names=None):
    """In the current folder, against the server of `client`. Returns how many blocks ran.

    The page's Python names are left in `names`.
    """
    names = {} if names is None else names
    variables = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    is_tutorial = page.name.startswith("tutorial-")
    blocks = list(blocks_of(page.read_text(encoding="utf-8"), client.url, as_written=is_tutorial))
    for block in blocks:
        place = f"{page.name}, line {block.line}"
        code = block.code if block.language == "python" else _SET_UP.sub(":", block.code)
        elsewhere = re.search(r"://[\w\[]", code.replace(client.url, ""))
        assert not elsewhere, f"{place} calls another server: mark it as not run"
        try:
            if block.language == "python":
                exec(compile("\n" * block.line + code, str(page), "exec"), names)
            else:
                if _DEMO.search(block.code):
                    run_demo(client, print, MOST_COUNT)
                variables = _run_shell(code, variables)
            for job in client.jobs():
                if job.state != "cancelled":
                    client.wait(job)
        except Exception as error:
            error.add_note(f"In the block at {place}")
            raise
    return len(blocks)


def run_sionna_blocks(page):
    """Runs the blocks that `run_page` leaves out, in the current folder. Returns their Python names."""
    names = {}
    for block in blocks_of(page.read_text(encoding="utf-8"), "", as_written=True, sionna=True):
        exec(compile("\n" * block.line + block.code, str(page), "exec"), names)
    return names


def figures_of(page):
    """The files that a tutorial's code must write: it shows each from the folder images/ITS-NAME."""
    return [Path(name) for name in re.findall(rf"\]\(images/{page.stem}/(.+?)\)", page.read_text("utf-8"))]


def _run_shell(code, variables):
    """Returns the variables as the block left them."""
    state = Path(".variables").absolute()
    script = f"{_PRELUDE}{code}\nenv -0 > '{state}'"
    if status := subprocess.run(["bash", "-c", script], env=variables, stdin=subprocess.DEVNULL).returncode:
        raise AssertionError(f"This ended with status {status}:\n{code}")
    return dict(entry.split("=", 1) for entry in state.read_text().split("\0") if entry)


def write_inputs(folder):
    """The files that the manual takes its reader to have."""
    umi = PRESETS["umi-4x16"]
    site = simulate_channels(umi.replace(count=1900), seed=1)
    y = site[1800:] + complex_noise((100, 64), 0.1, seed=3)
    arrays = {
        "site": site[:1500],
        "site-test": site[1500:1800],
        "other-site": site[1500:1800] * np.exp(2j * (np.arange(64) // 16)).astype(np.complex64),
        "y": y,
    }
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    scipy.io.savemat(folder / "site.mat", {"H": site[:1500]})
    scipy.io.savemat(folder / "y.mat", {"y": y})
    slots = received(30)
    np.savez(folder / "slots.npz", y=slots.y, pilots=slots.pilots)
    (folder / "route.csv").write_bytes(b"".join(paths_csv(synthetic_route(Recipe(snapshots=150, paths=40)))))
