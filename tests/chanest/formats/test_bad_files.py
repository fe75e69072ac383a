"""Damaged and oversized files get a refusal: no crash, no large allocation, no path in the message."""

import io
import struct
import tracemalloc
import zipfile
import zlib
from contextlib import contextmanager, suppress

import h5py
import numpy as np
import pytest

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.formats.arrays import read_arrays, read_npy
from chanest.limits import Limits
from tests.chanest.formats.files import channels, imported, mat_bytes, npy_bytes, save

SMALL = Limits(max_body_bytes=2**20, max_decoded_bytes=2**20)


@contextmanager
def refused(cause, tmp_path=None, error=InvalidInputError):
    tracemalloc.start()
    try:
        with pytest.raises(error, match=cause) as refusal:
            yield
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()
    assert tmp_path is None or str(tmp_path) not in str(refusal.value)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "compressed.npz", "v5.mat", "v7.mat", "v73.mat", "a.h5"])
def test_cut_off_files(tmp_path, name):
    path = save(tmp_path / name, H=channels(40, 4))
    whole = path.read_bytes()
    for size in [len(whole) - 9] if name in ("v73.mat", "a.h5") else [0, 5, 130, 700, len(whole) - 9]:
        path.write_bytes(whole[:size])
        with refused("cut off|is not a", tmp_path):
            imported(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.npy", "compressed.npz", "v5.mat", "v7.mat"])
def test_random_damage_raises_nothing_but_a_refusal(tmp_path, name):
    others = {"s": {"text": "abc", "inner": {"x": 1.0}}} if name.endswith(".mat") else {}
    whole = np.fromfile(save(tmp_path / name, H=channels(3, 2), **others), np.uint8)
    rng, read = np.random.default_rng(0), 0
    for _ in range(1500):
        body = whole.copy()
        body[rng.integers(len(body), size=2)] = rng.choice([0, 1, 255, rng.integers(256)], 2)
        with suppress(InvalidInputError):
            read += bool(read_arrays(body.tobytes(), name[-4:], SMALL))
    assert 0 < read < 1500


@pytest.mark.parametrize("shape", [(10**12, 64), (10**30, 0), (-1, 4)])
def test_a_header_that_claims_too_much(shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<c8", "fortran_order": False, "shape": shape})
    with refused("shape"):
        read_npy(header.getvalue() + bytes(64))


def test_arrays_saved_end_to_end_are_not_silently_cut_to_the_first():
    with refused("follow"):
        read_npy(2 * npy_bytes(channels(3, 2)))


def test_objects_are_never_unpickled(tmp_path):
    body = save(tmp_path / "a.npz", y=np.array([{}], object)).read_bytes()
    with refused("Python objects"):
        read_arrays(body, ".npz", SMALL)


@pytest.mark.parametrize("name", ["compressed.npz", "v7.mat", "v73.mat"])
@pytest.mark.parametrize("in_struct", [False, True])
def test_files_that_inflate_past_the_limit(tmp_path, name, in_struct):
    h = np.zeros((2**14, 64), complex)
    path = save(tmp_path / name, H={"H": h} if in_struct and name.endswith(".mat") else h)
    with refused("MAX_DECODED_BYTES", error=LimitExceededError):
        imported(path, SMALL)
    with refused("MAX_BODY_BYTES", error=LimitExceededError):
        read_arrays(path.read_bytes(), path.suffix, SMALL)


def test_a_mat_element_that_inflates_past_its_own_size():
    plain = mat_bytes({"y": channels(3, 2)})
    packed = zlib.compress(plain[128:] + bytes(2**25))
    with refused("stated size"):
        read_arrays(plain[:128] + struct.pack("<II", 15, len(packed)) + packed, ".mat", SMALL)


def test_deep_structs_and_unbounded_compression_methods():
    nested = {"x": 1.0}
    for _ in range(20):
        nested = {"s": nested}
    with refused("deep", error=LimitExceededError):
        read_arrays(mat_bytes(nested), ".mat", SMALL)
    body = io.BytesIO()
    with zipfile.ZipFile(body, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("y.npy", npy_bytes(channels(3, 2)))
    with refused("numpy.savez"):
        read_arrays(body.getvalue(), ".npz", SMALL)


@pytest.mark.parametrize("kind", ["external link", "external storage", "virtual dataset"])
def test_hdf5_never_reads_other_files(tmp_path, kind):
    other = save(tmp_path / "other.h5", H=channels(8, 4))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if kind == "external link":
            file["H"] = h5py.ExternalLink(other, "H")
        elif kind == "external storage":
            file.create_dataset("H", (8, 4), complex, external=[(other, 0, 512)])
        else:
            layout = h5py.VirtualLayout((8, 4), complex)
            layout[:] = h5py.VirtualSource(other, "H", (8, 4))
            file.create_virtual_dataset("H", layout)
    with refused(kind, tmp_path):
        imported(tmp_path / "a.h5")


def test_hdf5_that_claims_terabytes(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("H", (10**11, 64), "c8", chunks=(16, 64))[0] = np.ones(64, "c8")
    with refused("MAX_DECODED_BYTES", error=LimitExceededError):
        imported(tmp_path / "a.h5")
