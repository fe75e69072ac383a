"""The beams of a sounder. A beam is one point of every search grid but the delay's."""

import math
from collections.abc import Sequence

import numpy as np

from chanest.extraction.axes import Axis, SwitchedSymbols, Uniform, along_axes
from chanest.extraction.whitening import Whitening
from chanest.geometry import steering
from chanest.types import Channels, Indices, Mask, Reals


class Beams:
    """
    Attributes:
        formers: For each axis, (field × point, size): conjugate unit vectors. A point's two are orthogonal.
        elements: The entries of a snapshot on one port and at one delay.
    """

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes = axes
        self.formers = [_former(axis) for axis in axes]
        self._shape = [len(axis.grid) for axis in axes]
        self.elements = math.prod(axis.size for axis in axes)
        self.fields = math.prod(axis.fields for axis in axes)
        self._turns = None
        if axes and isinstance(symbols := axes[-1], SwitchedSymbols):
            self._turns = steering(symbols.lags, -symbols.grid, single_precision=True)

    def __len__(self) -> int:
        return math.prod(self._shape)

    def _points(self, beams: Indices) -> Sequence[Indices]:
        return np.unravel_index(beams, self._shape) if self.axes else ()

    def cells(self, beams: Indices) -> list[Reals]:
        """The parameters of `beams` in cells: one array (beam, parameter) for each axis."""
        return [axis.grid[points] for axis, points in zip(self.axes, self._points(beams), strict=True)]

    def are_far(self, cells: Reals, reach_cells: float) -> Mask:
        """Whether each beam is over `reach_cells` from each path in some parameter, (beam, path)."""
        are_near, start = np.ones((1, len(cells)), bool), 0
        for axis in self.axes:
            apart: Reals = axis.grid[:, None] - cells[:, start : (start := start + axis.grid.shape[1])]
            apart = axis.unambiguous(apart) if isinstance(axis, Uniform) else apart
            are_near = (are_near[:, None] & (np.abs(apart).max(axis=2) < reach_cells)).reshape(-1, len(cells))
        return ~are_near

    def vectors(self, beams: Indices) -> Channels:
        """(field, beam, element): unit responses."""
        vectors: Channels = np.ones((1, len(beams), 1), np.complex64)
        for axis, former, at in zip(self.axes, self.formers, self._points(beams), strict=True):
            if self._turns is not None and axis is self.axes[-1]:
                vectors = vectors * self._turns[at]
            own = former.reshape(axis.fields, -1, axis.size)[:, at]
            vectors = vectors[:, None, :, :, None] * own[:, :, None]
            vectors = vectors.reshape(len(vectors) * axis.fields, len(beams), -1)
        return vectors.conj()

    def spectrum(self, taps: Channels, points: slice | Indices, whitening: Whitening | None) -> Reals:
        """The energy that one path at each beam and delay would explain, (beam, point).

        `taps` is (port, element, delay grid).
        """
        taps = taps[..., points]
        ports, _, count = taps.shape
        if self._turns is None:
            formed = along_axes(self.formers, taps)
        else:
            shifted = self.formers[-1] @ taps.reshape(ports, self._turns.shape[1], -1, count)
            shifted *= self._turns.T[..., None]
            formed = along_axes(self.formers[:-1], shifted.reshape(*shifted.shape[:2], -1))
        energies = summed_energy(formed).reshape(-1, count)
        if whitening:
            energies /= whitening.grid_gains(self.formers, points)
        if self.fields == 1:
            return energies
        split = energies.reshape(*(n for axis in self.axes for n in (axis.fields, len(axis.grid))), count)
        return np.asarray(split.sum(axis=tuple(range(0, 2 * len(self.axes), 2))).reshape(-1, count))


def _former(axis: Axis) -> Channels:
    blocks = []
    for cells in np.array_split(axis.grid, -(-len(axis.grid) // 256)):
        vectors = axis.responses(cells)[0].reshape(axis.fields, len(cells), axis.size)
        if axis.fields > 1:
            vectors = np.linalg.svd(vectors.swapaxes(0, 1), full_matrices=False)[2].swapaxes(0, 1)
        blocks.append((vectors.conj() / np.linalg.norm(vectors, axis=2, keepdims=True)).astype(np.complex64))
    return np.concatenate(blocks, axis=1).reshape(-1, axis.size)


def summed_energy(values: Channels) -> Reals:
    """Σ|values|² over the first axis."""
    squares = np.abs(values)
    squares *= squares
    return np.asarray(squares[0] if len(squares) == 1 else squares.sum(axis=0))
