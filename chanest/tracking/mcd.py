"""The multipath component distance (MCD), as the Euclidean distance between points.

A path becomes a point: its delay, and at each end the unit vector of its direction. The paper's distance is

    MCD² = (η τ_sd / Δτ²)² (τ_i − τ_j)² + ¼ ‖u_tx,i − u_tx,j‖² + ¼ ‖u_rx,i − u_rx,j‖².

Here every term has a scale of its own, so the paper's weights are one choice among others. Unit vectors make
+179° and −179° neighbours in every distance, mean and Kalman innovation, with no wrapping.
"""

from dataclasses import dataclass

import numpy as np

from chanest.tracking.grids import off_grid
from chanest.tracking.route import Route
from chanest.types import Array, Reals

ENDS = (("aod_rad", "eod_rad"), ("aoa_rad", "eoa_rad"))


@dataclass(frozen=True)
class Space:
    """The coordinates that a route's fields allow, each belonging to one term of the MCD."""

    terms: tuple[str, ...]
    """Field names. An azimuth's term is the horizontal part of the unit vector, an elevation's the rest."""
    term_of: Array
    """(coordinate,): indices into `terms`."""

    def sum_terms(self, squares: Reals) -> Reals:
        """(..., coordinate) to (..., term). These sums do not change when the site is rotated."""
        return np.asarray(squares @ np.eye(len(self.terms))[self.term_of])

    def by_term(self, delay_s: float, angle_deg: float) -> Reals:
        """(term,): the first value for the delay, and the second, in radians, for every angle."""
        return np.array([delay_s] + [np.radians(angle_deg)] * (len(self.terms) - 1))


def embed(route: Route) -> tuple[Space, Reals]:
    """The route's space and its points, (path, coordinate), in seconds and lengths of a unit vector."""
    coordinates = [("delay_s", off_grid(route, "delay_s"))]
    for azimuth, elevation in ENDS:
        up = off_grid(route, elevation) if route.has(elevation) else np.zeros(1)
        if route.has(azimuth):
            around = off_grid(route, azimuth)
            coordinates += [(azimuth, np.cos(up) * np.cos(around)), (azimuth, np.cos(up) * np.sin(around))]
        if route.has(elevation):
            coordinates.append((elevation, np.sin(up) if route.has(azimuth) else up))
    terms = tuple(dict.fromkeys(name for name, _ in coordinates))
    space = Space(terms, np.array([terms.index(name) for name, _ in coordinates]))
    return space, np.column_stack([values for _, values in coordinates])


def paper_scales(space: Space, route: Route, delay_weight: float) -> Reals:
    """(term,): the divisors that give the paper's MCD with η = `delay_weight`.

    Δτ and τ_sd are medians over the route, so the scale holds steady. They count the paths that hold 99 % of
    a snapshot's power, so one far, weak path cannot flatten the delay term.
    """
    delays_s = route.per_path("delay_s")
    ranges_s, deviations_s = [], []
    for index in np.unique(np.linspace(0, len(route) - 1, 200).astype(int)):
        span = route.span(index)
        strong = delays_s[span][: max(2, np.searchsorted(np.cumsum(route.shares[span]), 0.99) + 1)]
        if np.ptp(strong) > 0:
            ranges_s.append(np.ptp(strong))
            deviations_s.append(strong.std())
    # With equal delays throughout, any scale gives the delay term 0.
    delay_s = np.median(ranges_s) ** 2 / np.median(deviations_s) if ranges_s else 1.0
    return space.by_term(float(delay_s) / delay_weight, np.degrees(2.0))
