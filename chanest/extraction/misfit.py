"""Refuses data that clearly were not measured with the arrays that the fields describe.

A path, or a cluster of them, arrives at a sharp delay and in a few beams. Dense multipath has no sharp delay.
So power that has a sharp delay and yet fills all beams shows that the array is described wrongly.
"""

from collections.abc import Iterable

import numpy as np
from scipy.ndimage import maximum_filter1d

from chanest.errors import InvalidInputError
from chanest.extraction.axes import OVERSAMPLING
from chanest.extraction.beams import Beams, summed_energy
from chanest.extraction.sage import Sage
from chanest.types import Array

_PEAKS, _LEAST_DELAYS = 6, 24
_SHARP = 5.0  # a peak of the delay profile over the median of the 8 cells on either side
_NEARBY = np.arange(1, 8 * OVERSAMPLING + 1)
_BEST_BEAM, _BEST_BEAM_PER_ELEMENT = 0.6, 0.03
"""A peak is suspect if its best beam holds less than this share of its power. A plane wave between grid
points has over 0.66. On few elements two paths at one delay can lower the share too, so the limit is then the
second number times the elements."""
_EVENNESS = 0.3
"""A peak is suspect if its median beam holds more than this part of what evenly spread power would give. A
plane wave has under 0.2, even with coupling."""


def refuse_misfit(sage: Sage, samples: Iterable[Array]) -> None:
    sounder = sage.sounder
    beams = Beams(sounder.beam_axes[:-1]) if sounder.clock else sage.search.beams
    if sounder.band.axis.period < _LEAST_DELAYS or (sounder.clock and sounder.clock.is_switched):
        return
    misfit = whole = 0.0
    for sample in samples:
        y, axis = sounder.arrange(sample)
        taps = axis.correlate((y / (np.abs(y).max() or 1)).astype(np.complex64))
        # Symbols count as ports, since a path keeps its direction whatever its Doppler shift.
        taps = np.moveaxis(taps.reshape(len(taps), beams.elements, -1, taps.shape[-1]), 2, 0)
        taps = taps.reshape(-1, *taps.shape[2:])
        profile = summed_energy(taps).sum(axis=0)
        points = np.flatnonzero(profile == maximum_filter1d(profile, 2 * OVERSAMPLING + 1, mode="wrap"))
        points = points[np.argsort(-profile[points])[:_PEAKS]]
        around = np.median(profile[(points[:, None, None] + [-_NEARBY, _NEARBY]) % len(profile)], axis=2)
        shares = beams.spectrum(taps, points, None) / (profile[points] + 1e-30)
        is_misfit = (
            (profile[points] > _SHARP * around.max(axis=1))
            & (shares.max(axis=0) < min(_BEST_BEAM, _BEST_BEAM_PER_ELEMENT * beams.elements))
            & (np.median(shares, axis=0) * beams.elements > _EVENNESS * beams.fields)
        )
        misfit, whole = misfit + profile[points] @ is_misfit / (profile[points].sum() or 1), whole + 1
    if misfit > whole / 2:
        raise InvalidInputError(
            "The strongest arrivals fit no direction of this array. Check bs_rows, bs_columns and the order "
            "of the antennas. For a horn or an uncalibrated array, give bs_pattern or ut_pattern, and for a "
            "switched one antenna_times_s. A source within a few wavelengths of the array fits none either.",
            fields=["bs_rows", "bs_columns", "bs_pattern", "ut_pattern", "antenna_times_s"],
        )
