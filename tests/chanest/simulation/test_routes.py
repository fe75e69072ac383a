import numpy as np
import pytest

from chanest.paths import path_set
from chanest.simulation.clusters import draw_clusters
from chanest.simulation.links import Geometry, wrap_azimuth
from chanest.simulation.motion import move_clusters
from chanest.simulation.presets import PRESETS
from chanest.simulation.route_study import path_set_deviations, study_route, trace_route
from chanest.simulation.routes import Route, route_blocks
from tests.chanest.simulation.naive import (
    about_y,
    about_z,
    direction,
    outputs,
    phi_vector,
    relative_error,
    theta_vector,
)

WALK = PRESETS["uma-pedestrian"].replace(bs_rows=2, bs_columns=4, paths_per_cluster=0, response_antennas=0)
SHORT = WALK.replace(waypoints_m=[[100, 0], [100, 4], [104, 4]], count=1600)  # 5 mm steps, in four blocks
LIGHT_MPS = 299_792_458


def step(angles_rad, length_m, mirror, *steps_m):
    lengths, angles = move_clusters(
        np.array([float(length_m)]),
        np.array(angles_rad, float)[:, None].copy(),
        np.array([float(mirror)]),
        np.array(steps_m, float).T.copy(),
    )
    return lengths[0, -1], angles[:, 0, -1]


@pytest.mark.parametrize(("mirror", "aod_deg"), [(1, 20.193643), (-1, 19.806357)])
def test_the_worked_step(mirror, aod_deg):
    length_m, angles_rad = step(np.radians([20, 100, 140, 80]), 150, mirror, (0.3, 0.4, 0))
    assert length_m == pytest.approx(149.973113, abs=1e-6)
    assert np.degrees(angles_rad) == pytest.approx([aod_deg, 100.001811, 140.193643, 79.998189], abs=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_a_step_in_any_direction_follows_the_standards_rotation(seed):
    rng = np.random.default_rng(seed)
    (aod, aoa), (zod, zoa) = rng.uniform(-3, 3, 2), rng.uniform(0.4, 2.7, 2)
    mirror, shift_m = rng.choice([-1, 1]), rng.uniform(-0.5, 0.5, 3)
    rotation = about_z(aod + np.pi) @ about_y(np.pi / 2 - zod) @ np.diag([1, mirror, 1])
    mirrored_m = rotation @ about_y(np.pi / 2 - zoa) @ about_z(-aoa) @ shift_m
    expected = [
        aod + mirrored_m @ phi_vector(aod) / (200 * np.sin(zod)),
        zod + mirrored_m @ theta_vector(aod, zod) / 200,
        aoa - shift_m @ phi_vector(aoa) / (200 * np.sin(zoa)),
        zoa - shift_m @ theta_vector(aoa, zoa) / 200,
    ]
    length_m, angles_rad = step([aod, zod, aoa, zoa], 200, mirror, shift_m)
    assert angles_rad == pytest.approx(expected, abs=1e-12)
    assert length_m == pytest.approx(200 - direction(aoa, zoa) @ shift_m)


@pytest.mark.parametrize(("start", "end"), [((50, -20, 1.5), (30, 25, 12)), ((-9, 0, 1), (9, 0, 1))])
def test_stepping_a_direct_path_has_an_error_proportional_to_the_step(start, end):
    ends = Geometry(np.array([start, end], float).T, 25)  # the second passes right under the mast
    errors = []
    for steps in (100, 400):
        shifts_m = [np.subtract(end, start) / steps] * steps
        length_m, angles_rad = step(ends.direct_angles_rad[:, 0], ends.distance_m[0], 1, *shifts_m)
        off_rad = wrap_azimuth(angles_rad - ends.direct_angles_rad[:, 1])
        errors.append(np.abs(off_rad).max() + abs(length_m / ends.distance_m[1] - 1))
    assert errors[0] < 0.03
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.1)


def test_the_direct_path_follows_the_geometry():
    config = WALK.replace(
        waypoints_m=[[60, -40], [60, 40, 9]], count=500, line_of_sight="los", delays="absolute"
    )
    paths = outputs(config.replace(paths_per_cluster=1))["paths"].reshape(500, -1)
    direct, share = paths[:, -1], np.arange(500) / 500
    y_m, drop_m = 80 * share - 40, 23.5 - 7.5 * share
    distance_m = np.sqrt(60**2 + y_m**2 + drop_m**2)
    assert direct["delay_s"] * LIGHT_MPS == pytest.approx(distance_m)
    assert direct["aod_rad"] == pytest.approx(np.arctan2(y_m, 60), abs=1e-6)
    assert direct["eoa_rad"] == pytest.approx(np.arcsin(drop_m / distance_m), abs=1e-6)
    assert wrap_azimuth(direct["phase_rad"] + 2 * np.pi * distance_m / config.wavelength_m) == pytest.approx(
        0, abs=1e-5
    )
    assert direct["time_s"] == pytest.approx(share * np.hypot(80, 7.5) / 1.4)
    assert paths[:, direct["true_cluster"][0]]["aod_rad"] == pytest.approx(direct["aod_rad"], abs=1e-6)


@pytest.mark.parametrize("state", ["los", "nlos"])
def test_with_sc1_nothing_jumps(state):
    made = outputs(SHORT.replace(line_of_sight=state, paths_per_cluster=20, subcarriers=4))
    paths = made["paths"].reshape(SHORT.count, -1)  # no cluster comes or goes
    assert np.all(paths["true_cluster"] == paths["true_cluster"][0])
    assert np.abs(np.diff(paths["delay_s"], axis=0)).max() <= 2.001 * 0.005 / LIGHT_MPS  # nor is split anew
    assert np.abs(np.diff(paths["power_db"], axis=0)).max() < 0.15
    for name in ("aod_rad", "eod_rad", "aoa_rad", "eoa_rad"):
        assert np.abs(wrap_azimuth(np.diff(paths[name], axis=0))).max() < 1e-3
    # Each ray's phase advances by its Doppler shift, across blocks and round the corner.
    turned = wrap_azimuth(np.diff(paths["phase_rad"], axis=0))
    assert np.abs(turned - 2 * np.pi * paths["doppler_hz"][:-1] * 0.005 / 1.4).max() < 1e-4
    channels = made["channels"].reshape(SHORT.count, -1)
    change = np.linalg.norm(np.diff(channels, axis=0), axis=1) / np.linalg.norm(channels, axis=1).mean()
    assert change.max() < 2 * 2 * np.pi * 0.005 / SHORT.wavelength_m


@pytest.mark.parametrize("seed", range(4))
def test_a_los_route_starts_with_the_powers_of_its_drop(seed):
    config = SHORT.replace(line_of_sight="los")
    route = Route(config, seed)
    origin = route.geometry(np.zeros(1))
    drop = draw_clusters(route.large_scale(origin), route.fields(origin))
    moved = next(route_blocks(config, seed)).groups[0][1]
    assert moved.power[:, 0] == pytest.approx(drop.power[:, 0])
    assert moved.power[:, 1] == pytest.approx(drop.power[:, 0], rel=0.03)


def neighbour_correlation(channels):
    unit = channels / np.linalg.norm(channels, axis=1, keepdims=True)
    return abs(np.vecdot(unit[:-1], unit[1:]).mean())


def test_without_sc1_snapshots_are_independent_but_shadowing_is_not():
    redrawn = SHORT.replace(spatial_consistency=False)
    assert neighbour_correlation(outputs(redrawn)["channels"]) < 0.05
    assert neighbour_correlation(outputs(SHORT)["channels"]) > 0.9
    trace = trace_route(redrawn, 0)
    assert abs(np.corrcoef(trace.delay_s[0, :-1], trace.delay_s[0, 1:])[0, 1]) < 0.1
    assert trace.shadowing_db == pytest.approx(trace_route(SHORT, 0).shadowing_db)


def test_shadowing_along_a_route_has_the_tables_deviation_and_distance():
    route = Route(WALK.replace(waypoints_m=[[100, -4000], [100, 4000], [4000, 0]]), 0)
    shadowing_db = route.large_scale(route.geometry(np.arange(0, 13_000, 10.0))).shadowing_db
    assert shadowing_db.std() == pytest.approx(6, rel=0.15)
    for lag in (1, 5):
        assert np.corrcoef(shadowing_db[:-lag], shadowing_db[lag:])[0, 1] == pytest.approx(
            np.exp(-lag / 5), abs=0.12
        )


def test_rural_shadowing_has_no_step_at_the_breakpoint():
    config = PRESETS["rma-2x8"].replace(waypoints_m=[[700, 0], [850, 0]], count=3000, line_of_sight="los")
    trace = trace_route(config, 0)
    assert np.abs(np.diff(trace.shadowing_db - trace.path_loss_db)).max() < 0.7


def test_long_steps_are_subdivided():
    line = WALK.replace(waypoints_m=[[100, 0], [100, 1188]], subcarriers=2)
    coarse, fine = (outputs(line.replace(count=count))["channels"] for count in (12, 1200))  # 99 and 0.99 m
    assert relative_error(coarse, fine[::100]) < 1e-4


def test_a_route_is_indoors_only_on_request_and_knows_when_it_is_too_long():
    assert [Route(WALK.replace(indoor_share=share), 0).table.state for share in (0.99, 1)] == ["NLOS", "O2I"]
    assert not WALK.outruns_its_clusters
    assert WALK.replace(waypoints_m=[[50, 0], [500, 0]]).outruns_its_clusters


def test_walking_under_a_ceiling_base_station():
    config = PRESETS["inh-4x4"].replace(waypoints_m=[[-30, 0], [30, 0]], count=200, line_of_sight="los")
    made = outputs(config.replace(paths_per_cluster=4))
    assert np.isfinite(made["channels"]).all()
    assert np.abs(made["paths"]["eod_rad"]).max() <= np.pi / 2


def test_sc1_steadies_a_route_and_a_path_set_is_measured_alike():
    config = SHORT.replace(count=400, paths_per_cluster=1)
    own, with_sc1, without = study_route(config, 0, {"own": outputs(config)["paths"]}).deviations
    for key in ("delay_std_ns", "aod_std_deg", "eod_std_deg"):
        assert with_sc1[key] < without[key]
        assert own[key] == pytest.approx(with_sc1[key], rel=1e-4)


def test_deviations_wrap_azimuths_and_skip_padding_and_missing_angles():
    paths = path_set(
        snapshot=[5, 3, 5],
        delay_s=[1e-6, 2e-6, -1],
        power_db=[-700, -80, -np.inf],
        aod_rad=np.radians([179, -179, 0]),
    )
    assert path_set_deviations(paths) == {
        "delay_std_ns": 0,
        "aod_std_deg": pytest.approx(1),
        "eod_std_deg": None,
    }
