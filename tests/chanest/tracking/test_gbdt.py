import numpy as np
import pytest

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.model_file import load_model, save_model
from chanest.paths import path_set
from chanest.tracking.gbdt.evaluation import evaluate, splits
from chanest.tracking.gbdt.options import GbdtOptions
from chanest.tracking.gbdt.responses import TapGrid
from chanest.tracking.gbdt.training import fit_gbdt, make_examples
from chanest.tracking.route import Route
from tests.sounding import Planar, noise

OPTIONS = GbdtOptions(rounds=40)


def two_reflections(count=200):
    """The stronger passes an azimuth of 180°. The weaker comes first, and only for a while."""
    along = np.linspace(0, 1, count)[:, None]
    return path_set(
        snapshot=np.arange(count)[:, None],
        delay_s=[3e-7, 1e-7] + along * [2e-7, -5e-8],
        power_db=np.where(along < 0.7, [-80, -86], [-80, -np.inf]),
        aod_rad=np.angle(np.exp(1j * np.radians([150, 20] + along * [60, -30]))),
        eod_rad=np.radians([-10, 5] + along * 4),
        true_cluster=[7, 3],
    )


@pytest.fixture(scope="module")
def examples():
    return make_examples(two_reflections(), None, OPTIONS)


def test_rebuilt_response_is_a_sum_of_sinc_pulses():
    delays_s, powers_db = np.array([50e-9, 63.1e-9, 63.1e-9, 171e-9]), np.array([-700.0, -703, -706, -710])
    route = Route.of(path_set(snapshot=0, delay_s=delays_s, power_db=powers_db))
    grid = TapGrid.covering(route, 200e6)
    assert (grid.first_delay_s, grid.taps) == (0, 40)
    expected = 10 ** (powers_db / 10) @ np.sinc(200e6 * delays_s[:, None] - np.arange(40)) ** 2
    np.testing.assert_allclose(grid.rebuild(route)[0] ** 2, expected, rtol=1e-5)
    with pytest.raises(LimitExceededError, match="bandwidth_hz"):
        TapGrid.covering(route, 1e12)


def test_targets_are_ranked_by_power(examples):
    np.testing.assert_allclose(examples.targets["aod_deg"][[0, -1]], [[150, 20], [-150, np.nan]])
    tracked = make_examples(two_reflections(), None, GbdtOptions(targets="tracking"))
    np.testing.assert_allclose(tracked.targets["delay_s"], examples.targets["delay_s"])


def test_responses_may_have_rows_for_empty_snapshots():
    paths = two_reflections(30)
    paths["power_db"][paths["snapshot"] == 4] = -np.inf
    responses = np.eye(30) * (np.arange(30) != 4)
    examples = make_examples(paths, responses, OPTIONS)
    assert np.array_equal(examples.profiles.levels_db.argmax(axis=1), examples.snapshots)
    with pytest.raises(InvalidInputError, match="31 responses for 29 snapshots"):
        make_examples(paths, np.eye(31), OPTIONS)


def test_splits_hold_out_a_fifth():
    blocked, random = splits(1000, 0.2, seed=0).values()
    assert blocked.sum() == random.sum() == 200
    assert np.count_nonzero(np.diff(blocked)) == 8 and np.count_nonzero(np.diff(random)) > 200


def test_trees_learn_and_the_simple_predictors_are_what_they_say(examples):
    evaluation = evaluate(examples, OPTIONS)
    rmse = evaluation.rmse()
    assert rmse["random"]["gbdt"]["aod_deg"] < 2 and rmse["blocked"]["gbdt"]["delay_s"] < 1e-9
    assert 10 < rmse["random"]["mean"]["aod_deg"] < 20  # not 180°, although the azimuth wraps

    test, delays_s = evaluation.held_out["blocked"], examples.targets["delay_s"]
    errors = delays_s[test] - np.nanmean(delays_s[~test], axis=0)
    assert rmse["blocked"]["mean"]["delay_s"] == pytest.approx(np.sqrt(np.nanmean(errors**2)))
    levels_db = examples.profiles.levels_db + examples.profiles.peak_db[:, None]
    nearest = np.argmin(np.linalg.norm(levels_db[test][:, None] - levels_db[~test], axis=2), axis=1)
    assert np.array_equal(
        evaluation.predictions["blocked"]["nearest"]["delay_s"][:, 0], delays_s[~test][nearest, 0]
    )


def test_the_seed_and_the_file_keep_the_predictions(examples, tmp_path):
    options = GbdtOptions(rounds=5)
    model = fit_gbdt(examples, options, seed=3)
    assert model.trees == fit_gbdt(examples, options, seed=3).trees
    save_model(model, file := tmp_path / "trees.npz")
    loaded = load_model(file)
    pairs = np.stack([examples.responses, 0 * examples.responses], axis=-1)
    for name, values in model.predict(examples.responses).items():
        assert np.array_equal(loaded.predict(pairs)[name], values)
        np.testing.assert_allclose(loaded.predict(examples.responses[2])[name], values[2])


def test_targets_that_follow_tracks_do_not_jump():
    paths = two_reflections()
    paths["power_db"][(paths["true_cluster"] == 3) & (paths["snapshot"] < 30)] = -70
    by_power, by_track = (
        make_examples(paths, None, GbdtOptions(order=order)) for order in ("power", "track")
    )
    np.testing.assert_allclose(by_power.targets["aod_deg"][0], [20, 150])
    np.testing.assert_allclose(
        by_track.targets["delay_s"], make_examples(two_reflections(), None, OPTIONS).targets["delay_s"]
    )


def test_antennas_give_the_direction_where_the_place_does_not(tmp_path):
    """The delay never changes, and the azimuth swings to and fro."""
    rng, sounder = np.random.default_rng(0), Planar(4, 4)
    azimuths_rad = 0.8 * np.sin(np.arange(300) / 17)
    paths = path_set(snapshot=np.arange(300), delay_s=5e-8, power_db=0, aod_rad=azimuths_rad, true_cluster=0)
    responses = sounder.across(azimuths_rad, -0.2)[:, :, None] * (np.arange(24) == 10) + 0.05 * noise(
        (300, 16, 24), rng
    )
    examples = make_examples(paths, responses, OPTIONS)
    assert examples.pairs[0].tolist() == [True, True, True, False] * 4
    rmse = evaluate(examples, OPTIONS).rmse(clusters=1)["blocked"]
    assert rmse["gbdt"]["aod_deg"] < 0.1 * rmse["mean"]["aod_deg"]

    save_model(fit_gbdt(examples, OPTIONS), file := tmp_path / "trees.npz")
    (model := load_model(file)).warm()
    np.testing.assert_allclose(model.predict(responses)["aod_deg"][:, 0], np.degrees(azimuths_rad), atol=2)
    with pytest.raises(InvalidInputError, match="16 antennas"):
        model.predict(responses[:, :8])
    assert make_examples(paths, responses, GbdtOptions(directions=False)).pairs is None
