"""Runs the tutorials, and keeps the figures that they draw: `python -m benchmarks.tutorial_figures [NAME]`.

NAME is receiver, lab or service. The receiver's tutorial needs Sionna.
"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

from PIL import Image

import chanest
from tests.end_to_end.manual import figures_of, run_page, run_sionna_blocks
from tests.servers import Server

DOCS = Path(__file__).resolve().parents[1] / "docs"


def keep_figures(page):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with Server(Path(folder) / "data") as server, chanest.Client(server.url) as client:
            os.environ["CHANEST_URL"] = server.url
            run_page(page, client)
        run_sionna_blocks(page)
        for figure in figures_of(page):
            (target := DOCS / "images" / page.stem / figure).parent.mkdir(parents=True, exist_ok=True)
            Image.open(figure).convert("RGB").save(target, optimize=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("receiver", "lab", "service"):
        keep_figures(DOCS / f"tutorial-{name}.md")
