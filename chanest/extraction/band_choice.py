"""Chooses the band that fits the data best: its order, its guard bands and its window."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from chanest.extraction.band import Band
from chanest.extraction.sage import Sage
from chanest.extraction.search import DYNAMIC_RANGE_DB
from chanest.extraction.sounder import Sounder
from chanest.extraction.trial import PATH_NATS
from chanest.types import Array

_TRIAL_PATHS = 10
_UNUSUAL_PATHS = 1.5
"""How many paths a window, or an inverse DFT from the lowest subcarrier, must save before it is chosen. It is
over 1 because two paths in phase look like one path under a window."""


def best_band(sounder: Sounder, bands: Sequence[Band], samples: Sequence[Array]) -> Band:
    def cost(band: Band) -> float:
        unusual = (band.window != "none") + (band.form == "lowest first")
        return _cost_in_paths(sounder, band, samples) + unusual * _UNUSUAL_PATHS

    return min(bands, key=cost) if len(bands) > 1 else bands[0]


def _cost_in_paths(sounder: Sounder, band: Band, samples: Sequence[Array]) -> float:
    """The paths that a sample needs under `band`, plus its misfit in units of the weakest path that counts.

    The misfit is the negative log-likelihood of what the paths leave of the data as they were given.
    """
    sage, cost = Sage(replace(sounder, band=band), _TRIAL_PATHS), 0.0
    for sample in samples:
        if (found := sage.extract(sample)).fit:
            powers = np.abs(band.whole(sample)) ** 2
            occupied_share = powers[..., band.occupied.start : band.occupied.stop].sum() / powers.sum()
            inside, left = (
                float(np.linalg.norm(each * band.divisor)) ** 2
                for each in (found.data.y, found.residual.values)
            )
            share = max(1 - occupied_share * (1 - left / inside), 10 ** (-DYNAMIC_RANGE_DB / 10))
            cost += len(found.cells) + sample.size * math.log(share) / PATH_NATS
    return cost / len(samples)
