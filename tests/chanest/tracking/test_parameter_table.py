"""From a route to a table in the form of TR 38.901, and from that to a simulation."""

import json

import numpy as np
import pytest
from scipy.signal import lfilter

import chanest
from chanest.paths import path_set
from chanest.tracking.series import Series
from tests.measuring import drops_table
from tests.synthetic_routes import Recipe, steady_clusters, synthetic_route


def wandering(rng, count, steps):
    """Standard normal, with a correlation of 1/e after so many steps."""
    memory = np.exp(-1 / steps)
    return lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.normal(size=count + 200))[200:]


def test_intervals_hold_the_truth_on_correlated_snapshots():
    rng, hits = np.random.default_rng(0), []
    for _ in range(200):
        one, two = wandering(rng, 1500, 10), wandering(rng, 1500, 10)
        series = Series(one)
        estimates = series.mean(), series.deviation(), series.decorrelation_steps()
        estimates += (series.correlation(Series(0.6 * one + 0.8 * two)),)
        hits.append(
            [each.low < truth < each.high for each, truth in zip(estimates, (0, 1, 10, 0.6), strict=True)]
        )
    assert np.mean(hits, axis=0).min() > 0.9


def test_the_table_of_a_route_with_known_statistics():
    rng, count = np.random.default_rng(1), 1200
    delay, other, k, shadowing = (wandering(rng, count, 6) for _ in range(4))
    ranges_m, k_factor = np.linspace(20, 200, count), 10 ** ((8 + 3 * k) / 10)
    shares = np.c_[k_factor, np.ones(count)] / (1 + k_factor[:, None])
    # Two paths a distance d apart have the spread d √(p₁ p₂).
    apart = np.outer(shares.prod(axis=1) ** -0.5, [0, 1])
    paths = path_set(
        snapshot=np.arange(count)[:, None],
        power_db=10 * np.log10(shares) + (4 * shadowing - 40 - 27 * np.log10(ranges_m))[:, None],
        delay_s=ranges_m[:, None] / 299_792_458 + apart * 10 ** (-7.2 + 0.3 * delay[:, None]),
        aod_rad=apart * np.radians(10 ** (0.6 + 0.1 * (0.6 * delay + 0.8 * other)[:, None])),
    )
    table = chanest.track(paths, step_m=0.5, ranges_m=ranges_m).parameters
    truth = {"lg_ds_mean": -7.2, "lg_ds_std": 0.3, "lg_asd_mean": 0.6, "lg_asd_std": 0.1, "k_mean_db": 8}
    truth |= {"k_std_db": 3, "path_loss_exponent": 2.7, "path_loss_1m_db": 40, "shadowing_db": 4}
    for name, value in truth.items():
        assert table["intervals"][name][0] < value < table["intervals"][name][1], name
    assert table["correlation"]["DS-ASD"] == pytest.approx(0.6, abs=0.1)
    assert table["distance_m"]["DS"] == pytest.approx(3, rel=0.3)
    assert table["line_of_sight"] == "los" and "lg_asa_mean" not in table
    by_delay = chanest.track(paths[:400], absolute_delays=True).parameters["path_loss_exponent"]
    assert by_delay == pytest.approx(
        chanest.track(paths[:400], ranges_m=ranges_m[:200]).parameters["path_loss_exponent"]
    )


def test_a_short_route_leaves_out_what_it_cannot_support():
    table = chanest.track(steady_clusters(6), step_m=0.1).parameters
    assert table["clusters"] == 6 and "lg_ds_mean" in table and json.dumps(table, allow_nan=False)
    assert {"lg_ds_std", "correlation.DS-ASD", "distance_m.DS", "path_loss_exponent", "cluster_ds_ns"} <= {
        *table["left_out"]
    }
    assert not {"lg_ds_std", "correlation", "distance_m", "path_loss_exponent", "cluster_ds_ns"} & {*table}


def test_cluster_spreads_go_into_a_simulation():
    table = chanest.track(synthetic_route(Recipe(snapshots=60))).parameters
    spreads = [table[f"cluster_{name}"] for name in ("ds_ns", "asd_deg", "zsd_deg", "asa_deg", "zsa_deg")]
    assert spreads == pytest.approx([8, 2, 1.5, 6, 3], rel=0.1)
    paths = chanest.simulate(count=1, parameters=table, paths_per_cluster=20, seed=0).paths
    assert paths["true_cluster"].max() < round(table["clusters"])
    assert np.degrees(paths["eod_rad"][:20].std()) == pytest.approx(table["cluster_zsd_deg"], rel=0.02)


@pytest.mark.parametrize("state", ["los", "nlos"])
def test_drops_made_from_a_table_have_its_spreads(state):
    measured = drops_table(600, 1, scenario="UMa", bs_height_m=25, line_of_sight=state)
    again = drops_table(150, 2, parameters=measured)
    assert again["line_of_sight"] == measured["line_of_sight"] == state
    for name in [f"lg_{spread}_mean" for spread in ("ds", "asd", "asa", "zsd", "zsa")] + [
        "path_loss_exponent"
    ]:
        (low, high), (least, most) = (each["intervals"][name] for each in (measured, again))
        assert low < most and least < high, name
    # The standard's procedure meets only some of its own table: docs/validation.md lists the rest.
    for name, value in (
        {"k_mean_db": 9} if state == "los" else {"lg_ds_mean": -6.44, "lg_asd_mean": 1.41}
    ).items():
        assert measured["intervals"][name][0] < value < measured["intervals"][name][1], name


@pytest.mark.parametrize("fields", [{"ranges_m": [1, 2]}, {"ranges_m": [1, 2, 3], "absolute_delays": True}])
def test_ranges_that_cannot_be_right_are_refused(fields):
    with pytest.raises(chanest.InvalidInputError, match="ranges_m"):
        chanest.track(steady_clusters(3), **fields)
