"""The part of a channel that is white over antennas and subcarriers.

Measured channels hold the sounder's noise, and a site holds more than its training data showed. Neither has
the mixture's structure, and filtering them out would put a floor under the error at high SNR.
"""

import numpy as np

from chanest.estimation.gmm.mixture import decompose
from chanest.estimation.training import Indices
from chanest.types import Channels, Reals


class WhitePart:
    """Of this `power` per entry, seen through A = `matrix` on the `pilots`.

    The mixture takes it for more noise, which is exact if the rows of A are orthonormal.
    """

    def __init__(self, power: float, matrix: Channels | None, pilots: Indices) -> None:
        self._power, self._matrix, self._pilots = power, matrix, pilots
        if matrix is not None:
            eigenvalues, eigenvectors = decompose((matrix @ matrix.conj().T)[None])
            self._eigenvalues, self._analysis = eigenvalues[0], eigenvectors[0].conj().T
            self._synthesis = matrix.conj().T @ eigenvectors[0]

    def _gains(self, variances: Reals) -> Reals:
        """(sample, mode of A or 1, 1), given the variances of the noise and the white part together."""
        if self._matrix is None:
            return self._power / variances[:, None, None]
        noise = np.maximum(variances - self._power, 1e-12 * self._power)
        gains: Reals = self._power / (self._power * self._eigenvalues[:, None] + noise[:, None, None])
        return gains

    def add_to(self, h: Channels, y: Channels, variances: Reals) -> None:
        """Add its share of what `h` (sample, antenna, subcarrier) leaves of `y` (sample, pilot, antenna)."""
        seen, gains = h[:, :, self._pilots], self._gains(variances)
        if self._matrix is None:
            h[:, :, self._pilots] = seen + gains.astype(h.real.dtype) * (y.mT - seen)
        else:
            residual = self._analysis @ (y.mT - self._matrix @ seen)
            h[:, :, self._pilots] = seen + self._synthesis @ (gains * residual)

    def errors(self, errors: Reals, variances: Reals) -> Reals:
        """The error variances after `add_to`, given those before."""
        gains, missed = self._gains(variances), np.ones(errors.shape)
        found = gains if self._matrix is None else np.abs(self._synthesis) ** 2 @ gains
        missed[:, :, self._pilots] = np.maximum(1 - found, 0)
        return missed**2 * errors + missed * self._power
