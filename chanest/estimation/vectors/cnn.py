"""The convolutional estimator of Neumann, Wiese and Utschick.

One network gives a gain for each of 2N directions, computed from the observation's power spectrum.

    z = Q y,   w = a₂ ⊛ ReLU(a₁ ⊛ p + b₁) + b₂,   ĥ = Qᴴ (w ⊙ z)

Q is the first N columns of the unitary 2N-point DFT, ⊛ is circular convolution, and p = 2|z|²/σ² is the
power in each direction relative to that of the noise. A network is the real array (a₁, b₁, a₂, b₂), (4, 2N).
"""

from dataclasses import dataclass

import numpy as np
from scipy.fft import fft, ifft, irfft, rfft

from chanest.threads import parallel_map, row_blocks
from chanest.types import Array, Channels, Indices, Reals

PARAMETER_NAMES = ("kernel_1", "bias_1", "kernel_2", "bias_2")
SNRS_DB = (-15, -10, -5, 0, 5, 10, 15, 20)
NEEDS_PLAIN_OBSERVATIONS = (
    "The method cnn needs every antenna, in white noise. With observed, observation_matrix or "
    "noise_covariance, use a GMM or the method sample-lmmse."
)


@dataclass(frozen=True, eq=False)
class Cnn:
    """One network for each of `SNRS_DB`."""

    networks: Reals
    """(SNR, parameter, 2N)."""
    sequence: Indices
    """The order in which the networks read the antennas."""

    def __call__(self, y: Channels, power: Reals, noise: Reals) -> tuple[Channels, Reals]:
        """ĥ for channels of this `power` in this `noise`, each (vector,), and each one's mean gain."""
        h, passed = np.empty_like(y), np.empty_like(power)

        def work(rows: slice) -> None:
            amplitude = np.sqrt(power[rows, None]).astype(y.real.dtype)
            z = to_directions(y[rows].take(self.sequence, axis=1) / amplitude)
            w = self._gains(z, (noise / power)[rows, None])
            h[rows] = to_antennas(w * z).take(np.argsort(self.sequence), axis=1) * amplitude
            passed[rows] = w.clip(0, 1).mean(axis=1)

        parallel_map(work, row_blocks(len(y), max(2**15 // y.shape[1], 1)))
        return h, passed

    def _gains(self, z: Array, noise: Reals) -> Reals:
        """w for channels of unit power, in `noise` (sample, 1).

        Between two trained SNRs, their gains are interpolated in dB. Beyond the ends, the last network's
        gains are continued as a Wiener filter's would be: above, 1 − w falls with σ², so ĥ tends to y;
        below, w falls with 1/σ², so ĥ tends to zero.
        """
        snr_db, real = -10 * np.log10(noise), z.real.dtype
        position = np.interp(snr_db, SNRS_DB, range(len(SNRS_DB))).round(6)
        power = relative_power(z, np.maximum(noise, 10 ** (-SNRS_DB[-1] / 10)).astype(real))
        w = np.zeros(z.shape, real)
        for index in range(int(position.min()), int(np.ceil(position.max())) + 1):
            share = (1 - np.abs(position - index)).astype(real)
            rows = np.flatnonzero(share > 0)
            w[rows] += share[rows] * gains(self.networks[index].astype(real), power[rows])
        w = 1 - (1 - w) * (10 ** (np.minimum(SNRS_DB[-1] - snr_db, 0) / 10)).astype(real)
        return np.asarray(w * (10 ** (np.minimum(snr_db - SNRS_DB[0], 0) / 10)).astype(real))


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
