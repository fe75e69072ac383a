"""A link's large-scale parameters: shadowing, K factor, and the spreads of delay and angle."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from chanest.simulation.config import Environment
from chanest.simulation.draws import Draws
from chanest.simulation.links import Geometry, Links, PerLink
from chanest.simulation.propagation import path_loss_db, rural_breakpoint_m
from chanest.simulation.tables import COMMON, LARGE_SCALE_ORDER, FadingTable, State, ZenithTable
from chanest.types import Array, Reals

_WIDEST_DEG = np.array([[COMMON["rays"][f"widest_{kind}_spread_deg"]] for kind in ("azimuth", "zenith") * 2])


@dataclass(frozen=True)
class LargeScale(PerLink):
    """The large-scale parameters of links that share one state, and so one table."""

    table: FadingTable
    geometry: Geometry
    path_loss_db: Reals
    """The path loss, with the penetration loss of a building or car."""
    shadowing_db: Reals
    """Positive means more received power."""
    k_db: Reals
    """The K factor, which is −inf without a direct ray."""
    delay_spread_s: Reals
    angle_spreads_rad: Reals
    """(angle, link)."""
    mean_zsd_rad: Reals
    zod_offset_rad: Reals

    @property
    def gain_db(self) -> Reals:
        return self.shadowing_db - self.path_loss_db


def by_state(environment: Environment, links: Links) -> Iterator[tuple[FadingTable, Array]]:
    """Each table in use, with the indices of its links."""
    outdoor = ~links.indoor
    states: dict[State, Array] = {
        "LOS": outdoor & links.los,
        "NLOS": outdoor & ~links.los,
        "O2I": links.indoor,
    }
    for state, members in states.items():
        if members.any():
            yield environment.table(state), np.flatnonzero(members)


def draw_large_scale(environment: Environment, table: FadingTable, links: Links, draws: Draws) -> LargeScale:
    geometry = links.geometry
    fields = zip(LARGE_SCALE_ORDER, table.correlation_distances_m, strict=True)
    independent = np.stack([draws.normal(name, distance_m) for name, distance_m in fields])
    shadowing, k, ds, asd, asa, zsd, zsa = np.linalg.cholesky(table.correlation) @ independent
    in_sight, hidden = (zenith_terms(zenith, geometry) for zenith in table.zenith)
    lg_zsd_mean, lg_zsd_std, zod_offset_deg = np.where(links.los, in_sight, hidden)
    lg_spreads = [
        table.lg_asd_mean + table.lg_asd_std * asd,
        lg_zsd_mean + lg_zsd_std * zsd,
        table.lg_asa_mean + table.lg_asa_std * asa,
        table.lg_zsa_mean + table.lg_zsa_std * zsa,
    ]
    shadowing_std_db: Reals | float = table.shadowing_db
    if table.far_shadowing_db is not None:
        # The change takes one correlation distance, so that a route sees no step at the breakpoint.
        beyond_m = geometry.ground_distance_m - rural_breakpoint_m(environment, geometry)
        ramp_m = [0, table.correlation_distances_m[0]]
        shadowing_std_db = np.interp(beyond_m, ramp_m, [table.shadowing_db, table.far_shadowing_db])
    return LargeScale(
        table=table,
        geometry=geometry,
        path_loss_db=path_loss_db(environment, links) + links.penetration_db,
        shadowing_db=shadowing_std_db * shadowing,
        k_db=table.k_mean_db + table.k_std_db * k,
        delay_spread_s=10 ** (table.lg_ds_mean + table.lg_ds_std * ds),
        angle_spreads_rad=np.radians(np.minimum(10 ** np.stack(lg_spreads), _WIDEST_DEG)),
        mean_zsd_rad=np.radians(10**lg_zsd_mean),
        zod_offset_rad=np.radians(zod_offset_deg),
    )


def zenith_terms(table: ZenithTable, geometry: Geometry) -> Reals:
    """(3, link): the mean and the deviation of lg(ZSD in degrees), and the ZOD offset in degrees."""
    distance_m, above_street_m = geometry.ground_distance_m, geometry.height_m - 1.5
    above_mast_m = geometry.height_m - geometry.bs_height_m
    height_m = {
        "above-street": above_street_m,
        "from-mast": np.abs(above_mast_m),
        "above-mast": np.maximum(above_mast_m, 0),
    }[table.height]
    lg_mean = table.lg_zsd_base + table.lg_zsd_per_km * distance_m / 1000 + table.lg_zsd_per_m * height_m
    offset_deg: Reals | float = 0.0
    if table.offset == "power":
        lg_distance = np.log10(np.maximum(distance_m, table.offset_from_m))
        exponent = (
            table.offset_slope * lg_distance + table.offset_intercept + table.offset_per_m * above_street_m
        )
        offset_deg = table.offset_deg - 10**exponent
    elif table.offset == "arctan":
        offset_deg = np.degrees(np.arctan2(31.5, distance_m) - np.arctan2(33.5, distance_m))
    return np.stack(
        np.broadcast_arrays(np.maximum(lg_mean, table.lg_zsd_floor), table.lg_zsd_std, offset_deg)
    )
