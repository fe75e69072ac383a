"""The noise variance that makes a batch most likely under the mixture."""

import numpy as np

from chanest.errors import InvalidInputError
from chanest.types import Reals

LOWEST_SHARE = 1e-9
"""Of the observation's power: the least noise that is looked for."""
GRID_POINTS = (12, 11)
MAX_RELATIVE_UNCERTAINTY = 0.5
HARMLESS_UNCERTAINTY = 0.01
"""Of the observation's power. Noise that is known to be this weak hardly changes an estimate."""


def most_likely_variance(
    energies: Reals, eigenvalues: Reals, weights: Reals, power: float, samples: int
) -> float:
    """Maximum-likelihood σ², or a refusal if the observation cannot tell noise from signal.

    `energies` (component, sample, mode) are the squared projections of some of the batch's `samples` on the
    modes whose variances are `eigenvalues`. `power` is their mean power per entry.
    """
    spectra = eigenvalues.astype(energies.dtype)[:, :, None]
    low, high = np.log(LOWEST_SHARE * power), np.log(2 * power)
    for points in GRID_POINTS:
        grid, step = np.linspace(low, high, points, retstep=True)
        totals = spectra + np.exp(grid).astype(energies.dtype)
        scales = np.log(weights)[:, None] - np.ones(totals.shape[1], totals.dtype) @ np.log(totals)
        log_joint = scales[:, None, :] - energies @ (1 / totals)  # (component, sample, grid point)
        peak = log_joint.max(axis=0)
        shares = np.exp(np.maximum(log_joint - peak, -40))
        likelihoods = (peak + np.log(shares.sum(axis=0))).sum(axis=0)
        best = int(likelihoods.argmax())
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, points - 1)]
    log_variance = grid[best]
    if 0 < best < points - 1:
        before, at, after = likelihoods[best - 1 : best + 2]
        log_variance += step * (after - before) / (2 * (2 * at - before - after))
    variance = float(np.exp(log_variance))

    usage = (shares[:, :, best] / shares[:, :, best].sum(axis=0)).mean(axis=1)
    information = samples * float(usage @ _information(eigenvalues, variance))
    if information * max(MAX_RELATIVE_UNCERTAINTY * variance, HARMLESS_UNCERTAINTY * power) ** 2 < 1:
        raise InvalidInputError(
            f"The noise level cannot be estimated from y: in {samples:,} sample(s) of {eigenvalues.shape[1]} "
            "value(s), noise looks the same to this model as a stronger channel. "
            "Give noise_variance or snr_db, or send more antennas or samples."
        )
    return variance


def _information(eigenvalues: Reals, variance: float) -> Reals:
    """Each component's Fisher information on σ² in one sample, if the channel's gain were unknown too.

    It is zero for a flat spectrum, where only the total power could tell noise from signal.
    """
    noise_slope = 1 / (eigenvalues + variance)
    gain_slope = eigenvalues * noise_slope
    shared = np.vecdot(noise_slope, gain_slope) ** 2 / (np.vecdot(gain_slope, gain_slope) + 1e-300)
    information: Reals = np.maximum(np.vecdot(noise_slope, noise_slope) - shared, 0)
    return information
