"""Tries a description of the sounder on a few snapshots, so that it can be compared with another."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from chanest.extraction.fit import Data, Fit, refine
from chanest.extraction.model import Model
from chanest.extraction.sage import Sage, Snapshot
from chanest.extraction.search import DYNAMIC_RANGE_DB
from chanest.extraction.sounder import Sounder
from chanest.types import Array, Mask, Reals

PATH_NATS = 20.0
"""About the gain in log-likelihood at which the search takes a peak for a path."""
_SAME_BEAM = 0.4  # the correlation from which a weaker path may be a part of a stronger one
_VERY_SAME_BEAM, _FINE_BEAMS = 0.98, 4  # the same for an echo, and the elements that can tell
_TWIN_CELLS = 2.0  # such parts have at most (this / the distance in delay)² of the stronger one's energy


@dataclass(frozen=True, eq=False)
class Trial:
    sage: Sage
    samples: Mapping[int, Array]
    """The snapshots, by their number in the route."""
    check_in: Callable[[], object]

    @property
    def sounder(self) -> Sounder:
        return self.sage.sounder

    def of(self, sounder: Sounder) -> "Trial":
        """The trial of another sounder, which has the same arrays and as many cells of delay."""
        return Trial(Sage(sounder, self.sage.max_paths, self.sage.search), self.samples, self.check_in)

    @cached_property
    def found(self) -> dict[int, Snapshot]:
        return {number: self.sage.extract(sample, self.check_in) for number, sample in self.samples.items()}

    @cached_property
    def fits(self) -> dict[int, Fit]:
        return {number: found.fit for number, found in self.found.items() if found.fit}

    @cached_property
    def _likeness(self) -> dict[int, Reals]:
        """For each of `fits`, (path, path): the correlation of two paths' beams, if the second is weaker."""
        likeness = {}
        for number, fit in self.fits.items():
            beams, energies = np.concatenate(fit.beams(), axis=1), fit.plain_energies()
            beams /= np.linalg.norm(beams, axis=1, keepdims=True)
            likeness[number] = np.abs(beams.conj() @ beams.T) * (energies < energies[:, None])
        return likeness

    @cached_property
    def twins(self) -> dict[int, Mask]:
        """For each of `fits`, (path, path): whether the second path is a twin of the first.

        A twin may be a part of a stronger path, and not a path of its own. A wrong band or wrong steering
        vectors split a path into one strong part and weaker ones around it. A reflection in a cable repeats a
        path later, in the very same beam.
        """
        twins = {}
        for number, fit in self.fits.items():
            energies, apart = fit.plain_energies(), np.abs(fit.cells[:, -1:] - fit.cells[:, -1]) / _TWIN_CELLS
            is_echo = (self._likeness[number] > _VERY_SAME_BEAM) & (
                self.sage.search.beams.elements >= _FINE_BEAMS
            )
            twins[number] = is_echo | (
                (self._likeness[number] > _SAME_BEAM) & (energies * apart**2 < energies[:, None])
            )
        return twins

    @cached_property
    def split_share(self) -> float:
        """The share of the paths' energy in those that have a twin or are one."""
        shares = [
            np.average(twins.any(axis=0) | twins.any(axis=1), weights=self.fits[number].plain_energies())
            for number, twins in self.twins.items()
        ]
        return float(np.mean(shares or 0))

    @property
    def has_dense(self) -> bool:
        """Whether some snapshot has both paths and dense multipath, which may hide the paths' twins."""
        return any(self.found[number].dense for number in self.fits)

    def refitted(self, sounder: Sounder, number: int, cells: Reals, steps: int, whiten: bool = False) -> Fit:
        """Fit paths to one snapshot under `sounder`, starting from `cells`, for up to `steps` steps."""
        found, (y, axis) = self.found[number], sounder.arrange(self.samples[number])
        whitening = found.dense.whitening(axis) if whiten and found.dense else None
        data = Data(Model(self.sage.search.beams.axes, axis, sounder.squint), y / found.scale, whitening)
        return refine(Fit(data, cells), found.residual.floor, steps)

    def leaders(self) -> dict[int, Reals]:
        """For each of `fits`, the cells of the paths that are not twins of a stronger one."""
        return {number: fit.cells[~self.twins[number].any(axis=0)] for number, fit in self.fits.items()}

    @property
    def cost(self) -> float:
        """The paths that a snapshot needs, plus its negative log-likelihood in units of `PATH_NATS`."""
        costs = []
        for found in self.found.values():
            size, left = found.data.y.size, max(found.residual_share, 10 ** (-DYNAMIC_RANGE_DB / 10))
            nats = size * math.log(left * found.scale**2) - (found.dense.gain_nats if found.dense else 0)
            costs.append(len(found.cells) + nats / PATH_NATS)
        return float(np.mean(costs))
