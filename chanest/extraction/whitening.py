"""Weighs a snapshot by the inverse covariance of its dense multipath and noise.

    R = σ² I + R₁ ⊗ … ⊗ Rₖ ⊗ R_delay

In the eigenvectors of each Rᵢ, the *modes*, and in bins of delay, R is nearly diagonal: σ² + λ_mode · p_bin.
Modes of like λ share one weight, so that an inner product is a short sum of Kronecker products.

The band's edges and its empty subcarriers would leak strong dense multipath into all bins alike, which a
diagonal R takes for independent evidence of a path. So each group is tapered as far as its power needs, and
empty subcarriers count as unknown.
"""

from collections.abc import Sequence

import numpy as np
import scipy.fft

from chanest.extraction.axes import OVERSAMPLING, Subcarriers, along_axes
from chanest.extraction.model import joined
from chanest.types import Channels, Indices, Reals

_GROUP_RATIO = 2.0
"""The largest ratio between the variances of the modes in a group. It keeps each within 1.5 dB of the
group's."""
_MOST_GAPS = 32  # more empty subcarriers are a comb, which leaks to its own aliases only


class Whitening:
    def __init__(
        self, bases: Sequence[Channels], modes: Reals, profile: Reals, noise: float, delay_axis: Subcarriers
    ) -> None:
        """`bases` are each (element, mode). `modes` is their λ, (mode,), and `profile` is p, (bin,)."""
        self.noise, self._bases, self._axis = noise, bases, delay_axis
        self._adjoints = [basis.conj().T for basis in bases]
        steps = np.floor(np.log1p(modes * profile.max() / noise) / np.log(_GROUP_RATIO))
        group_of = np.unique(steps, return_inverse=True)[1]
        self._members = [np.flatnonzero(group_of == group) for group in range(group_of.max() + 1)]
        weights = 1 / (1 + np.outer([modes[members].mean() for members in self._members], profile / noise))
        self._roots = np.sqrt(weights)[:, None]
        self._tapers = delay_axis.tapers(np.minimum(2 * self._roots.min(axis=2), 1))[:, None]
        self._gaps: Channels | None = None
        """(group, bin, gap): orthonormal, and spanning what the empty subcarriers would add."""
        empty = np.flatnonzero(delay_axis.gains == 0) if delay_axis.gains is not None else ()
        if 0 < len(empty) <= _MOST_GAPS:
            impulses = np.equal.outer(empty, np.arange(delay_axis.size)).astype(complex)
            self._gaps = np.linalg.qr(self._whitened(impulses, slice(None)).mT)[0]
        spectra = scipy.fft.rfft(weights)[:, None] * scipy.fft.rfft(delay_axis.pulses(self._tapers)).conj()
        on_grid = scipy.fft.irfft(spectra, len(profile)).mT.reshape(-1, OVERSAMPLING * len(profile))
        self._grid_weights = np.maximum(on_grid, weights.min() / 2)[group_of].astype(np.float32)

    def _whitened(self, values: Channels, groups: int | slice) -> Channels:
        """Whiten `values`, (row, delay axis), for some groups of modes. The result is ([group,] row, bin)."""
        bins = self._axis.to_bins(values, self._tapers[groups]) * self._roots[groups]
        if self._gaps is not None:
            bins -= bins @ self._gaps[groups].conj() @ self._gaps[groups].mT
        return np.asarray(bins)

    def weigh(self, values: Channels) -> Channels:
        """σ²R⁻¹ `values`, which are (port, element, delay axis)."""
        in_modes = along_axes(self._adjoints, values).copy()
        for group, members in enumerate(self._members):
            bins = self._whitened(in_modes[:, members], group) * self._roots[group]
            in_modes[:, members] = self._axis.from_bins(bins, self._tapers[group])
        return along_axes(self._bases, in_modes)

    def parts(self, factors: list[Channels]) -> list[list[Channels]]:
        """For each group, the two factors of a whitened response: in the group's modes, and in delay."""
        terms, columns, size = factors[-1].shape
        beams = self._in_modes(joined(factors[:-1], columns))
        bins = self._whitened(factors[-1].reshape(-1, size), slice(None))
        groups = zip(self._members, bins, strict=True)
        return [[beams[..., members], own.reshape(terms, columns, -1)] for members, own in groups]

    def gains(self, beams: Channels) -> Reals:
        """(..., point): the whitened energy of a path on the delay grid, for unit `beams`, (..., element)."""
        return np.asarray(np.abs(self._in_modes(beams)) ** 2 @ self._grid_weights)

    def grid_gains(self, formers: Sequence[Channels], points: slice | Indices) -> Reals:
        """As `gains`, at `points`, for the Kronecker product of conjugate `formers`, (beam, element)."""
        shares = [np.abs(former @ basis) ** 2 for former, basis in zip(formers, self._bases, strict=True)]
        weights = self._grid_weights[None, :, points]
        return np.asarray(along_axes([each.astype(np.float32) for each in shares], weights)[0])

    def _in_modes(self, beams: Channels) -> Channels:
        columns = beams.reshape(-1, beams.shape[-1]).T
        return np.asarray(along_axes(self._adjoints, columns[None])[0].T.reshape(beams.shape))
