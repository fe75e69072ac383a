"""`chanest.extract_paths` on every kind of sounder, as the inverse of path-channels."""

import numpy as np
import pytest

import chanest
from chanest.extraction.options import ExtractionOptions
from chanest.extraction.route import RouteExtractor
from chanest.extraction.sounder import Sounder
from chanest.extraction.spectra import Spectra
from chanest.formats.paths import read_paths
from chanest.paths import path_set
from chanest.simulation.from_paths import PathChannelConfig, channels_from_paths
from tests.shared_data import shared_file
from tests.sounding import BANDWIDTH_HZ, Planar, directions, noise

COLUMNS = {
    "delay_s": [0.0, 52.3e-9, 171e-9],
    "power_db": [-80, -86, -91],
    "phase_rad": [0.4, -2, 3],
    "aod_rad": [0.5, -0.3, 0.9],
    "eod_rad": [-0.2, 0.1, -0.4],
    "aoa_rad": [-0.6, 0.2, 0.7],
    "eoa_rad": [0.3, -0.25, 0.05],
}
PATHS = path_set(snapshot=0, **COLUMNS)
BAND = {"subcarriers": 64, "bandwidth_hz": BANDWIDTH_HZ}
AMPLITUDES = 10 ** (PATHS["power_db"] / 20) * np.exp(1j * PATHS["phase_rad"])
ALONG = Planar(subcarriers=64).along(PATHS["delay_s"])
ONE_METRE = {"carrier_hz": 299_792_458, "bandwidth_hz": BANDWIDTH_HZ}


def channels(paths=PATHS, **fields):
    return channels_from_paths(paths, PathChannelConfig(**fields, path_gain="keep", delays="absolute"))


def assert_found(found, *angles, truth=PATHS):
    assert [name for name in found.dtype.names if name[1:] in ("od_rad", "oa_rad")] == list(angles)
    np.testing.assert_allclose(found["delay_s"], truth["delay_s"], atol=1e-11)
    for name in ("power_db", "phase_rad", *angles):
        np.testing.assert_allclose(found[name], truth[name], atol=5e-3, err_msg=name)


@pytest.mark.parametrize(
    ("fields", "angles"),
    [
        ({"bs_rows": 1, "bs_columns": 1}, ""),
        ({"bs_rows": 3, "bs_columns": 4, "bs_row_spacing_wavelengths": 0.8}, "aod eod"),
        ({"bs_rows": 4, "bs_columns": 4, "bs_end": "arrival"}, "aoa eoa"),
        ({"bs_rows": 2, "bs_columns": 4, "bs_polarization": "cross", "bs_element": "sector"}, "aod eod"),
        (
            {"bs_rows": 2, "bs_columns": 4, "ut_rows": 3, "ut_columns": 2, "ut_bearing_deg": -20},
            "aod eod aoa eoa",
        ),
        (
            {"bs_rows": 3, "bs_columns": 2, "bs_polarization": "cross", "bs_element": "sector"}
            | {"bs_bearing_deg": 25, "bs_tilt_deg": 12, "ut_rows": 2, "ut_columns": 2}
            | {"ut_polarization": "vertical-horizontal", "ut_tilt_deg": -7},
            "aod eod aoa eoa",
        ),
    ],
)
def test_it_undoes_path_channels(fields, angles):
    found = chanest.extract_paths(h := channels(**fields, **BAND), **fields, **BAND).paths
    assert_found(found, *(f"{name}_rad" for name in angles.split()))
    np.testing.assert_allclose(channels(found, **fields, **BAND), h, atol=2e-3 * np.abs(h).max())
    if "ut_polarization" in fields:  # the polarisation matrix is [[1, 0], [0, −1]]
        for way, factor in {"vv": 1, "vh": 0, "hv": 0, "hh": -1}.items():
            weights = found[f"weight_{way}_real"] + 1j * found[f"weight_{way}_imag"]
            np.testing.assert_allclose(weights / AMPLITUDES, factor, atol=2e-3)


def test_cross_polar_weights_go_from_departure_to_arrival():
    h = np.zeros((1, 2, 2, 64), complex)  # terminal's polarisation, base station's
    h[0, 1, 0] = 2j * ALONG[1]
    both = {"bs_polarization": "vertical-horizontal", "ut_polarization": "vertical-horizontal"}
    found = chanest.extract_paths(h.reshape(1, 4, 64), **both, **BAND).table().filter(like="weight").iloc[0]
    assert found[found.abs() > 1e-3].to_dict() == pytest.approx({"weight_vh_imag": 2}, abs=1e-3)


def test_a_row_gives_the_azimuth_in_front_and_nearest_to_broadside():
    behind = path_set(snapshot=0, delay_s=1e-7, power_db=0, aod_rad=np.radians(130), phase_rad=0)
    fields = {"bs_rows": 1, "bs_columns": 8, **BAND}
    for spacing, sine in ((0.5, np.sin(np.radians(50))), (1, np.sin(np.radians(50)) - 1)):
        h = channels(behind, bs_column_spacing_wavelengths=spacing, **fields)
        found = chanest.extract_paths(h, column_spacing_wavelengths=spacing, **BAND)
        assert found.summary["measured"] == ["delay_s", "aod_deg"]
        assert found.paths["aod_rad"] == pytest.approx([np.arcsin(sine)], abs=1e-3)


def test_an_uploads_order_and_a_terminal_of_unknown_positions():
    h = channels(bs_rows=2, bs_columns=4, ut_columns=3, **BAND).reshape(3, 2, 4, 64).swapaxes(1, 2)
    upload = {"array": "2x4", "antenna_order": "column-major", "terminal_antennas": 3}
    found = chanest.extract_paths(h.reshape(1, 24, 64), **upload, **BAND)
    assert "ut_rows" in found.summary["notes"][0] and "aoa_rad" not in found.paths.dtype.names
    for name in ("power_db", "aod_rad", "eod_rad"):
        np.testing.assert_allclose(found.paths[name], PATHS[name], atol=5e-3)


def test_doppler_parts_paths_that_are_otherwise_alike():
    sounder, shifts_hz, times_s = Planar(2, 4, 32), np.array([120.0, -310.0]), 5e-4 * np.arange(14)
    one = sounder.response(np.array([[60e-9, 0.3, -0.1]]), np.ones(1))
    h = one[None, :, None] * ([1j, 0.5] @ np.exp(2j * np.pi * np.outer(shifts_hz, times_s)))[:, None]
    found = chanest.extract_paths(h, symbol_interval_s=5e-4, **sounder.fields).paths
    np.testing.assert_allclose(found["doppler_hz"], shifts_hz, atol=0.1)
    np.testing.assert_allclose(found["phase_rad"], [np.pi / 2, 0], atol=2e-3)
    np.testing.assert_allclose(found["aod_rad"], 0.3, atol=1e-3)


@pytest.mark.parametrize("rings", [1, 2])
def test_a_cylinder_of_sector_elements_sees_all_around(rings):
    bearings = np.tile(np.arange(8) * np.pi / 4, rings)
    positions = np.c_[0.65 * np.cos(bearings), 0.65 * np.sin(bearings), np.repeat([0.25, -0.25][:rings], 8)]
    positions -= positions.mean(axis=0)
    truth = path_set(snapshot=0, **COLUMNS | {"aod_rad": [3.1, -1.4, 0.6]})
    off_deg = np.angle(np.exp(1j * (truth["aod_rad"][:, None] - bearings)), deg=True)
    loss_db = np.minimum(12 * (off_deg**2 + np.degrees(truth["eod_rad"])[:, None] ** 2) / 65**2, 30)
    across = np.exp(2j * np.pi * directions(truth["aod_rad"], truth["eod_rad"]) @ positions.T)
    h = (across * 10 ** ((8 - loss_db) / 20)).T * AMPLITUDES @ ALONG
    found = chanest.extract_paths(
        h[None], bs_positions_m=positions, bs_element_bearings_deg=np.degrees(bearings), **ONE_METRE
    )
    if rings == 1:  # a flat ring cannot tell above from below
        truth["eod_rad"] = np.abs(truth["eod_rad"])
    assert_found(found.paths, "aod_rad", "eod_rad", truth=truth)


@pytest.mark.parametrize(("rows", "columns", "angles"), [(3, 4, "aod eod"), (1, 6, "aod"), (6, 1, "eod")])
def test_positions_give_what_rows_and_columns_give(rows, columns, angles):
    sounder = Planar(rows, columns, 64)
    truth = path_set(snapshot=0, **COLUMNS | ({"eod_rad": 0} if rows == 1 else {}))
    h = channels(truth, **sounder.fields, subcarriers=64)
    for fields in (sounder.fields, {"bs_positions_m": sounder.positions_wavelengths, **ONE_METRE}):
        found = chanest.extract_paths(h, **fields).paths
        assert_found(found, *(f"{name}_rad" for name in angles.split()), truth=truth)


@pytest.mark.parametrize("pulse", ["sinc", "periodic"])
def test_impulse_responses_of_either_pulse(pulse):
    taps = np.sinc(np.arange(64) - BANDWIDTH_HZ * PATHS["delay_s"][:, None])
    if pulse == "periodic":
        taps = np.fft.ifft(np.fft.ifftshift(ALONG, axes=1))
    assert_found(
        chanest.extract_paths([AMPLITUDES @ taps], kind="responses", bandwidth_hz=BANDWIDTH_HZ).paths
    )


def test_guard_bands_of_zeros_are_not_fitted():
    h = AMPLITUDES @ ALONG * ~np.isin(np.arange(64), [0, 1, 2, 3, 32, 61, 62, 63])
    assert_found(chanest.extract_paths([h], bandwidth_hz=BANDWIDTH_HZ).paths)


def test_a_silent_snapshot_keeps_its_number_and_the_rest_is_tracked():
    h = np.repeat(channels(bs_rows=2, bs_columns=4, **BAND), 12, axis=0)
    h[3] = 0
    found = chanest.extract_paths(h, array="2x4", step_m=0.5, **BAND)
    assert found.snapshots["paths"].tolist() == [3, 3, 3, 0, *[3] * 8]
    assert np.unique(found.paths["snapshot"]).tolist() == list(range(12))
    assert chanest.track(found.paths).tracks["lifetime_m"].tolist() == [6, 6, 6]
    assert len(chanest.track(found.table()).tracks) == 3


def test_spectra_peak_at_a_lone_path():
    fields = {"bs_rows": 4, "bs_columns": 4, "bs_bearing_deg": 20, "bs_tilt_deg": 5, "ut_columns": 4, **BAND}
    h, options = channels(PATHS[1:2], **fields), ExtractionOptions(**fields)
    extractor = RouteExtractor(h, sounder := Sounder.of(h.shape, "channels", None, options), options)
    spectra = Spectra.of(sounder, extractor.snapshot(0, lambda: None), 0)
    assert list(spectra.by_field) == ["delay_s", "aoa_rad", "aod_rad", "eod_rad"]
    for spectrum in spectra.by_field.values():
        assert spectrum.measured.max() == pytest.approx(spectra.path_powers[0], rel=0.03)
        assert abs(spectrum.places[spectrum.measured.argmax()] - spectrum.paths) < np.diff(spectrum.places)[0]
        assert spectrum.residual.max() < 1e-5 * spectrum.measured.max()


def test_a_stretch_goes_on_from_its_checkpoint():
    class Memory:
        state = None

        def load(self):
            return self.state

        def offer(self, state):
            self.state = state()

    h, options = (
        AMPLITUDES @ ALONG + 1e-6 * noise((6, 1, 64), np.random.default_rng(0)),
        ExtractionOptions(**BAND),
    )
    extractor, memory = RouteExtractor(h, Sounder.of(h.shape, "channels", None, options), options), Memory()
    whole = extractor.stretch(range(1, 6))
    extractor.stretch(range(1, 4), checkpoint=memory)
    h[:4] = np.nan  # which would be refused, if it were read again
    resumed = extractor.stretch(range(1, 6), checkpoint=memory)
    assert [part.tobytes() for part in resumed] == [part.tobytes() for part in whole]  # which counts NaN too


def test_round_trip_of_a_ray_traced_route():
    fields = {"bs_rows": 4, "bs_columns": 8, "subcarriers": 256, "bandwidth_hz": BANDWIDTH_HZ}
    h = channels_from_paths(read_paths(shared_file("routes/v2i-ds2-front.csv")), PathChannelConfig(**fields))[
        ::30
    ]
    found = chanest.extract_paths(h + 10**-1.5 * noise(h.shape, np.random.default_rng(0)), **fields)
    assert np.sum(np.abs(channels(found.paths, **fields) - h) ** 2) < 0.01 * np.sum(np.abs(h) ** 2)


@pytest.mark.parametrize(
    ("shape", "fields", "message"),
    [
        ((2, 4, 16), {"array": "2x2"}, "subcarrier_spacing_hz"),
        ((2, 16), {"kind": "responses"}, "bandwidth_hz"),
        ((2, 4, 64), BAND, "bs_rows and bs_columns"),
        ((2, 4, 64), {"bs_rows": 2, "bs_columns": 4, **BAND}, "make 8, but the data have 4"),
        ((2, 1, 3, 64), BAND, "symbol_interval_s"),
        ((2, 1, 32), BAND, "subcarriers is 64"),
        ((2, 4, 1), {"array": "2x2"}, "several subcarriers"),
        ((2, 2, 64), {"bs_positions_m": [[0, 0, 0], [0, 1, 0]], **BAND}, "carrier_hz"),
        ((2, 2, 64), {"bs_positions_m": [[0, 0, 0], [0, 400, 0]], **ONE_METRE}, "in metres"),
        ((2, 2, 64), {"bs_positions_m": [[0, 0, 0]] * 2, **ONE_METRE}, "different positions"),
        ((2, 1, 64), {"max_path": 3}, "the nearest is max_paths"),
        ((1, 4096, 4097), {"array": "64x64", "bandwidth_hz": 1e6}, "limits"),
        ((2, 1, 64), BAND, "Snapshot 0 holds NaN"),
    ],
)
def test_refusals_name_what_to_give(shape, fields, message):
    with pytest.raises(chanest.InvalidInputError, match=message):
        chanest.extract_paths(np.broadcast_to(complex(np.nan), shape), **fields)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_any_small_sounding_gives_finite_paths(seed):
    rng = np.random.default_rng(seed)
    rows, columns, symbols, size = rng.integers([1, 1, 1, 2], [4, 5, 3, 20]).tolist()
    shape = (2, rows * columns, symbols, size)
    h = [
        np.ones(shape, complex),
        noise(shape, rng).cumsum(axis=3),
        noise(shape, rng) ** 9,
        noise(shape, rng).cumsum(axis=1),
    ][seed % 4]
    found = chanest.extract_paths(
        h * 10.0 ** rng.integers(-30, 30),
        kind=["channels", "responses"][seed // 20],
        array=f"{rows}x{columns}",
        bandwidth_hz=1e7,
        symbol_interval_s=1e-3,
    )
    assert np.isfinite(found.table().to_numpy(float)).all()
    assert found.snapshots["explained_share"].between(0, 1).all()
