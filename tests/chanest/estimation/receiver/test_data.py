"""The data symbols as evidence, and their soft bits."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

import chanest
from chanest.estimation.receiver.symbols import BITS, constellation, llrs_with_known_channel
from chanest.metrics import complex_noise, nmse_db
from tests.chanest.estimation.receiver import scenes
from tests.shared_data import shared_file

PILOTS, H = chanest.dmrs(144), scenes.fading(6, prbs=12, spread_s=100e-9, doppler_hz=50)


def with_and_without(model, h, x, variance, modulation="16qam", pilots=PILOTS):
    y = scenes.received(h, x, variance)
    answer = model.estimate_in_full(y, pilots=pilots, modulation=modulation, include="error_variance")
    return answer, nmse_db(answer.h, h), nmse_db(model.estimate(y, pilots=pilots), h)


def test_the_constellations_are_those_of_the_standard():
    assert constellation("qpsk")[0b01] == pytest.approx((1 - 1j) / 2**0.5)
    assert constellation("16qam")[0b1001] == pytest.approx((-1 + 3j) / 10**0.5)
    assert constellation("64qam")[0b001011] == pytest.approx((7 + 1j) / 42**0.5)
    assert constellation("256qam")[0b00000000] == pytest.approx((5 + 5j) / 170**0.5)


@pytest.mark.parametrize(
    ("name", "layers", "tolerance"), [("qpsk", 1, 1e-3), ("256qam", 1, 1e-3), ("16qam", 2, 0.15)]
)
def test_llrs_agree_with_a_sum_over_all_points(name, layers, tolerance):
    h, root = complex_noise((layers, 4, 60), 1, 0), complex_noise((4, 4), 0.05, 1)
    covariance, points = root @ root.conj().T + 0.1 * np.eye(4), constellation(name)
    indices = np.array(list(itertools.product(range(len(points)), repeat=layers)))
    x = np.random.default_rng(0).choice(points, (layers, 1, 60))
    y = (h * x).sum(axis=0) + np.linalg.cholesky(covariance) @ complex_noise((4, 60), 1, 2)
    left = y - np.einsum("laf,cl->caf", h, points[indices])
    scores = -np.einsum("caf,ab,cbf->cf", left.conj(), np.linalg.inv(covariance), left).real
    is_one = (indices[:, 0, None] >> np.arange(BITS[name])[::-1] & 1).T == 1
    exact = np.array([logsumexp(scores[bit], axis=0) - logsumexp(scores[~bit], axis=0) for bit in is_one]).T
    own = llrs_with_known_channel(
        y[None, :, None], h[None, :, :, None], np.tile(covariance, (1, 5, 1, 1)), (name,)
    )
    assert np.mean(np.abs(np.tanh(own[0, 0, 0] / 2) - np.tanh(exact / 2))) < tolerance / 3


@pytest.mark.parametrize(
    ("variance", "least_gain_db"), [(10, -0.1), (3, -0.1), (1, 0.5), (0.1, 5), (0.003, 7)]
)
def test_the_data_gain_and_never_lose(generic, variance, least_gain_db):
    answer, with_data, without = with_and_without(generic, H, scenes.sent(PILOTS, 6), variance)
    assert with_data < without - least_gain_db
    assert abs(scenes.overstatement_db(answer, H)) < 2


@pytest.mark.parametrize("variance", [0.3, 0.03, 0.001])
@pytest.mark.parametrize(
    ("true", "told"), [("64qam", "qpsk"), ("qpsk", "256qam"), ("16qam", "64qam"), ("256qam", "16qam")]
)
def test_a_wrong_modulation_costs_nothing(generic, true, told, variance):
    _, with_data, without = with_and_without(generic, H, scenes.sent(PILOTS, 6, true), variance, told)
    assert with_data < without + 0.1


@pytest.mark.parametrize("variance", [1, 0.01])
@pytest.mark.parametrize("empty", [[0, 13], [0, 1, 3, 4, 5, 6, 7, 8, 9, 10, 12, 13]], ids=["two", "all"])
def test_empty_symbols_cost_nothing(generic, empty, variance):
    x = scenes.sent(PILOTS, 6)
    x[:, :, empty] = 0
    _, with_data, without = with_and_without(generic, H, x, variance)
    assert with_data < without + 0.1


@pytest.mark.parametrize("modulation", ["qpsk", "64qam"])
@pytest.mark.parametrize("fault", ["offset 0.057", "offset -0.1", "phase noise", "boost"])
def test_the_data_settle_what_the_pilots_cannot(generic, fault, modulation):
    x, h = scenes.sent(PILOTS, 6, modulation), H
    plain = with_and_without(generic, H, x, 0.01, modulation)[1]
    if fault == "boost":
        x[:, :, [2, 11]] *= 2**0.5
    elif fault == "phase noise":
        h = H * np.exp(1j * np.radians(5) * np.random.default_rng(0).standard_normal((6, 1, 1, 14, 1)))
    else:
        h = H * np.exp(2j * np.pi * float(fault.split()[1]) * 15 / 14 * np.arange(14))[:, None]
    answer, faulty, _ = with_and_without(generic, h, x, 0.01, modulation)
    assert faulty < plain + 2
    assert abs(scenes.overstatement_db(answer, h)) < 2.5


@pytest.mark.parametrize(("symbols", "doppler_hz"), [([2], 400), ([2, 11], 1100)])
def test_a_fast_channel_is_followed_through_the_data(generic, symbols, doppler_hz):
    pilots, h = chanest.dmrs(288, symbols=symbols), scenes.fading(6, spread_s=100e-9, doppler_hz=doppler_hz)
    _, with_data, without = with_and_without(
        generic, h, scenes.sent(pilots, 6, "64qam"), 0.02, "64qam", pilots
    )
    assert with_data < -24 and with_data < without - 12


def test_the_data_help_beside_a_neighbour_and_give_its_bits(generic):
    pilots, h = chanest.dmrs(288, ports=[0, 1]), scenes.fading(6, layers=2)
    x = scenes.sent(pilots, 6, "qpsk")
    y = scenes.received(h, x, 0.03) + scenes.neighbour(6, 3)[0]
    answer = generic.estimate_in_full(y, pilots=pilots, modulation="qpsk", include="llr,error_variance")
    assert nmse_db(answer.h, h) < nmse_db(generic.estimate(y, pilots=pilots), h) - 4
    assert abs(scenes.overstatement_db(answer, h)) < 3
    assert not answer.llr[:, :, [2, 11]].any()
    bits = np.stack([x.real < 0, x.imag < 0], axis=-1)
    assert np.mean(np.delete((answer.llr > 0) != bits, [2, 11], axis=2)) < 0.01


@pytest.mark.parametrize(("antennas", "snr_db"), [(1, -8), (1, -5), (1, 0), (2, -8), (2, -5)])
def test_faint_data_on_few_antennas_cost_nothing(antennas, snr_db):
    model, pilots = chanest.generic_model(antennas=antennas), chanest.dmrs(48)
    h = scenes.fading(100, antennas, prbs=4, doppler_hz=100)
    y = scenes.received(h, scenes.sent(pilots, 100, "qpsk"), 10 ** (-snr_db / 10))
    with_data, without = (model.estimate(y, pilots=pilots, modulation=each) for each in ("qpsk", None))
    assert nmse_db(with_data, h) < nmse_db(without, h) + 0.1


@pytest.mark.parametrize(("slot", "most_evm_db"), [(12106, -30), (3466, -30), (12066, -15), (6689, -14)])
def test_measured_slots_are_equalised(slot, most_evm_db):
    capture = np.load(shared_file(f"nr-captures/pusch_{slot}.npz"))
    y, name = capture["y"], str(capture["modulation"])
    h = chanest.generic_model(antennas=1).estimate(y, pilots=capture["pilots"], modulation=name)
    symbols = (y / h.reshape(y.shape))[capture["data"]]
    errors = np.abs(symbols[:, None] - constellation(name)).min(axis=1)
    assert 10 * np.log10(np.mean(errors**2)) < most_evm_db
