"""Interfering terminals, spurs and uneven noise, which the estimator is not told about."""

import numpy as np
import pytest

import chanest
from chanest.estimation.receiver.symbols import Equalised, llrs, llrs_with_known_channel
from chanest.metrics import complex_noise, nmse_db
from tests.chanest.estimation.receiver import scenes
from tests.released import sites

H, PILOTS = scenes.fading(12), chanest.dmrs(288)
X = scenes.sent(PILOTS, 12)
STATED = pytest.mark.parametrize("is_stated", [False, True], ids=["unknown", "floor stated"])


@STATED
@pytest.mark.parametrize(("inr_db", "most_nmse_db", "most_loss_db"), [(10, -20, 0.4), (20, -17, 0.9)])
def test_a_neighbour_on_half_the_band_is_found_and_rejected(
    generic, inr_db, most_nmse_db, most_loss_db, is_stated
):
    signal, covariance = scenes.neighbour(12, 0.1 * 10 ** (inr_db / 10))
    answer = generic.estimate_in_full(
        scenes.received(H, X, 0.1) + signal,
        pilots=PILOTS,
        noise_variance=0.1 if is_stated else None,
        include="error_variance,noise_covariance",
    )
    assert nmse_db(answer.h, H) < most_nmse_db
    assert abs(scenes.overstatement_db(answer, H)) < 2.5
    truth = covariance + 0.1 * np.eye(4)
    assert scenes.combining_loss_db(H, answer.h, answer.noise_covariance, truth) < most_loss_db


def test_a_returned_covariance_can_be_given_back(generic):
    y = scenes.received(H, X, 0.1) + scenes.neighbour(12, 10)[0]
    found = generic.estimate_in_full(y, pilots=PILOTS, include="noise_covariance")
    again = generic.estimate(y, pilots=PILOTS, noise_covariance=found.noise_covariance)
    assert nmse_db(again, H) < nmse_db(found.h, H) + 0.5


def test_white_noise_is_reported_as_white(generic):
    answer = generic.estimate_in_full(scenes.received(H, X, 0.1), pilots=PILOTS, include="noise_covariance")
    np.testing.assert_allclose(
        answer.noise_covariance, np.broadcast_to(0.1 * np.eye(4), (12, 24, 4, 4)), atol=0.015
    )


@STATED
@pytest.mark.parametrize(
    ("tones", "power"), [([144], 1), ([144], 1e3), (range(100, 104), 30), (range(90, 114), 100)], ids=str
)
def test_a_spur_or_a_jammer_costs_little_away_from_it(generic, tones, power, is_stated):
    clean, tones = scenes.received(H, X, 0.01), list(tones)
    y = clean.copy()
    y[..., tones] += complex_noise((12, 4, 14 if len(tones) > 1 else 1, len(tones)), power, 3)
    options = {"pilots": PILOTS, "noise_variance": 0.01 if is_stated else None, "include": "error_variance"}
    jammed, quiet = (generic.estimate_in_full(each, **options) for each in (y, clean))
    away = np.abs(np.arange(288) - np.mean(tones)) > 24 + len(tones)
    assert nmse_db(jammed.h[..., away], H[..., away]) < nmse_db(quiet.h[..., away], H[..., away]) + 1
    assert abs(scenes.overstatement_db(jammed, H)) < 2.5


@pytest.mark.parametrize("mask", [1e6, 1e10, 1e20])
def test_a_masked_subcarrier_is_bridged(generic, mask):
    y, variances = scenes.received(H, X, 0.01), np.where(np.arange(288) == 144, mask, 0.01)
    whole = nmse_db(generic.estimate(y, pilots=PILOTS, noise_variance=0.01), H)
    y[..., 144] = 0
    assert nmse_db(generic.estimate(y, pilots=PILOTS, noise_variance=variances), H) < whole + 0.3


def test_no_slot_is_spoilt_by_its_batch(generic):
    variances = np.resize([1e-3, 1.0, 0.03], 12)
    y = (
        scenes.received(H, X, 0)
        + complex_noise(H[:, 0].shape, 1, 4) * np.float32(variances**0.5)[:, None, None, None]
    )
    y[4] += scenes.neighbour(1, 100)[0][0]
    together = generic.estimate_in_full(y, pilots=PILOTS)
    for slot in range(12):
        assert (
            nmse_db(together.h[slot], H[slot])
            < nmse_db(generic.estimate(y[slot], pilots=PILOTS), H[slot]) + 0.2
        )
    np.testing.assert_allclose(np.delete(together.noise_variance / variances, 4), 1, rtol=0.15)


@pytest.mark.parametrize("gain_db", [-30, -22, -8, 12])
def test_an_snr_may_refer_to_a_slots_own_power(generic, gain_db):
    y, gain = scenes.received(H, X, 0.01), np.float32(10 ** (gain_db / 20))
    known = nmse_db(generic.estimate(y, pilots=PILOTS, noise_variance=0.01), H)
    assert nmse_db(generic.estimate(gain * y, pilots=PILOTS, snr_db=20) / gain, H) < known + 0.3


def test_antennas_that_are_copies_do_not_hide_the_noise(generic):
    y, copied = scenes.received(H, X, 0.01), [0, 0, 1, 2]
    alone = nmse_db(generic.estimate(y, pilots=PILOTS), H)
    assert nmse_db(generic.estimate(y[:, copied], pilots=PILOTS), H[:, :, copied]) < alone + 3


@pytest.mark.parametrize("antennas", [1, 2, 16])
def test_any_array_beats_the_smoother_beside_a_neighbour(antennas):
    model, h = chanest.generic_model(antennas=antennas), scenes.fading(6, antennas)
    y = scenes.received(h, X[:6], 0.1) + scenes.neighbour(6, 1, antennas)[0]
    own, smoothed = (
        nmse_db(model.estimate(y, pilots=PILOTS, method=each), h) for each in ("gmm", "smoother")
    )
    assert own < smoothed - 2


def test_eight_cyclic_shifts_on_one_comb_beat_a_delay_window(generic):
    h, tones = scenes.fading(4, spread_s=150e-9, layers=8), np.arange(144)
    pilots = np.zeros((8, 1, 288), complex)
    pilots[:, 0, ::2] = np.exp(1j * np.pi * tones**2 / 144 + 2j * np.pi * np.outer(np.arange(8), tones) / 8)
    h = h[:, :, :, :1]
    y = scenes.received(h, pilots[None], 0.1)
    taps = np.fft.ifft(y[:, None, ..., ::2] * pilots[:, None, :, ::2].conj())
    windowed = np.fft.fft(taps * ((tones + 3) % 144 < 18))
    answer = generic.estimate_in_full(y, pilots=pilots, include="error_variance")
    assert nmse_db(answer.h[..., ::2], h[..., ::2]) < nmse_db(windowed, h[..., ::2]) - 2
    assert abs(scenes.overstatement_db(answer, h)) < 2.5


@pytest.mark.parametrize("amplitude", [0.3, 3])
def test_a_burst_on_one_pilot_symbol_leaves_the_other_to_the_estimate(generic, amplitude):
    pilots, h = chanest.dmrs(144), scenes.fading(12, prbs=12)
    y = scenes.received(h, scenes.sent(pilots, 12), 0.01)
    of_first = generic.estimate(y, pilots=pilots * (np.arange(14) == 2)[:, None])
    y[:, :, 11] += amplitude * complex_noise(y[:, :, 11].shape, 1, 5)
    alone, with_data = (
        generic.estimate_in_full(y, pilots=pilots, modulation=each, include="error_variance")
        for each in (None, "16qam")
    )
    assert nmse_db(alone.h, h) < nmse_db(of_first, h) + 0.5
    assert nmse_db(with_data.h, h) < nmse_db(alone.h, h) - 6
    assert abs(scenes.overstatement_db(with_data, h)) < 2.5


def test_soft_bits_are_doubtful_on_a_data_symbol_that_a_burst_hit(generic):
    pilots, h = chanest.dmrs(144), scenes.fading(4, prbs=12)
    y = scenes.received(h, scenes.sent(pilots, 4), 0.01)
    y[:, :, 5] += 5 * complex_noise(y[:, :, 5].shape, 1, 5)
    sizes = abs(generic.estimate_in_full(y, pilots=pilots, modulation="16qam", include="llr").llr)
    assert sizes[:, :, 5].mean() < 1 < 50 < sizes[:, :, 6].mean()


@pytest.mark.parametrize("inr_db", [10, 20])
@pytest.mark.parametrize("prbs", [1, 2, 4])
def test_a_small_allocation_wholly_under_a_neighbour_is_no_worse_than_the_smoother(generic, prbs, inr_db):
    pilots, h = chanest.dmrs(12 * prbs), scenes.fading(60, prbs=prbs)
    neighbour = scenes.neighbour(60, 10 ** (inr_db / 10 - 1), prbs=2 * prbs)[0][..., : 12 * prbs]
    y = scenes.received(h, scenes.sent(pilots, 60), 0.1) + neighbour
    own, smoothed = (generic.estimate(y, pilots=pilots, method=each) for each in ("gmm", "smoother"))
    assert nmse_db(own, h) < nmse_db(smoothed, h) + 0.5 * (prbs == 1)


def test_a_clean_slot_is_the_same_beside_slots_in_interference(generic):
    pilots, h = chanest.dmrs(288), scenes.fading(8)
    y = scenes.received(h, scenes.sent(pilots, 8), 0.1)
    y[6:] += scenes.neighbour(2, 10)[0]
    together = generic.estimate(y, pilots=pilots)
    assert nmse_db(together[:6], generic.estimate(y[:6], pilots=pilots)) < -80
    assert nmse_db(together[6:], generic.estimate(y[6:], pilots=pilots)) < -80


@pytest.mark.parametrize("blocks", [slice(0, 4), slice(20, 24)], ids=["first", "last"])
@pytest.mark.parametrize("noise_variance", [None, 0.01])
def test_a_neighbour_at_the_edge_of_the_band_is_found(generic, blocks, noise_variance):
    pilots, h = chanest.dmrs(288), scenes.fading(20)
    y = scenes.received(h, scenes.sent(pilots, 20), 0.01)
    y[..., 12 * blocks.start : 12 * blocks.stop] += scenes.neighbour(20, 3, prbs=8)[0][..., :48]
    assert nmse_db(generic.estimate(y, pilots=pilots, noise_variance=noise_variance), h) < -27


@pytest.mark.parametrize("amplitude", [0.5, 2])
@pytest.mark.parametrize("antennas", [1, 4])
def test_the_data_still_help_if_a_burst_hits_several_of_their_symbols(antennas, amplitude):
    model, pilots = chanest.generic_model(antennas=antennas), chanest.dmrs(96)
    h = scenes.fading(10, antennas, prbs=8)
    y = scenes.received(h, scenes.sent(pilots, 10), 0.01)
    y[:, :, 4:9] += amplitude * complex_noise(y[:, :, 4:9].shape, 1, 5)
    with_data, without = (model.estimate(y, pilots=pilots, modulation=each) for each in ("16qam", None))
    assert nmse_db(with_data, h) < nmse_db(without, h) - 3


def test_a_strong_burst_on_a_pilot_symbol_is_not_taken_for_a_fast_channel(generic):
    pilots, h = chanest.dmrs(72), scenes.fading(20, prbs=6)
    y = scenes.received(h, scenes.sent(pilots, 20), 1.0)
    y[:, :, 9:] += (
        30 * (scenes.fading(20, prbs=6, seed=7)[:, 0] * complex_noise((20, 1, 14, 72), 1, 5))[:, :, 9:]
    )
    assert nmse_db(generic.estimate(y, pilots=pilots), h) < -8


@pytest.mark.parametrize(("antennas", "prbs", "variance", "power"), [(16, 2, 3, 30), (8, 24, 0.01, 10)])
def test_data_under_a_burst_cost_nothing(antennas, prbs, variance, power):
    model, pilots = chanest.generic_model(antennas=antennas), chanest.dmrs(12 * prbs)
    h, other = (scenes.fading(12, antennas, prbs, doppler_hz=50, seed=seed) for seed in (0, 7))
    y = scenes.received(h, scenes.sent(pilots, 12, "64qam"), variance)
    y[:, :, 9:] += (other[:, 0] * complex_noise((12, 1, 14, 12 * prbs), power, 5))[:, :, 9:]
    with_data, without = (model.estimate(y, pilots=pilots, modulation=each) for each in ("64qam", None))
    assert nmse_db(with_data, h) < nmse_db(without, h) + 0.1


def test_a_links_own_change_is_not_taken_for_a_second_interferer(generic):
    pilots = chanest.dmrs(36, symbols=[2], length=2)
    h = scenes.fading(20, prbs=3, spread_s=100e-9) * np.exp(0.045j * np.arange(14))[:, None]
    y = scenes.received(h, scenes.sent(pilots, 20), 1e-4)
    y[..., 12:24] += scenes.fading(20, prbs=1, seed=7)[:, 0] * complex_noise((20, 1, 14, 12), 0.1, 5)
    assert nmse_db(generic.estimate(y, pilots=pilots), h) < -28


def test_no_layer_on_one_resource_block_is_taken_for_an_interferer():
    pilots, h = (
        chanest.dmrs(12, ports=[0, 1]),
        sites.channels(sites.slots, 6, seed=7)[None, 2:4].repeat(30, 0),
    )
    model = chanest.fit(sites.channels(sites.slots, 30, seed=1), axes="sample,antenna,symbol,subcarrier")
    estimate = model.estimate(scenes.received(h, scenes.sent(pilots, 30), 0.01), pilots=pilots)
    assert max(nmse_db(each, h[0]) for each in estimate) < -15


def test_a_burst_is_not_taken_for_a_weak_layers_gain(generic):
    pilots, h = chanest.dmrs(96, ports=[0, 2, 1, 3]), scenes.fading(12, prbs=8, spread_s=10e-9, layers=4)
    h[:, 1] *= 0.3
    y = scenes.received(h, scenes.sent(pilots, 12, "qpsk"), 3.0)
    y[:, :, 9:] += (scenes.fading(12, prbs=8, seed=7)[:, 0] * complex_noise((12, 1, 14, 96), 3e3, 5))[
        :, :, 9:
    ]
    with_data, without = (generic.estimate(y, pilots=pilots, modulation=each) for each in ("qpsk", None))
    assert nmse_db(with_data, h) < nmse_db(without, h) + 0.5


@pytest.mark.parametrize(
    ("layers", "layout"), [(2, {}), (6, {"type": 2}), (8, {"length": 2, "symbols": [2, 10]})]
)
def test_many_layers_on_one_resource_block_beat_least_squares(layers, layout):
    model, pilots = chanest.generic_model(antennas=8), chanest.dmrs(12, ports=range(layers), **layout)
    h = scenes.fading(30, 8, 1, spread_s=100e-9, doppler_hz=50, layers=layers)
    y = scenes.received(h, scenes.sent(pilots, 30), 0.003)
    own, plain = (nmse_db(model.estimate(y, pilots=pilots, method=each), h) for each in ("gmm", "ls"))
    assert own < plain - 2


@pytest.mark.parametrize("hit", [[7, 8, 9, 10, 12, 13], [0, 1, 3, 4, 5, 6, 7, 8, 9, 10, 12, 13]])
def test_soft_bits_reject_a_neighbour_that_misses_the_pilots(generic, hit):
    pilots, h = chanest.dmrs(96), scenes.fading(12, prbs=8, spread_s=100e-9, doppler_hz=50)
    x, other = scenes.sent(pilots, 12, "qpsk"), scenes.fading(12, prbs=8, spread_s=100e-9, seed=7)
    y = scenes.received(h, x, 0.003)
    y[:, :, hit] += (other[:, 0] * complex_noise((12, 1, 14, 96), 3.0, 5))[:, :, hit]
    answer = generic.estimate_in_full(y, pilots=pilots, modulation="qpsk", include="llr")
    assert np.mean(((answer.llr[..., 0] > 0) != (x.real < 0))[:, :, hit]) < 0.005
    assert nmse_db(answer.h, h) < nmse_db(generic.estimate(y, pilots=pilots), h) + 0.5


def test_soft_bits_beside_a_dispersive_neighbour_use_its_weak_directions(generic):
    pilots, h = chanest.dmrs(144), scenes.fading(12, prbs=12, spread_s=300e-9, doppler_hz=50)
    x, other = scenes.sent(pilots, 12, "16qam"), scenes.fading(12, prbs=12, spread_s=300e-9, seed=7)
    y = scenes.received(h, x, 0.15) + other[:, 0] * complex_noise((12, 1, 14, 144), 15.0, 5)
    signs = np.sign(llrs(Equalised(x, np.full(x.shape, 1e-3)), ("16qam",)))

    def lost_nats(ratios):
        return np.delete(np.logaddexp(0, -signs * ratios), [2, 11], axis=2).mean()

    own = generic.estimate_in_full(y, pilots=pilots, modulation="16qam", include="llr,noise_covariance")
    assert lost_nats(own.llr) < 0.95 * lost_nats(
        llrs_with_known_channel(y, own.h, own.noise_covariance, ("16qam",))
    )
