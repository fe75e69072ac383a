"""What an array's own errors make of strong paths.

No array is quite its model. Coupling, or errors of gain and phase, scatter a share ε of every path into other
directions at the path's own delay, where parts of it look like further paths. ε belongs to the array, so it
is measured on all strong paths together.
"""

import math

import numpy as np

from chanest.extraction.fit import Fit
from chanest.extraction.search import Residual
from chanest.types import Channels, Reals

_SAME_DELAY_CELLS = 0.25
_LEAST_WITNESSES = 3  # delays that must agree before paths are put down to the array
_LARGEST_FOCUSED_ERROR = 0.08  # beyond which the delays rather hold clusters of true paths
_MOST_WITNESSES = 12
_CLUSTER_CELLS, _FAR_SHARE = 1.25, 0.6  # how far a cluster's rays reach, and the part of ε that lies beyond
_VISIBLE = 20.0  # a path can show ε once its energy on each antenna is this many levels


def array_errors(fit: Fit, residual: Residual, per_entry: Reals) -> tuple[float, float]:
    """Two measures of ε. `per_entry`, (path,), is the energy of all paths at each one's delay over the
    antennas.

    Errors that differ from element to element fill all beams, and show in their median. Regular coupling
    errs at the array's edges, and fills a few beams. It shows in what is left at each delay, beyond a second
    plane wave and beyond the beams next to a path, which the rays of its own cluster fill.
    """
    delays, energies = fit.cells[:, -1], fit.energies()
    entries = math.prod(fit.data.y.shape[:2])
    abreast = (np.abs(delays[:, None] - delays) < _SAME_DELAY_CELLS) * energies
    leads = np.flatnonzero(abreast.argmax(axis=1) == np.arange(len(fit)))
    leads = leads[np.argsort(-energies[leads])[:_MOST_WITNESSES]]
    # A path amid the sidelobes of a stronger one would only show that one's error again.
    leads = leads[(abreast[leads].sum(axis=1) > entries * per_entry[leads] / 2) | (leads == leads[0])]
    per_entry, votes = per_entry[leads], np.sqrt(per_entry[leads])
    medians = residual.median_levels(fit.cells[leads])
    even = _median(np.maximum(medians - 2 * residual.floor, 0) / per_entry, votes) / residual.symbols
    if np.count_nonzero(per_entry > _VISIBLE * residual.floor) < _LEAST_WITNESSES:
        return even, 0.0
    left = np.maximum(
        residual.far_levels(fit.cells[leads], _CLUSTER_CELLS) - 2 * residual.floor / entries**0.5, 0
    )
    apart = np.abs(fit.cells[leads, None, :-1] - fit.cells[:, :-1]).max(axis=2, initial=0)
    left += np.sort(abreast[leads] * (apart > _CLUSTER_CELLS))[:, :-1].sum(axis=1) / entries
    focused = _median(left / per_entry, votes) / _FAR_SHARE
    return even, focused * (focused < _LARGEST_FOCUSED_ERROR)


def _median(values: Reals, votes: Reals) -> float:
    """The weighted median, since some delays hold true paths that are yet to be found. None decides alone."""
    order = np.argsort(values)
    totals = np.cumsum(np.minimum(votes, np.sort(votes)[-min(_LEAST_WITNESSES, len(votes))])[order])
    return float(values[order[np.searchsorted(totals, totals[-1] / 2)]])


def without_array_error(fit: Fit, residual: Channels, ratios: Reals) -> Channels:
    """`residual` less Wiener's estimate of that error. `ratios`, (path,), are its levels over the rest."""
    delays = fit.model.delay_axis.responses(fit.cells[:, -1:])[0]
    delays *= np.sqrt(ratios / np.vecdot(delays, delays).real)[:, None]
    inverse = np.linalg.inv(delays @ delays.conj().T + np.eye(len(fit)))
    return np.asarray(residual - residual @ delays.conj().T @ inverse @ delays)
