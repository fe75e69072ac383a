"""SC-I (procedure A of TR 38.901): how each cluster's length and angles follow a moving terminal.

Only the direct cluster skips the rotation. M.2412 is reported to have the same procedure.
"""

import math

import numpy as np

from chanest.compiled import compiled
from chanest.simulation.links import AOA, AOD, ZOA, ZOD
from chanest.types import Reals

_SHORTEST_PATH_M = 1.0
"""A floor on a path's length, since a terminal may walk through the point that a cluster seems to come
from."""
_NEAR_POLE = 0.05


@compiled
def move_clusters(length_m: Reals, angles_rad: Reals, mirror: Reals, steps_m: Reals) -> tuple[Reals, Reals]:
    """Lengths (cluster, step + 1) and angles (angle, cluster, step + 1), at the start and after each step.

    `steps_m` is (3, step), each shorter than 1 m. `mirror` is ±1 for each cluster: whether its departure
    azimuth turns with the arrival azimuth, as a direct path's does, or against it, as after a reflection.
    """
    clusters, steps = len(length_m), steps_m.shape[1]
    lengths, angles = np.empty((clusters, steps + 1)), np.empty((4, clusters, steps + 1))
    for cluster in range(clusters):
        length = length_m[cluster]
        aod, zod = angles_rad[AOD, cluster], angles_rad[ZOD, cluster]
        aoa, zoa = angles_rad[AOA, cluster], angles_rad[ZOA, cluster]
        for step in range(steps + 1):
            lengths[cluster, step] = length
            angles[AOD, cluster, step], angles[ZOD, cluster, step] = aod, zod
            angles[AOA, cluster, step], angles[ZOA, cluster, step] = aoa, zoa
            if step == steps:
                break
            x, y, z = steps_m[0, step], steps_m[1, step], steps_m[2, step]
            outward = x * math.cos(aoa) + y * math.sin(aoa)
            sideways = (y * math.cos(aoa) - x * math.sin(aoa)) / length
            downward = (outward * math.cos(zoa) - z * math.sin(zoa)) / length
            length = max(length - outward * math.sin(zoa) - z * math.cos(zoa), _SHORTEST_PATH_M)
            aoa, zoa = _turn(aoa, zoa, -sideways, -downward)
            aod, zod = _turn(aod, zod, -mirror[cluster] * sideways, downward)
    return lengths, angles


@compiled(cache=False)
def _turn(azimuth: float, zenith: float, sideways: float, downward: float) -> tuple[float, float]:
    """The direction after a small turn along its azimuth and zenith unit vectors."""
    across = math.sin(zenith)
    if abs(sideways) + abs(downward) < _NEAR_POLE * across:
        return azimuth + sideways / across, zenith + downward
    # Near a pole the azimuth's rate has no bound, so move the vector itself.
    outward, up = across + downward * math.cos(zenith), math.cos(zenith) - downward * across
    return azimuth + math.atan2(sideways, outward), math.atan2(math.hypot(sideways, outward), up)
