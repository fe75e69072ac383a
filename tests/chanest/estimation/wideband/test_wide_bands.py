"""Bands of hundreds of pilots, on which a link is scored, timed and fitted in its strong modes."""

from dataclasses import replace

import numpy as np
import pytest
from chanest.estimation.wideband.beams import Beams
from chanest.estimation.wideband.components import FrequencyPrior, component_scores
from chanest.estimation.wideband.modes import MAX_FITTED_RANK
from chanest.estimation.wideband.noise_floor import longest_comb
from chanest.estimation.wideband.spectrum import OVERSAMPLING
from chanest.estimation.wideband.timing import TimingSearch

import chanest
from chanest.cache import Cache
from chanest.estimation.mixture.axis_modes import AxisModes
from chanest.estimation.mixture.basis import MirrorBasis
from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.mixture.structures.toeplitz import Toeplitz
from chanest.estimation.observation import Sampling
from chanest.geometry import ArrayLayout
from chanest.metrics import complex_noise, nmse_db

PILOTS, LOOKS = 300, 8
BAND, CACHE = Sampling(np.arange(PILOTS), PILOTS), Cache(2**27)
DELAYS = -np.fft.fftfreq(OVERSAMPLING * PILOTS, 1 / PILOTS)
"""Of a profile's grid, in units of 1 / bandwidth."""


def site(*spreads):
    """Exponential delay profiles."""
    profiles = np.exp(-np.abs(DELAYS) / np.array(spreads)[:, None]) * (DELAYS >= 0) + 1e-7
    layout, weights = ArrayLayout(1, PILOTS), np.full(len(spreads), 1 / len(spreads))
    covariances = Toeplitz(layout, OVERSAMPLING).from_powers(profiles / profiles.mean(axis=1, keepdims=True))
    return Mixture(MirrorBasis(layout), weights, None, *covariances)


def link(delays, powers, noise, seed=0):
    """The clean X (1, pilot, look) of these paths, and the noisy beams."""
    waves = np.exp(-2j * np.pi * np.outer(np.arange(PILOTS), delays) / PILOTS) * np.sqrt(powers)
    clean = (waves @ complex_noise((1, len(delays), LOOKS), 1 / LOOKS, seed)).astype(np.complex64)
    values = clean + complex_noise(clean.shape, noise / LOOKS, seed + 100)
    return clean, Beams(values, np.array([noise]), np.array([float(LOOKS)]))


def filtered(modes, beams):
    gains = modes.powers / (modes.powers + beams.noise[:, None])
    return modes.synthesis.mT @ (gains[:, :, None] * (modes.vectors.conj() @ beams.values))


@pytest.fixture(scope="module")
def mixture():
    return site(3, 1, 8)


@pytest.fixture(scope="module")
def prior(mixture):
    return FrequencyPrior(mixture, BAND, CACHE)


@pytest.mark.parametrize("noise", [10, 0.1, 1e-3])
def test_scores_in_the_strong_modes_are_the_log_likelihoods(mixture, noise):
    _, beams = link([0, 1.3, 4], [0.6, 0.3, 0.1], noise)
    totals, x = mixture.antenna_covariances() + noise * np.eye(PILOTS), beams.values[0].astype(complex)
    misfits = np.trace(x.conj().T @ np.linalg.solve(totals, x), axis1=1, axis2=2).real
    expected = np.log(mixture.weights) - LOOKS * (misfits + np.linalg.slogdet(totals)[1])
    scores = component_scores(beams, AxisModes.through(mixture), mixture.weights, CACHE)
    np.testing.assert_allclose(scores[0], expected, atol=1.5)


def test_a_link_of_the_site_gets_a_profile_of_its_own(prior):
    clean, beams = link([0, 2.4, 7.7], [0.6, 0.3, 0.1], 0.1)
    (fitted,), is_unexplained = prior.split(beams, adaptation=1.0)
    (trained,), _ = prior.split_as_trained(beams)
    assert not is_unexplained[0]
    assert nmse_db(filtered(fitted, beams), clean) < nmse_db(filtered(trained, beams), clean) - 3


@pytest.mark.parametrize("delay", [-30, 100, 160])
def test_a_weak_path_that_the_site_never_had_is_fitted_too(prior, delay):
    """Without that path, the error would be about 4 dB under the noise."""
    clean, beams = link([0, 2.4, delay], [0.68, 0.3, 0.02], 0.05)
    (modes,), is_unexplained = prior.split(beams, adaptation=1.0)
    assert not is_unexplained[0] and modes.is_kept.sum() < 40
    assert nmse_db(filtered(modes, beams), clean) < nmse_db(beams.values, clean) - 10


@pytest.mark.parametrize(
    "pilots", [np.arange(PILOTS), np.r_[:140, 160:PILOTS], np.r_[:60, 80:PILOTS]], ids=["all", "gap", "aside"]
)
def test_a_strong_stray_path_is_fitted_and_bridges_a_gap(mixture, pilots):
    clean, beams = link([0, 2.4, 100.3], [0.3, 0.3, 0.4], 0.05)
    beams = replace(beams, values=beams.values[:, pilots])
    (modes,), is_unexplained = FrequencyPrior(mixture, Sampling(pilots, PILOTS), CACHE).split(beams, 1.0)
    assert is_unexplained[0] and modes.is_kept.sum() < 40
    assert nmse_db(filtered(modes, beams), clean) < -13 - 10
    assert modes.interpolation_error().mean() < 0.1 * 0.05


def test_without_a_profile_fit_a_strong_stray_path_gets_the_generic_covariance(prior):
    clean, beams = link([0, 2.4, 100], [0.3, 0.3, 0.4], 0.05)
    (modes,), is_unexplained = prior.split(beams, adaptation=0.0)
    assert is_unexplained[0] and modes.is_kept.sum() == PILOTS > MAX_FITTED_RANK
    assert nmse_db(filtered(modes, beams), clean) < nmse_db(beams.values, clean) - 3


def test_diffuse_power_at_all_delays_gets_the_generic_covariance(prior):
    clean, beams = link(np.arange(PILOTS), np.r_[0.9, np.full(PILOTS - 1, 0.1 / PILOTS)], 0.02)
    (modes,), is_unexplained = prior.split(beams, adaptation=1.0)
    assert is_unexplained[0] and modes.is_kept.sum() == PILOTS > MAX_FITTED_RANK
    assert nmse_db(filtered(modes, beams), clean) < nmse_db(beams.values, clean)


@pytest.mark.parametrize(
    ("pilots", "comb"),
    [
        ([5], [5]),
        ([0, 2, 4], [0, 2, 4]),
        ([0, 1, 9, 10, 11, 12, 20], [9, 10, 11, 12]),
        ([0, 1, 4, 7], [1, 4, 7]),
    ],
)
def test_the_longest_comb(pilots, comb):
    assert pilots[longest_comb(np.array(pilots))] == comb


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


@pytest.mark.parametrize("pilots", [np.arange(PILOTS), np.r_[0:100:2, 101:PILOTS:3]], ids=["all", "uneven"])
def test_the_timing_is_the_likeliest_offset(mixture, pilots):
    pooled = Mixture.gaussian(ArrayLayout(1, PILOTS), mixture.antenna_covariances()[0])
    _, beams = link([20, 21.3, 24], [0.6, 0.3, 0.1], 0.1)
    beams = replace(beams, values=beams.values[:, pilots])
    precision = np.linalg.inv(
        pooled.antenna_covariances()[0][np.ix_(pilots, pilots)] + 0.1 * np.eye(len(pilots))
    )
    offsets = -np.arange(15, 25, 0.05) / PILOTS
    turned = np.exp(-2j * np.pi * np.outer(offsets, pilots))[:, :, None] * beams.values
    likeliest = offsets[np.sum(turned.conj() * (precision @ turned), axis=(1, 2)).real.argmin()]
    search = TimingSearch.cached(pooled, Sampling(pilots, PILOTS), CACHE)
    assert search.offsets(beams, False)[0] == pytest.approx(likeliest, abs=0.1 / PILOTS)


@pytest.mark.parametrize("sign", [1, -1], ids=["as simulated", "conjugated"])
def test_only_a_late_link_is_left_a_little_late(mixture, sign):
    covariance = mixture.antenna_covariances()[0]
    pooled = Mixture.gaussian(ArrayLayout(1, PILOTS), covariance if sign > 0 else covariance.conj())
    delays = np.array([-20, 0, 2, 20])
    moved = -sign * PILOTS * TimingSearch.cached(pooled, BAND, CACHE).with_margin(-sign * delays / PILOTS)
    np.testing.assert_allclose(moved[:3], [-20, 0, 0], atol=1e-9)
    assert 20 - 4.5 < moved[3] < 20 - 2
