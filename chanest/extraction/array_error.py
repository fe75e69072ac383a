"""Measures how much of each path's power an array's own errors scatter into other directions.

Coupling, and errors of gain and phase, scatter a share ε of every path into other directions at the path's
own delay, where it looks like further paths. ε is a property of the array, so it is measured on all strong
paths together.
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
    """Estimate ε in two ways: from errors that fill all beams, and from errors that fill a few.

    Errors that differ from element to element fill all beams, so the median beam at a path's delay shows
    them. Regular coupling mostly affects the edge elements, and fills a few beams. It is measured in the
    beams far from the path, since the path's own cluster fills the near ones. The strongest other path at
    that delay is not counted.

    `per_entry`, (path,), is the energy of all paths at each path's delay, divided by the number of antennas.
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
    """The weighted median, with the largest `votes` capped so that no single delay decides.

    A mean would be misled by delays that hold true paths which have not been found yet.
    """
    order = np.argsort(values)
    totals = np.cumsum(np.minimum(votes, np.sort(votes)[-min(_LEAST_WITNESSES, len(votes))])[order])
    return float(values[order[np.searchsorted(totals, totals[-1] / 2)]])


def without_array_error(fit: Fit, residual: Channels, ratios: Reals) -> Channels:
    """Subtract the Wiener estimate of the array's error from `residual`.

    `ratios`, (path,), is the error's level at each path's delay over the level of the rest.
    """
    delays = fit.model.delay_axis.responses(fit.cells[:, -1:])[0]
    delays *= np.sqrt(ratios / np.vecdot(delays, delays).real)[:, None]
    inverse = np.linalg.inv(delays @ delays.conj().T + np.eye(len(fit)))
    return np.asarray(residual - residual @ delays.conj().T @ inverse @ delays)
