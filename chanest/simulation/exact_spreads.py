"""Stretches a link's clusters until its rays have the spreads that were drawn for it.

The standard's procedure meets a drawn spread only roughly: in line of sight its ASA is 40 % too small. A
table that was measured holds the spreads themselves, so channels made from it must have them.
"""

from dataclasses import replace

import numpy as np

from chanest.simulation.clusters import Clusters, direct_share
from chanest.simulation.links import AOD, ZOD, fold_zenith, wrap_azimuth
from chanest.simulation.rays import RAY_OFFSETS, SPLIT_CLUSTERS, SUBCLUSTER, cluster_spread_rad, tap_offsets_s
from chanest.simulation.tables import SPEED_OF_LIGHT_MPS, SPREADS
from chanest.types import Reals

_HALVINGS, _FACTOR_STEP, _MOST_STEPS = 8, 1.6, 12
_RAY_STAND_INS = np.sqrt(3 * np.mean(RAY_OFFSETS**2)) * np.array([-1, 0, 1])[:, None, None]
_RAY_SHARES = np.array([1, 4, 1])[:, None, None] / 6
"""Three offsets with their shares of the power, which have the mean square of a cluster's 20 rays."""


def with_exact_spreads(clusters: Clusters) -> Clusters:
    """A spread below that of one cluster, or beyond what a circle holds, is met as nearly as it can be."""
    large_scale = clusters.large_scale
    if not (names := large_scale.table.exact_spreads):
        return clusters
    direct = direct_share(large_scale.k_db)
    power = clusters.power * (1 - direct)
    power = np.vstack([power, direct]) / (power.sum(axis=0) + direct)
    length_m, angles_rad = clusters.length_m, clusters.angles_rad.copy()
    if "DS" in names:
        length_m = _stretched_lengths_m(clusters, power)
    for angle, name in enumerate(SPREADS[1:]):
        if name in names:
            angles_rad[angle] = _stretched_angles_rad(clusters, power, angle)
    return replace(clusters, length_m=length_m, angles_rad=angles_rad)


def _stretched_lengths_m(clusters: Clusters, power: Reals) -> Reals:
    """`power` is (cluster + 1, link), and ends with that of the direct ray."""
    large_scale = clusters.large_scale
    excess_s = (clusters.length_m - large_scale.geometry.distance_m) / SPEED_OF_LIGHT_MPS
    offsets_s = tap_offsets_s(large_scale.table)[SUBCLUSTER]
    within_s2 = power[:SPLIT_CLUSTERS].sum(axis=0) * offsets_s.var()
    between_s2 = np.sum(power[:-1] * excess_s**2, axis=0) - np.sum(power[:-1] * excess_s, axis=0) ** 2
    factors = np.sqrt(
        np.maximum(large_scale.delay_spread_s**2 - within_s2, 0) / np.maximum(between_s2, 1e-40)
    )
    return np.asarray(large_scale.geometry.distance_m + SPEED_OF_LIGHT_MPS * factors * excess_s)


def _stretched_angles_rad(clusters: Clusters, power: Reals, angle: int) -> Reals:
    """(cluster, link). Angles wrap, so the least factor that reaches the spread is sought by bisection."""
    large_scale = clusters.large_scale
    direct_rad, wanted_rad = (
        large_scale.geometry.direct_angles_rad[angle],
        large_scale.angle_spreads_rad[angle],
    )
    centre_rad = direct_rad if large_scale.table.state == "LOS" else clusters.angles_rad[angle, 0]
    offsets_rad = wrap_azimuth(clusters.angles_rad[angle] - centre_rad)
    fold = fold_zenith if angle % 2 == ZOD - AOD else np.asarray
    rays_rad, shares = _RAY_STAND_INS * cluster_spread_rad(large_scale, angle), _RAY_SHARES * power[:-1]

    def spread_rad(factors: Reals) -> Reals:
        rays = fold(fold(centre_rad + factors * offsets_rad) + rays_rad)
        mean = np.angle(np.sum(shares * np.exp(1j * rays), axis=(0, 1)) + power[-1] * np.exp(1j * direct_rad))
        squares = np.sum(shares * wrap_azimuth(rays - mean) ** 2, axis=(0, 1))
        return np.asarray(np.sqrt(squares + power[-1] * wrap_azimuth(direct_rad - mean) ** 2))

    steps = _FACTOR_STEP ** np.arange(-_MOST_STEPS / 2, _MOST_STEPS / 2 + 1)
    reached = np.minimum([spread_rad(np.full(len(wanted_rad), step)) for step in steps], wanted_rad)
    first = reached.argmax(axis=0)
    low, high = np.r_[0, steps][first], steps[first]
    for _ in range(_HALVINGS):
        is_short = spread_rad(middle := (low + high) / 2) < wanted_rad
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    return np.asarray(fold(centre_rad + high * offsets_rad))
