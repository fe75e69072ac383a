"""What every estimator is given: y = A h + noise, on some symbols and subcarriers."""

import hashlib
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from chanest.array_library import Library, library_of, like, moved_to, of_samples
from chanest.types import Channels, Indices, Mask, Reals


@dataclass(frozen=True, eq=False)
class ObservationMatrix:
    """A in y = A h + n, (observation, antenna). Its rows have unit norm on average."""

    values: Channels

    @cached_property
    def key(self) -> bytes:
        """The same for equal matrices, which can share prepared filters."""
        return hashlib.sha256(np.ascontiguousarray(self.values, np.complex128).tobytes()).digest()

    @cached_property
    def svd(self) -> tuple[Channels, Reals, Channels]:
        """U, s and Vᴴ such that A = U diag(s) Vᴴ."""
        return np.linalg.svd(self.values, full_matrices=False)


@dataclass(frozen=True, eq=False)
class Sampling:
    """Where an axis, of symbols or of subcarriers, is observed.

    Attributes:
        pilots: The ascending indices that y holds.
        size: How many indices, from zero, the estimate covers.
        weights: What each pilot was multiplied by, to make uneven noise white. Their mean square is 1. None
            is all ones.
    """

    pilots: Indices
    size: int
    weights: Reals | None = None

    @classmethod
    def whole(cls, size: int) -> Self:
        return cls(np.arange(size), size)

    @property
    def is_whole(self) -> bool:
        return len(self.pilots) == self.size

    @property
    def amplitudes(self) -> Reals:
        """The weights, also where they are all ones."""
        return np.ones(len(self.pilots)) if self.weights is None else self.weights

    @cached_property
    def key(self) -> tuple[int, bytes, bytes]:
        return self.size, self.pilots.tobytes(), b"" if self.weights is None else self.weights.tobytes()


SINGLE = Sampling.whole(1)
"""The axis of a channel that has none."""


@dataclass(frozen=True, eq=False)
class Sent:
    """What the layers sent on the symbols that y holds.

    Attributes:
        pilots: (sample or 1, layer, symbol, subcarrier), zero where a layer sent none.
        is_data: Where each layer sent data, likewise. None unless the modulation is known.
        modulations: One for each layer.
    """

    pilots: Channels
    is_data: Mask | None = None
    modulations: tuple[str, ...] = ()

    def __getitem__(self, samples: slice | Indices) -> "Sent":
        return Sent(of_samples(self.pilots, samples), of_samples(self.is_data, samples), self.modulations)


class Numerology(NamedTuple):
    """The options of these names. A spacing that is None is the model's."""

    first_subcarrier: int = 0
    subcarrier_spacing_hz: float | None = None
    symbol_interval_s: float | None = None
    bundle_subcarriers: int | None = None


USUAL_NUMEROLOGY = Numerology()


@dataclass(frozen=True, eq=False)
class Observation:
    """In the user's units and antenna order. A snapshot has one symbol, and a narrowband one one subcarrier.

    Coloured noise has been whitened, and more observations than antennas have been projected onto the range
    of A. Neither changes p(h | y). The observation axis runs over the rows of A, so it is the antenna axis
    where A is the identity.

    Attributes:
        y: (sample, observation, pilot symbol, pilot subcarrier), finite. It may be a tensor, and the
            noise variances then are too.
        noise_variance: σ² of each sample. NaN while it is unknown.
        symbols: Which ones `y` holds.
        subcarriers: Likewise.
        matrix: A. None is the identity.
        include: The extras to compute, of `options.EXTRAS`.
        measured_noise: σ² as measured outside the range of A, where enough values lie there.
        signal_power: If σ² was given as an SNR, the training power to which that refers.
        profiles: Each pilot subcarrier's noise over σ², (sample or 1, subcarrier), where it is not white.
        block_factors: Or L, such that a block's noise covariance is σ² L Lᴴ, (sample, block, ...).
        slot: What the layers sent. None if y holds values of one channel.
        numerology: Where y lies in the model's band, and at what spacings.
    """

    y: Channels
    noise_variance: Reals
    symbols: Sampling = SINGLE
    subcarriers: Sampling = SINGLE
    matrix: ObservationMatrix | None = None
    include: tuple[str, ...] = ()
    measured_noise: float | None = None
    signal_power: float | None = None
    profiles: Reals | None = None
    block_factors: Channels | None = None
    slot: Sent | None = None
    numerology: Numerology = USUAL_NUMEROLOGY

    @classmethod
    def of(cls, y: Channels, noise_variance: Reals | float, pilot_spacing: int = 1) -> Self:
        """Of every `pilot_spacing`-th subcarrier of the snapshots `y`, (sample, antenna, subcarrier)."""
        subcarriers = Sampling(np.arange(0, y.shape[2], pilot_spacing), y.shape[2])
        seen = np.ascontiguousarray(y[:, :, None, ::pilot_spacing])
        return cls(seen, np.full(len(y), noise_variance, float), SINGLE, subcarriers)

    @property
    def is_noise_known(self) -> bool:
        return not math.isnan(self.noise_variance[0])

    @property
    def is_noise_white(self) -> bool:
        return self.profiles is None and self.block_factors is None

    @property
    def entries(self) -> int:
        """Of one sample."""
        return math.prod(self.y.shape[1:])

    @property
    def vectors(self) -> Channels:
        """The y of a narrowband snapshot, as (sample, observation)."""
        return self.y.reshape(self.y.shape[:2])

    def __getitem__(self, samples: slice | Indices) -> Self:
        return replace(
            self,
            y=self.y[samples],
            noise_variance=self.noise_variance[samples],
            profiles=of_samples(self.profiles, samples),
            block_factors=of_samples(self.block_factors, samples),
            slot=self.slot and self.slot[samples],
        )

    def moved_to(self, xp: Library) -> Self:
        return replace(self, y=moved_to(xp, self.y), noise_variance=moved_to(xp, self.noise_variance))

    def with_uneven_noise(self, relative_noise: Reals) -> Self:
        """Whitened, for noise whose variance on each pilot subcarrier is σ² times `relative_noise`."""
        if np.ptp(relative_noise) <= 1e-6 * relative_noise.max():
            return replace(self, noise_variance=self.noise_variance * relative_noise[0])
        level = 1 / np.mean(1 / relative_noise)
        weights = np.sqrt(level / relative_noise)
        return replace(
            self,
            y=self.y * weights.astype(self.y.real.dtype),
            noise_variance=self.noise_variance * level,
            subcarriers=replace(self.subcarriers, weights=weights),
        )

    def unweighted(self) -> tuple[Self, Reals]:
        """The inverse of `with_uneven_noise`, and its argument."""
        weights = self.subcarriers.amplitudes
        y = self.y if self.subcarriers.weights is None else self.y / weights.astype(self.y.real.dtype)
        return replace(self, y=y, subcarriers=replace(self.subcarriers, weights=None)), weights**-2

    def window(self, start: int, width: int) -> Self:
        """Of the `width` subcarriers from `start` on, which must hold a pilot."""
        if width == self.subcarriers.size:
            return self
        plain, relative_noise = self.unweighted()
        inside = slice(*np.searchsorted(self.subcarriers.pilots, [start, start + width]))
        subcarriers = Sampling(self.subcarriers.pilots[inside] - start, width)
        cut = replace(plain, y=np.ascontiguousarray(plain.y[..., inside]), subcarriers=subcarriers)
        return cut.with_uneven_noise(relative_noise[inside])

    def by_symbol(self) -> Self:
        """Each pilot symbol of each sample as a snapshot of its own."""
        _, width, symbols, subcarriers = self.y.shape
        y = self.y.swapaxes(1, 2).reshape(-1, width, 1, subcarriers)
        return replace(self, y=y, noise_variance=np.repeat(self.noise_variance, symbols), symbols=SINGLE)

    def by_element(self) -> Self:
        """Each pilot resource element of each sample as a narrowband snapshot of its own."""
        if self.symbols.size == self.subcarriers.size == 1:
            return self
        plain, relative_noise = self.by_symbol().unweighted()
        y = np.ascontiguousarray(np.moveaxis(plain.y, 1, 3)).reshape(-1, self.y.shape[1], 1, 1)
        noise_variance = np.outer(plain.noise_variance, relative_noise).ravel()
        return replace(plain, y=y, noise_variance=noise_variance, subcarriers=SINGLE)

    def as_one_vector(self) -> Self:
        """Each snapshot as a narrowband one, whose entries are all pairs of an antenna and a subcarrier."""
        matrix, band = self.matrix, self.subcarriers
        if matrix is not None or not band.is_whole or band.weights is not None:
            across = np.eye(self.y.shape[1], dtype=complex) if matrix is None else matrix.values
            along = band.amplitudes[:, None] * np.eye(band.size)[band.pilots]
            matrix = ObservationMatrix(np.kron(across, along))
        return replace(self, y=self.y.reshape(len(self.y), -1, 1, 1), subcarriers=SINGLE, matrix=matrix)

    def seen(self, h: Channels) -> Channels:
        """A h, for `h` (sample, antenna, ...)."""
        return h if self.matrix is None else along_antennas(like(self.matrix.values, h), h)


def along_antennas(matrix: Channels, values: Channels) -> Channels:
    """`matrix` times each vector along the second axis of `values`, in the higher of their precisions."""
    xp = library_of(values)
    dtype = xp.result_type(matrix := moved_to(xp, matrix), values)
    matrix, columns = moved_to(xp, matrix, dtype), moved_to(xp, values, dtype).reshape(*values.shape[:2], -1)
    product = (columns[:, :, 0] @ matrix.T) if columns.shape[2] == 1 else matrix @ columns
    return product.reshape(len(values), len(matrix), *values.shape[2:])
