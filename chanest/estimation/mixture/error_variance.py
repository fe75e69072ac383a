"""The error variance of each antenna's estimate: Σₖ p(k | y) (Var[h | y, k] + |ĥₖ − ĥ|²)."""

from collections.abc import Callable

import numpy as np

from chanest.array_library import Library, add_to_rows, library_of, like, moved_to, squared_magnitudes
from chanest.estimation.mixture.basis import Basis
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.threads import row_blocks
from chanest.types import Channels, Indices, Reals

LEAST_RESPONSIBILITY = 1e-7
"""Components below it are left out of the spread."""
PAIR_ENTRIES, DEVICE_PAIR_ENTRIES = 2**16, 2**25


def powers_by_mode(observed: ObservedMixture) -> tuple[Reals, Reals]:
    """Splits each component's power at each antenna by what a noiseless observation would explain.

    Returns:
        What each mode explains, (component, mode, antenna), and what none does, (component, antenna).
    """
    mixture = observed.mixture
    components, antennas = mixture.eigenvalues.shape
    unobserved = np.zeros((components, antennas))
    if observed.eigenvectors is None:  # each Fourier coefficient spreads evenly over the antennas
        return mixture.eigenvalues[:, :, None] / antennas, unobserved
    explained = np.empty((*observed.eigenvalues.shape, antennas))
    for k, spectrum in enumerate(observed.eigenvalues):
        own = np.abs(mixture.factor(k)) ** 2
        if observed.cross_covariances is None:
            explained[k] = own
        else:
            cross = observed.basis.backward(observed.cross_covariances[k].T)
            explained[k] = np.abs(cross) ** 2 / np.where(spectrum > 0, spectrum, 1)[:, None]
            unobserved[k] = np.maximum(own.sum(axis=0) - explained[k].sum(axis=0), 0)
    return explained, unobserved


class ComponentErrors:
    """Var[h | y, k]: what no observation could explain, and the share of each mode that noise hides."""

    def __init__(self, observed: ObservedMixture, xp: Library) -> None:
        # Only positive terms are summed from here on, which single precision does well.
        self._eigenvalues, self._mode_powers, self._unobserved = (
            moved_to(xp, each, xp.float32) for each in (observed.eigenvalues, *powers_by_mode(observed))
        )
        self.nbytes = self._mode_powers.nbytes + self._unobserved.nbytes

    def expected(self, responsibilities: Reals, variances: Reals) -> Reals:
        """Averaged over the components, (vector, antenna). `variances` is one σ², or one for each vector."""
        shares, noise = like(responsibilities, self._eigenvalues), like(variances, self._eigenvalues)[:, None]
        hidden = noise / (self._eigenvalues[:, None] + noise)  # (component, vector or 1, mode)
        errors = hidden @ self._mode_powers + self._unobserved[:, None]
        averages: Reals = (
            shares.T @ errors[:, 0] if len(noise) == 1 else (shares[:, :, None] * errors).sum(axis=0)
        )
        return averages


def spread_of_components(
    estimates: Callable[[Indices, Indices], Channels],
    weights: Reals,
    mean: Channels,
    basis: Basis,
    least_weight: float = LEAST_RESPONSIBILITY,
) -> Reals:
    """Σₖ weightₖ |ĥₖ − ĥ|², (vector, antenna), in the dataset's antenna order.

    Args:
        estimates: Gives ĥₖ in `basis`, for pairs of a component and a vector.
        weights: (component, vector).
        mean: ĥ in `basis`.
        basis: The mixture's.
        least_weight: Lower ones are left out.
    """
    xp = library_of(mean)
    components, rows = xp.nonzero(weights > least_weight)
    shares, total = weights[components, rows], xp.zeros(mean.shape, weights.dtype)
    entries = PAIR_ENTRIES if xp is np else DEVICE_PAIR_ENTRIES
    for part in row_blocks(len(rows), max(entries // mean.shape[1], 256)):
        deviations = basis.backward(estimates(components[part], rows[part]) - mean[rows[part]])
        add_to_rows(total, rows[part], shares[part], squared_magnitudes(deviations))
    spread: Reals = total
    return spread
