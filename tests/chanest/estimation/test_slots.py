"""Whole slots: time, several layers' pilots, and interference."""

import numpy as np
import pytest

import chanest
from chanest import InvalidInputError, LimitExceededError
from chanest.estimation.request.despreading import despreaders
from chanest.evaluation.mismatch import score_observations
from chanest.metrics import complex_noise, nmse_db, ratio_db
from tests.chanest.estimation.wideband.bands import moving

PILOT_SYMBOLS, VARIANCE = [2, 11], 0.01
SLOW, FAST = moving(60, 0.001, seed=1), moving(60, 0.02, seed=1)


@pytest.fixture(scope="module")
def of_slots():
    return chanest.fit(moving(400, np.linspace(0, 0.02, 400)), components=4)


@pytest.fixture(scope="module")
def of_snapshots():
    return chanest.fit(moving(400, 0, symbols=1)[:, :, 0], components=4)


@pytest.fixture(params=["of_slots", "of_snapshots"])
def model(request):
    return request.getfixturevalue(request.param)


def noisy(h, variance=VARIANCE):
    return h + complex_noise(h.shape, variance, 0)


def from_symbols(model, h, symbols=PILOT_SYMBOLS, variance=VARIANCE, **options):
    options = {"observed_symbols": symbols, "symbols": h.shape[2], "noise_variance": variance} | options
    return model.estimate_in_full(noisy(h[:, :, symbols], variance), **options)


def assert_calibrated(result, h, within_db=2):
    too_high_db = ratio_db(result.error_variance.mean(), np.mean(np.abs(result.h - h) ** 2))
    assert too_high_db == pytest.approx(0, abs=within_db)


def cover_codes(kind, ports, symbols=PILOT_SYMBOLS, length=1):
    """NR's DMRS of type 1 or 2, with one random sequence."""
    pilots, groups = np.zeros((len(ports), 14, 48), complex), 2 if kind == 1 else 3
    sequence = np.exp(0.5j * np.pi * np.random.default_rng(0).integers(4, size=(14, 48)))
    for layer, port in enumerate(ports):
        group, k = port // 2 % groups, np.arange(48)
        used = np.flatnonzero(k % 2 == group if kind == 1 else k % 6 // 2 == group)
        for first in symbols:
            for step in range(length):
                code = (-1) ** (port % 2 * np.arange(len(used)) + port // (2 * groups) * step)
                pilots[layer, first + step, used] = code * sequence[first + step, used]
    return pilots


def received(pilots, h, variance=VARIANCE):
    """Of `h` (sample, layer, antenna, symbol, subcarrier), with loud data wherever there is no pilot."""
    y = noisy(np.einsum("ltf,slatf->satf", pilots, h), variance)
    return np.where(pilots.any(axis=0), y, 30 * complex_noise(y.shape, 1, 1)).astype(np.complex64)


def layers(count, doppler=0.005, samples=30):
    return moving(samples * count, doppler, seed=2).reshape(samples, count, 8, 14, 48)


@pytest.mark.parametrize("h", [SLOW, FAST], ids=["slow", "fast"])
def test_a_slot_beats_the_baselines_at_any_speed_and_knows_its_error(model, h):
    result = from_symbols(model, h, include="error_variance")
    assert result.h.shape == h.shape and result.h.dtype == np.complex64
    for method in ("ls", "separable-lmmse"):
        assert nmse_db(result.h, h) < nmse_db(from_symbols(model, h, method=method).h, h) - 1.5
    assert_calibrated(result, h)


def test_a_frequency_offset_costs_little(model):
    shifted = SLOW * np.exp(2j * np.pi * 0.03 * np.arange(14))[:, None].astype(np.complex64)
    assert nmse_db(from_symbols(model, shifted).h, shifted) < nmse_db(from_symbols(model, SLOW).h, SLOW) + 0.7


@pytest.mark.parametrize("h", [SLOW, FAST], ids=["slow", "fast"])
@pytest.mark.parametrize("variance", [1, 1e-4])
def test_one_pilot_symbol_is_no_worse_than_holding_it(model, h, variance):
    own, held = (from_symbols(model, h, [3], variance, method=method).h for method in ("gmm", "ls"))
    assert nmse_db(own, h) < nmse_db(held, h) + 0.1


def test_training_slots_tell_how_fast_one_pilot_symbol_ages(of_slots):
    h = moving(300, np.linspace(0, 0.02, 300), seed=3)
    assert_calibrated(from_symbols(of_slots, h, [2], include="error_variance"), h, 1.5)
    parameters = of_slots.parameters()
    assert 0.003 < parameters["doppler_weights"] @ parameters["doppler_spreads"] < 0.01


def test_predictions_beat_holding_and_their_error_grows(model):
    h = moving(60, 0.15, symbols=11, seed=4)
    result = from_symbols(model, h, list(range(8)), include="error_variance")
    assert nmse_db(result.h[:, :, 8], h[:, :, 8]) < -18 < -5 < nmse_db(h[:, :, 7], h[:, :, 8])
    assert (np.diff(result.error_variance.mean(axis=(0, 1, 3))[7:]) > 0).all()


def test_the_shapes_of_requests_and_answers(of_slots, of_snapshots):
    y, shape = SLOW[:3], SLOW[:3].shape
    assert of_slots.channel_shape == shape[1:] and of_slots.describe()["symbols"] == 14
    for model, own_symbols in ((of_slots, 14), (of_snapshots, 6)):
        assert model.estimate(y, snr_db=10).shape == shape
        assert model.estimate(y[:, :, 0], snr_db=10).shape == (3, 8, 48)
        assert model.estimate(y[0, :, :2], snr_db=10, observed_symbols=[5, 1]).shape == (8, own_symbols, 48)
        assert model.estimate(y[:, :, 0], snr_db=10, observed_symbols=5).shape == (3, 8, own_symbols, 48)
        assert model.estimate(y[:, :, :4], snr_db=10, symbols=20).shape == (3, 8, 20, 48)
        ordered, reversed_ = (
            model.estimate(y[:, :, s], snr_db=10, observed_symbols=s) for s in ([1, 5], [5, 1])
        )
        np.testing.assert_array_equal(ordered, reversed_)
    assert of_slots.estimate(y[0], snr_db=10).shape == shape[1:]
    assert of_slots.estimate(y[0], snr_db=10, pilots=cover_codes(1, [0, 1])).shape == (2, *shape[1:])


def test_a_saved_model_keeps_its_prior_over_time(of_slots, tmp_path):
    of_slots.save(tmp_path / "slots")
    loaded = chanest.load_model(tmp_path / "slots")
    loaded.warm()
    for method in ("gmm", "separable-lmmse"):
        np.testing.assert_array_equal(
            *(from_symbols(each, FAST[:4], method=method).h for each in (loaded, of_slots))
        )


def test_symbols_without_subcarriers():
    train, h = (moving(count, 0.05, subcarriers=1, seed=count)[..., 0] for count in (300, 60))
    model = chanest.fit(train, axes="sample,antenna,symbol", components=2)
    model.warm()
    estimate = model.estimate(noisy(h, 0.1), noise_variance=0.1)
    assert nmse_db(estimate.reshape(h.shape), h) < -18


def test_a_very_wide_band_is_learned_and_estimated_in_windows(monkeypatch):
    monkeypatch.setattr("chanest.estimation.fitting.slots.WIDEST_PRIOR", 100)
    monkeypatch.setattr("chanest.estimation.fitting.slots.WINDOW", 72)
    model = chanest.fit(moving(40, 0, symbols=1, subcarriers=150)[:, :, 0], components=2)
    h, comb = moving(10, 0.005, subcarriers=150, seed=1), np.arange(1, 150, 3)
    assert model.site.band.subcarriers == 72 and model.channel_shape == (8, 150)
    options = {"observed_symbols": PILOT_SYMBOLS, "symbols": 14, "include": "error_variance"}
    result = model.estimate_in_full(
        noisy(h[:, :, PILOT_SYMBOLS][..., comb]), observed_subcarriers=comb, **options
    )
    assert nmse_db(result.h, h) < -29 and result.noise_variance == pytest.approx(VARIANCE, rel=0.1)
    assert_calibrated(result, h)
    edge = model.estimate_in_full(
        h[:, :, PILOT_SYMBOLS, :12], observed_subcarriers=range(12), snr_db=20, **options
    )
    assert not edge.h[..., -1].any() and edge.error_variance[..., -1].mean() > 0.5


PATTERNS = {
    "type 1": cover_codes(1, range(4)),
    "type 2": cover_codes(2, range(6)),
    "type 1 over two symbols": cover_codes(1, range(8), [2, 10], length=2),
    "type 2, a code over time alone": cover_codes(2, [0, 6], [2, 10], length=2),
    "combs": 2.0
    * (np.arange(48) % 4 == np.arange(4)[:, None, None])
    * np.isin(range(14), PILOT_SYMBOLS)[:, None],
}


@pytest.mark.parametrize("name", PATTERNS)
def test_despreading_gives_back_channels_that_are_flat(name):
    pilots, symbols = PATTERNS[name], np.flatnonzero(PATTERNS[name].any(axis=(0, 2)))
    gains = complex_noise((len(pilots),), 1, 0)
    grid = np.einsum("l,ltf->tf", gains, pilots[:, symbols]).ravel()
    for layer, gain in zip(despreaders(pilots[:, symbols] + 0j, symbols), gains, strict=True):
        np.testing.assert_allclose(layer.matrix @ grid, gain, rtol=1e-5)


@pytest.mark.parametrize("name", PATTERNS)
def test_every_layer_is_estimated_even_30_db_below_its_neighbour(of_slots, name):
    pilots = PATTERNS[name]
    h = layers(len(pilots), 0.001 if "time alone" in name else 0.005)  # that code leaks with the Doppler
    strong = h * np.where(np.arange(len(pilots)) % 2, 1, 10**1.5)[:, None, None, None].astype(np.float32)
    options = {"pilots": pilots, "noise_variance": VARIANCE, "include": "error_variance"}
    equal, unequal = (of_slots.estimate_in_full(received(pilots, each), **options) for each in (h, strong))
    assert equal.h.shape == equal.error_variance.shape == h.shape
    ls = of_slots.estimate(received(pilots, h), pilots=pilots, method="ls")
    assert nmse_db(equal.h, h) < nmse_db(ls, h) - 7
    assert nmse_db(unequal.h[:, 1::2], h[:, 1::2]) < nmse_db(equal.h[:, 1::2], h[:, 1::2]) + 1
    assert_calibrated(equal, h)


def test_the_noise_of_a_grid_is_found(of_slots):
    pilots = 3 * PATTERNS["type 1"]
    result = of_slots.estimate_in_full(received(pilots, layers(4)), pilots=pilots)
    assert result.noise_variance == pytest.approx(VARIANCE, rel=0.1)


@pytest.mark.parametrize("doppler", [0.001, 0.015])
def test_staggered_pilots_do_as_well_as_straight_ones(of_slots, doppler):
    h, straight = layers(1, doppler), PATTERNS["combs"][:1]
    staggered = straight.copy()
    staggered[:, 11] = np.roll(staggered[:, 11], 2, axis=1)
    results = [
        of_slots.estimate_in_full(
            received(pilots, h), pilots=pilots, noise_variance=VARIANCE, include="error_variance"
        )
        for pilots in (straight, staggered)
    ]
    assert nmse_db(results[1].h, h) < nmse_db(results[0].h, h) + 0.5
    assert_calibrated(results[1], h)


def test_users_on_parts_of_the_band_and_one_that_hops(of_slots):
    pilots, h = cover_codes(1, [0, 1, 2]), layers(3, 0.001)
    pilots[0, :, 36:] = pilots[1, :, :12] = pilots[2, 2, 24:] = pilots[2, 11, :24] = 0
    result = of_slots.estimate_in_full(
        received(pilots, h), pilots=pilots, noise_variance=VARIANCE, include="error_variance"
    )
    for held in (
        np.s_[:, 0, :, :, :36],
        np.s_[:, 1, :, :, 12:],
        np.s_[:, 2, :, :4, :24],
        np.s_[:, 2, :, 10:, 24:],
    ):
        assert nmse_db(result.h[held], h[held]) < -27
    assert result.error_variance[:, 0, :, :, -1].mean() > 5 * result.error_variance[:, 0, :, :, 18].mean()


@pytest.mark.parametrize("per_sample", [False, True])
def test_a_jammed_resource_block_is_bridged_and_its_error_is_known(of_slots, per_sample):
    pilots, h, variances = PATTERNS["type 1"], layers(4, samples=12), np.full((12, 48), VARIANCE)
    for sample in range(12):
        start = 12 * (sample % 3 if per_sample else 1)
        variances[sample, start : start + 12] = 10
    y = received(pilots, h, 0) + variances[:, None, None] ** 0.5 * complex_noise((12, 8, 14, 48), 1, 3)
    result = of_slots.estimate_in_full(
        y, pilots=pilots, noise_variance=variances if per_sample else variances[0], include="error_variance"
    )
    assert (
        nmse_db(result.h, h)
        < nmse_db(of_slots.estimate(y, pilots=pilots, noise_variance=variances.mean()), h) - 8
    )
    assert_calibrated(result, h)


def test_each_samples_interferer_is_nulled(of_slots):
    h, rng = SLOW, np.random.default_rng(0)
    bearings = np.exp(2j * np.pi * rng.random((60, 1)) * np.arange(8))
    covariances = bearings[:, :, None] * bearings[:, None].conj() + VARIANCE * np.eye(8)
    y = noisy(h[:, :, PILOT_SYMBOLS]) + bearings[:, :, None, None] * complex_noise((60, 1, 2, 48), 1, 5)
    result = of_slots.estimate_in_full(
        y, observed_symbols=PILOT_SYMBOLS, noise_covariance=covariances, include="error_variance"
    )
    assert (
        nmse_db(result.h, h)
        < nmse_db(of_slots.estimate(y, observed_symbols=PILOT_SYMBOLS, noise_variance=1), h) - 6
    )
    np.testing.assert_allclose(result.noise_variance, np.full(60, 1 + VARIANCE))
    assert_calibrated(result, h)


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (SLOW[:2, :, :2], {}, "list them in observed_symbols"),
        (SLOW[:2], {"observed_symbols": [2, 11]}, "observed_symbols has 2 symbols"),
        (SLOW[:2, :, :2], {"observed_symbols": [2, 11], "symbols": 8}, "y reaches symbol 11"),
        (SLOW[:2], {"symbols": 14.5}, "one whole number"),
        (SLOW[:2], {"symbols": 10**9}, "over the limit of 1,024"),
        (SLOW[:2], {"pilots": cover_codes(1, [0, 0])}, "cannot separate layers 0, 1.*alike"),
        (
            SLOW[:2],
            {"pilots": cover_codes(1, [0, 1]) * (np.arange(48) == 0) * (np.arange(14) == 2)[:, None]},
            "only 1 element",
        ),
        (SLOW[:2], {"pilots": cover_codes(1, [0, 1]) * [[[1]], [[0]]]}, "Layer 1 .* has no pilot"),
        (SLOW[:2], {"pilots": cover_codes(1, [0])[0]}, r"must be \(layer, symbol, subcarrier\)"),
        (SLOW[:2, :, :2], {"pilots": cover_codes(1, [0])}, "pilots has 14 symbols"),
        (SLOW[:2], {"pilots": cover_codes(1, [0]), "observed_symbols": [2]}, "Leave observed_symbols out"),
        (SLOW[:2], {"noise_variance": np.ones(5)}, "one for each of its 48 subcarriers"),
        (SLOW[:2], {"noise_covariance": np.array([np.eye(8)] * 3)}, r"or \(2, 8, 8\)"),
    ],
)
def test_bad_requests_name_their_cause(of_slots, y, options, cause):
    with pytest.raises(LimitExceededError if "limit" in cause else InvalidInputError, match=cause):
        of_slots.estimate(y, **options)


@pytest.mark.parametrize("nulls", [[], [24], [10, 23, 24, 25]])
def test_subcarriers_in_fft_order_and_without_nulls_do_as_well_as_a_rising_band(of_snapshots, nulls):
    in_fft_order = np.fft.ifftshift(np.arange(48))
    listed, dropped = (
        in_fft_order[~np.isin(in_fft_order, nulls)],
        np.flatnonzero(np.isin(in_fft_order, nulls)),
    )
    training = moving(400, 0, symbols=1)[:, :, 0][..., in_fft_order]
    fields = {"drop_subcarriers": dropped.tolist()} if nulls else {}
    model = chanest.fit(training, components=4, subcarrier_order="fft", **fields)
    late = SLOW * np.exp(-0.2j * np.arange(48)).astype(np.complex64)
    comb, y = np.flatnonzero(listed % 4 == 1), noisy(late)[:, :, PILOT_SYMBOLS]
    options = {"observed_symbols": PILOT_SYMBOLS, "symbols": 14, "include": "error_variance"}
    own, rising = (
        each.estimate_in_full(y[..., listed[comb]], observed_subcarriers=pilots, **options)
        for each, pilots in ((model, comb), (of_snapshots, listed[comb]))
    )
    assert nmse_db(own.h, late[..., listed]) < nmse_db(rising.h[..., listed], late[..., listed]) + 0.2
    assert_calibrated(own, late[..., listed])
    snapshots = noisy(SLOW[:, :, 0][..., listed])
    assert score_observations(model, snapshots, {"noise_variance": VARIANCE}).ranks.mean() == pytest.approx(
        0.5, abs=0.12
    )
    for method in model.methods:
        assert nmse_db(model.estimate(snapshots, noise_variance=VARIANCE, method=method), snapshots) < -12


def test_as_many_samples_as_subcarriers_do_not_confuse_their_noise_levels(of_snapshots):
    h, levels = SLOW[:48, :, 0], np.where(np.arange(48) // 12 == 1, 1, VARIANCE)
    noise = complex_noise(h.shape, 1, 0)
    by_sample = of_snapshots.estimate(
        h + levels[:, None, None] ** 0.5 * noise, noise_variance=levels[:, None]
    )
    assert nmse_db(by_sample, h) < -20
    with pytest.raises(InvalidInputError, match=r"\(48, 48\) for \(sample, subcarrier\)"):
        of_snapshots.estimate(h + levels**0.5 * noise, noise_variance=levels)
    options = {"noise_variance": np.tile(levels, (48, 1)), "include": "error_variance"}
    assert_calibrated(of_snapshots.estimate_in_full(h + levels**0.5 * noise, **options), h)


def test_the_noise_is_found_where_one_pilot_symbol_is_boosted(of_slots):
    pilots = cover_codes(1, [0])
    pilots[:, 11] *= 2
    result = of_slots.estimate_in_full(received(pilots, layers(1)), pilots=pilots)
    assert result.noise_variance == pytest.approx(VARIANCE, rel=0.1)
