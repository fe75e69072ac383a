"""Dense multipath, as in Richter's RiMAX: power that no set of resolvable paths explains.

    R = σ² I + R₁ ⊗ … ⊗ Rₖ ⊗ R_delay

R_delay is that of a delay profile which sets in at an onset and decays exponentially. Each Rᵢ is that of a
power spectrum over the search grid of one axis, Σ P(θ) a(θ) a(θ)ᴴ, and a little white power. All are fitted
to the paths' residual by maximum likelihood, each in turn.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from chanest.extraction.axes import OVERSAMPLING, Subcarriers, along_axes
from chanest.extraction.beams import Beams, summed_energy
from chanest.extraction.whitening import Whitening
from chanest.types import Channels, Reals

_LEAST_BINS = 24
"""With fewer cells of delay, a profile cannot be told from a few paths."""
_LARGEST_AXIS = 512  # whose covariance is decomposed many times for each snapshot
_DECAY_RATIO = 1.15  # between the decays that are tried, from 1 cell to a flat profile
_WHITE_SHARE = 1e-4
_EVIDENCE_NATS = 30.0
"""The gain in log-likelihood from which dense multipath is believed. White noise gives under 15."""
_FIRST_ROUNDS, _ROUNDS = (3, 3), 2
_FADING = 2.5  # what dense multipath and noise may have in one bin, over their mean
_MOST_SPIKES = 0.3  # of the power, beyond that
_SHORTEST_DECAY_CELLS, _LEAST_CELLS, _LEAST_DELAYS = 2.4, 100, 44
"""Lower bounds for dense multipath: its decay in cells, and the modes × bins or the bins that it fills. Power
under these bounds is described as well by a few paths."""
_MOST_UNEVENNESS = (1.0, 0.6)
"""How uneven the measured delay profile may be about the fitted one, as the log of the ratio's arithmetic
over its geometric mean. Gaussian dense multipath has up to 0.6, and 300 rays up to 0.9. Simulated and
ray-traced clusters mostly have 1.2 or more. The second limit is for profiles of under `_LEAST_DELAYS` bins,
which a few paths imitate more easily."""
_BINS_PER_LOOK = 2.0  # under Hann's window, neighbouring bins are much alike
_SMOOTHING_BINS, _HINT_DEVIATIONS = 8, 4.5


@dataclass(frozen=True, eq=False)
class Spread:
    """Dense multipath along one beam axis."""

    former: Channels
    """(point, size), conjugate unit vectors."""
    powers: Reals
    """(point,): shares that sum to 1."""

    @cached_property
    def eigen(self) -> tuple[Reals, Channels]:
        """The eigenvalues of the covariance, whose mean is 1, and its eigenvectors, (element, mode)."""
        values, vectors = np.linalg.eigh((self.former.conj().T * self.powers) @ self.former)
        return np.maximum(values * len(values), 0) * (1 - _WHITE_SHARE) + _WHITE_SHARE, vectors


@dataclass(frozen=True, eq=False)
class Dense:
    spreads: list[Spread]
    profile: Reals
    """(bin,): the power per entry."""
    onset_cells: float
    decay_cells: float
    noise: float
    gain_nats: float = 0.0
    """The residual's log-likelihood under this model over that under white noise, less a penalty for the
    parameters."""

    @property
    def power(self) -> float:
        """The mean power per entry of the snapshot."""
        return float(self.profile.mean())

    def whitening(self, delay_axis: Subcarriers) -> Whitening:
        bases = [spread.eigen[1] for spread in self.spreads]
        return Whitening(bases, _modes(self.spreads), self.profile, self.noise, delay_axis)


class DenseFitter:
    """Fits `Dense` to the residuals of one snapshot. The fitted noise is at least `least_noise`."""

    def __init__(self, beams: Beams, delay_axis: Subcarriers, least_noise: float) -> None:
        self._beams, self._axis, self._least_noise = beams, delay_axis, least_noise
        is_small = all(axis.size <= _LARGEST_AXIS for axis in beams.axes)
        self.is_suited = delay_axis.period >= _LEAST_BINS and is_small

    @cached_property
    def _taper(self) -> Reals:
        """Hann's window, against the sidelobes of the onset. Noise keeps its power in each bin."""
        taper, sounded = (
            self._axis.tapers(np.zeros(1)),
            1 if self._axis.gains is None else self._axis.gains > 0,
        )
        return np.asarray(taper * np.sqrt(self._axis.bins / np.sum(taper**2 * sounded)))

    def first(self, residual: Channels, has_peaks: bool) -> Dense | None:
        """Fit dense multipath to `residual`, (port, element, delay axis). None if it shows none.

        A residual with a flat delay profile is taken for white noise without a fit, unless it `has_peaks`.
        """
        bins = self._axis.to_bins(residual, self._taper)
        energies = summed_energy(bins) / len(bins)
        if not (has_peaks or self._is_hinted(energies)):
            return None
        dense: Dense | None = self._first_guess(bins, energies)
        for rounds in _FIRST_ROUNDS:
            dense = dense and self._improved(dense, bins, rounds)
            if not dense or _is_clustered(dense, _mode_energies(dense, bins), has_peaks):
                return None
        return dense

    def refit(self, residual: Channels, dense: Dense) -> Dense | None:
        """Fit `dense` again after the paths have changed. None if they leave only white noise."""
        return self._improved(dense, self._axis.to_bins(residual, self._taper), _ROUNDS)

    def _improved(self, dense: Dense, bins: Channels, rounds: int) -> Dense | None:
        for _ in range(rounds):
            dense = self._with_spreads(self._with_profile(dense, bins), bins)
        energies, variances = _mode_energies(dense, bins), _variances(dense)
        white = max(float(energies.mean()), self._least_noise)
        gain = bins.size * float(np.mean(np.log(white / variances) + energies / white - energies / variances))
        gain -= _BINS_PER_LOOK * (_EVIDENCE_NATS + sum(axis.size for axis in self._beams.axes))
        return replace(dense, gain_nats=gain) if gain > 0 else None

    def _is_hinted(self, energies: Reals) -> bool:
        """A quick test of `energies`, (element, bin): whether a run of delays is well above the mean."""
        runs = uniform_filter1d(energies.sum(axis=0), _SMOOTHING_BINS, mode="wrap")
        deviation = runs.mean() / math.sqrt(_SMOOTHING_BINS * len(energies) / _BINS_PER_LOOK)
        return bool(runs.max() - runs.mean() > _HINT_DEVIATIONS * deviation)

    def _first_guess(self, bins: Channels, energies: Reals) -> Dense:
        """Bartlett's spectrum on each axis, and the noise of the emptiest delays."""
        spreads = []
        for index, former in enumerate(self._beams.formers):
            powers = _quadratic(former, self._covariance(bins, index))
            spreads.append(Spread(former.astype(complex), powers / powers.sum()))
        profile = energies.mean(axis=0)
        noise = max(float(np.quantile(profile, 0.25)) / 2, self._least_noise)
        return Dense(spreads, np.maximum(profile - noise, 0), 0.0, 1.0, noise)

    def _covariance(self, values: Channels, index: int) -> Channels:
        """The covariance of `values`, (port, element, bin), along one axis and summed over the others."""
        sizes = [axis.size for axis in self._beams.axes]
        split = values.reshape(len(values) * math.prod(sizes[:index]), sizes[index], -1)
        return np.asarray((split @ split.conj().mT).sum(axis=0))

    @cached_property
    def _decays(self) -> Reals:
        return _DECAY_RATIO ** np.arange(math.log(4 * self._axis.bins, _DECAY_RATIO))

    @cached_property
    def _shapes(self) -> Reals:
        """Exponential profiles of mean 1 after the band's pulse, (decay, 2, bin).

        The middle axis has the onsets 0 and half a cell.
        """
        count, shares = self._axis.bins, self._axis.pulses(self._taper)
        pulse = np.stack([shares[0], np.roll(shares[1], -1)], axis=1).ravel()
        profiles = np.exp(-np.arange(OVERSAMPLING * count) / OVERSAMPLING / self._decays[:, None])
        seen = np.maximum(scipy.fft.irfft(scipy.fft.rfft(profiles) * scipy.fft.rfft(pulse)), 0)
        shapes = np.stack([seen[:, ::2], np.roll(seen, 1, axis=1)[:, ::2]], axis=1)
        return np.asarray(shapes / shapes.mean(axis=2, keepdims=True))

    def _with_profile(self, dense: Dense, bins: Channels) -> Dense:
        """The likeliest onset and decay, and then the powers of the profile and of the noise."""
        energies, modes = _mode_energies(dense, bins), _modes(dense.spreads)
        # One matched sum over the modes gives a measured profile, which follows a gamma law about the model.
        weights = modes / (dense.noise + modes * dense.power) ** 2
        weights /= weights @ modes
        measured, floor = weights @ energies, dense.noise * weights.sum()
        power = max(float(measured.mean() - floor), 1e-3 * floor)
        expected = floor + power * self._shapes
        misfits = scipy.fft.irfft(
            scipy.fft.rfft(measured) * scipy.fft.rfft(1 / expected).conj(), len(measured)
        )
        misfits += np.log(expected).sum(axis=2, keepdims=True)
        decay, half, onset = np.unravel_index(misfits.argmin(), misfits.shape)
        profile, noise = power * np.roll(self._shapes[decay, half], onset), dense.noise
        for _ in range(3):
            inverse = 1 / (noise + np.outer(modes, profile))
            excess = energies * inverse**2
            noise = max(noise * float(excess.sum() / inverse.sum()), self._least_noise)
            profile = profile * (modes @ excess @ profile) / (modes @ inverse @ profile) + 1e-9 * noise
        return Dense(dense.spreads, profile, float(onset + half / 2), float(self._decays[decay]), noise)

    def _with_spreads(self, dense: Dense, bins: Channels) -> Dense:
        """Update the angular spectra: multiply each power by aᴴR⁻¹SR⁻¹a / aᴴR⁻¹a.

        S is the residual's covariance. The factor is 1 at the maximum of the likelihood.
        """
        spreads, sizes = list(dense.spreads), [axis.size for axis in self._beams.axes]
        inverse = 1 / _variances(dense)
        parts = np.outer(_modes(spreads), dense.profile)
        weighted, expected = _in_modes(dense, bins) * (inverse * np.sqrt(parts)), parts * inverse * len(bins)
        for index, spread in enumerate(spreads):
            values, vectors = spread.eigen
            former = spread.former @ vectors / np.sqrt(values)
            own = expected.reshape(math.prod(sizes[:index]), sizes[index], -1).sum(axis=(0, 2))
            powers = spread.powers * _quadratic(former, self._covariance(weighted, index))
            powers /= np.abs(former) ** 2 @ own
            spreads[index] = Spread(spread.former, powers / powers.sum())
        return Dense(spreads, dense.profile, dense.onset_cells, dense.decay_cells, dense.noise)


def _is_clustered(dense: Dense, energies: Reals, has_peaks: bool) -> bool:
    """Whether a residual with `energies`, (mode, bin), looks like clusters and not like dense multipath."""
    variances = _variances(dense)
    is_strong = variances > 4 * dense.noise
    profile, counts = energies.mean(axis=0), is_strong.sum(axis=0)
    # By its own sum, since the likeliest power is too low while the spectra are still too wide.
    expected = dense.noise + dense.profile * max((profile.mean() - dense.noise) / dense.power, 1)
    spikes = np.maximum(profile - _FADING * expected, 0).sum()
    if (
        dense.decay_cells < _SHORTEST_DECAY_CELLS
        or spikes > _MOST_SPIKES * (profile - dense.noise).clip(0).sum()
    ):
        return True
    is_short = np.count_nonzero(counts) < _LEAST_DELAYS
    if has_peaks and is_short and counts.sum() < _LEAST_CELLS:
        return True
    ratios = np.sum(energies / variances, axis=0, where=is_strong)[counts > 0] / counts[counts > 0] + 1e-30
    return bool(
        len(ratios) and np.log(ratios.mean()) - np.log(ratios).mean() > _MOST_UNEVENNESS[int(is_short)]
    )


def _modes(spreads: Sequence[Spread]) -> Reals:
    """(mode,): the eigenvalues of R₁ ⊗ … ⊗ Rₖ."""
    return reduce(lambda values, spread: np.outer(values, spread.eigen[0]).ravel(), spreads, np.ones(1))


def _variances(dense: Dense) -> Reals:
    """The variance of noise and dense multipath in each spatial mode and delay bin, (mode, bin)."""
    return np.asarray(dense.noise + np.outer(_modes(dense.spreads), dense.profile))


def _in_modes(dense: Dense, bins: Channels) -> Channels:
    return along_axes([spread.eigen[1].conj().T for spread in dense.spreads], bins)


def _mode_energies(dense: Dense, bins: Channels) -> Reals:
    """The energy in each spatial mode and delay bin, (mode, bin), averaged over the ports."""
    return summed_energy(_in_modes(dense, bins)) / len(bins)


def _quadratic(former: Channels, covariance: Channels) -> Reals:
    """(point,): aᴴ C a, kept above 0 so that a spectrum can be scaled."""
    return np.asarray(np.maximum(np.vecdot(former, former @ covariance).real, 1e-100))
