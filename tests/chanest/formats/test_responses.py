"""Impulse responses as sounders, ranging chips and oscilloscopes save them."""

import numpy as np
import pandas as pd
import pytest

from chanest.errors import InvalidInputError
from tests.chanest.formats.cases import assert_stored, suggestions, uploaded
from tests.chanest.formats.files import channels, save

TAPS = channels(12, 24) * np.exp(-np.arange(24) / 4)
SIZE = np.abs(TAPS)
DB = 20 * np.log10(SIZE)
SNAPSHOT, TAP = np.indices(TAPS.shape).reshape(2, -1)


def table(path, columns, **options):
    pd.DataFrame(columns).to_csv(path / "a.csv", index=False, **options)
    return path / "a.csv"


def refusal(path, **fields):
    with pytest.raises(InvalidInputError) as raised:
        uploaded(path, "responses", **fields)
    return raised.value


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"power_db": DB}, SIZE),
        ({"Level (dBm)": DB + 60}, 1000 * SIZE),
        ({"path_loss_db": 80 - DB}, 1e-4 * SIZE),
        ({"cir": SIZE, "rssi_dbm": -60 - SNAPSHOT, "tap": TAP}, SIZE),
        ({"power_mw": SIZE**2}, SIZE),
        ({"Amplitude": SIZE, "temperature": 21 + 0 * SIZE}, SIZE),
        ({"power_db": DB, "phase_deg": np.angle(TAPS, deg=True)}, TAPS),
        ({"phase": np.angle(TAPS), "magnitude": SIZE}, TAPS),
    ],
)
def test_a_long_table_is_read_in_the_units_of_its_headers(tmp_path, columns, expected):
    values = {name: each.ravel() for name, each in columns.items()}
    stored, answer = uploaded(
        table(tmp_path, {"snapshot": SNAPSHOT, "delay_ns": 2.5 * TAP} | values), "responses"
    )
    assert_stored(stored, expected)
    assert answer["bandwidth_hz"] == 400e6


def test_decibels_in_arrays_are_known_by_name_or_refused(tmp_path):
    assert_stored(uploaded(save(tmp_path / "a.mat", pdp_dB=DB), "responses")[0], SIZE)
    for levels in (DB - 60, DB - DB.max(axis=1, keepdims=True)):
        first = suggestions(refusal(path := save(tmp_path / "a.npy", a=levels)))[0]
        assert first == {"values": "db"}
        assert_stored(uploaded(path, "responses", **first)[0], 10 ** (levels / 20))
    assert_stored(uploaded(save(path, a=TAPS.real), "responses")[0], TAPS.real)
    assert refusal(path, values="db,deg").fields == ["values"]


@pytest.mark.parametrize("name", ["cir{}", "CIR_{}", "{}", "tap-{}", "{}ns"])
@pytest.mark.parametrize("values", [SIZE, TAPS])
def test_remarks_beside_numbered_taps_are_left_out(tmp_path, name, values):
    remarks = {"blocked": 1, "range_m": 3 + SIZE[:, 0], "fp_amp1": 900, "fp_amp2": 800, "fp_amp3": 700}
    taps = {name.format(n): values[:, n] for n in range(24)}
    stored, answer = uploaded(table(tmp_path, remarks | taps), "responses")
    assert_stored(stored, values)
    assert [(each["part"], each["count"]) for each in answer["left_out"]] == [("columns", 5)]


@pytest.mark.parametrize(
    ("delays_ns", "step_ns"),
    [
        ([0, 10, 20, 50, 110, 190, 410], 10),
        ([0, 30, 70, 90], 10),
        ([0, 2.5, 10, 12.5], 2.5),
        ([0, 3.3, 6.7, 10], 10 / 3),
    ],
)
def test_taps_lie_on_the_grid_of_their_delays(tmp_path, delays_ns, step_ns):
    delays_ns, places = np.array(delays_ns), np.round(np.divide(delays_ns, step_ns)).astype(int)
    taps, expected = TAPS[:, : len(places)], np.zeros((12, places[-1] + 1), complex)
    expected[:, places] = taps
    long = {"snapshot": np.arange(12).repeat(len(places)), "delay_s": np.tile(delays_ns * 1e-9, 12)}
    for write in (
        lambda: table(tmp_path, long | {"real": taps.real.ravel(), "imag": taps.imag.ravel()}),
        lambda: table(tmp_path, {f"h_{delay:g}ns": taps[:, n] for n, delay in enumerate(delays_ns)}),
        lambda: save(tmp_path / "a.mat", h=taps, delay_ns=delays_ns),
    ):
        stored, answer = uploaded(write(), "responses")
        assert_stored(stored, expected)
        assert answer["bandwidth_hz"] == pytest.approx(1e9 / step_ns)


@pytest.mark.parametrize("header", ["Excess tap delay [ns]", "Time (ns)"])
def test_one_profile_as_a_standard_or_an_oscilloscope_lists_it(tmp_path, header):
    counter = {"Tap": [1, 2, 3]} if "tap" in header else {}
    path = table(tmp_path, counter | {header: [0, 30, 70], "Relative power [dB]": [0, -20, -40]})
    assert_stored(uploaded(path, "responses")[0], np.array([[1, 0, 0, 0.1, 0, 0, 0, 0.01]]))


def test_two_antennas_are_not_taken_for_two_parts(tmp_path):
    both = np.stack([SIZE, 2 * SIZE], axis=2)
    long = {"snapshot": SNAPSHOT, "delay_ns": TAP, "ant1": TAPS.real.ravel(), "ant2": TAPS.imag.ravel()}
    for path in (save(tmp_path / "a.npy", a=both), table(tmp_path, long)):
        assert {"axes": "snapshot,tap,antenna"} in suggestions(refusal(path))
        assert uploaded(path, "responses", axes="snapshot,tap,antenna")[0].shape == (12, 2, 24)


def test_the_advice_reads_lines_of_level_and_phase(tmp_path):
    path, fields = table(tmp_path, {"a": DB[0] - 20, "b": np.angle(TAPS[0], deg=True)}, header=False), {}
    for _ in range(2):
        fields |= suggestions(refusal(path, **fields))[0]
    assert_stored(uploaded(path, "responses", **fields)[0], TAPS[:1] / 10)


def test_delays_on_no_grid_are_refused(tmp_path):
    path = save(tmp_path / "a.npz", h=TAPS[:, :4], tau=np.sqrt([0, 2, 3, 70]) * 1e-8)
    assert "even grid" in str(refusal(path))


def test_the_first_advice_joins_real_and_imaginary_parts(tmp_path):
    lines = table(tmp_path, {"i": TAPS[0].real, "q": TAPS[0].imag}, header=False)
    middle = save(tmp_path / "a.npy", a=np.stack([TAPS.real, TAPS.imag], axis=1))
    first = save(tmp_path / "b.npy", a=np.stack([TAPS.real, TAPS.imag]))
    for path, expected in ((lines, TAPS[:1]), (middle, TAPS), (first, TAPS)):
        assert_stored(uploaded(path, "responses", **suggestions(refusal(path))[0])[0], expected)
    assert uploaded(middle, "responses", axes="snapshot,antenna,tap")[0].shape == (12, 2, 24)
    assert_stored(uploaded(middle, axes="sample,part,antenna")[0], TAPS)
    assert refusal(middle, axes="part,snapshot,tap").fields == ["axes"]


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ({"t": 2.5 * np.arange(24), "a": SIZE[0]}, {"header": False}, "rises evenly"),
        ({f"{side}{n}": SIZE[:, n] for side in "ab" for n in range(8)}, {}, "two series"),
        ({f"cir{rx}_{n}": SIZE[:, n] for rx in (1, 2) for n in range(8)}, {}, "two numbers"),
        (
            {f"tap{n}": np.where(SIZE[:, n] == SIZE[4, 9], -9999, SIZE[:, n]) for n in range(24)},
            {},
            "Sample 5 ",
        ),
        ({"freq_mhz": np.arange(24), "re": TAPS[0].real, "im": TAPS[0].imag}, {}, "kind=channels"),
    ],
)
def test_what_is_no_response_is_refused(tmp_path, columns, options, cause):
    assert cause in str(refusal(table(tmp_path, columns, **options)))
