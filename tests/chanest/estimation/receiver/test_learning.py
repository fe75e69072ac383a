"""Learning a site from received slots."""

import numpy as np
import pytest

import chanest
from chanest import InvalidInputError
from chanest.metrics import complex_noise, nmse_db
from tests.chanest.estimation.receiver import scenes
from tests.chanest.estimation.wideband.bands import moving

PILOTS = chanest.dmrs(48)
CHAIN_PHASES = np.exp(2j * np.pi * np.random.default_rng(0).random(8)).astype(np.complex64)[:, None, None]
"""The array is not calibrated, so that the generic model's beams do not fit it."""
GENERIC = chanest.generic_model(antennas=8)


def slots(count, snrs_db, seed):
    h = (moving(count, 0.003, seed=seed) * CHAIN_PHASES)[:, None]
    amplitudes = 10 ** (-np.random.default_rng(seed).uniform(*snrs_db, (count, 1, 1, 1)) / 20)
    return h, scenes.received(h, scenes.sent(PILOTS, count), 0) + amplitudes * complex_noise(
        h[:, 0].shape, 1, seed
    )


def gain_db(model, start=GENERIC):
    h, y = slots(60, (0, 0), seed=99)
    return nmse_db(start.estimate(y, pilots=PILOTS), h) - nmse_db(model.estimate(y, pilots=PILOTS), h)


@pytest.fixture(scope="module")
def learned():
    return chanest.fit(slots(300, (-5, 20), seed=1)[1], pilots=PILOTS)


def test_noisy_slots_teach_nearly_as_much_as_clean_channels(learned):
    clean = chanest.fit(slots(300, (0, 0), seed=1)[0][:, 0], components=16)
    assert gain_db(learned) > max(2, gain_db(clean) - 1)
    assert learned.report["gain_db"] > 1
    assert [row["method"] for row in learned.report["held_out"]] == ["starting-model", "gmm"]


@pytest.mark.parametrize("kind", ["few", "faint", "interfered"])
@pytest.mark.parametrize("goes_on", [False, True])
def test_poor_slots_leave_a_model_no_worse(learned, kind, goes_on):
    y = slots(3 if kind == "few" else 80, (-11, -7) if kind == "faint" else (0, 15), seed=2)[1]
    if kind == "interfered":
        y += scenes.neighbour(80, 3, antennas=8, prbs=4)[0]
    start = learned if goes_on else GENERIC
    assert gain_db(chanest.fit(y, pilots=PILOTS, start_from=start), start) > -0.2


@pytest.mark.parametrize("goes_on", [False, True])
@pytest.mark.parametrize(
    ("snrs_db", "pilots"),
    [((0, 20), {"scrambling_id": 7}), ((0, 20), {"slot": 3}), ((0, 20), {"ports": [2]}), ((-18, -12), {})],
)
def test_slots_that_show_few_links_are_refused(learned, snrs_db, pilots, goes_on):
    y = slots(60, snrs_db, seed=2)[1]
    with pytest.raises(InvalidInputError, match=r"of the 60 links.*SNR is too low.*scrambling identity"):
        chanest.fit(y, pilots=chanest.dmrs(48, **pilots), start_from=learned if goes_on else None)


def test_enough_good_slots_make_up_for_many_silent_ones():
    y = complex_noise((300, 8, 14, 48), 0.1, 0)
    y[::7] = slots(43, (5, 20), seed=4)[1]
    assert gain_db(chanest.fit(y, pilots=PILOTS)) > 0.5


def test_a_report_says_whether_the_starting_mixture_was_kept(learned):
    report = chanest.fit(slots(3, (0, 15), seed=2)[1], pilots=PILOTS).report
    assert report["kept_starting_mixture"] and "converged" not in report
    assert not learned.report["kept_starting_mixture"] and learned.report["iterations"] > 0


def test_each_slot_may_have_its_own_pilots_and_noise_level_and_bad_ones_are_left_out(tmp_path):
    y, pilots = slots(120, (10, 10), seed=3)[1], np.tile(PILOTS, (120, 1, 1, 1))
    pilots[::2, :, :, 36:], y[5], y[6] = 0, np.nan, 0
    np.save(tmp_path / "y.npy", y)
    model = chanest.fit(
        np.load(tmp_path / "y.npy", mmap_mode="r"), pilots=pilots, noise_variance=np.full(120, 0.1)
    )
    assert model.report["links"] == 118 and gain_db(model) > 1.5


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"pilots": PILOTS[..., :24]}, "They must be"),
        ({"pilots": PILOTS, "start_from": chanest.generic_model(antennas=2)}, "of 8 antennas"),
        ({"start_from": GENERIC}, "Give their pilots"),
        ({"pilots": PILOTS, "estimator": "cnn"}, "Leave estimator out"),
    ],
)
def test_a_wrong_call_names_its_cause(keywords, cause):
    with pytest.raises(InvalidInputError, match=cause):
        chanest.fit(slots(2, (0, 0), seed=0)[1], **keywords)
