"""A sounder tried on a few snapshots of a route, so that it can be weighed against another."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from chanest.extraction.fit import Fit
from chanest.extraction.sage import Sage, Snapshot
from chanest.extraction.search import DYNAMIC_RANGE_DB
from chanest.extraction.sounder import Sounder
from chanest.types import Array, Mask

PATH_NATS = 20.0
"""About the gain in log-likelihood at which the search takes a peak for a path."""
_SAME_BEAM = 0.4  # the correlation from which a weaker path may be a part of a stronger one
_TWIN_CELLS = 2.0  # such parts have at most (this / the distance in delay)² of the stronger one's energy


@dataclass(frozen=True, eq=False)
class Trial:
    sage: Sage
    samples: Mapping[int, Array]
    """By their number in the route."""
    check_in: Callable[[], object]

    @property
    def sounder(self) -> Sounder:
        return self.sage.sounder

    def of(self, sounder: Sounder) -> "Trial":
        """The same for a sounder with these arrays and as many cells of delay."""
        return Trial(Sage(sounder, self.sage.max_paths, self.sage.search), self.samples, self.check_in)

    @cached_property
    def found(self) -> dict[int, Snapshot]:
        return {number: self.sage.extract(sample, self.check_in) for number, sample in self.samples.items()}

    @property
    def fits(self) -> dict[int, Fit]:
        return {number: found.fit for number, found in self.found.items() if found.fit}

    @cached_property
    def twins(self) -> dict[int, Mask]:
        """For each of `fits`, (path, path): whether the second may be a part of the first.

        A wrong band or wrong steering splits a path into one strong part and weaker ones around it.
        """
        twins = {}
        for number, fit in self.fits.items():
            beams, energies = np.concatenate(fit.beams(), axis=1), fit.plain_energies()
            beams /= np.linalg.norm(beams, axis=1, keepdims=True)
            apart = np.maximum(np.abs(fit.cells[:, -1:] - fit.cells[:, -1]) / _TWIN_CELLS, 1 + 1e-9)
            twins[number] = (np.abs(beams.conj() @ beams.T) > _SAME_BEAM) & (
                energies * apart**2 < energies[:, None]
            )
        return twins

    @property
    def cost(self) -> float:
        """The paths that a snapshot needs, plus its negative log-likelihood in units of `PATH_NATS`."""
        costs = []
        for found in self.found.values():
            size, left = found.data.y.size, max(found.residual_share, 10 ** (-DYNAMIC_RANGE_DB / 10))
            nats = size * math.log(left * found.scale**2) - (found.dense.gain_nats if found.dense else 0)
            costs.append(len(found.cells) + nats / PATH_NATS)
        return float(np.mean(costs))
