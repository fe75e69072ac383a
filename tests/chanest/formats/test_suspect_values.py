"""Numbers that are no channel or path: padding, fill values, positions and polar forms."""

import h5py
import numpy as np
import pytest
import scipy.io

from chanest.errors import InvalidInputError
from chanest.formats.channel_fields import ChannelFields
from chanest.formats.channels import arranged
from chanest.formats.paths.inputs import as_path_set
from chanest.limits import Limits
from tests.chanest.formats.cases import ROUTE, H, assert_stored, padded, uploaded
from tests.chanest.formats.files import save


@pytest.mark.parametrize(
    "filler", [(0, 0, 0), (-999, -999, -999), (9999, 9999, 9999), (0, -150, 0), (0, -999, 0), (-9999, 0, 0)]
)
def test_fillers_are_padding(tmp_path, filler):
    stored, answer = uploaded(save(tmp_path / "a.mat", **padded(*filler)), "paths", columns="snapshot=rows")
    assert answer["padding_rows"] == 50
    assert_stored(stored, ROUTE)


def test_a_direct_path_of_zeros_is_no_padding():
    relative = ROUTE - ROUTE.groupby("snapshot").transform("first").assign(snapshot=0)
    relative = relative.assign(delay_ns=relative.delay_ns.abs(), aod_deg=relative.aod_deg / 2)
    assert_stored(as_path_set(relative), relative)
    with pytest.raises(InvalidInputError, match="padding=none"):
        as_path_set(relative[::-1])
    assert_stored(as_path_set(relative[::-1], padding="none"), relative[::-1])


@pytest.mark.parametrize("name", ["attribute.h5", "property.h5", "netcdf4.nc", "classic.nc"])
def test_fill_values_and_scale(tmp_path, name):
    packed = np.round(1000 * H.view(float).reshape(40, 8, 2)).astype("i2")
    packed[10:15], path = -32767, tmp_path / name
    if name == "classic.nc":
        with scipy.io.netcdf_file(path, "w") as file:
            for axis, size in zip(("antenna", "time", "part"), (8, 40, 2), strict=True):
                file.createDimension(axis, size)
            variable = file.createVariable("csi", "h", ("antenna", "time", "part"))
            variable[:], variable.scale_factor = packed.swapaxes(0, 1), 0.001
    else:
        with h5py.File(path, "w") as file:
            dataset = file.create_dataset(
                "csi", data=packed, fillvalue=-32767 if name == "property.h5" else None
            )
            dataset.attrs.update(
                {"scale_factor": 0.001} | ({} if name == "property.h5" else {"_FillValue": -32767})
            )
    stored, answer = uploaded(path)
    np.testing.assert_allclose(stored, np.delete(H, np.s_[10:15], 0), atol=1e-3)
    assert answer["dropped_nan_rows"] == 5


def test_a_fill_value_that_nothing_declares(tmp_path):
    path = save(tmp_path / "a.npy", H=np.vstack([H, np.full((2, 8), -9999 - 9999j)]))
    assert_stored(uploaded(path)[0], H)


@pytest.mark.parametrize("fill", [-9999, 32767 + 32767j, 9.969209968386869e36])
def test_one_fill_value_costs_its_sample_in_an_upload_and_in_fit(tmp_path, fill):
    h = H.copy()
    h[3, 2] = fill
    assert_stored(uploaded(save(tmp_path / "a.npy", H=h))[0], np.delete(H, 3, 0))
    assert np.argwhere(np.isnan(arranged(h, ChannelFields(), Limits())[0])).tolist() == [[3, 2]]
    assert h[3, 2] == fill


def test_a_measured_999_is_no_fill_value(tmp_path):
    h = np.round(500 * H)
    h[3, 2] = 999
    assert_stored(uploaded(save(tmp_path / "a.npy", H=h))[0], h)


@pytest.mark.parametrize(
    "parts", [(abs(H), np.angle(H)), (20 * np.log10(abs(H)) - 60, np.angle(H, deg=True) % 360)]
)
@pytest.mark.parametrize("fields", [{}, {"kind": "responses", "axes": "snapshot,tap"}])
def test_magnitudes_and_phases_are_not_taken_for_parts(tmp_path, parts, fields):
    with pytest.raises(InvalidInputError, match="magnitudes and phases"):
        uploaded(save(tmp_path / "a.npy", H=np.stack(parts, axis=-1)), **fields)


def test_positions_alone_are_no_channels(tmp_path):
    with pytest.raises(InvalidInputError, match="holds 'ue_positions'"):
        uploaded(save(tmp_path / "a.mat", ue_positions=H.view(float).reshape(40, 8, 2)))
