"""Simulated clusters and rays as the columns of a path set."""

import numpy as np

from chanest.simulation.clusters import RAYS_PER_CLUSTER, Clusters
from chanest.simulation.draws import LEVELS
from chanest.simulation.links import AOA, ZOA, unit_vectors, wrap_azimuth
from chanest.simulation.rays import RAY_OFFSETS, Rays
from chanest.types import Array, Reals


def path_columns(
    clusters: Clusters, rays: Rays, per_cluster: int, velocity_wavelengths_s: Reals
) -> dict[str, Array]:
    """Columns (path, link) for `per_cluster` rays of each cluster, which share its power, and any direct ray.

    The rays are spread evenly over the cluster's departure azimuths. A lone one is moved to the cluster's
    centre. The phase is that between vertical antennas. A cluster that was dropped has a power of −inf.
    """
    count = clusters.large_scale.table.clusters
    ranks = ((np.arange(per_cluster) + 0.5) * RAYS_PER_CLUSTER / per_cluster).astype(int)
    scattered = (np.argsort(RAY_OFFSETS)[ranks] * count + np.arange(count)[:, None]).ravel()
    chosen = np.append(scattered, np.arange(RAYS_PER_CLUSTER * count, len(rays.tap)))
    is_scattered = (chosen < RAYS_PER_CLUSTER * count)[:, None]
    angles_rad, delay_s = rays.angles_rad[:, chosen].astype(float), rays.delay_s[rays.tap[chosen]]
    if per_cluster == 1:
        angles_rad[:, :count], delay_s[:count] = clusters.angles_rad, rays.delay_s[:count]
    power = rays.amplitude[chosen].astype(float) ** 2 * np.where(
        is_scattered, RAYS_PER_CLUSTER / per_cluster, 1
    )
    aod, zod, aoa, zoa = angles_rad
    labels = chosen[:, None] % count
    if clusters.generation is not None:
        labels = labels + count * clusters.generation[chosen % count]
    return {
        "delay_s": delay_s,
        "power_db": 10 * np.log10(power, out=np.full(power.shape, -np.inf), where=power > 0),
        "aod_rad": wrap_azimuth(aod),
        "eod_rad": np.maximum(np.pi / 2 - zod, -np.pi / 2),
        "aoa_rad": wrap_azimuth(aoa),
        "eoa_rad": np.maximum(np.pi / 2 - zoa, -np.pi / 2),
        "phase_rad": wrap_azimuth(2 * np.pi * (rays.phases[0, chosen] / LEVELS + rays.turns[chosen])),
        "doppler_hz": doppler_hz(angles_rad, velocity_wavelengths_s),
        "true_cluster": np.where(is_scattered, labels, clusters.is_direct.argmax(axis=0)),
    }


def doppler_hz(angles_rad: Reals, velocity_wavelengths_s: Reals) -> Reals:
    """(ray, link), from angles (angle, ray, link) and the terminal's velocity (3, link)."""
    shift_hz: Reals = (unit_vectors(angles_rad[AOA], angles_rad[ZOA]) * velocity_wavelengths_s[:, None]).sum(
        axis=0
    )
    return shift_hz
