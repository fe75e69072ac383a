"""From clusters to the rays that make them up."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from chanest.compiled import compiled
from chanest.simulation.clusters import RAYS_PER_CLUSTER, Clusters, direct_share
from chanest.simulation.draws import LEVELS
from chanest.simulation.large_scale import LargeScale
from chanest.simulation.links import AOA, AOD, ZOA, ZOD
from chanest.simulation.tables import COMMON, SPEED_OF_LIGHT_MPS, FadingTable
from chanest.types import Reals

_CONSTANTS = COMMON["rays"]
RAY_OFFSETS = np.array([sign * size for group in _CONSTANTS["offsets"] for size in group for sign in (1, -1)])
SUBCLUSTER = np.repeat(np.arange(3), [2 * len(group) for group in _CONSTANTS["offsets"]])
"""Which of a split cluster's three taps each ray belongs to."""
SPLIT_CLUSTERS = 2
SPECULAR_PHASES = np.array([0, 0, 0, LEVELS // 2], np.uint16)
"""The polarisation matrix [[1, 0], [0, −1]], given a `cross` of 0."""
_XPR, _PHASES = 3, slice(4, 8)


@dataclass(frozen=True)
class Rays:
    """Plane waves between the two ends. Arrays are float32, (ray, link), unless said otherwise."""

    angles_rad: Reals
    """(angle, ray, link)."""
    amplitude: Reals
    cross: Reals
    """The amplitude that changes polarisation, relative to that which does not: 1/√XPR."""
    phases: NDArray[np.uint16]
    """(4, ray, link): of the polarisation matrix's θθ, θφ, φθ and φφ entries, in `LEVELS` of a turn."""
    turns: Reals
    """A further phase, common to the four."""
    tap: NDArray[np.intp]
    """(ray,): the row of `delay_s` that each ray arrives at."""
    delay_s: Reals
    """(tap, link), float64."""


def expand_rays(clusters: Clusters, wavelength_m: float, arrival: bool = True) -> Rays:
    """The rays at unit total power and absolute delays.

    Ray m of cluster n has index m × clusters + n; a LOS link's direct ray follows them. Without `arrival`
    the arrival angles are left at zero, which saves time when the terminal has no use for them.
    """
    large_scale, table = clusters.large_scale, clusters.large_scale.table
    links, scattered, los = len(large_scale.geometry), RAYS_PER_CLUSTER * table.clusters, table.state == "LOS"
    angles_rad = np.empty((4, scattered + los, links), np.float32)
    amplitude, cross, turns = np.empty((3, scattered + los, links), np.float32)
    phases = np.empty((4, scattered + los, links), np.uint16)
    by_cluster = (RAYS_PER_CLUSTER, table.clusters, links)

    for angle in (AOD, ZOD, AOA, ZOA):
        if arrival or angle in (AOD, ZOD):
            ray_angles(clusters, angle, angles_rad[angle, :scattered].reshape(by_cluster))
        else:
            angles_rad[angle] = 0
    share = direct_share(large_scale.k_db)
    amplitude[:scattered].reshape(by_cluster)[:] = np.sqrt(clusters.power * (1 - share) / RAYS_PER_CLUSTER)
    quantiles = _cross_quantiles(table.xpr_mean_db, table.xpr_std_db)
    quantiles.take(clusters.ray_draws[_XPR], out=cross[:scattered].reshape(by_cluster), mode="wrap")
    phases[:, :scattered] = clusters.ray_draws[_PHASES].reshape(4, scattered, links)
    turns[:scattered].reshape(by_cluster)[:] = 0 if clusters.ray_turns is None else clusters.ray_turns

    # Taps: one for each cluster, then the two later ones of each split cluster, then the direct ray's.
    tap = np.tile(np.arange(table.clusters), (RAYS_PER_CLUSTER, 1))
    delay_s = [clusters.length_m / SPEED_OF_LIGHT_MPS]
    for part in (1, 2):
        tap[part == SUBCLUSTER, :SPLIT_CLUSTERS] += table.clusters + (part - 1) * SPLIT_CLUSTERS
        delay_s.append(delay_s[0][:SPLIT_CLUSTERS] + tap_offsets_s(table)[part])
    if los:
        distance_m = large_scale.geometry.distance_m
        angles_rad[:, -1] = large_scale.geometry.direct_angles_rad
        amplitude[-1], cross[-1], turns[-1] = np.sqrt(share), 0, -distance_m / wavelength_m % 1
        phases[:, -1] = SPECULAR_PHASES[:, None]
        delay_s.append(distance_m[None] / SPEED_OF_LIGHT_MPS)
    tap = np.append(tap, np.full(int(los), tap.max() + 1))
    return Rays(angles_rad, amplitude, cross, phases, turns, tap, np.concatenate(delay_s))


def tap_offsets_s(table: FadingTable) -> Reals:
    """(3,): the delays of a split cluster's taps after its first."""
    cluster_ds_s = 1e-9 * max(table.cluster_ds_ns, _CONSTANTS["least_cluster_ds_ns"])
    return np.asarray(np.multiply(_CONSTANTS["tap_delays"], cluster_ds_s))


def cluster_spread_rad(large_scale: LargeScale, angle: int) -> Reals:
    """The spread of one angle within a cluster: one number, or (link,)."""
    table = large_scale.table
    spread_deg = (table.cluster_asd_deg, table.cluster_zsd_deg, table.cluster_asa_deg, table.cluster_zsa_deg)[
        angle
    ]
    if spread_deg is None:
        return np.asarray(_CONSTANTS["zod_spread_share"] * large_scale.mean_zsd_rad)
    return np.asarray(np.radians(spread_deg))


def ray_angles(clusters: Clusters, angle: int, out: Reals | None = None) -> Reals:
    """(ray, cluster, link): one of the four angles of the scattered rays, in radians."""
    large_scale, table = clusters.large_scale, clusters.large_scale.table
    centres = clusters.angles_rad[angle].astype(np.float32)
    out = np.empty((RAYS_PER_CLUSTER, *centres.shape), np.float32) if out is None else out
    if angle == AOD:  # the other three are shuffled against this one
        offsets = np.radians(table.cluster_asd_deg * RAY_OFFSETS).astype(np.float32)
        np.add(centres, offsets[:, None, None], out=out)
        return out
    spread_rad = np.empty(centres.shape[1], np.float32)
    spread_rad[:] = cluster_spread_rad(large_scale, angle)
    _shuffle_offsets(
        centres, spread_rad, np.ascontiguousarray(clusters.ray_draws[angle - 1]), angle != AOA, out
    )
    return out


@lru_cache(maxsize=16)
def _cross_quantiles(xpr_mean_db: float, xpr_std_db: float) -> Reals:
    xpr_db = xpr_mean_db + xpr_std_db * ndtri((np.arange(LEVELS) + 0.5) / LEVELS)
    return np.asarray(10 ** (-xpr_db / 20), np.float32)


_OFFSETS = RAY_OFFSETS.astype(np.float32)
_SUBCLUSTER_STARTS = np.searchsorted(SUBCLUSTER, np.arange(4))


@compiled(error_model="numpy")
def _shuffle_offsets(
    centres: Reals, spread_rad: Reals, keys: NDArray[np.uint16], fold: bool, out: Reals
) -> None:
    """Give each ray the offset at the rank of its key: within its cluster, or its tap if that is split."""
    clusters, links = centres.shape
    rank = np.empty(links, np.uint16)
    turn = np.float32(2 * np.pi)
    for cluster in range(clusters):
        for ray in range(RAYS_PER_CLUSTER):
            first, end = 0, RAYS_PER_CLUSTER
            if cluster < SPLIT_CLUSTERS:
                first, end = _SUBCLUSTER_STARTS[SUBCLUSTER[ray]], _SUBCLUSTER_STARTS[SUBCLUSTER[ray] + 1]
            for link in range(links):
                rank[link] = first
            for other in range(first, ray):  # an earlier ray wins a tie
                for link in range(links):
                    rank[link] += keys[other, cluster, link] <= keys[ray, cluster, link]
            for other in range(ray + 1, end):
                for link in range(links):
                    rank[link] += keys[other, cluster, link] < keys[ray, cluster, link]
            for link in range(links):
                angle = centres[cluster, link] + spread_rad[link] * _OFFSETS[rank[link]]
                out[ray, cluster, link] = min(abs(angle), turn - abs(angle)) if fold else angle
