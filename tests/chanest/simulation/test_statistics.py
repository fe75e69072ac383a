"""What is drawn, against the tables."""

import numpy as np
import pytest

from chanest.simulation.clusters import draw_clusters
from chanest.simulation.config import Environment
from chanest.simulation.draws import LEVELS, IndependentDraws, SpatialDraws, random_stream
from chanest.simulation.large_scale import draw_large_scale, zenith_terms
from chanest.simulation.links import AOA, AOD, ZOA, ZOD, wrap_azimuth
from chanest.simulation.presets import PRESETS
from chanest.simulation.rays import RAY_OFFSETS, SUBCLUSTER, expand_rays, ray_angles
from tests.chanest.simulation.naive import drawn_clusters, drawn_large_scale, links_at, outputs
from tests.chanest.simulation.test_tables import CASES


@pytest.mark.parametrize(("scenario", "model", "state"), CASES)
def test_large_scale_parameters_follow_the_tables(scenario, model, state):
    drawn = drawn_large_scale(30_000, state, scenario=scenario, model=model)
    table = drawn.table
    asd, zsd, asa, zsa = np.log10(np.degrees(drawn.angle_spreads_rad))
    zsd_mean, zsd_std, _ = zenith_terms(table.zenith[state != "LOS"], drawn.geometry)[:, 0]
    normals = [
        drawn.shadowing_db / table.shadowing_db,
        (drawn.k_db - table.k_mean_db) / table.k_std_db if state == "LOS" else None,
        (np.log10(drawn.delay_spread_s) - table.lg_ds_mean) / table.lg_ds_std,
        (asd - table.lg_asd_mean) / table.lg_asd_std,
        (asa - table.lg_asa_mean) / table.lg_asa_std,
        (zsd - zsd_mean) / zsd_std,
        (zsa - table.lg_zsa_mean) / table.lg_zsa_std,
    ]
    used = [index for index, values in enumerate(normals) if values is not None]
    values = np.array([normals[index] for index in used])
    # The caps on the spreads bend the upper tails, so look below them, and correlate signs.
    assert np.percentile(values, [15.87, 50], axis=1) == pytest.approx(
        np.repeat([[-1], [0]], len(used), 1), abs=0.04
    )
    correlation = np.sin(np.pi / 2 * np.corrcoef(values > 0))
    assert correlation == pytest.approx(table.correlation[np.ix_(used, used)], abs=0.04)
    assert np.all(np.degrees(drawn.angle_spreads_rad.max(axis=1)) <= np.array([104, 52, 104, 52]) + 1e-9)


def rms_spread(values, power):
    mean = np.average(values, axis=0, weights=power)
    return np.sqrt(np.average((values - mean) ** 2, axis=0, weights=power))


@pytest.mark.parametrize(("scenario", "model", "state"), CASES)
def test_rays_realise_the_drawn_delay_spread_and_unit_power(scenario, model, state):
    clusters = drawn_clusters(1000, state, scenario=scenario, model=model)
    rays = expand_rays(clusters, 0.1)
    power = rays.amplitude.astype(float) ** 2
    assert np.all((power.sum(axis=0) > 0.96) & (power.sum(axis=0) < 1 + 1e-6))
    ratio = rms_spread(rays.delay_s[rays.tap], power) / clusters.large_scale.delay_spread_s
    assert np.median(ratio) == pytest.approx(1, abs=0.2)
    assert len(rays.delay_s) == clusters.large_scale.table.clusters + 4 + (state == "LOS")
    assert rays.angles_rad[ZOD::2].min() >= 0
    assert rays.angles_rad[ZOD::2].max() <= np.float32(np.pi)


@pytest.mark.parametrize(("scenario", "model"), [("UMa", "B"), ("UMi", "A"), ("RMa", "B"), ("InH", "A")])
def test_clusters_realise_the_drawn_angle_spreads(scenario, model):
    clusters = drawn_clusters(2000, "NLOS", scenario=scenario, model=model)
    for angle in (AOD, ZOD, AOA, ZOA):
        ratio = (
            rms_spread(clusters.angles_rad[angle], clusters.power)
            / clusters.large_scale.angle_spreads_rad[angle]
        )
        assert np.median(ratio) == pytest.approx(1, abs=0.25)


def test_each_angle_draws_its_own_sign():
    clusters = drawn_clusters(2000, "NLOS", scenario="UMa")
    offsets = clusters.angles_rad[:, 5] - clusters.large_scale.geometry.direct_angles_rad
    assert np.corrcoef(np.sign(offsets)) == pytest.approx(np.eye(4), abs=0.08)


def test_the_direct_ray_has_the_k_factors_share_and_the_first_cluster_surrounds_it():
    clusters = drawn_clusters(20_000, "LOS", scenario="UMi")
    large_scale = clusters.large_scale
    assert large_scale.k_db.min() < -9  # where the cubics cross zero
    assert np.abs(clusters.angles_rad).max() < 1000
    assert np.all(clusters.power.T[clusters.is_direct.T] > 0)
    assert (clusters.angles_rad * clusters.is_direct).sum(axis=1) == pytest.approx(
        large_scale.geometry.direct_angles_rad
    )
    rays, ratio = expand_rays(clusters.take(np.arange(100)), 0.1), 10 ** (large_scale.k_db[:100] / 10)
    assert rays.amplitude[-1] ** 2 == pytest.approx(ratio / (ratio + 1), rel=1e-5)
    assert rays.delay_s[-1] == pytest.approx(rays.delay_s.min(axis=0))


def test_centres_of_an_indoor_link():
    clusters = drawn_clusters(4000, "O2I", scenario="UMi", distance_m=40.0, bs_height_m=20)
    zod_deg, zoa_deg = np.degrees(np.median(clusters.angles_rad[ZOD::2, 0], axis=1))
    assert zoa_deg == pytest.approx(90, abs=0.2)
    assert zod_deg == pytest.approx(
        90 + np.degrees(np.arctan(18.5 / 40)) - 10 ** (3.3 - 1.5 * np.log10(40)), abs=0.1
    )


def test_weak_clusters_are_dropped():
    power = drawn_clusters(1000, "NLOS", scenario="UMi", model="A").power
    assert np.any(power == 0)
    assert 10 * np.log10((power / power[0])[power > 0].min()) == pytest.approx(-25, abs=0.1)


def test_rays_are_paired_at_random_but_within_the_taps_of_the_two_strongest_clusters():
    clusters = drawn_clusters(500, "NLOS", scenario="UMa")
    clusters.ray_draws[..., 0] = 7  # ties
    offsets = (ray_angles(clusters, AOA) - clusters.angles_rad[AOA]) / np.radians(15)
    paired = np.abs(offsets[..., None] - RAY_OFFSETS).argmin(axis=-1)
    assert np.all(np.arange(20) == np.sort(paired, axis=0).T)
    assert np.all(SUBCLUSTER[paired[:, :2]].T == SUBCLUSTER)
    assert np.bincount(paired[0, 2:].ravel()) / paired[0, 2:].size == pytest.approx(0.05, abs=0.012)
    assert np.all(np.diff(clusters.power, axis=0) <= 0)


def test_cross_polarisation_and_phases():
    rays = expand_rays(drawn_clusters(200, "NLOS", scenario="UMi"), 0.1)
    xpr_db = -20 * np.log10(rays.cross)
    assert (xpr_db.mean(), xpr_db.std()) == pytest.approx((8, 3), abs=0.05)
    phasors = np.exp(2j * np.pi * rays.phases.reshape(4, -1) / LEVELS)
    assert phasors @ phasors.T.conj() / phasors.shape[1] == pytest.approx(np.eye(4), abs=0.02)


def test_drops_fill_the_sector_evenly_with_the_models_share_in_sight():
    config = PRESETS["umi-4x16"].replace(count=20_000, bs_rows=1, bs_columns=1, bs_bearing_deg=150)
    paths = outputs(config.replace(paths_per_cluster=1, delays="absolute", path_gain="remove"))["paths"]
    last = paths[np.append(np.diff(paths["snapshot"]) > 0, True)]
    ground_m = 18.5 / np.tan(-last["eod_rad"])
    direct = np.abs(np.hypot(ground_m, 18.5) - last["delay_s"] * 299_792_458) < 0.01
    radii_m = np.linspace(35, 315, 1000)
    sight = 18 / radii_m + (1 - 18 / radii_m) * np.exp(-radii_m / 36)
    assert direct.mean() == pytest.approx(np.average(sight, weights=radii_m), abs=0.008)
    assert ground_m[direct].mean() == pytest.approx(np.average(radii_m, weights=radii_m * sight), abs=6)
    off_boresight_deg = np.degrees(wrap_azimuth(last["aod_rad"][direct] - np.radians(150)))
    assert np.percentile(off_boresight_deg, [0, 25, 75, 100]) == pytest.approx([-60, -30, 30, 60], abs=3)


def test_fields_are_standard_normal_with_exponential_correlation():
    gaps_m = np.array([0, 2, 10, 30])
    ground_m = np.stack([100 + 0.6 * gaps_m, 0.8 * gaps_m])
    values = SpatialDraws(0, ground_m).normal("test", 10, 8000)
    assert values.T @ values[:, 0] / len(values) == pytest.approx(np.exp(-gaps_m / 10), abs=0.05)
    assert np.percentile(values, [2.275, 50]) == pytest.approx([-2, 0], abs=0.08)


@pytest.mark.parametrize("state", ["LOS", "NLOS"])
def test_two_terminals_at_one_place_get_the_same_rays(state):
    environment, links = Environment(scenario="UMa"), links_at([100, 400, 100, 100], los=state == "LOS")
    for draws, alike in (
        (SpatialDraws(0, links.geometry.position_m[:2]), True),
        (IndependentDraws(random_stream(0), 4), False),
    ):
        draws = draws.of_links(np.arange(4), state, floor=np.array([0, 0, 0, 1]))
        rays = expand_rays(
            draw_clusters(draw_large_scale(environment, environment.table(state), links, draws), draws), 0.1
        )
        for values in (rays.angles_rad, rays.amplitude, rays.cross, rays.phases):
            assert [np.allclose(values[..., 0], values[..., link]) for link in (1, 2, 3)] == [
                False,
                alike,
                False,
            ]


def test_consistent_drops_at_one_place_get_the_same_channel():
    one_place = {"min_distance_m": 90, "max_distance_m": 90, "sector_deg": 0, "path_gain": "keep"}
    channels = outputs(PRESETS["umi-4x16"].replace(count=1030, spatial_consistency=True, **one_place))[
        "channels"
    ]
    assert np.abs(channels - channels[0]).max() < 1e-4 * np.abs(channels).max()
