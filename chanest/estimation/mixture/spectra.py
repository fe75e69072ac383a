"""Pictures of a mixture: the power that each component receives from each direction."""

import numpy as np
import scipy.fft

from chanest.estimation.mixture.mixture import Mixture
from chanest.geometry import Geometry
from chanest.threads import parallel_map, row_blocks
from chanest.types import Channels, Reals

OVERSAMPLING = 4
MIN_POINTS = 32
_BLOCK_ENTRIES = 2**19


def angular_spectra(
    mixture: Mixture, fixed: Channels | None = None, geometry: Geometry | None = None
) -> dict[str, Reals]:
    """E[|aᴴh|²] / ‖a‖² for the plane waves a on a panel, averaged over the panels.

    See `Model.angular_spectra`. An axis of a single antenna has the single frequency 0.

    Args:
        mixture: Of h.
        fixed: A part that every channel has beside that, (antenna, subcarrier). Its power, averaged over the
            subcarriers, is added to each component's.
        geometry: Gives the antennas' places, if some were dropped.
    """
    geometry = geometry or Geometry(mixture.basis.layout)
    grid = tuple(max(OVERSAMPLING * size, MIN_POINTS) if size > 1 else 1 for size in geometry.array.shape[1:])
    means = mixture.antenna_means()

    def spectrum(component: int) -> Reals:
        of_mean = _of_vectors(means[[component]], geometry, grid)
        if mixture.eigenvectors is None:
            return of_mean + _of_circulant(mixture.circulant_lags(component), grid)
        return of_mean + _of_vectors(mixture.factor(component), geometry, grid)

    power = np.array(parallel_map(spectrum, range(mixture.components)))
    if fixed is not None:
        power += _of_vectors(fixed.T, geometry, grid) / fixed.shape[1]
    power /= geometry.layout.antennas
    return {
        "power": np.maximum(np.fft.fftshift(power, axes=(1, 2)), 0),
        "vertical": np.fft.fftshift(np.fft.fftfreq(grid[0])),
        "horizontal": np.fft.fftshift(np.fft.fftfreq(grid[1])),
        "weights": mixture.weights,
    }


def _of_vectors(vectors: Channels, geometry: Geometry, grid: tuple[int, ...]) -> Reals:
    """Σ |aᴴf|² over the rows f and their panels."""
    layout = geometry.array
    panels = geometry.on_array(vectors)[:, layout.row_major_indices].reshape(-1, *layout.shape[1:])
    power = np.zeros(grid)
    for block in row_blocks(len(panels), _BLOCK_ENTRIES // power.size + 1):
        power += (np.abs(scipy.fft.fft2(panels[block], grid)) ** 2).sum(axis=0)
    return power


def _of_circulant(lags: Channels, grid: tuple[int, ...]) -> Reals:
    """Σ aᴴCa over the panels: the transform of each lag times the number of pairs of antennas at it."""
    panels, rows, columns = lags.shape
    down, across = np.ix_(np.arange(1 - rows, rows), np.arange(1 - columns, columns))
    sums = np.zeros(grid, np.complex128)
    sums[down, across] = panels * (rows - abs(down)) * (columns - abs(across)) * lags[0][down, across]
    power: Reals = scipy.fft.fft2(sums).real
    return power
