"""Refuses data that the sounder's fields plainly do not describe."""

import numpy as np

from chanest.errors import InvalidInputError
from chanest.extraction.dense import LEAST_BINS
from chanest.extraction.sage import Snapshot
from chanest.extraction.trial import Trial

_MOST_STRAY_SHARE = 0.25
"""Coupling of −15 dB leaves up to 0.12, and Gaussian dense multipath up to 0.1."""
_SHARP_DECAY_CELLS = 1.5
_FADING = 2.5  # what dense multipath and noise may have in one bin, over their mean


def refuse_misfit(trial: Trial) -> None:
    """Refuses a sounder that leaves much power at sharp delays, as paths have, but in no direction."""
    sounder = trial.sounder
    import os
    if os.environ.get("DBG"): print([(round(_stray_share(f), 3), round(f.background.array_error, 4), len(f.cells)) for f in trial.found.values()]); return
    if not sounder.beam_axes or sounder.band.axis.period < LEAST_BINS:
        return
    shares = [_stray_share(each) * (len(each.cells) < trial.sage.max_paths) for each in trial.found.values()]
    if (share := float(np.median(shares))) > _MOST_STRAY_SHARE:
        raise InvalidInputError(
            f"{share:.0%} of the power arrives at sharp delays, but fits no plane wave on this array. Check "
            "bs_rows, bs_columns and the order of the antennas. For a horn or an uncalibrated array, give "
            "bs_pattern or ut_pattern, and for a switched one antenna_times_s."
        )


def _stray_share(found: Snapshot) -> float:
    axis, dense = found.data.model.delay_axis, found.dense
    taper = axis.tapers(np.zeros(1))
    profile = np.mean(np.abs(axis.to_bins(found.residual.values, taper)) ** 2, axis=(0, 1))
    expected = np.median(profile) + (dense.profile if dense and dense.decay_cells > _SHARP_DECAY_CELLS else 0)
    return found.residual_share * float(np.maximum(profile - _FADING * expected, 0).sum() / (profile.sum() or 1))
