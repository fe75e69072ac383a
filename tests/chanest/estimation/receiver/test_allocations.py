"""The generic model on any allocation, and what it measures."""

import copy
import pickle

import numpy as np
import pytest

import chanest
from chanest import InvalidInputError
from chanest.metrics import complex_noise, nmse_db
from tests.chanest.estimation.receiver import scenes


@pytest.mark.parametrize("antennas", [1, 2, 4])
@pytest.mark.parametrize(("prbs", "slots"), [(1, 200), (3, 60), (25, 8), (110, 2)])
@pytest.mark.parametrize("spread_s", [30e-9, 300e-9])
def test_it_is_never_behind_the_smoother(antennas, prbs, slots, spread_s):
    model, pilots = chanest.generic_model(antennas=antennas), chanest.dmrs(12 * prbs)
    h = scenes.fading(slots, antennas, prbs, spread_s, doppler_hz=10 if spread_s < 1e-7 else 100)
    for variance in (1, 0.1, 0.003):
        y = scenes.received(h, scenes.sent(pilots, slots), variance)
        own, smoothed = (model.estimate(y, pilots=pilots, method=each) for each in ("gmm", "smoother"))
        assert nmse_db(own, h) < nmse_db(smoothed, h), variance


@pytest.mark.parametrize(("prbs", "bundle"), [(24, 24), (25, 48)])
def test_precoding_bundles_are_estimated_apart(generic, prbs, bundle):
    pilots, phases = chanest.dmrs(12 * prbs), np.random.default_rng(0).random((8, 1, 4, 1, prbs))
    h = scenes.fading(8, prbs=prbs) * np.exp(2j * np.pi * phases)[..., np.arange(12 * prbs) // bundle]
    y, options = (
        scenes.received(h, scenes.sent(pilots, 8), 0.01),
        {"pilots": pilots, "bundle_subcarriers": bundle},
    )
    answer = generic.estimate_in_full(y, include="error_variance", **options)
    assert nmse_db(answer.h, h) < nmse_db(generic.estimate(y, method="smoother", **options), h) - 0.5
    assert abs(scenes.overstatement_db(answer, h)) < 2


def test_slots_with_different_allocations_share_a_call(generic):
    pilots = np.array([chanest.dmrs(288, ports=[0, 2], slot=slot) for slot in range(4)])
    pilots[1, :, :, 96:] = pilots[2, 1] = pilots[3, 0, :, :48] = 0
    h = scenes.fading(4, layers=2)
    y = scenes.received(h, pilots, 0.01)
    together = generic.estimate(y, pilots=pilots)
    assert not together[2, 1].any()
    for own in (np.s_[0], np.s_[1, ..., :96], np.s_[2, 0], np.s_[3, ..., 48:]):
        assert nmse_db(together[own], h[own]) < -30


def test_measurements_are_accurate_in_nine_slots_of_ten_from_0_to_20_db(generic):
    rng, pilots = np.random.default_rng(0), chanest.dmrs(288)
    late_s, offset_hz = rng.uniform(-1e-6, 1e-6, 60), rng.uniform(-400, 400, 60)
    cycles = offset_hz[:, None, None] * scenes.INTERVAL_S * np.arange(14)[:, None] - late_s[
        :, None, None
    ] * scenes.SPACING_HZ * np.arange(288)
    h = scenes.fading(60, spread_s=20e-9) * np.exp(2j * np.pi * cycles)[:, None, None]
    variance = 10 ** np.linspace(-2, 0, 60)
    y = scenes.received(h, scenes.sent(pilots, 60), 0) + variance[:, None, None, None] ** 0.5 * complex_noise(
        h[:, 0].shape, 1, 2
    )
    found = generic.estimate_in_full(y, pilots=pilots, include="measurements").measurements
    rsrp_db = 10 * np.log10(np.mean(np.abs(h) ** 2, axis=(1, 2, 3, 4)))
    for errors, most in (
        (10 * np.log10(found["rsrp"][:, 0]) - rsrp_db, 0.3),
        (found["sinr_db"][:, 0] - rsrp_db + 10 * np.log10(variance), 0.7),
        (found["timing_offset_s"][:, 0] - late_s, 80e-9),
        (found["frequency_offset_hz"][:, 0] - offset_hz, 30),
    ):
        assert np.quantile(np.abs(errors), 0.9) < most


def test_measurements_need_a_spacing():
    with pytest.raises(InvalidInputError, match="subcarrier_spacing_hz"):
        chanest.generic_model(antennas=1).estimate_in_full(
            np.ones((1, 14, 12)) + 0j, pilots=chanest.dmrs(12), include="measurements"
        )


def test_an_offset_near_its_alias_shows_in_the_error_variance(generic):
    pilots = chanest.dmrs(288)
    h = scenes.fading(8) * np.exp(2j * np.pi * 1700 * scenes.INTERVAL_S * np.arange(14))[:, None]
    answer = generic.estimate_in_full(
        scenes.received(h, scenes.sent(pilots, 8), 0.01), pilots=pilots, include="error_variance"
    )
    assert abs(scenes.overstatement_db(answer, h)) < 4


def test_a_model_can_be_pickled_copied_and_saved(generic, tmp_path):
    pilots = chanest.dmrs(48)
    y = scenes.received(scenes.fading(2, prbs=4), scenes.sent(pilots, 2), 0.1)
    generic.save(tmp_path / "generic")
    for other in (
        pickle.loads(pickle.dumps(generic)),
        copy.deepcopy(generic),
        chanest.load_model(tmp_path / "generic"),
    ):
        np.testing.assert_array_equal(other.estimate(y, pilots=pilots), generic.estimate(y, pilots=pilots))


@pytest.mark.parametrize("scale", [0, 1e-12, 1e9])
@pytest.mark.parametrize("options", [{}, {"modulation": "qpsk"}, {"noise_variance": 0}])
def test_silent_and_noiseless_slots_at_any_scale_give_finite_answers(generic, scale, options):
    pilots, h = chanest.dmrs(48), scenes.fading(3, prbs=4)
    y = np.float32(scale) * scenes.received(h, scenes.sent(pilots, 3, "qpsk"), 0)
    answer = generic.estimate_in_full(y, pilots=pilots, include="error_variance,measurements", **options)
    assert all(
        np.isfinite(each).all() for each in (answer.h, answer.error_variance, *answer.measurements.values())
    )
    assert nmse_db(answer.h / scale, h) < -40 if scale else np.abs(answer.h).max() < 1e-12


def test_cover_codes_over_two_symbols_hold_in_faint_noise(generic):
    pilots = chanest.dmrs(48, ports=range(8), symbols=[2, 10], length=2)
    h = scenes.fading(2, prbs=4, layers=8, spread_s=100e-9, doppler_hz=200)
    y = scenes.received(h, scenes.sent(pilots, 2), 1e-6)
    own, ls = (generic.estimate(y, pilots=pilots, method=each) for each in ("gmm", "ls"))
    assert nmse_db(own, h) < nmse_db(ls, h) - 6


@pytest.mark.parametrize("method", ["smoother", "ls"])
def test_a_baseline_leaves_a_layer_that_a_sample_did_not_send_at_zero(generic, method):
    pilots = np.stack([chanest.dmrs(48, ports=[0, 1])] * 2)
    pilots[1, 0] = 0
    h = scenes.fading(2, prbs=4, layers=2)
    estimate = generic.estimate(scenes.received(h, pilots, 1e-4), pilots=pilots, method=method)
    assert not estimate[1, 0].any()
    assert nmse_db(estimate[0], h[0]) < -25 and nmse_db(estimate[1, 1], h[1, 1]) < -25


@pytest.mark.parametrize("antennas", [1, 8])
@pytest.mark.parametrize("symbols", [1, 2, 14])
@pytest.mark.parametrize("subcarriers", [1, 2, 3])
def test_a_band_too_narrow_to_show_a_floor_is_not_taken_for_noise(antennas, symbols, subcarriers):
    h = scenes.fading(60, antennas, prbs=1)[:, 0, :, :symbols, :subcarriers]
    h = h * np.exp(-1j * np.pi * np.arange(subcarriers) / subcarriers)  # between two delays that it resolves
    y = h + complex_noise(h.shape, 0.01, 0)
    estimate = chanest.generic_model(antennas=antennas).estimate(y, noise_variance=0.01)
    assert nmse_db(estimate, h) < nmse_db(y, h) + 0.5


def turned(h, offset_hz):
    return h * np.exp(2j * np.pi * offset_hz * scenes.INTERVAL_S * np.arange(14))[:, None].astype(h.dtype)


@pytest.mark.parametrize(("ports", "symbols"), [([0], [2]), ([0, 4, 1, 5], [2, 10])])
def test_double_symbol_dmrs_follows_a_frequency_offset(generic, ports, symbols):
    pilots = chanest.dmrs(96, ports=ports, symbols=symbols, length=2)
    h = turned(scenes.fading(12, prbs=8, spread_s=100e-9, layers=len(ports)), -600)
    y = scenes.received(h, scenes.sent(pilots, 12), 1e-3)
    assert nmse_db(generic.estimate(y, pilots=pilots), h) < -28


def test_one_double_symbol_shows_how_fast_a_flat_channel_ages():
    pilots, h = chanest.dmrs(48, symbols=[2], length=2), scenes.fading(30, 8, 4, 10e-9, doppler_hz=600)
    y = scenes.received(h, scenes.sent(pilots, 30), 1e-4)
    answer = chanest.generic_model(antennas=8).estimate_in_full(y, pilots=pilots, include="error_variance")
    assert abs(scenes.overstatement_db(answer, h)) < 3
