import numpy as np
import pytest

from chanest.simulation.antennas import panels
from chanest.simulation.coefficients import frequency_response, impulse_response
from chanest.simulation.config import SLANTS_DEG, Radio
from chanest.simulation.draws import LEVELS
from chanest.simulation.kernel import LANES, sum_rays
from chanest.simulation.presets import PRESETS
from chanest.simulation.rays import Rays
from tests.chanest.simulation.naive import outputs, ray_coefficients, relative_error


def random_radio(rng):
    settings = {}
    for end, most in (("bs", 4), ("ut", 2)):
        plain = end == "ut" and rng.random() < 0.3
        settings |= {
            f"{end}_rows": 1 if plain else int(rng.integers(1, most + 1)),
            f"{end}_columns": 1 if plain else int(rng.integers(1, most + 1)),
            f"{end}_polarization": str(rng.choice(list(SLANTS_DEG))),
            f"{end}_element": "isotropic" if plain else str(rng.choice(["sector", "isotropic"])),
            f"{end}_row_spacing_wavelengths": rng.uniform(0.3, 2),
            f"{end}_column_spacing_wavelengths": rng.uniform(0.3, 2),
            f"{end}_bearing_deg": rng.uniform(-180, 180),
            f"{end}_tilt_deg": 0 if plain else rng.uniform(-90, 90),
        }
    return Radio(**settings)


def random_rays(rng, rays, links):
    angles = rng.uniform(0, np.pi, (4, rays, links))
    angles[::2] = rng.uniform(-9, 9, (2, rays, links))
    amplitude, cross, turns = rng.random((3, rays, links), np.float32)
    phases = rng.integers(LEVELS, size=(4, rays, links), dtype=np.uint16)
    tap = np.arange(rays) % 2
    return Rays(angles.astype(np.float32), amplitude, cross, phases, turns, tap, np.zeros((2, links)))


@pytest.mark.parametrize("seed", range(25))
def test_the_sum_over_rays_is_the_standards(seed):
    rng = np.random.default_rng(seed)
    radio, rays = random_radio(rng), random_rays(rng, 5, LANES + 3)
    taps = sum_rays(rays, *panels(radio), rays.tap)
    for link in (0, LANES - 1, LANES + 2):
        truth = np.zeros(taps.shape[1:], complex)
        for ray, tap in enumerate(rays.tap):
            cross, turns = rays.cross[ray, link], rays.phases[:, ray, link] / LEVELS + rays.turns[ray, link]
            matrix = (np.exp(2j * np.pi * turns) * [1, cross, cross, 1]).reshape(2, 2)
            angles = rays.angles_rad[:, ray, link].astype(float)
            truth[:, tap] += rays.amplitude[ray, link] * ray_coefficients(radio, angles, matrix)
        assert relative_error(taps[link], truth) < 5e-5


def test_rays_along_the_panels_axis_stay_finite():
    rays = random_rays(np.random.default_rng(0), 2, 3)
    rays.angles_rad[1::2] = [0, np.pi / 2, np.pi]
    rays.angles_rad[::2] = 0
    for tilt_deg in (0, 90):
        assert np.isfinite(
            sum_rays(rays, *panels(Radio(bs_element="sector", bs_tilt_deg=tilt_deg)), rays.tap)
        ).all()


def test_row_0_is_on_top_and_column_0_at_minus_y():
    rays = random_rays(np.random.default_rng(0), 1, 1)
    rays.angles_rad[:2, 0, 0] = np.radians([20, 80])  # towards +y, and up
    grid = sum_rays(rays, *panels(Radio()), rays.tap).reshape(4, 16)
    assert np.angle(grid[0, 1] / grid[0, 0]) == pytest.approx(
        np.pi * np.sin(np.radians(20)) * np.sin(np.radians(80)), 1e-5
    )
    assert np.angle(grid[0, 0] / grid[1, 0]) == pytest.approx(np.pi * np.cos(np.radians(80)), 1e-5)


def test_frequency_and_impulse_responses():
    rng = np.random.default_rng(0)
    taps = (rng.standard_normal((5, 3, 4, 2)) @ [1, 1j]).astype(np.complex64)
    delay_s = rng.uniform(0, 20e-6, (4, 5))
    delay_s[0] = [0, 5e-9, 15e-9, 2.5e-9, 1e-21]  # on and between samples
    offsets_hz = np.linspace(-1e9, 1e9, 7)
    truth = taps @ np.exp(-2j * np.pi * delay_s.T[..., None] * offsets_hz)
    assert relative_error(frequency_response(taps, delay_s, offsets_hz), truth) < 1e-6
    truth = taps @ np.sinc(np.arange(4100) - 200e6 * delay_s.T[..., None])
    assert relative_error(impulse_response(taps, delay_s, 200e6, 4100), truth) < 1e-6


@pytest.mark.parametrize("delays", ["relative", "absolute"])
def test_every_output_describes_the_same_channel(delays):
    config = PRESETS["umi-4x16"].replace(
        count=12,
        bs_rows=2,
        bs_columns=2,
        bs_tilt_deg=0,
        max_distance_m=60,
        indoor_share=0.3,
        path_gain="keep",
    )
    config = config.replace(
        subcarriers=6, paths_per_cluster=20, response_antennas=2, response_taps=40, delays=delays
    )
    made = outputs(config.replace(snapshots_per_drop=2, speed_mps=30), seed=1)
    for snapshot in range(0, 12, 3):
        paths = made["paths"][made["paths"]["snapshot"] == snapshot]
        gains = 10 ** (paths["power_db"] / 20) * np.exp(1j * paths["phase_rad"])
        rays = np.array(
            [
                ray_coefficients(
                    config, (path["aod_rad"], np.pi / 2 - path["eod_rad"], 0, 1), gain * np.diag([1, 0])
                )
                for path, gain in zip(paths, gains, strict=True)
            ]
        )
        delay_s = paths["delay_s"][:, None]
        phasors = np.exp(-2j * np.pi * delay_s * 180e3 * np.arange(-3, 3))
        assert relative_error(made["channels"][snapshot], rays.T @ phasors) < 1e-4
        assert (
            relative_error(made["responses"][snapshot], rays.T[:2] @ np.sinc(np.arange(40) - 10e6 * delay_s))
            < 1e-4
        )
        assert (delay_s.min() == 0) == (delays == "relative")


def test_a_drops_snapshots_differ_by_doppler():
    config = PRESETS["umi-4x16"].replace(count=2, snapshots_per_drop=2, speed_mps=20, paths_per_cluster=20)
    before, after = outputs(config)["paths"].reshape(2, -1)
    assert np.abs(before["doppler_hz"]).max() == pytest.approx(20 / config.wavelength_m, rel=0.05)
    turned = np.angle(np.exp(1j * (after["phase_rad"] - before["phase_rad"])))
    assert turned == pytest.approx(2 * np.pi * before["doppler_hz"] * 5e-4, abs=1e-5)


def test_a_random_bearing_turns_only_the_terminals_array():
    config = PRESETS["umi-4x16"].replace(
        count=3000, bs_rows=1, bs_columns=1, line_of_sight="los", path_gain="remove"
    )
    config = config.replace(ut_element="sector", ut_bearing_deg=180)
    facing, turned = (
        np.mean(np.abs(outputs(config.replace(random_ut_bearing=flag))["channels"]) ** 2)
        for flag in (False, True)
    )
    assert 2 < facing / turned < 5
