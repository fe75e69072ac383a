"""Line of sight, path loss and penetration loss."""

import numpy as np
from numpy import log10 as lg
from numpy.typing import NDArray

from chanest.simulation.config import Environment
from chanest.simulation.draws import Draws
from chanest.simulation.links import Geometry, Links
from chanest.simulation.tables import COMMON, Scenario, los_distance_m
from chanest.types import Reals

_PENETRATION, _DISTANCE_M = COMMON["penetration"], COMMON["distance_m"]


def draw_indoor(environment: Environment, draws: Draws) -> NDArray[np.bool_]:
    return draws.uniform("indoor", _DISTANCE_M["indoor_state"]) <= environment.indoor_share


def draw_links(
    environment: Environment, geometry: Geometry, indoor: NDArray[np.bool_], draws: Draws
) -> Links:
    depth_m, penetration_db = draw_penetration(environment, indoor, draws)
    return draw_states(environment, geometry, indoor, depth_m, penetration_db, draws)


def draw_penetration(
    environment: Environment, indoor: NDArray[np.bool_], draws: Draws
) -> tuple[Reals, Reals]:
    """Each terminal's depth in its building in m, and the loss in dB of that building or of its car."""
    if environment.scenario == "InH":
        return np.zeros(len(indoor)), np.zeros(len(indoor))
    depths_m = _PENETRATION["depth_m"][environment.scenario] * draws.uniform(
        "depth", _DISTANCE_M["indoor_depth"], 2
    )
    high_loss, in_car = draws.uniform("building", _DISTANCE_M["building_type"], 2) <= np.array(
        [[environment.high_loss_share], [environment.car_share]]
    )
    deviation = draws.normal("penetration", _DISTANCE_M["penetration"])
    if environment.uses_model_a_losses:
        depth_m, wall_db = depths_m[0], _PENETRATION["model_a_wall_db"][environment.scenario]
    else:
        low_db, high_db = (
            wall_loss_db(wall, environment.carrier_hz) + _PENETRATION[wall]["std_db"] * deviation
            for wall in ("low_loss", "high_loss")
        )
        depth_m, wall_db = depths_m.min(axis=0), np.where(high_loss, high_db, low_db)
    building_db = wall_db + _PENETRATION["indoor_db_per_m"] * depth_m
    car_db = _PENETRATION["car"]["mean_db"] + _PENETRATION["car"]["std_db"] * deviation
    return depth_m * indoor, np.where(indoor, building_db, car_db * in_car)


def wall_loss_db(wall: str, carrier_hz: float) -> float:
    shares, loss_db, db_per_ghz = np.transpose(_PENETRATION[wall]["materials"])
    passed = shares @ 10 ** (-(loss_db + db_per_ghz * carrier_hz / 1e9) / 10)
    return float(_PENETRATION["incidence_db"] - 10 * lg(passed))


def draw_states(
    environment: Environment,
    geometry: Geometry,
    indoor: NDArray[np.bool_],
    depth_m: Reals,
    penetration_db: Reals,
    draws: Draws,
) -> Links:
    """The part of a link that differs from one site to the next."""
    distance_m, height_m = geometry.ground_distance_m, geometry.height_m
    sight, raised, level = draws.uniform("sight", los_distance_m(environment.scenario), 3)
    if environment.line_of_sight == "auto":
        los = sight <= los_probability(environment.scenario, distance_m - depth_m, height_m)
    else:
        los = np.full(len(geometry), environment.line_of_sight == "los")
    environment_height_m = np.ones(len(geometry))
    if environment.scenario == "UMa":
        # A high terminal may reflect off roofs at 12, 15, … m, below both itself and the mast.
        roofs = (np.minimum(height_m, geometry.bs_height_m) - 1.5 - 12) // 3 + 1
        over_roofs = (raised > 1 / (1 + _high_terminal_term(distance_m, height_m))) & (roofs >= 1)
        environment_height_m = np.where(over_roofs, 9 + 3 * np.ceil(level * roofs), 1)
    return Links(geometry, indoor, los, penetration_db, environment_height_m)


def los_probability(scenario: Scenario, distance_m: Reals, height_m: Reals) -> Reals:
    """Of a terminal at `height_m` whose link runs `distance_m` over open ground."""
    if scenario == "InH":
        probability = np.where(
            distance_m <= 49, np.exp(-(distance_m - 5) / 70.8), 0.54 * np.exp(-(distance_m - 49) / 211.7)
        )
    elif scenario == "RMa":
        probability = np.exp(-(distance_m - 10) / 1000)
    else:
        near = 18 / np.maximum(distance_m, 18)
        probability = near + (1 - near) * np.exp(-distance_m / (36 if scenario == "UMi" else 63))
        if scenario == "UMa":
            probability = probability * (1 + _high_terminal_term(distance_m, height_m))
    return np.asarray(np.minimum(probability, 1))


def _high_terminal_term(distance_m: Reals, height_m: Reals) -> Reals:
    by_distance = 1.25 * (distance_m / 100) ** 3 * np.exp(-distance_m / 150) * (distance_m > 18)
    term: Reals = by_distance * (np.maximum(height_m - 13, 0) / 10) ** 1.5
    return term


def path_loss_db(environment: Environment, links: Links) -> Reals:
    """The outdoor loss over the whole distance, without penetration or shadowing."""
    if (own := environment.parameters) and own.path_loss_exponent is not None:
        free_space_db = 20 * lg(4 * np.pi / environment.wavelength_m)
        at_1m_db = free_space_db if own.path_loss_1m_db is None else own.path_loss_1m_db
        return np.asarray(at_1m_db + 10 * own.path_loss_exponent * lg(links.geometry.distance_m))
    loss = {"InH": _indoor_db, "UMa": _urban_db, "UMi": _urban_db, "RMa": _rural_db}[environment.scenario]
    return np.where(links.los, *loss(environment, links))


def _indoor_db(environment: Environment, links: Links) -> tuple[Reals, Reals]:
    lg_distance, lg_ghz = lg(links.geometry.distance_m), lg(environment.carrier_hz / 1e9)
    if environment.uses_model_a_losses:
        return 32.8 + 16.9 * lg_distance + 20 * lg_ghz, 11.5 + 43.3 * lg_distance + 20 * lg_ghz
    los_db = 32.4 + 17.3 * lg_distance + 20 * lg_ghz
    return los_db, np.maximum(los_db, 17.3 + 38.3 * lg_distance + 24.9 * lg_ghz)


def _urban_db(environment: Environment, links: Links) -> tuple[Reals, Reals]:
    geometry, model_a = links.geometry, environment.uses_model_a_losses
    lg_distance, lg_ghz = lg(geometry.distance_m), lg(environment.carrier_hz / 1e9)
    mast_m, height_m, ground_m = geometry.bs_height_m, geometry.height_m, links.environment_height_m
    breakpoint_m = 4 * (mast_m - ground_m) * (height_m - ground_m) / environment.wavelength_m
    intercept, slope = (32.4, 21) if environment.scenario == "UMi" and not model_a else (28, 22)
    far_db = 40 * lg_distance - (40 - slope) / 2 * lg(breakpoint_m**2 + (mast_m - height_m) ** 2)
    near = geometry.ground_distance_m <= breakpoint_m
    los_db = intercept + 20 * lg_ghz + np.where(near, slope * lg_distance, far_db)
    if environment.scenario == "UMa" and model_a:
        nlos_db = _macro_db(environment, geometry, 20, 20, 1.5) - 0.6 * (height_m - 1.5)
    elif environment.scenario == "UMa":
        nlos_db = 13.54 + 39.08 * lg_distance + 20 * lg_ghz - 0.6 * (height_m - 1.5)
    elif model_a:
        nlos_db = 22.7 + 36.7 * lg_distance + 26 * lg_ghz - 0.3 * (height_m - 1.5)
    else:
        nlos_db = 22.4 + 35.3 * lg_distance + 21.3 * lg_ghz - 0.3 * (height_m - 1.5)
    return los_db, np.maximum(los_db, nlos_db)


def rural_breakpoint_m(environment: Environment, geometry: Geometry) -> Reals:
    return 2 * np.pi * geometry.bs_height_m * geometry.height_m / environment.wavelength_m


def _rural_db(environment: Environment, links: Links) -> tuple[Reals, Reals]:
    geometry, buildings_m = links.geometry, environment.building_height_m
    breakpoint_m = rural_breakpoint_m(environment, geometry)
    near_m = np.where(geometry.ground_distance_m <= breakpoint_m, geometry.distance_m, breakpoint_m)
    los_db = (
        20 * lg(40 * np.pi * near_m * environment.carrier_hz / 3e9)
        + min(0.03 * buildings_m**1.72, 10) * lg(near_m)
        - min(0.044 * buildings_m**1.72, 14.77)
        + 0.002 * near_m * lg(buildings_m)
        + 40 * lg(geometry.distance_m / near_m)
    )
    nlos_db = _macro_db(environment, geometry, environment.street_width_m, buildings_m, geometry.height_m)
    if environment.large_cell:
        return los_db, np.maximum(los_db, nlos_db - 12)
    return los_db, nlos_db if environment.uses_model_a_losses else np.maximum(los_db, nlos_db)


def _macro_db(
    environment: Environment, geometry: Geometry, street_m: float, buildings_m: float, height_m: Reals | float
) -> Reals:
    mast_m = geometry.bs_height_m
    loss_db: Reals = (
        161.04
        - 7.1 * lg(street_m)
        + 7.5 * lg(buildings_m)
        - (24.37 - 3.7 * (buildings_m / mast_m) ** 2) * lg(mast_m)
        + (43.42 - 3.1 * lg(mast_m)) * (lg(geometry.distance_m) - 3)
        + 20 * lg(environment.carrier_hz / 1e9)
        - (3.2 * lg(11.75 * height_m) ** 2 - 4.97)
    )
    return loss_db
