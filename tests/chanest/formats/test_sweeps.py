"""A network analyser's sweeps: Touchstone, and magnitudes with phases."""

import numpy as np
import pandas as pd
import pytest

from chanest.errors import InvalidInputError
from tests.chanest.formats.cases import assert_stored, suggestions, uploaded
from tests.chanest.formats.files import channels, imported, save

HZ = 3e9 + 25e6 * np.arange(41)
S = 0.01 * channels(3, 3, 41)
"""(port that receives, port that sends, frequency)"""
S21 = S[1, 0]
DB, DEG = 20 * np.log10(np.abs(S21)), np.angle(S21, deg=True)


def assert_sweep(path, expected=S21, **fields):
    stored, result = imported(path, **fields)
    assert_stored(stored, expected[None, None])
    assert result.geometry.subcarrier_spacing_hz == 25e6


@pytest.mark.parametrize(
    "columns",
    [
        {"Freq(Hz)": HZ, "S21(DB)": DB, "S21(DEG)": DEG},
        {"Frequency (GHz)": HZ / 1e9, "Phase (°)": DEG, "Magnitude (dB)": DB},
        {"freq": HZ, "mag": np.abs(S21), "phase_rad": np.unwrap(np.angle(S21))},
        {"f_MHz": HZ / 1e6, "S21 Log Mag": DB, "S21 Phase": DEG % 360},
        {"Frequency": [f"{f / 1e6} MHz" for f in HZ], "S21 mag": [f"{x} dB" for x in DB], "S21 phase": DEG},
        {"Freq(Hz)": [f"{f:,.0f}" for f in HZ], "S21(DB)": DB, "S21(DEG)": DEG},
        {"freq_khz": HZ / 1e3, "re": S21.real, "im": S21.imag},
    ],
)
def test_a_table_is_read_as_its_headers_say(tmp_path, columns):
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
    assert_sweep(tmp_path / "a.csv")


def test_arrays_of_magnitudes_and_phases(tmp_path):
    path = save(tmp_path / "a.mat", S21_dB=DB[None], S21_deg=DEG[None], freq=HZ)
    assert_sweep(path)
    assert_sweep(save(tmp_path / "a.npz", S21=S21, f_ghz=HZ / 1e9))


@pytest.mark.parametrize(
    ("names", "phase"),
    [(("re0", "im0"), DEG), (("re0", "im0"), -50 * np.arange(41)), (("mag", "phase"), DEG / 50 + 10)],
)
def test_units_that_the_names_hide_or_lack_are_asked_for(tmp_path, names, phase):
    pd.DataFrame({"freq": HZ, names[0]: DB, names[1]: phase}).to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.raises(InvalidInputError, match="magnitudes and phases") as refusal:
        uploaded(path)
    assert_sweep(path, np.abs(S21) * np.exp(1j * np.radians(phase)), **suggestions(refusal.value)[0])


def test_a_spacing_that_the_frequencies_contradict_is_refused(tmp_path):
    path = save(tmp_path / "a.npz", H=S[0], freq_ghz=HZ / 1e9)
    with pytest.raises(InvalidInputError, match=r"2\.5e\+07 Hz apart") as refusal:
        uploaded(path, axes="sample,subcarrier", subcarrier_spacing_hz=30e3)
    fields = {"axes": "sample,subcarrier", "keep_subcarriers": "0:2:40"} | suggestions(refusal.value)[0]
    assert imported(path, **fields)[1].geometry.subcarrier_spacing_hz == 50e6


def touchstone(path, ports, form="RI", unit="Hz", head=""):
    """Two ports are listed column by column, and more row by row."""
    matrix = S[:ports, :ports].transpose(1, 0, 2) if ports == 2 else S[:ports, :ports]
    size, angle = np.abs(matrix), np.angle(matrix, deg=True)
    pairs = {"RI": (matrix.real, matrix.imag), "MA": (size, angle), "DB": (20 * np.log10(size), angle)}[form]
    rows = np.column_stack([HZ / {"Hz": 1, "GHz": 1e9}[unit], np.stack(pairs, axis=2).reshape(-1, 41).T])
    lines = "".join(" ".join(map(repr, row)) + "\n" for row in rows.tolist())
    path.write_text(f"! 23 °C\n{head}# {unit} S {form} R 50\n{lines}", "cp1252")
    return path


@pytest.mark.parametrize(
    ("name", "ports", "form", "unit", "expected"),
    [("a.s2p", 2, "DB", "Hz", S21), ("A.S1P", 1, "MA", "GHz", S[0, 0])],
)
def test_touchstone_gives_the_transmission_or_the_one_reflection(tmp_path, name, ports, form, unit, expected):
    assert_sweep(touchstone(tmp_path / name, ports, form, unit), expected)


def test_of_more_ports_the_user_chooses(tmp_path):
    path = touchstone(tmp_path / "a.s3p", 3)
    with pytest.raises(InvalidInputError) as refusal:
        uploaded(path)
    assert {"variable": "S21"} in suggestions(refusal.value)
    assert_sweep(path, S[2, 0], variable="s31")
    assert_stored(uploaded(path, variable="S", axes="sample,antenna,subcarrier")[0], S)
