"""The inputs of the trees.

A tree splits on one value at a time, so from raw taps it cannot even tell where the peak is without a split
for every tap. The summary hands it such things directly, and is also several times quicker to train on.
"""

import numpy as np

from chanest.tracking.gbdt.responses import Profiles
from chanest.types import Reals

_PEAKS = 6
_COMPONENTS = 24
_BASIS_ROWS = 2000
LANDMARKS = _PEAKS + 2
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
    """(snapshot, feature): the summary, or with no `basis` the level of every tap."""
    if basis is None:
        return np.asarray(profiles.levels_db + profiles.peak_db[:, None].astype(np.float32))
    return np.concatenate(
        [_summary(profiles[start : start + 1024], basis) for start in range(0, len(profiles), 1024)]
    )


def _summary(profiles: Profiles, basis: Reals) -> Reals:
    levels_db, taps = profiles.levels_db.astype(float), np.arange(profiles.levels_db.shape[1])
    powers = 10 ** (levels_db / 10)
    padded = np.pad(powers, ((0, 0), (1, 1 + _PEAKS)))
    before, here, after = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]
    # A path between two taps shares its power with both, so peaks are ranked by that of three taps.
    heights = np.where((here > before) & (here >= after), before + here + after, 0.0)
    peaks = np.argsort(-heights, axis=1, kind="stable")[:, :_PEAKS]
    before, after, heights = (np.take_along_axis(each, peaks, axis=1) for each in (before, after, heights))
    places = np.where(heights > 0, peaks + (after - before) / np.maximum(heights, 1e-30), peaks[:, :1])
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
