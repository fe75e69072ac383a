"""Sweeps with the generic model, data symbols and interference."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm

import chanest
from chanest.evaluation.bit_information import BitInformation
from chanest.evaluation.traffic import Interference, Payload
from tests.released import sites

H = sites.channels(sites.slots, 40, seed=3)
SLOTS = {"array": "2x4", "dmrs": {"ports": [0, 2]}}


@pytest.mark.parametrize("scale", [0.05, 1, 30])
@pytest.mark.parametrize("snr", [0.1, 1, 6])
def test_the_information_is_that_of_qpsk_in_gaussian_noise_at_any_scale_of_the_llrs(snr, scale):
    rng = np.random.default_rng(0)
    sent = Payload.draw("qpsk", chanest.dmrs(120), 100, rng)
    parts = np.stack([sent.symbols.real, sent.symbols.imag], axis=-1)
    llrs = -np.sqrt(8) * snr * (parts + rng.standard_normal(parts.shape) / np.sqrt(2 * snr))
    information = BitInformation()
    information.add(scale * llrs, sent)
    lost, _ = quad(lambda m: norm.pdf(m, 2 * snr, 2 * snr**0.5) * np.logaddexp2(0, -m / np.log(2)), -60, 80)
    assert information.per_bit() == pytest.approx(1 - lost, abs=0.004)


def test_the_neighbour_has_its_power_its_part_of_the_band_and_its_covariance():
    added, covariance = Interference(inr_db=13, band_share=0.4).draw(
        (3, 4, 14, 54), 0.1, np.random.default_rng(0)
    )
    np.testing.assert_allclose(np.mean(np.abs(added[..., :24]) ** 2, axis=(1, 2, 3)), 0.1 * 10**1.3)
    assert not added[..., 24:].any() and covariance.shape == (3, 5, 4, 4) and not covariance[:, 2:].any()
    block = added[..., 12:24].reshape(3, 4, -1)
    np.testing.assert_allclose(covariance[:, 1], block @ block.conj().mT / block.shape[2], atol=1e-9)


def test_the_estimators_rank_alike_by_error_and_by_information(tmp_path):
    keywords = SLOTS | {"snr_db": 5, "modulation": "16qam", "predict_error": True}
    band = {"symbols": 14, "subcarriers": 96, "subcarrier_spacing_hz": 30e3}
    h = chanest.simulate(count=16, bs_rows=2, bs_columns=4, seed=1, **band).channels
    clean = chanest.sweep(h, ["generic", "smoother", "ls"], **keywords)
    assert clean.table["label"].tolist() == ["generic model", "smoother", "LS"]
    assert clean.table["nmse_db"].is_monotonic_increasing
    assert clean.table["bit_information"].is_monotonic_decreasing
    assert 0.3 < clean.table["bit_information"][0] < clean.table["perfect_bit_information"][0] < 1
    clean.save(tmp_path)
    assert (tmp_path / "bit-information.png").exists()

    jammed = chanest.sweep(h, ["generic", "smoother", "ls"], interference={"inr_db": 15}, **keywords).table
    assert (jammed["bit_information"] < clean.table["bit_information"]).all()
    generic_db, smoother_db, ls_db = jammed["nmse_db"]
    assert ls_db - clean.table["nmse_db"][2] == pytest.approx(10 * np.log10(1 + 10**1.5 / 2), abs=0.5)
    assert generic_db < smoother_db - 10


def test_the_data_symbols_help_and_a_generic_model_is_a_model_like_any_other():
    model = chanest.generic_model(array="2x4")
    pilots_alone = chanest.sweep(H, model, snr_db=10, **SLOTS)
    assert pilots_alone.table["method"].tolist() == ["gmm", "smoother", "ls"] and not pilots_alone.notes
    by_name = chanest.sweep(H, ["generic"], snr_db=10, **SLOTS).table["nmse_db"][0]
    assert by_name == pytest.approx(pilots_alone.table["nmse_db"][0], abs=0.01)
    assert chanest.sweep(H, [model], snr_db=10, modulation="qpsk", **SLOTS).table["nmse_db"][0] < by_name - 1


@pytest.mark.parametrize("keywords", [{}, {"observed_subcarriers": range(0, 12, 2)}, {"observed": range(6)}])
def test_the_generic_model_takes_snapshots_in_any_units(keywords):
    estimators = ["generic", {"method": "generic", "estimate_noise": True}, "ls"]
    table = chanest.sweep(1e-5 * H[:, :, 0], estimators, snr_db=0, array="2x4", **keywords).table
    assert table["nmse_db"][:2].max() < table["nmse_db"][2] - 3


@pytest.mark.parametrize(
    ("h", "keywords", "message"),
    [
        (H[:, :, 0, 0], {}, "generic needs channels with subcarriers"),
        (H, {"modulation": "qpsk"}, "modulation needs dmrs"),
        (H, {"interference": {}}, "interference needs dmrs"),
        (H, SLOTS | {"modulation": "8psk"}, "modulation"),
        (H, SLOTS | {"modulation": "qpsk", "observed": [0, 1]}, "needs every antenna"),
        (H[:, :, :1], {"modulation": "qpsk", "dmrs": {"symbols": [0]}}, "no symbol for the data"),
    ],
)
def test_refusals(h, keywords, message):
    with pytest.raises(chanest.InvalidInputError, match=message):
        chanest.sweep(h, ["generic"], **keywords)


@pytest.mark.parametrize(
    ("pilots", "is_noted"),
    [
        ({}, True),
        ({"observed_symbols": list(range(14))}, True),
        ({"observed_symbols": [2, 11]}, False),
        ({"observed_subcarriers": [0, 4, 8]}, False),
        ({"dmrs": {}}, False),
    ],
)
def test_a_sweep_that_observes_all_of_a_slot_says_that_a_receiver_has_only_pilots(pilots, is_noted):
    notes = chanest.sweep(H[:2], [{"method": "ls"}], snr_db=[10], **pilots).notes
    assert ["only pilots" in note and "--dmrs-ports" in note for note in notes] == [True] * is_noted
