"""Decides which fitted paths the data support, and gives the levels for their standard errors."""

import math
from dataclasses import dataclass

import numpy as np

from chanest.extraction.array_error import array_errors
from chanest.extraction.fit import Fit
from chanest.extraction.search import Residual, leakage
from chanest.types import Mask, Reals

_GHOST_CREST = 3.0
"""To be kept, a path needs this many times the energy that the array's error scatters into a few beams at its
delay."""
_ERROR_CREST = 5.0
"""An array's error moves a path more than noise of its power would, since it comes mostly from the edge
elements. With this factor, errors under coupling of −15 dB are about as large as their standard errors."""
_STRONGEST_GHOST = 0.12
"""A path with more than this share of the energy at its delay is never put down to the array's error."""
_BEAM_DOUBT = 2.0
"""The level in a path's own beam is measured on few delays, so it counts only where it is this many times the
level of all beams."""
_CANCELLATION = 8.0
"""The limit on the sum of neighbouring paths' energies over the energy of their sum. Two true paths in
opposite phase have 2.8 at half a cell apart, and 8 at 0.28 cells."""
_CANCELLATION_AT_ONE_DELAY = (4.5, 1.6)
"""That limit for two paths, and for more, at one delay. A curved wavefront splits into such paths. Without
this limit, a source at a tenth of the Fraunhofer distance comes out up to 5 dB too strong."""
_SAME_DELAY_CELLS = 0.1
_NEIGHBOURS = 0.3  # the least correlation of two paths that can stand in for each other


@dataclass(frozen=True)
class Background:
    """What each path is seen against. Arrays are (path,), and levels are powers per entry."""

    level: Reals
    """The level of noise and whitened dense multipath."""
    at_delay: Reals
    """The energy of all paths at this one's delay."""
    array_error: float
    """The share of `at_delay` that the array's error scatters."""
    error_level: Reals
    ghost_share: float
    """The share of `at_delay` up to which a path may be a part of that error."""

    @property
    def widened_level(self) -> Reals:
        """The level with the array's error added, from which the standard errors follow."""
        return self.level + _ERROR_CREST * self.error_level


def background_of(fit: Fit | None, residual: Residual, threshold: float) -> Background:
    if not fit:
        return Background(np.zeros(0), np.zeros(0), 0.0, np.zeros(0), 0.0)
    delays = fit.cells[:, -1]
    points = residual.points(delays)
    level = residual.level[points]
    if fit.data.whitening:  # one Kronecker product does not fit the dense multipath of several clusters
        level = np.maximum(level, residual.beam_levels(fit.beams(), delays) / _BEAM_DOUBT)
    at_delay = fit.energies() @ leakage(fit.model.delay_axis, delays)[:, points]
    entries = math.prod(fit.data.y.shape[:2])
    even, focused = array_errors(fit, residual, at_delay / entries)
    ghost_share = max(threshold * even * residual.symbols / entries, _GHOST_CREST * focused)
    error = max(even, focused)
    return Background(
        level,
        at_delay,
        error,
        error * at_delay * residual.symbols / entries,
        min(ghost_share, _STRONGEST_GHOST),
    )


def doubtful(fit: Fit, background: Background, threshold: float) -> Mask:
    """Which paths to drop, (path,).

    A path is doubtful if the others can stand in for it, if its weight's standard error exceeds the weight,
    or if it cancels its neighbours. Among doubtful neighbours only the one that contributes least is dropped,
    since that may mend the rest.
    """
    are_near = fit.likeness() > _NEIGHBOURS
    are_abreast = are_near & (np.abs(fit.cells[:, -1:] - fit.cells[:, -1]) < _SAME_DELAY_CELLS)
    limits = np.where(are_abreast.sum(axis=1) <= 2, *_CANCELLATION_AT_ONE_DELAY)
    ghosts = background.ghost_share * background.at_delay
    level, contributions = np.maximum(background.level, ghosts / threshold), fit.contributions()
    is_doubtful = (
        (contributions < threshold * level)
        | (level * fit.weight_variances() > 1)
        | (fit.cancellations(are_near) > _CANCELLATION)
        | (fit.cancellations(are_abreast) > limits)
    )
    are_linked = are_near @ are_near.astype(np.float32) > 0  # near each other, or near one path
    least_near = np.where(are_linked & is_doubtful, contributions, np.inf).argmin(axis=1)
    return np.asarray(is_doubtful & (least_near == np.arange(len(fit))))
