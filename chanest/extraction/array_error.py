"""What an array's own errors make of strong paths.

No array is quite its model. Coupling, or errors of gain and phase, scatter a share ε of every path into other
directions at the path's own delay, where parts of it look like further paths. ε belongs to the array, so it
is measured on all strong paths together.
"""

import numpy as np

from chanest.extraction.fit import Fit
from chanest.extraction.search import Residual
from chanest.types import Channels, Reals

_SAME_DELAY_CELLS = 0.25
_LEAST_WITNESSES = 3  # delays that must agree before paths are put down to the array
_LARGEST_FOCUSED_ERROR = 0.08  # beyond which the delays rather hold clusters of true paths
_VISIBLE = 100.0  # a path shows ε once its energy on each antenna is this many levels


def array_error(fit: Fit, residual: Residual, per_entry: Reals) -> float:
    """ε, where `per_entry`, (path,), is the energy of all paths at each one's delay over the antennas.

    Errors that differ from element to element fill all beams, and show in their median. Regular coupling
    errs at the array's edges, and fills a few beams. It shows in what two plane waves leave at each delay.
    """
    delays, energies = fit.cells[:, -1], fit.energies()
    points, entries = residual.points(delays), np.prod(fit.data.y.shape[:2])
    abreast = (np.abs(delays[:, None] - delays) < _SAME_DELAY_CELLS) * energies
    leads = abreast.argmax(axis=1) == np.arange(len(fit))
    votes = leads / (1 + _VISIBLE * residual.floor / per_entry)
    even = _median(np.maximum(residual.sharp[points] - 2 * residual.floor, 0) / per_entry, votes)
    if votes.sum() ** 2 < (_LEAST_WITNESSES - 0.5) * (votes @ votes):
        return even
    left = np.maximum(residual.mean_levels(points) - (1 + 2 / entries**0.5) * residual.floor, 0)
    left += np.sort(abreast)[:, :-2].sum(axis=1) / entries
    focused = _median(left / per_entry, votes)
    return max(even, focused) if focused < _LARGEST_FOCUSED_ERROR else even


def _median(values: Reals, votes: Reals) -> float:
    """The weighted median, since some delays hold true paths that are yet to be found."""
    order = np.argsort(values)
    totals = np.cumsum(votes[order])
    return float(values[order[np.searchsorted(totals, totals[-1] / 2)]])


def without_array_error(fit: Fit, residual: Channels, ratios: Reals) -> Channels:
    """`residual` less Wiener's estimate of that error. `ratios`, (path,), are its levels over the rest."""
    delays = fit.model.delay_axis.responses(fit.cells[:, -1:])[0]
    delays *= np.sqrt(ratios / np.vecdot(delays, delays).real)[:, None]
    inverse = np.linalg.inv(delays @ delays.conj().T + np.eye(len(fit)))
    return np.asarray(residual - residual @ delays.conj().T @ inverse @ delays)
