"""What a receiver does not know: gain, timing, another site and the noise."""

from dataclasses import replace

import numpy as np
import pytest

import chanest
from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.model import Model
from chanest.metrics import complex_noise, nmse_db
from tests.chanest.estimation.wideband.bands import moving
from tests.naive_gmm import clustered_channels
from tests.robustness import TARGETS_DB, Site, cells, worst_cells


def sector(count, seed, bearing=0.0):
    """Of a 2 x 16 array, from within a narrow sector."""
    rng, column = np.random.default_rng(seed), np.arange(32) % 16
    directions = bearing + rng.uniform(-0.02, 0.02, (count, 1, 1)) + 0.01 * rng.standard_normal((count, 8, 1))
    return (complex_noise((count, 8, 1), 1 / 8, seed) * np.exp(2j * np.pi * directions * column)).sum(axis=1)


@pytest.fixture(scope="module")
def sites():
    def site(name, make, elsewhere, **settings):
        return Site(
            name,
            chanest.fit(make(2000 if name in ("narrowband", "cnn") else 400, 0), **settings),
            make(200, 1),
            {"elsewhere": elsewhere},
        )

    other = moving(200, 0.005, seed=2)[:, ::-1]
    found = (
        site("narrowband", sector, sector(200, 2, 0.2), array="2x16", components=4),
        site("cnn", sector, sector(200, 2, 0.2), array="2x16", estimator="cnn", max_iterations=4),
        site(
            "wideband", lambda count, seed: moving(count, 0, seed=seed)[:, :, 0], other[:, :, 0], components=4
        ),
        site("slots", lambda count, seed: moving(count, 0.005, seed=seed), other, components=4),
    )
    return {each.name: each for each in found}


@pytest.mark.parametrize("noise", ["given", "unknown"])
@pytest.mark.parametrize("name", ["narrowband", "cnn", "wideband", "slots"])
def test_no_cell_of_a_slice_misses_its_target(sites, name, noise):
    found = list(
        cells(sites[name], noise, 100, 100, snrs_db=(10,) if name == "slots" else (0, 20), gains_db=(30,))
    )
    for measure, (value_db, cell) in worst_cells(found).items():
        assert value_db <= TARGETS_DB[noise].get(measure, np.inf), f"{measure}: {cell}"


@pytest.mark.parametrize("name", ["narrowband", "cnn", "wideband"])
@pytest.mark.parametrize("variance", [10, 0.1])
def test_the_estimate_scales_with_each_samples_gain(sites, name, variance):
    model, h = sites[name].model, sites[name].channels
    y, gains = (
        h + complex_noise(h.shape, variance, 0),
        2.0 ** np.random.default_rng(0).integers(-10, 10, len(h)),
    )
    scale = gains.reshape(-1, *[1] * (h.ndim - 1))
    scaled = model.estimate(scale * y, noise_variance=variance * gains**2)
    assert nmse_db(scaled / scale, model.estimate(y, noise_variance=variance)) < -45


@pytest.mark.parametrize("name", ["narrowband", "wideband"])
def test_a_clear_sample_does_not_depend_on_its_batch(sites, name):
    site = sites[name]
    h = np.concatenate([site.channels[:60], 30 * site.elsewhere["elsewhere"][:20]])
    y = h + complex_noise(h.shape, 0.1, 0)
    alone = np.array([site.model.estimate(each, noise_variance=0.1) for each in y[:60]])
    assert nmse_db(site.model.estimate(y, noise_variance=0.1)[:60], alone) < -55


@pytest.mark.parametrize("name", ["narrowband", "wideband"])
def test_the_answer_says_what_share_was_not_explained(sites, name):
    site = sites[name]
    h = np.concatenate([site.channels[:150], site.elsewhere["elsewhere"][:50]])
    y = h + complex_noise(h.shape, 0.01, 0)
    assert site.model.estimate_in_full(y[:150], noise_variance=0.01).unexplained_share < 0.03
    assert site.model.estimate_in_full(y, method="ls").unexplained_share is None
    share = site.model.estimate_in_full(y, noise_variance=0.01).unexplained_share
    assert share == pytest.approx(0.25, abs=0.04)


def test_a_rare_white_component_does_not_hide_channels_from_elsewhere(sites):
    site = sites["narrowband"]
    mixture = site.model.site.mixture
    white = replace(
        mixture, weights=np.ones(1), eigenvalues=np.ones((1, 32)), eigenvectors=mixture.eigenvectors[:1]
    )
    model = Model(replace(site.model.site, mixture=Mixture.joined([white, mixture], [2e-3, 1 - 2e-3])))
    own, foreign = (
        model.estimate_in_full(h + complex_noise(h.shape, 0.01, 0), noise_variance=0.01).unexplained_share
        for h in (site.channels, site.elsewhere["elsewhere"])
    )
    assert own < 0.03 and foreign > 0.95


@pytest.mark.parametrize("gain", [1e-2, 1e-30])
@pytest.mark.parametrize("name", ["narrowband", "cnn", "wideband", "slots"])
def test_an_snr_is_that_of_y_if_y_cannot_hold_the_noise_of_the_training_power(sites, name, gain):
    model, h = sites[name].model, sites[name].channels[:40]
    y = h + complex_noise(h.shape, model.power / 10, 0)
    weak = model.estimate_in_full(gain * y, snr_db=10)
    assert nmse_db(weak.h / gain, h) < nmse_db(model.estimate(y, snr_db=10), h) + 0.2
    assert model.estimate_in_full(gain * y, snr_db=10, method="ls").noise_variance == model.power / 10
    assert weak.noise_variance == pytest.approx(gain**2 * model.power / 10, rel=0.2, abs=0)


def test_an_snr_keeps_the_training_power_for_noise_alone_and_padding(sites):
    model, h = sites["narrowband"].model, sites["narrowband"].channels
    noise = complex_noise(h.shape, model.power / 10, 0)
    for y in (noise, noise[0], np.pad(noise[:2], ((0, 50), (0, 0)))):
        assert model.estimate_in_full(y, snr_db=10).noise_variance == pytest.approx(model.power / 10)


@pytest.mark.parametrize("snr_db", [0, 20, 35, 50])
def test_the_noise_is_neither_inflated_by_another_site_nor_lost_at_high_snr(sites, snr_db):
    site, variance = sites["narrowband"], 10 ** (-snr_db / 10)
    for h in (site.channels, site.elsewhere["elsewhere"]):
        found = site.model.estimate_in_full(h + complex_noise(h.shape, variance, 0)).noise_variance
        assert found == pytest.approx(variance, rel=0.25)


def test_strongly_coloured_noise_does_not_mislead_the_gain():
    model, h = (
        chanest.fit(clustered_channels(2000), array="2x6", components=8),
        clustered_channels(500, seed=1),
    )
    covariance = 0.1 * 0.95 ** np.abs(np.subtract.outer(range(12), range(12)))
    y = h + complex_noise(h.shape, 1, 0) @ np.linalg.cholesky(covariance).T
    own, lmmse = (
        nmse_db(model.estimate(y, noise_covariance=covariance, method=name), h) for name in model.methods[:2]
    )
    assert own < lmmse - 1


def test_a_timing_offset_does_not_pass_for_noise():
    h = chanest.simulate(
        count=400, bs_rows=1, bs_columns=8, subcarriers=48, subcarrier_spacing_hz=60e3, seed=1
    ).channels
    model, comb = chanest.fit(h[:300], components=1), np.arange(0, 48, 4)
    early = h[300:] * np.exp(2j * np.pi * np.arange(48) / 24).astype(np.complex64)
    y = early[..., comb] + complex_noise((100, 8, 12), 0.01, 0)
    given, unknown = (
        nmse_db(model.estimate(y, observed_subcarriers=comb, noise_variance=each), early)
        for each in (0.01, None)
    )
    assert unknown < given + 0.3


@pytest.mark.parametrize(("name", "shape"), [("narrowband", (200, 32)), ("wideband", (20, 8, 48))])
def test_independent_rayleigh_fading_is_not_taken_for_noise(sites, name, shape):
    h = complex_noise(shape, 1, 1)
    y = h + complex_noise(shape, 0.01, 2)
    result = sites[name].model.estimate_in_full(y)
    assert nmse_db(result.h, h) < nmse_db(y, h) + 0.1 and result.unexplained_share > 0.9


def test_a_richly_scattered_batch_in_unknown_noise_is_not_taken_for_noise(sites):
    rng = np.random.default_rng(0)
    cycles = rng.uniform(-0.15, 0.15, (200, 30, 1)) * (np.arange(32) % 16) + rng.random((200, 30, 1)) * (
        np.arange(32) // 16
    )
    h = (complex_noise((200, 30, 1), 1 / 30, 0) * np.exp(2j * np.pi * cycles)).sum(axis=1)
    assert nmse_db(sites["narrowband"].model.estimate(h + complex_noise(h.shape, 1e-3, 1)), h) < -29


@pytest.fixture(scope="module")
def microcell():
    """A mixture that is large enough for one SNR to be tried first, and further channels of its site."""
    channels = chanest.simulate(count=7000, bs_rows=2, bs_columns=16, seed=1).channels
    return chanest.fit(channels[:6000], array="2x16", components=16, max_iterations=10), channels[6000:]


@pytest.mark.parametrize("snr_db", [-10, 0, 10, 30])
def test_one_snr_loses_under_a_tenth_of_a_decibel_to_the_sum_over_all(microcell, monkeypatch, snr_db):
    (model, h), variance = microcell, 10 ** (-snr_db / 10)
    y = h + complex_noise(h.shape, variance, 0)
    quick = model.estimate_in_full(y, noise_variance=variance, include="error_variance")
    monkeypatch.setattr("chanest.estimation.vectors.estimator.LEAST_ANTENNAS", 33)
    assert 0 < abs(nmse_db(quick.h, h) - nmse_db(model.estimate(y, noise_variance=variance), h)) < 0.1
    assert quick.error_variance.mean() == pytest.approx(np.mean(abs(quick.h - h) ** 2), rel=0.25)


def test_a_large_mixture_passes_on_what_does_not_fit_and_answers_alike_in_any_batch(microcell):
    model, h = microcell
    h = np.concatenate([h[:300], complex_noise((20, 32), 1, 1), np.zeros((1, 32), np.complex64)])
    y = h + complex_noise(h.shape, 1e-3, 0)
    together = model.estimate(y, noise_variance=1e-3)
    assert nmse_db(together[300:320], h[300:320]) < -29.5
    assert nmse_db(np.array([model.estimate(each, noise_variance=1e-3) for each in y]), together) < -55
    assert nmse_db(model.estimate(h, noise_variance=0), h) < -55
    assert not model.estimate(0 * h, noise_variance=0).any()


def test_weak_terminals_are_not_taken_for_the_noise_that_their_snr_would_mean(microcell):
    model, h = microcell
    y = 0.08 * (h + complex_noise(h.shape, model.power / 100, 0))  # about as strong as that noise
    assert nmse_db(model.estimate(y, snr_db=20), 0.08 * h) < -21
