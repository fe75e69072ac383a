"""One network: a gain for each of 2N directions, computed from the observation's power spectrum.

    z = Q y,   w = a₂ ⊛ ReLU(a₁ ⊛ p + b₁) + b₂,   ĥ = Qᴴ (w ⊙ z)

Q is the first N columns of the unitary 2N-point DFT, ⊛ is circular convolution, and p = 2|z|²/σ² is the
power in each direction relative to that of the noise. A network is the real array (a₁, b₁, a₂, b₂), (4, 2N).
"""

import numpy as np
from scipy.fft import fft, ifft, irfft, rfft

from chanest.types import Array, Channels, Reals

PARAMETER_NAMES = ("kernel_1", "bias_1", "kernel_2", "bias_2")


def to_directions(y: Channels) -> Array:
    """Q y, (sample, 2N)."""
    z: Array = fft(y, 2 * y.shape[1], norm="ortho")
    return z


def to_antennas(z: Array) -> Channels:
    """Qᴴ z, (sample, N)."""
    h: Channels = ifft(z, norm="ortho")[:, : z.shape[1] // 2]
    return h


def relative_power(z: Array, noise_variance: float | Reals) -> Reals:
    power: Reals = (z.real**2 + z.imag**2) * (2 / noise_variance)
    return power


def gains(network: Reals, power: Reals) -> Reals:
    """w, (sample, 2N)."""
    kernels = rfft(network[::2])
    hidden = np.maximum(irfft(kernels[0] * rfft(power)) + network[1], 0)
    w: Reals = irfft(kernels[1] * rfft(hidden)) + network[3]
    return w


def error_and_gradient(
    network: Reals, y: Channels, truth: Channels, noise_variance: float
) -> tuple[float, Reals]:
    """The mean of ‖ĥ − h‖² over the samples, and its gradient with respect to `network`."""
    z, kernels = to_directions(y), rfft(network[::2])
    power_spectrum = rfft(relative_power(z, noise_variance))
    hidden = np.maximum(irfft(kernels[0] * power_spectrum) + network[1], 0)
    hidden_spectrum = rfft(hidden)
    error = to_antennas((irfft(kernels[1] * hidden_spectrum) + network[3]) * z) - truth

    # Backwards. The adjoint of a circular convolution is a circular correlation.
    by_gain = (to_directions(error) * z.conj()).real * (2 / len(y))
    by_gain_spectrum = rfft(by_gain)
    by_hidden = irfft(kernels[1].conj() * by_gain_spectrum) * (hidden > 0)
    gradient = np.stack(
        [
            irfft((power_spectrum.conj() * rfft(by_hidden)).sum(axis=0)),
            by_hidden.sum(axis=0),
            irfft((hidden_spectrum.conj() * by_gain_spectrum).sum(axis=0)),
            by_gain.sum(axis=0),
        ]
    )
    return float(np.vdot(error, error).real) / len(y), gradient
