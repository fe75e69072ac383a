"""The few operations on a mixture that take nearly all of the time. A back end computes them its own way.

What it is given may lie on the host or on its device. A block's results lie where it computed them.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from chanest.array_library import Library, like, moved_to, put, scaled
from chanest.cache import Cache
from chanest.estimation.mixture.basis import Basis
from chanest.estimation.mixture.observed import ObservedMixture
from chanest.threads import single_threaded_blas
from chanest.types import Array, Channels, Indices, Reals

Rows: TypeAlias = slice | Indices


WeightedEstimate: TypeAlias = Callable[[Reals, bool], tuple[Channels, Reals | None]]
"""For weights (component, vector): ĥ = Σₖ weightₖ ĥₖ in the observed mixture's basis, where
ĥₖ = μₖ + Cₖ Aᴴ Sₖ⁻¹ (y − Aμₖ). If its second argument is true, also the spread Σₖ weightₖ |ĥₖ − ĥ|² at each
antenna, in the dataset's order."""


class Filtered(NamedTuple):
    """A block of vectors y under each component k, whose observations have Sₖ = A Cₖ Aᴴ + σ²I."""

    y: Channels
    """(vector, observation)."""
    variances: Reals
    """σ², (vector or 1,)."""
    distances: Reals
    """(y − Aμₖ)ᴴ Sₖ⁻¹ (y − Aμₖ), (component, vector)."""
    log_determinants: Reals
    """log det Sₖ, (component, vector or 1)."""
    weighted_estimate: WeightedEstimate


LogDeterminants: TypeAlias = Callable[[Reals], Reals]
"""Gives the `log_determinants` of a `Filtered`, for its `variances`."""


class FilterBank(Protocol):
    """Every component's LMMSE filter, at any noise level."""

    def for_each_block(
        self, load: Callable[[Rows], Channels], noise_variance: Reals, use: Callable[[Rows, Filtered], None]
    ) -> None:
        """Split the vectors into blocks and `use` each, in any order and on any thread.

        A block for which memory runs out is taken again in smaller pieces.

        Args:
            load: Gives some rows of y, scaled to the mixture.
            noise_variance: σ² of each vector.
            use: Is given a block's rows, and what the filters make of them.
        """


@dataclass(frozen=True, eq=False)
class Moments:
    """Σ r, Σ r z and Σ r z zᴴ of each component, where r is its responsibility for the vector z."""

    counts: Reals
    sums: Channels
    scatters: Array
    """(component, dimension, dimension): real in a real basis, and only the diagonals in a diagonal one."""

    @classmethod
    def empty(cls) -> Self:
        """Of no vectors, to which any others can be added."""
        return cls(np.zeros(()), np.zeros((), np.complex128), np.zeros(()))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts, self.sums + other.sums, self.scatters + other.scatters)


class Backend(Protocol):
    cache: Cache
    """For all that is prepared for a model: decompositions and filters."""
    xp: Library
    """Makes arrays where it computes."""
    scores_factors: bool
    """Whether it takes distances as Σ |vᴴy|² / (λ + σ²), which needs no unitary V."""

    def at_work(self) -> AbstractContextManager[None]:
        """To be held around each estimate and each fit."""
        return single_threaded_blas()

    def filter_bank(self, observed: ObservedMixture) -> FilterBank: ...

    def into_basis(self, basis: Basis, y: Channels, rows: Rows, amplitudes: Reals) -> Channels:
        """U y / amplitude for these `rows` of `y` (vector, antenna) and `amplitudes` (vector,)."""
        return basis.forward(moved_to(self.xp, scaled(y[rows], 1 / amplitudes[rows, None])))

    def out_of_basis(self, basis: Basis, z: Channels, rows: Rows, amplitudes: Reals, h: Channels) -> None:
        """The way back: amplitude · Uᴴ z, into these `rows` of `h`."""
        put(h, rows, scaled(like(basis.backward(z), h), amplitudes[rows, None]))

    def moments(self, z: Channels, responsibilities: Reals, basis: Basis, is_final: bool = True) -> Moments:
        """Of `z` (vector, dimension) in `basis`, with `responsibilities` (component, vector).

        Unless they are final, they may be summed in single precision, which blurs eigenvalues 60 dB down.
        """
