"""Recognises single rays of dense multipath, so that they are not reported as paths.

Dense multipath is Gaussian only where many rays share a resolution cell. At late delays and far from its mean
direction it thins out, and single rays stand out as many faint peaks of similar energy.
"""

import numpy as np

from chanest.extraction.dense import Dense
from chanest.types import Mask, Reals

_FAINT, _MANY = 0.01, 9
"""A peak is faint below this share of the dense multipath's energy, and so many faint peaks are taken for its
rays. On dense multipath of 1,500 rays, this rule cuts the false paths from 8 to under 1. Beside 12 true
paths, it loses one of them."""
_CREST = 7.0  # the strongest ray, over the median one
_FRINGE = 1e-3  # the least dense multipath in a cell that can hold a ray, over the ray's energy


def strongest_ray(dense: Dense, entries: int, energies: Reals, gains: Reals) -> float:
    """The energy up to which a peak is a ray, and 0 if the dense multipath shows none.

    `energies` are the whitened ones of all paths and peaks, and `gains` what whitening has left of each.
    """
    is_faint = are_rays(dense, _FAINT * dense.power * entries, energies, gains)
    return _CREST * float(np.median((energies / gains)[is_faint])) if is_faint.sum() >= _MANY else 0.0


def are_rays(dense: Dense, strongest: float, energies: Reals, gains: Reals) -> Mask:
    return np.asarray((energies < strongest * gains) & (dense.noise * (1 - gains) > _FRINGE * energies))
