import io

import numpy as np
import pytest
import scipy.io

from chanest.errors import InvalidInputError
from chanest.formats.arrays import as_complex, read_arrays, read_npy, write_arrays, write_npy
from chanest.limits import Limits
from tests.chanest.formats.files import channels, mat_bytes, npy_bytes, save


@pytest.mark.parametrize("array", [channels(5, 3), channels(5, 3).T, np.array(2.5), np.zeros((0, 4), "c8")])
def test_npy_agrees_with_numpy(array):
    np.testing.assert_array_equal(read_npy(npy_bytes(array)), array, strict=True)
    np.testing.assert_array_equal(np.load(io.BytesIO(write_npy(array))), array, strict=True)


def test_npy_pairs_are_read_without_a_copy():
    body = npy_bytes(np.arange(12, dtype=np.float32).reshape(2, 3, 2))
    y = as_complex(read_npy(body), "y")
    assert np.shares_memory(y, np.frombuffer(body, np.uint8))
    np.testing.assert_array_equal(y[0], np.array([1j, 2 + 3j, 4 + 5j], np.complex64), strict=True)


def test_real_arrays_are_taken_only_where_they_make_sense():
    with pytest.raises(InvalidInputError, match=r"y is real, with shape \(4, 3\)"):
        as_complex(np.ones((4, 3)), "y")
    with pytest.raises(InvalidInputError, match="y must hold numbers"):
        as_complex(np.array(["a", "b"]), "y")
    np.testing.assert_array_equal(
        as_complex(np.eye(2), "A", real_ndim=2), np.eye(2, dtype=complex), strict=True
    )


@pytest.mark.parametrize("name", ["v5.mat", "v7.mat", "v73.mat"])
def test_a_structs_fields_and_text_are_read(tmp_path, name):
    y = channels(3, 4, dtype=np.complex64)
    path = save(tmp_path / name, request={"y": y, "method": "sample-lmmse", "n": 1.0}, n=2.0)
    arrays = read_arrays(path.read_bytes(), ".mat", Limits())
    np.testing.assert_array_equal(arrays.pop("y"), y, strict=True)
    assert {name: a.item() for name, a in arrays.items()} == {
        "method": "sample-lmmse",
        "request.n": 1,
        "n": 2,
    }


def test_empty_and_integer_variables():
    body = mat_bytes({"none": np.zeros((0, 0)), "text": "", "rows": np.array(["ab", "cd"]), "n": np.int16(3)})
    arrays = {name: array.tolist() for name, array in read_arrays(body, ".mat", Limits()).items()}
    assert arrays == {"none": [], "text": "", "rows": ["ab", "cd"], "n": [[3]]}


def test_a_cell_array_is_refused_by_name():
    with pytest.raises(InvalidInputError, match="'y' holds a cell array"):
        read_arrays(mat_bytes({"y": np.array([1, "a"], object)}), ".mat", Limits())


@pytest.mark.parametrize(("suffix", "load"), [(".npz", np.load), (".mat", scipy.io.loadmat)])
def test_written_arrays_are_read_back(suffix, load):
    h = channels(3, 4, 2, dtype=np.complex64)
    body = write_arrays({"h": h, "model": np.array("site@1")}, suffix)
    for arrays in (load(io.BytesIO(body)), read_arrays(body, suffix, Limits())):
        np.testing.assert_array_equal(arrays["h"], h, strict=True)
        assert arrays["model"].item() == "site@1"
