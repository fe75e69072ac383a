"""A mixture over antennas that needs no training: beams of three widths in every direction, and white."""

import itertools

import numpy as np

from chanest.estimation.mixture.basis import MirrorBasis
from chanest.estimation.mixture.mixture import Mixture, decompose
from chanest.geometry import ArrayLayout, steering
from chanest.types import Channels

BEAMS = ((2, 0.14), (1, 0.36), (0.5, 0.8))
"""Along each axis of a panel: the beams for each element, and their angular spread in beamwidths."""
WHITE_WEIGHT, UNKNOWN_SHAPE_WHITE_WEIGHT = 0.2, 0.5
"""Of the component without any direction, which serves rich scattering and arrays that are not calibrated."""
FLOOR = 1e-3
MOST_COMPONENTS, MOST_ENTRIES = 384, 2**23
"""A large array gets fewer and wider beams, so that its covariances have at most so many entries."""


def sectors(layout: ArrayLayout, is_shape_known: bool = True) -> Mixture:
    """Each panel fades on its own, with the same directions as the others."""
    panels, rows, columns = layout.shape
    most = min(MOST_COMPONENTS, MOST_ENTRIES // layout.antennas**2)
    coarseness = 1.0
    while (
        most
        < sum(_count(rows, n / coarseness) * _count(columns, n / coarseness) for n, _ in BEAMS)
        > len(BEAMS)
    ):
        coarseness *= 1.2
    basis = MirrorBasis(layout)
    in_row_major = MirrorBasis(ArrayLayout(1, layout.antennas))
    covariances = [
        in_row_major.covariances(np.kron(np.eye(panels), np.kron(down, across))[None])[0]
        for beams, spread in (BEAMS if rows * columns > 1 and most > len(BEAMS) else ())
        for down, across in itertools.product(
            *(_along(size, beams / coarseness, spread * coarseness) for size in (rows, columns))
        )
    ]
    white = (WHITE_WEIGHT if is_shape_known else UNKNOWN_SHAPE_WHITE_WEIGHT) if covariances else 1.0
    weights = np.array([*[(1 - white) / max(len(covariances), 1)] * len(covariances), white])
    mixture = Mixture(basis, weights, None, *decompose(np.array([*covariances, np.eye(layout.antennas)])))
    return mixture.plus_white(FLOOR).scaled(1 / (1 + FLOOR))


def _count(size: int, beams: float) -> int:
    return max(round(beams * size), 1) if size > 1 else 1


def _along(size: int, beams: float, spread: float) -> list[Channels]:
    """The covariances of evenly spaced beams with a Gaussian angular spectrum, along an axis of `size`."""
    count, lags = _count(size, beams), np.subtract.outer(np.arange(size), np.arange(size))
    taper = np.exp(-2 * (np.pi * lags * spread / size) ** 2)
    return [
        np.outer(wave, wave.conj()) * taper for wave in steering(np.arange(size), np.arange(count) / count)
    ]
