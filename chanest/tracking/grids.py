"""Delays and angles that an estimator searched for on a grid.

On a coarse grid one cluster falls into a few cells with no spread at all, and each would pass for a cluster.
Scattering the values evenly over their cells undoes that. Reported centroids use the given values.
"""

import numpy as np

from chanest.tracking.route import Route
from chanest.types import Reals

# Finer grids do no harm, and wider even steps are rather a channel model's taps.
_DELAY_STEPS_S = (1.4e-9, 60e-9)
_ANGLE_STEPS_RAD = (np.radians(1.4), np.radians(16.0))


def grid_step(route: Route, field: str) -> float:
    """The step of the coarse grid on which `field` lies, or 0 if there is none."""
    finest, coarsest = _DELAY_STEPS_S if field == "delay_s" else _ANGLE_STEPS_RAD
    values, counts = np.unique(route.per_path(field), return_counts=True)
    if len(route) > 1 and not np.any(counts % len(route)):  # fixed taps, the same in every snapshot
        return 0.0
    # An azimuth's gaps go round the circle. The widest is the outside, wherever ±180° falls.
    is_azimuth = field in ("aod_rad", "aoa_rad")
    gaps = np.sort(np.diff(values, append=values[0] + 2 * np.pi))[:-1] if is_azimuth else np.diff(values)
    gaps = gaps[gaps > 1e-3 * finest]
    if not len(gaps) or len(route.rows) < 4 * len(gaps):  # on a grid, values come again and again
        return 0.0
    step = float(gaps.min())
    cells = gaps / step
    adjacent = np.count_nonzero(cells.round() == 1)
    on_grid = np.all(np.abs(cells - cells.round()) < 0.02 * cells) and adjacent >= max(2, len(cells) / 4)
    return step if on_grid and finest < step < coarsest else 0.0


def off_grid(route: Route, field: str) -> Reals:
    """(path,): `field`, with each value moved to a fixed place within its cell if it lies on a grid."""
    values = route.per_path(field)
    if step := grid_step(route, field):
        return values + step * np.random.default_rng(list(field.encode())).uniform(-0.5, 0.5, len(values))
    return values
