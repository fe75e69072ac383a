"""A path's response on all of a sounder's axes, and its slope by each of the path's parameters.

    response = a₁(θ) ⊗ … ⊗ aₖ(θ) ⊗ b(delay)

Two things break that product. A switched array turns each element by the Doppler shift, so the a's are
joined into one vector. On a wide band the a's change with frequency, so the response is a short sum of such
products: Σₙ a(θ, fₙ) ⊗ (Lₙ ∘ b), where Lₙ is the Lagrange polynomial of Chebyshev's node fₙ.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BarycentricInterpolator

from chanest.extraction.axes import Axis, Subcarriers, SwitchedSymbols
from chanest.geometry import steering
from chanest.types import Channels, Indices, Reals

_INTERPOLATION_ERROR = 1e-3  # in amplitude, at the array's edge and the band's


class Squint(NamedTuple):
    """How steering vectors follow the frequency."""

    stretches: Reals
    """(node,): each node's frequency over the carrier."""
    polynomials: Reals
    """Each node's Lagrange polynomial on the subcarriers, (node, subcarrier)."""

    @classmethod
    def of(cls, stretches: Reals, radius_wavelengths: float) -> "Squint":
        """Choose the nodes for subcarriers at `stretches` times the carrier, and an array of that radius."""
        middle, half = (stretches.max() + stretches.min()) / 2, np.ptp(stretches) / 2
        count = 2
        while 2 * (np.pi * radius_wavelengths * half) ** count / math.factorial(count) > _INTERPOLATION_ERROR:
            count += 1
        nodes = middle + half * np.polynomial.chebyshev.chebpts1(count)
        return cls(nodes, BarycentricInterpolator(nodes, np.eye(count), rng=0)(stretches).T)


class Model:
    """The responses of paths on all axes.

    A path has one *wave*, with its own weight, for each pair of a sent and a received polarisation that
    measured patterns tell apart. A *factor* holds one axis's vectors and then their derivatives, as (1 +
    parameters, wave × path, size).
    """

    def __init__(
        self, beam_axes: Sequence[Axis], delay_axis: Subcarriers, squint: Squint | None = None
    ) -> None:
        self.beam_axes, self.delay_axis, self.squint = beam_axes, delay_axis, squint
        self.axes = [*beam_axes, delay_axis]
        ends = np.cumsum([axis.grid.shape[1] for axis in self.axes]).tolist()
        self.columns = list(map(slice, [0, *ends], ends))
        self.parameters: int = ends[-1]
        fields = [axis.fields for axis in self.axes]
        self.waves = math.prod(fields)
        self._field_of_wave = np.indices(fields).reshape(len(fields), -1)

    def unambiguous(self, cells: Reals) -> Reals:
        parts = [axis.unambiguous(cells[:, own]) for axis, own in zip(self.axes, self.columns, strict=True)]
        return np.concatenate(parts, axis=1)

    def products(self, cells: Reals) -> list[list[Channels]]:
        """The factors of each Kronecker product in the sum, for paths at `cells`, (path, parameter)."""
        delays = self._factor(-1, cells, 1.0)
        if not self.squint:
            return [[*self.beam_factors(cells), delays]]
        nodes = zip(*self.squint, strict=True)
        return [[*self.beam_factors(cells, stretch), delays * weights] for stretch, weights in nodes]

    def beam_factors(self, cells: Reals, stretch: float = 1.0) -> list[Channels]:
        factors = [self._factor(index, cells, stretch) for index in range(len(self.beam_axes))]
        if not (factors and isinstance(symbols := self.beam_axes[-1], SwitchedSymbols)):
            return factors
        lags = np.repeat(symbols.lags, symbols.size) * stretch
        beams = joined(factors) * np.tile(steering(lags, cells[:, -2]), (self.waves, 1))
        beams[-1] += 2j * np.pi * lags * beams[0]
        return [beams]

    def _factor(self, index: int, cells: Reals, stretch: float) -> Channels:
        axis = self.axes[index]
        factor = axis.responses(cells[:, self.columns[index]], stretch)
        if self.waves == 1:
            return factor
        by_field = factor.reshape(len(factor), axis.fields, len(cells), axis.size)
        return by_field[:, self._field_of_wave[index]].reshape(len(factor), -1, axis.size)


def joined(factors: Sequence[Channels], columns: int = 1) -> Channels:
    """The Kronecker product of `factors`, as one factor.

    With none, it is a single antenna's with `columns` columns.
    """
    product: Channels = factors[0] if factors else np.ones((1, columns, 1), complex)
    for factor in factors[1:]:
        parts = [product[..., None] * factor[0, :, None], product[0, ..., None] * factor[1:, :, None]]
        product = np.concatenate(parts).reshape(-1, factor.shape[1], product.shape[2] * factor.shape[2])
    return product


@cache
def slope_places(lengths: tuple[int, ...]) -> list[Indices]:
    """For factors of these lengths, which row of each goes into a response and into each of its derivatives.

    A derivative changes one factor only.
    """
    ends = np.cumsum([length - 1 for length in lengths])
    terms = np.arange(1 + ends[-1])
    starts = np.r_[0, ends[:-1]]
    return [np.where((terms > a) & (terms <= b), terms - a, 0) for a, b in zip(starts, ends, strict=True)]
