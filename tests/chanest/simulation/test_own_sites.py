"""A site's own parameters in place of a scenario's, and routes on which clusters are born and die."""

import numpy as np
import pytest

import chanest
from chanest.simulation.presets import PRESETS
from chanest.simulation.simulator import simulate

ONE_ANTENNA = {"bs_rows": 1, "bs_columns": 1, "bs_polarization": "vertical", "seed": 3}


def rms_spreads(paths, field):
    numbers, powers = paths["snapshot"], 10 ** (paths["power_db"] / 10)
    first, second = (
        np.bincount(numbers, powers * paths[field] ** n) / np.bincount(numbers, powers) for n in (1, 2)
    )
    return np.sqrt(second - first**2)


@pytest.mark.parametrize("state", ["los", "nlos"])
def test_each_drop_has_the_spread_that_is_given(state):
    own = {"lg_ds_mean": -6.5, "lg_ds_std": 0, "lg_zsd_mean": 0.3, "lg_zsd_std": 0, "k_std_db": 0}
    site = chanest.simulate(
        count=50, parameters=own, line_of_sight=state, paths_per_cluster=20, **ONE_ANTENNA
    )
    np.testing.assert_allclose(rms_spreads(site.paths, "delay_s"), 10**-6.5, rtol=0.02)
    np.testing.assert_allclose(np.degrees(rms_spreads(site.paths, "eod_rad")), 10**0.3, rtol=0.02)


def test_one_value_leaves_the_rest_as_it_was():
    fields = {"count": 20, "paths_per_cluster": 1, "path_gain": "keep", "delays": "absolute", **ONE_ANTENNA}
    own = {"path_loss_exponent": 3, "shadowing_db": 0, "line_of_sight": "los"}
    usual = chanest.simulate(line_of_sight="los", **fields).paths
    site = chanest.simulate(parameters=own, **fields)
    assert all(np.array_equal(site.paths[name], usual[name]) for name in ("delay_s", "aod_rad"))
    first = site.paths[site.paths["snapshot"] == 0]
    range_m, wavelength_m = 299_792_458 * first["delay_s"].min(), 299_792_458 / site.geometry.carrier_hz
    loss_db = 20 * np.log10(4 * np.pi / wavelength_m) + 30 * np.log10(range_m)
    assert 10 * np.log10(np.sum(10 ** (first["power_db"] / 10))) == pytest.approx(-loss_db, abs=0.05)


def test_correlations_that_contradict_the_scenarios_are_kept():
    own = {"correlation": {"DS-ASA": -0.9, "ASD-DS": 0.4}}
    matrix = PRESETS["uma-pedestrian"].replace(parameters=own).table("LOS").correlation
    assert np.linalg.eigvalsh(matrix).min() > 0 and matrix[2, 3:5].tolist() == [0.4, -0.9]


@pytest.mark.parametrize(
    "fields",
    [
        {"parameters": {"lg_ds": -7}},
        {"parameters": {"lg_ds_mean": 100}},
        {"parameters": {"correlation": {"DS-DS": 1}}},
        {"parameters": {"path_loss_1m_db": 40}},
        {"cluster_lifetime_m": 10},
        {"preset": "uma-births", "cluster_lifetime_m": 0.01},
    ],
)
def test_refusals(fields):
    with pytest.raises(chanest.InvalidInputError):
        chanest.simulate(count=1, **fields)


@pytest.mark.parametrize("state", ["los", "nlos"])
def test_clusters_are_born_and_die_and_are_tracked(state):
    walk = {"count": 600, "waypoints_m": [[150, -30], [210, -30]], "line_of_sight": state, **ONE_ANTENNA}
    paths = chanest.simulate("uma-births", **walk).paths
    report = chanest.track(paths)
    assert report.scores.true_clusters > 50 and report.scores.rand_index > 0.9
    low, high = report.lifetimes["m"].log_normal.median_ci
    assert low < 11 and high > 9 and report.births.per_m > 0.5
    if state == "los":
        assert report.tracks["snapshots_seen"].max() == 600


def test_births_do_not_depend_on_the_pieces_and_do_not_make_the_channel_jump():
    config = PRESETS["uma-births"].replace(
        count=1100, waypoints_m=[[150, 0], [151, 0]], cluster_lifetime_m=0.5, bs_rows=2, bs_columns=2
    )
    whole, cut = (
        np.concatenate([p.channels for p in simulate(config, 1, piece_snapshots=n)]) for n in (512, 100)
    )
    assert np.array_equal(whole, cut)
    assert np.linalg.norm(np.diff(whole, axis=0), axis=1).max() < 0.35 * np.linalg.norm(whole, axis=1).mean()
