"""Soundings that users bring, each on a row of antennas, and band fields that cannot all be right."""

import numpy as np
import pytest

import chanest
from tests.shared_data import shared_file
from tests.sounding import noise

WIFI_HZ = 312.5e3
WIFI_TONES = np.r_[-28:0:2, -1, 1:28:2, 28]
WIDE_TONES = np.arange(-122, 123)
SOUNDINGS = {
    # Antennas, offsets, each path's delay in ns and power in dB, the band's response, and the noise.
    "early_timing": (4, WIFI_HZ * WIDE_TONES, {-140: 0, -105: -4, -60: -8}, 1, 0.03),
    "band_with_phase_step": (
        4,
        WIFI_HZ * WIDE_TONES,
        {60: 0, 160: -8},
        np.where(WIDE_TONES < -64, 1, 1j),
        0.03,
    ),
    "sloping_band": (
        16,
        70e6 * np.arange(-50, 51),
        {4.7: 0, 9: -35, 12.5: -40},
        np.logspace(0.15, -0.15, 101),
        3e-3,
    ),
    "uneven_wifi_tones": (3, WIFI_HZ * WIFI_TONES, {300: 0}, 1, 0.02),
}


def sounding(name):
    antennas, offsets_hz, paths, response, deviation = SOUNDINGS[name]
    across = np.exp(1j * np.pi * np.outer(np.arange(antennas), [0.3, -0.5, 0.7][: len(paths)]))
    along = np.exp(-2e-9j * np.pi * np.outer(list(paths), offsets_hz))
    h = across * 10 ** (np.array([*paths.values()]) / 20) @ along * response
    return h + deviation * noise((1, *h.shape), np.random.default_rng(0))


@pytest.mark.parametrize("source", [sounding, lambda name: np.load(shared_file(f"inputs/{name}.npy"))])
@pytest.mark.parametrize("name", SOUNDINGS)
def test_a_sounding_gives_its_paths(name, source):
    antennas, offsets_hz, paths, *_ = SOUNDINGS[name]
    band = (
        {"frequencies_hz": offsets_hz}
        if "uneven" in name
        else {"subcarrier_spacing_hz": np.diff(offsets_hz)[0]}
    )
    found = chanest.extract_paths(source(name), array=f"1x{antennas}", **band).paths
    assert 1e9 * found["delay_s"] == pytest.approx(list(paths), rel=3e-3)
    assert found["power_db"] == pytest.approx(list(paths.values()), abs=0.6)


def test_a_whole_route_has_one_range_of_delays():
    """Its timing wanders through 0, and the range must not part a snapshot or move between two."""
    late_ns = np.linspace(0, 300, 9)[:, None, None]
    h = sounding("early_timing") * np.exp(-2e-9j * np.pi * late_ns * WIFI_HZ * WIDE_TONES)
    found = chanest.extract_paths(h, array="1x4", subcarrier_spacing_hz=WIFI_HZ).paths
    np.testing.assert_allclose(
        1e9 * found["delay_s"].reshape(9, 3), late_ns[:, 0] + [-140, -105, -60], atol=0.2
    )


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"subcarrier_spacing_hz": WIFI_HZ, "bandwidth_hz": 20e6}, "bandwidth_hz"),
        ({"frequencies_hz": WIFI_HZ * WIFI_TONES, "bandwidth_hz": 10e6}, "bandwidth_hz"),
        (
            {"frequencies_hz": WIFI_HZ * WIFI_TONES, "subcarrier_spacing_hz": 2 * WIFI_HZ},
            "subcarrier_spacing_hz",
        ),
        ({"frequencies_hz": WIFI_HZ * WIFI_TONES[1:]}, "frequencies_hz"),
        ({"frequencies_hz": WIFI_TONES}, "frequencies_hz"),
        ({"frequencies_hz": 5e9 + WIFI_HZ * WIFI_TONES, "carrier_hz": 5e9}, "carrier_hz"),
        ({"bandwidth_hz": 20e6, "calibration": np.ones(29)}, "calibration"),
        ({"bandwidth_hz": 20e6, "calibration": np.zeros(30)}, "calibration"),
        ({"bandwidth_hz": 20e6, "antenna_times_s": [0, 1e-3]}, "antenna_times_s"),
        ({"bandwidth_hz": 20e6, "antenna_times_s": [0, 1e-3, 2e-3]}, "antenna_times_s"),
    ],
)
def test_fields_that_cannot_be_right_are_refused(fields, named):
    with pytest.raises(chanest.InvalidInputError) as refusal:
        chanest.extract_paths(sounding("uneven_wifi_tones"), array="1x3", **fields)
    assert named in refusal.value.fields
