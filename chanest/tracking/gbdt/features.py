"""The inputs of the trees.

A tree splits on one value at a time, so from raw taps it cannot even tell where the peak is without a split
for every tap. The summary hands it such things directly, and is also several times quicker to train on.
"""

import numpy as np

from chanest.tracking.gbdt.responses import PEAKS, Profiles, strongest_peaks
from chanest.types import Reals

_COMPONENTS = 24
_BASIS_ROWS = 2000
LANDMARKS = PEAKS + 2
"""The summary's first columns are places in taps: the strongest peaks, the first arrival and the mean."""


def principal_basis(profiles: Profiles) -> Reals:
    """(tap, component): the directions in which the levels vary most, by subspace iteration."""
    levels = profiles.levels_db[:: -(-len(profiles) // _BASIS_ROWS)].astype(float)
    levels -= levels.mean(axis=0)
    basis = np.random.default_rng(0).normal(size=(levels.shape[1], _COMPONENTS + 8))
    for _ in range(3):
        basis = np.linalg.qr(levels.T @ (levels @ basis))[0]
    return np.asarray(basis @ np.linalg.svd(levels @ basis, full_matrices=False)[2][:_COMPONENTS].T)


def features(profiles: Profiles, basis: Reals | None) -> Reals:
    """(snapshot, feature): the summary, or with no `basis` the level of every tap. Then any phase steps."""
    if basis is None:
        levels_db = profiles.levels_db + profiles.peak_db[:, None].astype(np.float32)
        return np.hstack([levels_db, profiles.steps_rad], dtype=np.float32)
    blocks = [_summary(profiles[start : start + 1024], basis) for start in range(0, len(profiles), 1024)]
    return np.hstack([np.concatenate(blocks), profiles.steps_rad])


def landmarks(inputs: Reals, profiles: Profiles, basis: Reals | None) -> Reals:
    """The features that an output may follow linearly, (snapshot, landmark): places, then phase steps."""
    places = np.zeros((len(inputs), LANDMARKS)) if basis is None else inputs[:, :LANDMARKS]
    return np.hstack([places, profiles.steps_rad])


def _summary(profiles: Profiles, basis: Reals) -> Reals:
    levels_db, taps = profiles.levels_db.astype(float), np.arange(profiles.levels_db.shape[1])
    powers = 10 ** (levels_db / 10)
    _, places, heights = strongest_peaks(powers)
    total = powers.sum(axis=1)
    mean = powers @ taps / total
    return np.column_stack(
        [
            places,
            np.argmax(levels_db > -15, axis=1),
            mean,
            np.sqrt(np.maximum(powers @ taps**2 / total - mean**2, 0)),
            heights / total[:, None],
            profiles.peak_db + 10 * np.log10(total),
            levels_db @ basis,
        ]
    )
