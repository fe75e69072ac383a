"""Pictures of a mixture: the power that each component receives from each direction."""

import numpy as np
import scipy.fft

from chanest.estimation.gmm.mixture import Mixture
from chanest.types import Reals

OVERSAMPLING = 4
MIN_POINTS = 32


def angular_spectra(mixture: Mixture) -> dict[str, Reals]:
    """E[|aᴴh|²] / ‖a‖² for the plane waves a = exp(2πj (vertical · row + horizontal · column)).

    See `ChannelModel.angular_spectra`. An axis of a single antenna has the single frequency 0.
    """
    layout = mixture.basis.layout
    grid = tuple(
        max(OVERSAMPLING * size, MIN_POINTS) if size > 1 else 1 for size in (layout.rows, layout.columns)
    )
    row, column = np.empty((2, layout.antennas), np.intp)
    row[layout.row_major_indices], column[layout.row_major_indices] = np.divmod(
        np.arange(layout.antennas), layout.columns
    )
    lags = (
        np.subtract.outer(row, row) % grid[0] * grid[1] + np.subtract.outer(column, column) % grid[1]
    ).ravel()
    lag_sums = np.zeros((mixture.components, grid[0] * grid[1]), np.complex128)
    for component, mean in enumerate(mixture.antenna_means()):
        factor = np.vstack([mixture.factor(component), mean])
        np.add.at(lag_sums[component], lags, (factor.T @ factor.conj()).ravel())
    power = scipy.fft.fft2(lag_sums.reshape(-1, *grid)).real / layout.antennas
    return {
        "power": np.maximum(np.fft.fftshift(power, axes=(1, 2)), 0),
        "vertical": np.fft.fftshift(np.fft.fftfreq(grid[0])),
        "horizontal": np.fft.fftshift(np.fft.fftfreq(grid[1])),
        "weights": mixture.weights,
    }
