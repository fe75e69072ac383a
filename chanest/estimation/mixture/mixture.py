"""A mixture of circular complex Gaussians, with each covariance decomposed once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.fft
import scipy.linalg

from chanest.estimation.mixture.basis import BASES, Basis
from chanest.geometry import ArrayLayout
from chanest.threads import parallel_map, row_blocks
from chanest.types import Array, Channels, Reals

FALLBACK_WEIGHT = 1e-3
"""A last component of exactly this weight is a broad one, for channels from where training never went."""


def adjoint(matrices: Array) -> Array:
    return np.conj(matrices.mT) if np.iscomplexobj(matrices) else matrices.mT


def compose(eigenvalues: Reals, eigenvectors: Array) -> Array:
    """V diag(λ) Vᴴ, for one matrix or a stack."""
    matrices: Array = (eigenvectors * eigenvalues[..., None, :]) @ adjoint(eigenvectors)
    return matrices


def decompose(covariances: Array) -> tuple[Reals, Array]:
    """Ascending eigenvalues, none negative, and eigenvectors of a stack of covariances, on every core."""
    eigenvalues, eigenvectors = np.empty(covariances.shape[:2]), np.empty_like(covariances)

    def work(block: slice) -> None:
        eigenvalues[block], eigenvectors[block] = np.linalg.eigh(covariances[block])

    parallel_map(work, row_blocks(len(covariances), max(1, 512 // covariances.shape[1])))
    return np.maximum(eigenvalues, 0), eigenvectors


def factorise(covariances: Array, loading: float) -> tuple[Reals, Array]:
    """D and V with (C + loading · I)⁻¹ = V diag(1/D) Vᴴ for a stack of covariances, by Cholesky's method.

    The product of D is the determinant. V is triangular, and not unitary.
    """
    pivots, columns = np.empty(covariances.shape[:2]), np.empty_like(covariances)
    (invert,) = scipy.linalg.get_lapack_funcs(("trtri",), (covariances,))

    def work(block: slice) -> None:
        factors = np.linalg.cholesky(covariances[block] + loading * np.eye(covariances.shape[1]))
        for k, factor in enumerate(factors, block.start):
            roots = factor.diagonal().real.copy()
            pivots[k], columns[k] = roots**2, invert(adjoint(factor), overwrite_c=True)[0] * roots

    parallel_map(work, row_blocks(len(covariances), max(1, 1024 // covariances.shape[1])))
    return pivots, columns


@dataclass(frozen=True, eq=False)
class Mixture:
    """p(z) = Σₖ wₖ N(z; μₖ, Vₖ diag(λₖ) Vₖᴴ), the paper's equation 3, for z = U h with U given by `basis`."""

    basis: Basis
    weights: Reals
    means: Channels | None
    """(component, dimension). None if all are zero."""
    eigenvalues: Reals
    """(component, dimension)."""
    eigenvectors: Array | None
    """(component, dimension, eigenvector), real or complex. None if the covariances are diagonal."""
    direction_powers: Reals | None = None
    """(component, direction): the c of Toeplitz covariances, from which the two arrays above follow."""

    @classmethod
    def gaussian(cls, layout: ArrayLayout, covariance: Array, noise_variance: float = 0.0) -> Self:
        """One component of zero mean, from a covariance in row-major order that includes this white noise."""
        eigenvalues, eigenvectors = decompose(covariance[None])
        return cls(Basis(layout), np.ones(1), None, np.maximum(eigenvalues - noise_variance, 0), eigenvectors)

    @classmethod
    def joined(cls, parts: Sequence[Self], shares: Sequence[float] | Reals) -> Self:
        """All components of `parts`, which have one basis and structure, weighted by the parts' `shares`."""
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name, value in vars(parts[0]).items()
            if isinstance(value, np.ndarray)
        }
        arrays["weights"] = np.concatenate(
            [share * part.weights for part, share in zip(parts, shares, strict=True)]
        )
        return replace(parts[0], **arrays)

    @property
    def components(self) -> int:
        return len(self.weights)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.to_arrays().values())

    def plus_white(self, power: float) -> Self:
        """With `power` · I added to every covariance, which keeps any structure."""
        powers = None if self.direction_powers is None else self.direction_powers + power
        return replace(self, eigenvalues=self.eigenvalues + power, direction_powers=powers)

    def scaled(self, power: float | Reals) -> Self:
        """The mixture of √power · z, for one `power` or one for each component."""
        factors = np.reshape(power, (-1, 1))
        return replace(
            self,
            means=None if self.means is None else self.means * np.sqrt(factors),
            eigenvalues=self.eigenvalues * factors,
            direction_powers=None if self.direction_powers is None else self.direction_powers * factors,
        )

    def without_means(self) -> "Mixture":
        """The zero-mean mixture of the same second moments: these channels with a random phase."""
        if self.means is None:
            return self
        basis = Basis(self.basis.layout)
        covariances = []
        for component, mean in enumerate(self.antenna_means()):
            factor = basis.forward(np.vstack([self.factor(component), mean]))
            covariances.append(factor.T @ factor.conj())
        return Mixture(basis, self.weights, None, *decompose(np.array(covariances)))

    def factor(self, component: int) -> Channels:
        """(mode, antenna) rows fᵢ such that the covariance is Σᵢ fᵢ fᵢᴴ, in the dataset's antenna order."""
        scales = np.sqrt(self.eigenvalues[component])
        modes = np.diag(scales) if self.eigenvectors is None else (self.eigenvectors[component] * scales).T
        return self.basis.backward(modes.astype(np.complex128))

    def antenna_means(self) -> Channels:
        if self.means is None:
            return np.zeros(self.eigenvalues.shape, np.complex128)
        return self.basis.backward(self.means)

    def circulant_lags(self, component: int) -> Channels:
        """A diagonal covariance's E[hᵢ h̄ⱼ] by the lag i − j, which wraps around: (panel, row, column)."""
        lags: Channels = scipy.fft.ifftn(self.eigenvalues[component].reshape(self.basis.layout.shape))
        return lags

    def antenna_covariance(self, component: int) -> Channels:
        """(antenna, antenna), in the dataset's antenna order."""
        if self.eigenvectors is None:
            places = self.basis.layout.coordinates.T.astype(np.int16)
            covariance = self.circulant_lags(component)[*(np.subtract.outer(each, each) for each in places)]
        else:
            factor = self.factor(component)
            covariance = factor.T @ factor.conj()
        return np.asarray((covariance + adjoint(covariance)) / 2)

    def antenna_covariances(self) -> Channels:
        """(component, antenna, antenna), in the dataset's antenna order."""
        antennas = self.eigenvalues.shape[1]
        covariances = np.empty((self.components, antennas, antennas), np.complex128)
        for component in range(self.components):
            covariances[component] = self.antenna_covariance(component)
        return covariances

    def to_arrays(self, prefix: str = "") -> dict[str, Array]:
        arrays = {
            "basis": np.array(self.basis.name),
            "weights": self.weights,
            "means": self.means,
            "eigenvalues": self.eigenvalues,
            "eigenvectors": self.eigenvectors,
            "direction_powers": self.direction_powers,
        }
        return {prefix + name: array for name, array in arrays.items() if array is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], layout: ArrayLayout, prefix: str = "") -> Self:
        return cls(
            BASES[str(arrays[prefix + "basis"])](layout),
            arrays[prefix + "weights"],
            arrays.get(prefix + "means"),
            arrays[prefix + "eigenvalues"],
            arrays.get(prefix + "eigenvectors"),
            arrays.get(prefix + "direction_powers"),
        )
