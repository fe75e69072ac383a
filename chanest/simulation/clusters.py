"""The clusters of a link: their delays, powers and angles, and the draws behind their rays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

from chanest.simulation.draws import LEVELS, Draws
from chanest.simulation.large_scale import LargeScale
from chanest.simulation.links import AOA, AOD, ZOA, ZOD, PerLink, fold_zenith
from chanest.simulation.tables import COMMON, SPEED_OF_LIGHT_MPS
from chanest.types import Reals

RAYS_PER_CLUSTER = 20
_CORRECTION = COMMON["los_correction"]
_WEAKEST_SHARE = 10 ** (COMMON["rays"]["weakest_cluster_db"] / 10)
_LEAST_CORRECTION = 0.05
"""A floor on the standard's LOS correction of the angles. It is a cubic in the K factor, which crosses zero
at values that about one link in 10,000 draws."""
_NEPERS_PER_DB = np.log(10) / 10


@dataclass(frozen=True)
class Clusters(PerLink):
    """Arrays are (cluster, link), with the clusters strongest first as of the drop."""

    large_scale: LargeScale
    length_m: Reals
    """The speed of light times the absolute delay."""
    power: Reals
    """The share of the scattered power; 0 for a cluster that was too weak to keep."""
    angles_rad: Reals
    """(angle, cluster, link)."""
    is_direct: NDArray[np.bool_]
    """Marks the cluster round a LOS link's direct ray."""
    identity: NDArray[np.intp]
    """Each cluster's place among the draws, before they were sorted."""
    ray_draws: NDArray[np.uint16]
    """(8, ray, cluster, link): three keys that pair the angles, the XPR's quantile, and four phases."""
    ray_turns: Reals | None = None
    """(ray, cluster, link): the phase, in turns, that each ray has gained by the terminal's motion."""
    generation: NDArray[np.intp] | None = None
    """Where clusters are born and die: how many earlier clusters have had each one's index."""

    @property
    def first_delay_s(self) -> Reals:
        first_m: Reals = np.where(self.power > 0, self.length_m, np.inf).min(axis=0)
        if self.generation is not None:  # or the first cluster's death would move all delays
            first_m = self.large_scale.geometry.distance_m
        return first_m / SPEED_OF_LIGHT_MPS


@dataclass(frozen=True)
class Block:
    """Consecutive drops, or consecutive snapshots of a route."""

    first_snapshot: int
    snapshots: int
    groups: list[tuple[NDArray[np.intp], Clusters]]
    """The links of each state: their rising indices in the block, and their clusters."""
    velocity_mps: Reals
    """(3, link)."""
    ut_bearing_rad: Reals | None = None
    """(link,): a turn of each terminal, beyond that of its panel."""
    travelled_m: Reals | None = None
    """(link,), on a route."""


def draw_clusters(large_scale: LargeScale, draws: Draws) -> Clusters:
    table, geometry = large_scale.table, large_scale.geometry
    distance_m, count = table.cluster_distance_m, table.clusters
    delay_s = (
        -table.delay_scaling * large_scale.delay_spread_s * np.log(draws.uniform("delay", distance_m, count))
    )
    power = cluster_powers(large_scale, delay_s, draws.normal("shadowing", distance_m, count))
    order = np.argsort(-power, axis=0)
    is_direct = (order == delay_s.argmin(axis=0)) & (table.state == "LOS")
    delay_s, power = (np.take_along_axis(values, order, axis=0) for values in (delay_s, power))
    draws = draws.of_clusters(order)
    angles_rad = _draw_angles(large_scale, power, is_direct, draws)
    if table.state == "LOS":
        delay_s = (delay_s - delay_s.min(axis=0)) / los_delay_correction(large_scale.k_db)
    return Clusters(
        large_scale=large_scale,
        length_m=geometry.distance_m + SPEED_OF_LIGHT_MPS * delay_s,
        power=power * ((power >= _WEAKEST_SHARE * power[0]) | is_direct),
        angles_rad=angles_rad,
        is_direct=is_direct,
        identity=order,
        ray_draws=draws.levels("rays", distance_m, 8, RAYS_PER_CLUSTER, count),
    )


def cluster_powers(large_scale: LargeScale, delay_s: Reals, shadowing: Reals) -> Reals:
    """Each cluster's share of the power, before any LOS correction. `shadowing` is standard normal."""
    table = large_scale.table
    decay_per_s = (table.delay_scaling - 1) / (table.delay_scaling * large_scale.delay_spread_s)
    nepers = -delay_s * decay_per_s - _NEPERS_PER_DB * table.cluster_shadowing_db * shadowing
    power = np.exp(nepers - nepers.max(axis=0))
    shares: Reals = power / power.sum(axis=0)
    return shares


def los_delay_correction(k_db: Reals) -> Reals:
    """What LOS delays are divided by, so that the direct ray does not shrink the delay spread."""
    return _correction(k_db, _CORRECTION["delay"])


def _correction(k_db: Reals, cubic: Sequence[float]) -> Reals:
    factor: Reals = np.maximum(polyval(k_db, cubic), _LEAST_CORRECTION)
    return factor


def direct_share(k_db: Reals) -> Reals:
    ratio = np.exp(_NEPERS_PER_DB * k_db)
    share: Reals = ratio / (ratio + 1)
    return share


def _draw_angles(large_scale: LargeScale, power: Reals, is_direct: NDArray[np.bool_], draws: Draws) -> Reals:
    """(angle, cluster, link). The weaker a cluster, the further it lies from the centre."""
    table, k_db = large_scale.table, large_scale.k_db
    azimuth_scaling: Reals | float = table.azimuth_scaling
    zenith_scaling: Reals | float = table.zenith_scaling
    if table.state == "LOS":
        share = direct_share(k_db)
        power = power * (1 - share) + is_direct * share
        azimuth_cubic = _CORRECTION["laplacian_azimuth" if table.laplacian_azimuth else "gaussian_azimuth"]
        azimuth_scaling *= _correction(k_db, azimuth_cubic)
        zenith_scaling *= _correction(k_db, table.los_zenith_correction)
    weakness = np.log(power.max(axis=0) / power)
    angles = np.empty((4, *power.shape))
    angles[AOD] = angles[AOA] = (
        weakness if table.laplacian_azimuth else np.sqrt(weakness) / 0.7
    ) / azimuth_scaling
    angles[ZOD] = angles[ZOA] = weakness / zenith_scaling
    shape = (table.cluster_distance_m, 4, table.clusters)
    np.copysign(angles, draws.levels("signs", *shape) - (LEVELS - 1) / 2, out=angles)
    angles += draws.normal("angles", *shape) / 7
    angles *= large_scale.angle_spreads_rad[:, None]
    centres = large_scale.geometry.direct_angles_rad
    if table.state == "LOS":
        centres -= (angles * is_direct).sum(axis=1)
    else:
        centres[ZOD] += large_scale.zod_offset_rad
    if table.state == "O2I":
        centres[ZOA] = np.pi / 2
    angles += centres[:, None]
    angles[ZOD::2] = fold_zenith(angles[ZOD::2])
    return angles
