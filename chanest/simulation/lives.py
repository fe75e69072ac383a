"""Clusters that are born and die along a route, as in COST 2100's visibility regions.

The model has a fixed number of places for clusters. Each place holds one cluster after another, with a gap
between them. Lifetimes are log-normal, as the cluster paper finds them, and gaps are exponential.
"""

import numpy as np

from chanest.simulation.draws import random_stream
from chanest.types import Indices, Mask, Reals

_LIFETIME_SIGMA = 0.5  # of the natural logarithm
_GAP_LIFETIMES = 0.25
_FADE_LIFETIMES = 0.02  # over which a cluster's power rises and falls, so that the channel does not jump
_FAINTEST = 1e-3
_STREAM = 2**31


class Lives:
    """The births and deaths along `length_m`, with a median lifetime of `lifetime_m`.

    `immortal` clusters stay.
    """

    def __init__(self, seed: int, immortal: Mask, lifetime_m: float, length_m: float) -> None:
        self._fade_m = _FADE_LIFETIMES * lifetime_m
        self._births_m, self._deaths_m = [], []
        for place, stays in enumerate(immortal.tolist()):
            # They begin long before the route, which so starts amid their lives.
            stream, count = random_stream(seed, _STREAM, place), int(2 * length_m / lifetime_m) + 30
            lives_m = lifetime_m * stream.lognormal(0, _LIFETIME_SIGMA, count)
            # The first place has no gaps, so that no snapshot is empty.
            ends_m = np.cumsum(lives_m + lifetime_m * stream.exponential(_GAP_LIFETIMES * (place > 0), count))
            births_m = np.r_[0, ends_m[:-1]] - 5 * lifetime_m
            first = np.searchsorted(births_m, 0, side="right") - 1
            self._births_m.append(np.array([-np.inf]) if stays else births_m[first:])
            self._deaths_m.append(np.array([np.inf]) if stays else (births_m + lives_m)[first:])

    def generations(self, travelled_m: Reals) -> Indices:
        """(place, step): how many clusters have been born in each place since the route's start."""
        return np.array([np.searchsorted(births, travelled_m, side="right") - 1 for births in self._births_m])

    def visibility(self, travelled_m: Reals) -> Reals:
        """(place, step): the factor on the power of the cluster that is there, and 0 in a gap."""
        lives = zip(self._births_m, self._deaths_m, self.generations(travelled_m), strict=True)
        inside_m = np.array(
            [np.minimum(travelled_m - born[at], dead[at] - travelled_m) for born, dead, at in lives]
        )
        return np.where(inside_m >= 0, np.clip(inside_m / self._fade_m, _FAINTEST, 1), 0)
