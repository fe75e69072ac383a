"""Learns a site's delay profiles: that of all its links, and those of groups with a like delay spread."""

import numpy as np

from chanest.estimation.fitting.covariances import sample_gaussian
from chanest.estimation.mixture.backend import Backend
from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.mixture.structures.toeplitz import Toeplitz
from chanest.geometry import ArrayLayout
from chanest.metrics import sample_powers
from chanest.types import Channels, evenly

GROUPS, LEAST_MEMBERS, MOST_ROWS = 4, 8, 2**13
OVERSAMPLING = 4
"""Of the grid of delays, as model files keep it."""


def delay_profiles(band: Channels, pooled: Mixture, noise_variance: float, backend: Backend) -> Mixture:
    """Toeplitz covariances of unit power for `band` (sample, antenna, subcarrier). The first is `pooled`'s.

    A link's delay spread shows in the correlation of neighbouring subcarriers.
    """
    samples, antennas, size = band.shape
    layout, covariances = ArrayLayout(1, size), [pooled.antenna_covariance(0)]
    if size > 2 and samples >= GROUPS * LEAST_MEMBERS and not noise_variance:
        some = band[evenly(samples, max(MOST_ROWS // antennas, GROUPS * LEAST_MEMBERS))]
        some = some * (sample_powers(some)[:, None, None] + 1e-30).astype(np.float32) ** -0.5
        roughness = sample_powers(np.diff(some, axis=2))
        for members in np.array_split(np.argsort(roughness), GROUPS):
            covariances.append(sample_gaussian(some[members], layout, 0.0, backend).antenna_covariance(0))
    structure = Toeplitz(layout, OVERSAMPLING)
    (basis,), weights = (
        structure.bases(None),
        np.r_[max(len(covariances) - 1, 1), np.ones(len(covariances) - 1)],
    )
    fitted = structure.fit(basis.covariances(np.array(covariances)), 0.0, np.full(len(weights), 1e-7))
    return Mixture(basis, weights / weights.sum(), None, *fitted)
