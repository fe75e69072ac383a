"""Packed netCDF. The expected values are those that netCDF4-python 1.7 reads from the same attributes."""

import h5py
import numpy as np
import pytest
import scipy.io

from chanest.formats.containers.registry import open_file
from chanest.formats.containers.stored import Workspace
from chanest.limits import Limits

BYTES, SHORTS = np.int8([-128, -127, -1, 5, 100]), np.int16([-32768, -32767, -1, 5, 100])
NAN, UNSIGNED = np.nan, {"_Unsigned": "true"}
VARIABLES = {
    "bytes": (BYTES, {}, BYTES),
    "unsigned": (BYTES, UNSIGNED, [128, 129, 255, 5, 100]),
    "signed": (BYTES, {"_Unsigned": "false"}, BYTES),
    "unsigned_fill": (BYTES, UNSIGNED | {"_FillValue": np.int8(-1)}, [128, 129, NAN, 5, 100]),
    "unsigned_range": (BYTES, UNSIGNED | {"valid_range": np.int8([6, -2])}, [128, 129, NAN, NAN, 100]),
    "shorts": (SHORTS, {}, [-32768, NAN, -1, 5, 100]),
    "scaled": (SHORTS, UNSIGNED | {"scale_factor": 2.0, "add_offset": -10.0}, [65526, NAN, 131060, 0, 190]),
    "range": (SHORTS, {"scale_factor": 2.0, "valid_range": np.int16([0, 50])}, [NAN, NAN, NAN, 10, NAN]),
    "unpacked_range": (
        SHORTS,
        {"scale_factor": 0.5, "valid_range": [-0.5, 2.5]},
        [-16384, NAN, -0.5, 2.5, 50],
    ),
    "least": (SHORTS, {"valid_min": np.int16(0)}, [NAN, NAN, NAN, 5, 100]),
    "most": (np.float32([1, 2, 3, 4, 9.96921e36]), {"valid_max": np.float32(3)}, [1, 2, 3, NAN, NAN]),
    "missing": (SHORTS, {"missing_value": np.int16(5)}, [-32768, NAN, -1, NAN, 100]),
}


def classic(path):
    with scipy.io.netcdf_file(path, "w") as file:
        file.createDimension("x", 5)
        for name, (values, attributes, _) in VARIABLES.items():
            (variable := file.createVariable(name, values.dtype, ["x"]))[:] = values
            for key, value in attributes.items():
                setattr(variable, key, np.array(value) if isinstance(value, list) else value)


def version_4(path):
    """The library hands its default fill value to HDF5, also for bytes."""
    with h5py.File(path, "w") as file:
        file.attrs["_NCProperties"] = np.bytes_("version=2")
        for name, (values, attributes, _) in VARIABLES.items():
            dataset = file.create_dataset(name, data=values, fillvalue=-127 if values.itemsize == 1 else None)
            dataset.attrs.update(
                {key: np.bytes_(v) if isinstance(v, str) else v for key, v in attributes.items()}
            )


@pytest.mark.parametrize("write", [classic, version_4])
def test_unsigned_ranges_and_fill_values(tmp_path, write):
    write(tmp_path / "a.nc")
    with Workspace(Limits(), "max_decoded_bytes", None) as workspace:
        arrays = open_file(tmp_path / "a.nc", workspace)
        for name, (_, _, expected) in VARIABLES.items():
            np.testing.assert_array_equal(arrays[name].read(...), expected, name)
