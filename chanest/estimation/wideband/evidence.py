"""What a channel's antennas say together about its frequency covariance, and which component fits that."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from chanest.estimation.gmm.mixture import compose
from chanest.estimation.training import Indices
from chanest.estimation.wideband.axes import AxisModes
from chanest.types import Channels, Reals

LEAST_WEIGHT = 0.02
LEAST_SPATIAL_POWER = 1e-6
TRUSTED_CLEARANCE = 3
"""In standard errors: the power at which a channel's own evidence gets half its weight."""
MOST_UNDERSTATEMENT = 4
"""Of the noise variance. More power in the empty modes is likelier a channel unlike the site's."""
LEVELS_PER_DECADE = 3
LEVEL_RANGE = (1e-4, 1e3)
"""Of the noise over the channel's power, when components are scored. Single precision sets the lower end."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """For each channel, E[X Xᴴ] = (its frequency covariance) + noise · I, with X = `beams`.

    The beams are the site's spatial eigenmodes. Those that hold mostly noise count less, which on a large
    array raises the SNR by several dB over averaging the antennas.
    """

    beams: Channels
    """(sample, pilot, beam)."""
    noise: Reals
    looks: Reals
    """How many equally weighted, independent beams would give as steady an X Xᴴ."""
    totals: Reals
    """The mean of its diagonal: signal and noise."""

    @classmethod
    def gather(cls, y: Channels, variances: Reals, space: AxisModes) -> Self:
        """From `y` (sample, pilot, observation), with one variance for each sample."""
        variances = _believable(y, variances, space)
        spectrum = space.eigenvalues[0] + LEAST_SPATIAL_POWER
        weights = spectrum / (spectrum + np.minimum(3 * variances, spectrum.mean() / 2)[:, None])
        weights[weights < LEAST_WEIGHT * weights[:, :1]] = 0
        used, signal = int(weights.any(axis=0).sum()), weights @ spectrum
        beams = y.reshape(-1, y.shape[2]) @ space.vectors[0, :used].conj().T.astype(y.dtype)
        beams = beams.reshape(len(y), -1, used)
        beams *= np.sqrt(weights[:, None, :used] / signal[:, None, None]).astype(y.real.dtype)
        flat, total_weight = beams.reshape(len(y), -1), weights.sum(axis=1)
        totals = np.vecdot(flat, flat).real.astype(np.float64) / y.shape[1]
        return cls(
            beams, variances * total_weight / signal, total_weight**2 / np.vecdot(weights, weights), totals
        )

    @property
    def blur(self) -> Reals:
        """The standard error that noise gives to a channel's measured power."""
        blur: Reals = self.noise / np.sqrt(self.looks * self.beams.shape[1])
        return blur

    def trust(self, powers: Reals) -> Reals:
        """Near 1 where a channel of this power stands out from the noise, and near 0 where it does not."""
        trust: Reals = 1 / (1 + (TRUSTED_CLEARANCE * self.blur / powers) ** 2)
        return trust

    def powers(self, spread: float) -> Reals:
        """Each channel's power: as measured, but drawn toward 1 where noise blurs it by over `spread`."""
        doubt = self.blur**2 / (spread**2 + self.blur**2)
        linear = (1 - doubt) * (self.totals - self.noise) + doubt
        powers: Reals = np.maximum(linear, spread * np.sqrt(doubt) / 2)
        return powers

    def covariances(self, scales: Reals) -> Channels:
        """X Xᴴ / scale, (sample, pilot, pilot), in single precision."""
        beams = self.beams * (scales**-0.5).astype(self.beams.real.dtype)[:, None, None]
        beams = beams.astype(np.complex64, copy=False)
        return beams @ beams.conj().mT


def _believable(y: Channels, variances: Reals, space: AxisModes) -> Reals:
    """The variances, raised where the spatial modes that the site leaves empty show more noise than stated.

    A covariance that is fitted to y would take the difference for signal at every delay.
    """
    samples, pilots, width = y.shape
    count = width // 4
    if count == 0:
        return variances
    quiet = y.reshape(-1, width) @ space.vectors[0, -count:].conj().T.astype(y.dtype)
    quiet, whole = quiet.reshape(samples, -1), y.reshape(samples, -1)
    signal = space.eigenvalues[0, -count:].mean() * np.vecdot(whole, whole).real / (pilots * width)
    measured = np.vecdot(quiet, quiet).real / (pilots * count)
    surely = measured * max(1 - 2.5 / (pilots * count) ** 0.5, 0) - 3 * signal
    raised: Reals = np.clip(surely, variances, MOST_UNDERSTATEMENT * variances)
    return raised


def noise_levels(relative_noise: Reals) -> Indices:
    """The nearest of the few noise levels for which scorers are prepared."""
    levels: Indices = np.round(LEVELS_PER_DECADE * np.log10(np.clip(relative_noise, *LEVEL_RANGE))).astype(
        np.intp
    )
    return levels


class Scorer:
    """The Gaussian log-likelihood of one look under every frequency component, at one noise level."""

    def __init__(self, modes: AxisModes, level: int) -> None:
        totals = modes.eigenvalues + 10 ** (level / LEVELS_PER_DECADE)
        precisions = compose((1 / totals).astype(np.float32), modes.vectors.mT.astype(np.complex64))
        self._precisions = np.ascontiguousarray(precisions).reshape(len(totals), -1).view(np.float32)
        self._log_determinants = np.log(totals).sum(axis=1)
        self.nbytes = self._precisions.nbytes

    def __call__(self, covariances: Channels) -> Reals:
        """(sample, component), up to a constant."""
        traces = covariances.reshape(len(covariances), -1).view(np.float32) @ self._precisions.T
        scores: Reals = -traces - self._log_determinants
        return scores
