"""The reference data beside the checkout, which a user's clone does not have."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"


def shared_file(name):
    """The path of a reference file; skips the test if it is absent."""
    path = DATA / name
    if not path.exists():
        pytest.skip(f"the reference file ../shared/data/{name} is not beside this checkout")
    return path
