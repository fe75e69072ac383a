"""The same paths come out, whatever a sounder's software did to the band."""

import numpy as np
import pytest

import chanest
from tests.sounding import BANDWIDTH_HZ, Planar, noise

SOUNDER = Planar(1, 4, 64)
PATHS = np.array([[21.3e-9, 0.4, 0], [63.1e-9, -0.6, 0], [122e-9, 0.1, 0]])
WEIGHTS = np.array([1, 0.5j, -0.25])
H = SOUNDER.response(PATHS, WEIGHTS) + 0.03 * noise((2, 4, 64), np.random.default_rng(0))


def taps_of(h):
    return np.fft.ifft(np.fft.ifftshift(h, axes=-1))


def extracted(values, kind="responses", oversampling=1, **fields):
    fields |= {"bs_columns": 4, "bandwidth_hz": oversampling * BANDWIDTH_HZ}
    return chanest.extract_paths(values.astype(np.complex64), kind=kind, **fields)


def assert_true_paths(found):
    paths = found.paths
    np.testing.assert_allclose(paths["delay_s"], np.tile(PATHS[:, 0], 2), atol=2e-10)
    weights = 10 ** (paths["power_db"] / 20) * np.exp(1j * paths["phase_rad"])
    np.testing.assert_allclose(weights, np.tile(WEIGHTS, 2), atol=0.02)


@pytest.mark.parametrize(
    ("name", "window"), [("Hann", np.hanning), ("Hamming", np.hamming), ("Blackman", np.blackman)]
)
def test_a_window_is_found_and_divided_out(name, window):
    assert_true_paths(found := extracted(taps_of(H * window(64))))
    assert any(f"A {name} window" in note for note in found.summary["notes"])
    assert_true_paths(extracted(H * window(64), "channels", window=name.lower()))


def test_a_window_can_be_left_in():
    assert extracted(taps_of(H * np.hanning(64)), window="none").summary["paths_per_snapshot"] > 6


@pytest.mark.parametrize("oversampling", [1, 4])
def test_an_inverse_dft_that_starts_at_the_lowest_subcarrier(oversampling):
    assert_true_paths(extracted(np.fft.ifft(H, 64 * oversampling), oversampling=oversampling))


@pytest.mark.parametrize("guard_noise", [0, 0.03])
@pytest.mark.parametrize("kind", ["channels", "responses"])
def test_a_band_narrower_than_the_sampling_rate(kind, guard_noise):
    wide = guard_noise * noise((2, 4, 128), np.random.default_rng(1))
    wide[..., 32:96] = H
    assert_true_paths(extracted(wide if kind == "channels" else taps_of(wide), kind, oversampling=2))


def test_a_band_to_one_side_keeps_the_phase_at_the_carrier():
    assert_true_paths(extracted(H * (np.arange(64) >= 20), "channels"))


def test_a_comb_gives_the_shortest_of_the_delays_that_it_cannot_tell_apart():
    assert_true_paths(extracted(H * (np.arange(64) % 2), "channels"))


@pytest.mark.parametrize("cells", [0.5, 1])
def test_two_paths_in_phase_are_not_taken_for_a_window(cells):
    h = SOUNDER.along([50e-9, 50e-9 + cells / BANDWIDTH_HZ]).sum(axis=0)
    h = h + 0.05 * noise((1, 64), np.random.default_rng(2))
    found = chanest.extract_paths(h, bandwidth_hz=BANDWIDTH_HZ)
    assert found.paths["power_db"] == pytest.approx([0, 0], abs=1)


def test_taps_and_subcarriers_report_one_power():
    sincs = np.sinc(np.arange(64) - BANDWIDTH_HZ * 101e-9)[None].astype(complex)
    for pulse in ("sinc", "periodic"):
        found = chanest.extract_paths(sincs, kind="responses", bandwidth_hz=BANDWIDTH_HZ, pulse=pulse)
        assert found.snapshots["power_db"][0] == pytest.approx(0, abs=0.1)


def test_magnitudes_are_refused_and_real_parts_are_noted():
    fields = {"kind": "responses", "bandwidth_hz": BANDWIDTH_HZ, "max_paths": 3}
    with pytest.raises(chanest.InvalidInputError, match="phases"):
        chanest.extract_paths(np.abs(taps_of(H[:, 0])), **fields)
    assert "real" in chanest.extract_paths(taps_of(H[:, 0]).real, **fields).summary["notes"][0]
