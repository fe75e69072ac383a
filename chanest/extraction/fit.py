"""The least-squares fit of given paths to a snapshot, and Levenberg-Marquardt steps on all of them at once.

    y = Σₗ wₗ · a₁(θₗ) ⊗ … ⊗ aₖ(θₗ) + dense multipath + noise, on every port

SAGE moves one path at a time, which takes hundreds of sweeps where two share a resolution cell. Here, as in
Richter's RiMAX, they move together, and the weights w follow by least squares (variable projection). The
inner product of two Kronecker products is the product of the axes' own, so no Jacobian of the data's size is
ever formed. With dense multipath, every inner product and energy is that of the whitened data.
"""

from functools import cached_property, reduce

import numpy as np
from scipy.linalg import lapack

from chanest.extraction.model import Model, joined, slope_places
from chanest.extraction.whitening import Whitening
from chanest.types import Array, Channels, Mask, Reals

_RIDGE = 1e-11  # keeps the normal equations solvable when two paths meet
_FIELD_RIDGE = 1e-5  # and leaves at 0 the weight of a field that a pattern does not receive
_LONGEST_STEP_CELLS = 0.4
_DAMPING = (1e-4, 1e3)  # at first, and where the search for a better step ends


class Data:
    """A snapshot `y`, (port, beam axes, delay axis), with its model and the whitening of its background."""

    def __init__(self, model: Model, y: Channels, whitening: Whitening | None = None) -> None:
        self.model, self.y, self.whitening = model, y, whitening
        self.weighted = self.weigh(y)

    def weigh(self, values: Channels) -> Channels:
        """σ²R⁻¹ `values`, where R is the covariance of dense multipath and noise."""
        return self.whitening.weigh(values) if self.whitening else values

    def energy(self, values: Channels) -> float:
        return float(np.vdot(values, self.weigh(values)).real)


class Fit:
    """The best weights of paths at `cells`, (path, parameter).

    Attributes:
        weights: (wave × path, port).
        explained: The energy of the paths' sum.
    """

    def __init__(self, data: Data, cells: Reals) -> None:
        self.data, self.model, self.cells = data, data.model, data.model.unambiguous(cells)
        self._products = self.model.products(self.cells)
        self._columns = columns = self.model.waves * len(self)
        self._gram = _whole_gram(self._products, data.whitening)
        self._correlations = reduce(np.add, (_correlations(data.weighted, each) for each in self._products))
        self._own_gram = self._gram[:columns, :columns]
        ridge = _RIDGE * (gains := self._own_gram.diagonal().real)
        if self.model.waves > 1:
            ridge += _FIELD_RIDGE * np.tile(self._by_path(gains), self.model.waves)
        self._inverse = np.linalg.inv(self._own_gram + np.diag(ridge))
        self.weights = self._inverse @ self._correlations[:columns]
        self.explained = float(np.vdot(self._correlations[:columns], self.weights).real)

    def __len__(self) -> int:
        return len(self.cells)

    def residual(self) -> Channels:
        """What the paths leave of `y`, in its shape."""
        return self.data.y - self.response(np.ones(len(self), bool))

    def response(self, chosen: Mask) -> Channels:
        """The sum of the paths that are `chosen`, (path,), in the shape of `y`."""
        weights, parts = self.weights * np.tile(chosen, self.model.waves)[:, None], []
        for factors in self._products:
            beams = weights
            for factor in factors[:-1]:
                beams = (beams[:, :, None] * factor[0][:, None]).reshape(self._columns, -1)
            parts.append(beams.T @ factors[-1][0])
        return np.asarray(reduce(np.add, parts).reshape(self.data.y.shape))

    def beams(self, stretch: float = 1.0) -> Channels:
        """(wave, path, element): each path's response without its delay, at `stretch` times the carrier."""
        values = [factor[:1] for factor in self.model.beam_factors(self.cells, stretch)]
        return joined(values, self._columns).reshape(self.model.waves, len(self), -1)

    def _by_path(self, values: Array) -> Array:
        """Sum over the waves on every axis of `values`. Each axis is laid out as (any × wave × path,)."""
        if self.model.waves == 1:
            return values
        counts = (self.model.waves, len(self))
        split = values.reshape([n for size in values.shape for n in (size // self._columns, *counts)])
        sums = split.sum(axis=tuple(range(1, split.ndim, 3)))
        return np.asarray(sums.reshape([size // self.model.waves for size in values.shape]))

    @cached_property
    def _overlaps(self) -> Reals:
        """(path, path): the real inner products of the paths, weights included."""
        return self._by_path((self._own_gram * (self.weights.conj() @ self.weights.T)).real)

    def energies(self) -> Reals:
        """The energy of each path on its own, (path,)."""
        return np.abs(self._overlaps.diagonal())

    @cached_property
    def gains(self) -> Reals:
        """(path,): the share of each path's energy that whitening leaves."""
        if not self.data.whitening:
            return np.ones(len(self))
        waves = np.einsum("wpo,wpe->poe", self.weights.reshape(self.model.waves, len(self), -1), self.beams())
        delays = self.model.delay_axis.responses(self.cells[:, -1:])[0]
        plain = np.sum(np.abs(waves) ** 2, axis=(1, 2)) * np.vecdot(delays, delays).real
        return np.asarray(self.energies() / plain)

    def plain_energies(self) -> Reals:
        return self.energies() / self.gains

    def likeness(self) -> Reals:
        """(path, path): the magnitude of the correlation between two paths' responses."""
        squares = self._by_path(np.abs(self._own_gram) ** 2)
        return np.asarray(np.sqrt(squares / np.sqrt(np.outer(squares.diagonal(), squares.diagonal()))))

    def contributions(self) -> Reals:
        """(path,): the energy that the other paths could not explain in its place."""
        if self.model.waves == 1:
            return np.asarray(self._powers / self._inverse.diagonal().real)
        shape = (self.model.waves, len(self))
        blocks = np.einsum("ipjp->pij", self._inverse.reshape(*shape, *shape))
        weights = self.weights.reshape(*shape, -1).swapaxes(0, 1)
        return np.asarray(np.sum(weights.conj() * np.linalg.solve(blocks, weights), axis=(1, 2)).real)

    def cancellations(self, groups: Mask) -> Reals:
        """For each of `groups`, (group, path): its paths' summed energies over the energy of their sum."""
        return np.asarray(groups @ self.energies() / np.vecdot(groups @ self._overlaps, groups))

    @cached_property
    def _powers(self) -> Reals:
        return self._by_path(np.sum(np.abs(self.weights) ** 2, axis=1))

    @cached_property
    def _leaks(self) -> Channels:
        """(column, parameter × column): A⁺D, the part of each derivative that the weights can take up."""
        return self._inverse @ self._gram[: self._columns, self._columns :]

    @cached_property
    def _tiled_weights(self) -> Channels:
        return np.concatenate([self.weights] * self.model.parameters)

    @cached_property
    def curvature(self) -> Reals:
        """(parameter × path, parameter × path): Re[DᴴP⊥D ∘ w*wᵀ], or σ²/2 × Fisher's information."""
        own, weights = self._columns, self._tiled_weights
        across = self._gram[own:, own:] - self._gram[own:, :own] @ self._leaks
        return np.ascontiguousarray(self._by_path((across * (weights.conj() @ weights.T)).real))

    @cached_property
    def gradient(self) -> Reals:
        """(parameter × path,): half the slope of `explained`."""
        own = self._columns
        left = self._correlations[own:] - self._gram[own:, :own] @ self.weights
        return self._by_path(np.vecdot(self._tiled_weights, left).real)

    def step(self, damping: float) -> Reals:
        """(parameter × path,): the Gauss-Newton step, shortened by `damping`."""
        _, step, failed = lapack.dposv(self._damped(damping), self.gradient)
        return np.zeros(len(step)) if failed else np.asarray(step)

    def _damped(self, damping: float) -> Reals:
        """The curvature with `damping` times each path's energy added to its diagonal.

        That energy is about the curvature per cell², but does not vanish where an array cannot measure an
        angle.
        """
        scales = np.concatenate([self.energies()] * self.model.parameters)
        return self.curvature + np.diag(damping * scales + np.finfo(float).tiny)

    @cached_property
    def _covariance(self) -> Reals:
        return np.asarray(np.linalg.inv(self._damped(1e-9)) / 2)

    def covariances(self) -> Reals:
        """(path, parameter, parameter): the Cramér-Rao bound in cells², for noise of variance 1."""
        shape = (self.model.parameters, len(self))
        return np.asarray(np.einsum("ipjp->pij", self._covariance.reshape(*shape, *shape)))

    @cached_property
    def _weight_slopes(self) -> Channels:
        """(port, column, parameter × path): how the best weights change with each parameter."""
        slopes = self._leaks * self._tiled_weights.T[:, None]
        by_wave = slopes.reshape(*slopes.shape[:2], self.model.parameters, self.model.waves, len(self))
        return np.asarray(by_wave.sum(axis=3).reshape(*slopes.shape[:2], -1))

    def weight_variances(self) -> Reals:
        """The Cramér-Rao bound on each path's weights, (path,), as the error's energy over the path's."""
        slopes = self._weight_slopes
        covariance = len(slopes) * self._inverse + np.sum(
            slopes @ self._covariance @ slopes.conj().mT, axis=0
        )
        return np.abs(self._by_path((self._own_gram.T * covariance).real).diagonal()) / self.energies()

    def amplitude_variances(self) -> Reals:
        """The Cramér-Rao bound on the logarithm of each path's amplitude, (path,)."""
        slopes = np.sum(self.weights.conj().T[..., None] * self._weight_slopes, axis=0).real
        slopes = slopes.reshape(self.model.waves, len(self), -1).sum(axis=0)
        direct = self._by_path((self._inverse * (self.weights.conj() @ self.weights.T)).real).diagonal() / 2
        return np.asarray(np.abs(direct + np.vecdot(slopes @ self._covariance, slopes)) / self._powers**2)


def refine(fit: Fit, tolerance: float, steps: int) -> Fit:
    """Move the paths until a step promises less energy than `tolerance`, for at most `steps` steps."""
    damping = _DAMPING[0]
    for _ in range(steps):
        step = fit.step(damping)
        if step @ fit.gradient < tolerance or damping > _DAMPING[1]:
            break
        step = step.reshape(-1, len(fit)).T.clip(-_LONGEST_STEP_CELLS, _LONGEST_STEP_CELLS)
        trial = Fit(fit.data, fit.cells + step)
        fit, damping = (trial, damping / 5) if trial.explained > fit.explained else (fit, 10 * damping + 1e-2)
    return fit


def _whole_gram(products: list[list[Channels]], whitening: Whitening | None) -> Channels:
    """(term × column, term × column): [A D]ᴴ[A D], where A holds the responses and D their slopes."""
    parts = [whitening.parts(factors) if whitening else [factors] for factors in products]

    def inner(one: int, two: int) -> Channels:
        return reduce(np.add, map(_gram, parts[one], parts[two]))

    gram = inner(0, 0)
    for one in range(1, len(parts)):
        across = reduce(np.add, (inner(one, two) for two in range(one)))
        gram += inner(one, one) + across + across.conj().T
    return gram


def _gram(left: list[Channels], right: list[Channels]) -> Channels:
    """The Gram matrix of two Kronecker products: the elementwise product of those of their factors."""
    columns, places = left[0].shape[1], slope_places(tuple(map(len, left)))
    product: Array = np.ones((len(places[0]), columns) * 2, complex)
    for one, two, terms in zip(left, right, places, strict=True):
        small = one.reshape(-1, one.shape[2]).conj() @ two.reshape(-1, two.shape[2]).T
        product *= small.reshape(len(one), columns, len(one), columns).take(terms, 2).take(terms, 0)
    return product.reshape(len(product) * columns, -1)


def _correlations(y: Channels, factors: list[Channels]) -> Channels:
    """(term × column, port): [A D]ᴴ y, summed over one axis after another, from the last."""
    _, columns, size = factors[-1].shape
    sums: Channels = (factors[-1].reshape(-1, size).conj() @ y.reshape(-1, size).T).reshape(2, columns, -1)
    for factor in factors[-2::-1]:
        conjugate, sums = factor.conj(), sums.reshape(len(sums), columns, -1, factor.shape[2])
        sums = np.concatenate([sums[0] @ conjugate[..., None], sums[1:] @ conjugate[0, :, :, None]])
    return sums.reshape(-1, len(y))
