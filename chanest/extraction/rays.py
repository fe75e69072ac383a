"""Single rays of dense multipath, which are no paths.

Dense multipath is Gaussian only where many rays share a resolution cell. Where it thins out, late or far from
its bearing, single rays stand out of it. They show as many faint peaks of like energy along its fringe.
"""

import numpy as np

from chanest.extraction.dense import Dense
from chanest.types import Mask, Reals

_FAINT, _MANY = 0.01, 9
"""So many peaks below this share of the dense multipath's energy show its rays. With 1,500 rays, that takes
the false paths from 8 to under 1 where they are alone, and costs one of 12 true paths beside them."""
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
