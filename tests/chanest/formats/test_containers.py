"""Cells, structs, workbooks and several arrays or links in one file."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from chanest.errors import InvalidInputError
from chanest.formats.paths.inputs import as_path_set
from tests.chanest.formats.cases import MATRICES, ROUTE, H, assert_stored, sheet, uploaded
from tests.chanest.formats.files import cells, channels, imported, save, save_xlsx, structs

RAGGED = ROUTE.drop(index=[1, 2, 3, 4, 5, 7, *range(18, 24)])  # snapshot 0 has one path, and 3 has none
BY_SNAPSHOT = {name: [RAGGED[name][RAGGED.snapshot == n].to_numpy() for n in range(10)] for name in MATRICES}
MAT_FILES = ["v5.mat", "v7.mat", "v73.mat"]


def test_links_in_memory_and_a_receiver_for_each_snapshot():
    both = pd.concat([ROUTE.assign(route="north", aod_deg=7.0), ROUTE.assign(route="south")])
    assert_stored(as_path_set(both, select="route=South"), ROUTE)
    assert len(as_path_set(both, select="all")) == 120
    assert_stored(as_path_set(ROUTE.assign(rx_id=100 + ROUTE.snapshot)), ROUTE)


@pytest.mark.parametrize("name", MAT_FILES)
@pytest.mark.parametrize(
    ("variables", "fields"),
    [
        ({name: cells(values) for name, values in BY_SNAPSHOT.items()} | {"xy": np.ones((3, 10))}, {}),
        ({"route": structs(**BY_SNAPSHOT)}, {}),
        (
            {"route": cells([{name: values[n] for name, values in BY_SNAPSHOT.items()} for n in range(10)])},
            {},
        ),
        (
            {
                "route": structs(
                    paths=[structs(**{k: v[n] for k, v in BY_SNAPSHOT.items()}) for n in range(10)]
                )
            },
            {},
        ),
        (
            {"R": cells([np.column_stack(each) for each in zip(*BY_SNAPSHOT.values(), strict=True)])},
            {"columns": "delay_ns=1,power_db=2,aod_deg=3"},
        ),
    ],
    ids=["cells", "structs", "cells of structs", "structs of structs", "cells of matrices"],
)
def test_a_cell_for_each_snapshot(tmp_path, name, variables, fields):
    assert_stored(uploaded(save(tmp_path / name, **variables), "paths", **fields)[0], RAGGED)


@pytest.mark.parametrize("name", MAT_FILES)
def test_cells_of_channels(tmp_path, name):
    h = channels(9, 4, 3, dtype=np.complex64)
    users = cells([{"channel": each[None], "loc": np.ones(3)} for each in h] + [{"channel": np.empty(0)}])
    path = save(tmp_path / name, D=cells([{"user": users}]), E=cells([h[0], h[1, :2]]))
    stored, result = imported(path, variable="channel", axes="sample,antenna,subcarrier")
    np.testing.assert_array_equal(stored, h, strict=True)
    assert result.summary["dropped_nan_rows"] == 1
    with pytest.raises(InvalidInputError, match="differ in shape"):
        imported(path, variable="E", axes="sample,antenna,subcarrier")


@pytest.mark.skipif(shutil.which("octave") is None, reason="Octave is not installed")
def test_cells_written_by_octave(tmp_path):
    script = """for k = 1:3, r(k).delay_ns = 100 * (1:k)'; r(k).power_db = -80 - (1:k);
    r(k).aod_deg = 30 * (1:k); r(k).distance_m = k;
    for m = 1:2, H{k, m} = [k + 1i; m + 2i]; end; end; save -v7 r.mat r; save -v7 h.mat H"""
    subprocess.run(["octave", "--no-gui", "--norc", "--eval", script], cwd=tmp_path, check=True)
    snapshot, path = np.array([0, 1, 1, 2, 2, 2]), np.array([1, 1, 2, 1, 2, 3])
    expected = {
        "delay_ns": 100 * path,
        "power_db": -80 - path,
        "aod_deg": 30 * path,
        "distance_m": snapshot + 1,
    }
    assert_stored(uploaded(tmp_path / "r.mat", "paths")[0], pd.DataFrame(expected).assign(snapshot=snapshot))
    stored, _ = uploaded(tmp_path / "h.mat", axes="sample,sample,antenna")
    assert stored.tolist() == [[k + 1j, m + 2j] for k in (1, 2, 3) for m in (1, 2)]


@pytest.mark.parametrize(("unit", "per_ns"), [("ns", 1), ("m", 0.299792458), ("2.5 ns", 0.4)])
@pytest.mark.parametrize("weights_first", [False, True])
def test_polarimetric_weights_and_delays_in_metres_or_taps(tmp_path, unit, per_ns, weights_first):
    alpha = channels(60, 2, 2)
    alpha *= (10 ** (ROUTE.power_db.to_numpy() / 20) / np.linalg.norm(alpha, axis=(1, 2)))[:, None, None]
    vectors = {"snapshot": ROUTE.snapshot, "tau": ROUTE.delay_ns * per_ns, "phi_tx": ROUTE.aod_deg}
    path = save(
        tmp_path / "a.mat",
        alpha=alpha.T if weights_first else alpha,
        **{k: v.to_numpy() for k, v in vectors.items()},
    )
    fields = {
        "columns": "delay=tau,power=alpha,aod=phi_tx",
        "units": f"delay={unit},power=amplitude,angles=deg",
    }
    assert_stored(uploaded(path, "paths", **fields)[0], ROUTE)


@pytest.mark.parametrize("name", ["a.npz", "v7.mat", "v73.mat", "a.h5", "a.nc"])
def test_two_parts_beside_the_users_positions(tmp_path, name):
    h, xy = channels(40, 3, 8), np.ones((40, 3, 2))
    expected, axes = h.reshape(120, 8), "sample,sample,antenna"
    assert_stored(
        uploaded(save(tmp_path / name, H_imag=h.imag, H_real=h.real, xy=xy), axes=axes)[0], expected
    )
    path = save(tmp_path / name, a=h.real, b=h.imag, where=xy)
    assert_stored(uploaded(path, variable="a, b", axes=axes)[0], expected)
    with pytest.raises(InvalidInputError, match=r"'a' \(40, 3, 8\).*variable="):
        uploaded(path)
    with pytest.raises(InvalidInputError, match="of one shape"):
        uploaded(path, variable="a,where")


def test_workbooks(tmp_path):
    notes, pairs = (
        [["Measured on the roof"], ["Year", 2026]],
        sheet(pd.DataFrame(H.view(float), columns=["re", "im"] * 8)),
    )
    path = save_xlsx(tmp_path / "a.xlsx", Notes=notes, Empty=[], Paths=[["Route 7"], [], *sheet(ROUTE)])
    stored, answer = uploaded(path, "paths")
    assert_stored(stored, ROUTE)
    assert [each["which"] for each in answer["left_out"]] == ["Notes", "Empty", "lines 1, 2"]
    assert_stored(uploaded(save_xlsx(path, H=[*pairs, ["#DIV/0!"] * 16]))[0], H)
    assert_stored(uploaded(save_xlsx(path, I=H.real.tolist(), Q=H.imag.tolist()), variable="I,Q")[0], H)
