"""Bands of hundreds of pilots: paths that the site never had, gaps among the pilots, and timing."""

import numpy as np
import pytest

import chanest
from chanest.metrics import complex_noise, nmse_db

PILOTS, ANTENNAS, SPACING_HZ = 300, 8, 30e3


def paths(delays, powers, count=4, seed=0):
    """Channels whose paths fade independently on each antenna. Delays are in units of 1 / bandwidth."""
    waves = np.exp(-2j * np.pi * np.outer(delays, np.arange(PILOTS)) / PILOTS) * np.sqrt(powers)[:, None]
    return (complex_noise((count, ANTENNAS, len(delays)), 1, seed) @ waves).astype(np.complex64)


@pytest.fixture(scope="module")
def of_short_delays():
    """Of a site with three exponential delay profiles."""
    delays = np.arange(0, 40, 0.5)
    profiles = [np.exp(-delays / spread) for spread in (3, 1, 8)]
    h = np.concatenate([paths(delays, each / each.sum(), 12, seed) for seed, each in enumerate(profiles)])
    return chanest.fit(h, components=1, subcarrier_spacing_hz=SPACING_HZ)


def estimated(model, h, noise, pilots=None, **options):
    pilots = np.arange(PILOTS) if pilots is None else pilots
    y = (h + complex_noise(h.shape, noise, 100))[..., pilots]
    return model.estimate_in_full(y, noise_variance=noise, observed_subcarriers=pilots, **options)


def over_noise_db(answer, h, noise):
    return 10 * np.log10(np.mean(abs(answer.h - h) ** 2) / noise)


def test_a_link_of_the_site_gets_a_profile_of_its_own(of_short_delays):
    h = paths([0, 2.4, 7.7], [0.6, 0.3, 0.1])
    own, trained = (estimated(of_short_delays, h, 0.1, method=name) for name in ("gmm", "separable-lmmse"))
    assert own.unexplained_share == 0 and nmse_db(own.h, h) < nmse_db(trained.h, h) - 3


@pytest.mark.parametrize("delay", [-30, 100, 160])
def test_a_weak_path_that_the_site_never_had_is_fitted_too(of_short_delays, delay):
    """Without that path, the error would be about 4 dB under the noise."""
    h = paths([0, 2.4, delay], [0.68, 0.3, 0.02])
    assert over_noise_db(estimated(of_short_delays, h, 0.05), h, 0.05) < -10


@pytest.mark.parametrize(
    "pilots", [np.arange(PILOTS), np.r_[:140, 160:PILOTS], np.r_[:60, 80:PILOTS]], ids=["all", "gap", "aside"]
)
def test_a_strong_stray_path_is_fitted_and_bridges_a_gap(of_short_delays, pilots):
    h = paths([0, 2.4, 100.3], [0.3, 0.3, 0.4])
    assert nmse_db(estimated(of_short_delays, h, 0.05, pilots).h, h) < -13 - 10


def test_diffuse_power_at_all_delays_is_not_filtered_away(of_short_delays):
    h = paths(np.arange(PILOTS), np.r_[0.9, np.full(PILOTS - 1, 0.1 / PILOTS)])
    assert over_noise_db(estimated(of_short_delays, h, 0.02), h, 0.02) < 0


@pytest.mark.parametrize("pilots", [np.arange(PILOTS), np.r_[0:100:2, 101:PILOTS:3]], ids=["all", "uneven"])
def test_the_timing_is_the_mean_delay_of_the_paths(of_short_delays, pilots):
    delays, powers = np.array([20, 21.3, 24]), np.array([0.6, 0.3, 0.1])
    answer = estimated(of_short_delays, paths(delays, powers, 32), 0.1, pilots, include="measurements")
    found = answer.measurements["timing_offset_s"].mean() * PILOTS * SPACING_HZ
    assert found == pytest.approx(powers @ delays, abs=0.1)


def wide_channels(count, seed, echo=0.0):
    """Two antennas and 600 subcarriers. The `echo` is another link's channel, a tenth of a symbol late."""
    h = chanest.simulate(
        count=count, seed=seed, bs_rows=1, bs_columns=2, subcarriers=600, subcarrier_spacing_hz=30e3
    ).channels
    return h + echo * h[::-1] * np.exp(-0.2j * np.pi * np.arange(600))


@pytest.fixture(scope="module")
def model():
    return chanest.fit(wide_channels(60, 1), components=1)


@pytest.mark.parametrize(
    ("pilots", "echo", "snr_db"),
    [(np.r_[:280, 320:600], 0, 30), (np.r_[:280, 320:600], 0.1, 50), (np.arange(0, 600, 2), 0.3, 30)],
    ids=["gap", "echo across a gap", "echo on a comb"],
)
def test_the_error_and_its_variance_stay_far_under_the_noise(model, pilots, echo, snr_db):
    h, noise = wide_channels(16, 2, echo), 10 ** (-snr_db / 10)
    y = (h + complex_noise(h.shape, noise, 0))[..., pilots]
    answer = model.estimate_in_full(
        y, noise_variance=noise, observed_subcarriers=pilots, include="error_variance"
    )
    assert nmse_db(answer.h, h) < -snr_db - 7
    assert abs(10 * np.log10(answer.error_variance.mean() / np.mean(abs(answer.h - h) ** 2))) < 2.5


def test_an_echo_does_not_hide_the_noise_floor_of_few_antennas(model):
    h = wide_channels(100, 2, echo=0.3)
    assert nmse_db(model.estimate(h + complex_noise(h.shape, 1e-3, 0)), h) < -30 - 9
