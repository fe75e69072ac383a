"""Model files of format 2 open whole, and estimate no worse. make_format_2.py made the files."""

import json
from pathlib import Path

import numpy as np
import pytest

import chanest
from tests.released import sites

FOLDER = Path(__file__).parent / "format-2"
RELEASED = json.loads((FOLDER / "answers.json").read_text())


@pytest.mark.parametrize("name", RELEASED)
def test_a_model_opens_whole_and_is_saved_whole(name, tmp_path):
    released, model = RELEASED[name], chanest.load_model(FOLDER / f"{name}.npz")
    assert np.load(FOLDER / f"{name}.npz")["format_version"] == 2
    model.save(tmp_path / "again.npz")
    for each in (model, chanest.load_model(tmp_path / "again.npz")):
        described, norms = each.describe(), sites.parameter_norms(each)
        for field, value in released["described"].items():
            if field == "methods":
                assert described[field][0] == value[0] and set(described[field]) >= set(value)
            else:
                assert described[field] == value, field
        for parameter, (shape, norm) in released["parameter_norms"].items():
            assert norms[parameter] == [shape, pytest.approx(norm, rel=1e-5)], parameter


@pytest.mark.parametrize("name", RELEASED)
def test_a_model_loses_at_most_three_tenths_of_a_decibel(name):
    released, model = RELEASED[name], chanest.load_model(FOLDER / f"{name}.npz")
    nmse_db = sites.nmse_db(model, getattr(sites, released["site"]))
    np.testing.assert_array_less(np.subtract(nmse_db, released["nmse_db"]), 0.3)
