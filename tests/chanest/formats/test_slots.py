"""Received slots and their pilots, as users save them."""

import tracemalloc

import numpy as np
import pytest
import scipy.io

import chanest
from chanest.errors import InvalidInputError, LimitExceededError
from chanest.formats.channels import import_channels
from chanest.formats.slots import import_slots
from chanest.limits import Limits
from chanest.metrics import complex_noise

Y = complex_noise((5, 4, 14, 24), 1.0, 0)
PILOTS = np.array([chanest.dmrs(24, ports=[0, 2], slot=slot) for slot in range(5)], np.complex64)


@pytest.fixture
def read(tmp_path):
    def read(arrays, suffix=".npz", limits=None, **fields):
        source = tmp_path / f"slots{suffix}"
        scipy.io.savemat(source, arrays) if suffix == ".mat" else np.savez(source, **arrays)
        imported = import_slots(source, tmp_path / "stored.npy", limits=limits or Limits(), **fields)
        return np.load(tmp_path / "stored.npy", mmap_mode="r"), imported

    return read


@pytest.mark.parametrize("pilots", [PILOTS, PILOTS[0], PILOTS[0, 0], np.sign(PILOTS.real)])
@pytest.mark.parametrize("as_in_matlab", [False, True])
def test_pilots_of_each_slot_of_all_and_of_one_layer(read, pilots, as_in_matlab):
    if as_in_matlab:
        axes = "subcarrier,symbol,antenna,sample"
        stored, imported = read({"rx": Y.T, "pilots": pilots.T}, ".mat", axes=axes, variable="rx")
    else:
        stored, imported = read({"y": Y, "pilots": pilots})
    layers = 1 if pilots.ndim == 2 else 2
    assert np.array_equal(stored["y"], Y)
    assert np.array_equal(stored["pilots"], np.broadcast_to(pilots, (5, layers, 14, 24)))
    assert (imported.summary["shape"], imported.summary["layers"]) == ([5, 4, 14, 24], layers)


def test_what_is_left_out_is_counted_and_the_stored_file_reads_again(read, tmp_path):
    y, pilots = Y.copy(), PILOTS.copy()
    y[0, 1, 2, 3], y[1], pilots[2], pilots[3, 1] = np.nan, 0, 0, 0
    stored, imported = read({"y": y, "pilots": pilots, "snr": np.ones(5)}, drop_antennas="0,3", array="2x1")
    assert np.array_equal(stored["y"], Y[3:, 1:3]) and np.array_equal(stored["pilots"], pilots[3:])
    counts = {each["part"]: each["count"] for each in imported.summary["left_out"]}
    assert counts == {"variables": 1, "antennas": 2, "slots": 3} and str(imported.geometry.layout) == "2x1"
    import_slots(tmp_path / "stored.npy", tmp_path / "again.npy", limits=Limits())
    assert (tmp_path / "again.npy").read_bytes() == (tmp_path / "stored.npy").read_bytes()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": Y}, "with y and pilots. This one holds 'y'"),
        ({"rx": Y, "pilots": PILOTS}, "'y' is not in the file"),
        ({"y": Y[0], "pilots": PILOTS[0]}, "needs the axes sample,antenna,symbol,subcarrier"),
        ({"y": Y.real, "pilots": PILOTS}, "is real"),
        ({"y": Y, "pilots": PILOTS[:4]}, r"y needs \(5 samples, layer, 14 symbols, 24 subcarriers\)"),
        ({"y": Y, "pilots": PILOTS[0].mT}, "pilots has the shape"),
        ({"y": Y, "pilots": 0 * PILOTS}, "No slot is usable"),
    ],
)
def test_refusals(read, tmp_path, arrays, message):
    with pytest.raises(InvalidInputError, match=message):
        read(arrays)
    assert not (tmp_path / "stored.npy").exists()


@pytest.mark.parametrize("pilots", [PILOTS[0], np.sign(PILOTS.real)])
def test_slots_given_as_channels_are_offered_their_kind(tmp_path, pilots):
    source, target = tmp_path / "slots.npz", tmp_path / "stored.npy"
    np.savez(source, y=Y, pilots=pilots)
    fields = {"axes": "sample,antenna,symbol,subcarrier", "limits": Limits()}
    with pytest.raises(InvalidInputError, match=r"Send kind=slots .*, or variable=y"):
        import_channels(source, target, **fields)
    assert import_channels(source, target, variable="y", **fields).summary["shape"] == list(Y.shape)


def test_shared_pilots_count_for_each_slot_against_the_limit(read):
    with pytest.raises(LimitExceededError, match="CHANEST_MAX_DECODED_BYTES"):
        read({"y": Y, "pilots": PILOTS[0]}, limits=Limits(max_decoded_bytes=int(1.4 * Y.nbytes)))


def test_a_file_is_never_whole_in_memory(tmp_path):
    y = np.broadcast_to(Y[0], (9000, *Y.shape[1:]))
    np.savez(tmp_path / "slots.npz", y=y, pilots=PILOTS[0])
    tracemalloc.start()
    imported = import_slots(tmp_path / "slots.npz", tmp_path / "stored.npy", limits=Limits())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert imported.summary["shape"][0] == 9000 and peak < y.nbytes / 2
