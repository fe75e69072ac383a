"""Features that hold direction: the phase step from antenna to antenna at a response's strongest peaks.

Across a uniform array that step is 2π × spacing × the sine of the angle. Responses may have no geometry, so
every lag that could lead to a neighbour is used: 1 for the next column, a row's length for the next row.
"""

import numpy as np

from chanest.types import Array, Channels, Mask, Reals, evenly

_LAGS = 8
_SAMPLES = 200
_AGREEMENT = 0.9


def lags_of(antennas: int) -> list[int]:
    return [lag for lag in range(1, antennas) if antennas % lag == 0][:_LAGS]


def alike_pairs(responses: Array) -> Mask | None:
    """Which pairs of antennas at each lag are true neighbours, (lag, antenna).

    A pair counts if its phase step agrees with that of most others, which one across the end of a row does
    not. The result is None unless `responses` are complex, (snapshot, antenna, tap), with several antennas.
    """
    if responses.ndim != 3 or responses.shape[1] < 2 or responses.dtype.kind != "c":
        return None
    antennas, lags = responses.shape[1], lags_of(responses.shape[1])
    samples = (responses[row].astype(complex) for row in evenly(len(responses), _SAMPLES))
    phasors = np.exp(1j * np.angle([each[:, np.abs(each).sum(axis=0).argmax()] for each in samples]))
    pairs = np.zeros((len(lags), antennas), bool)
    for alike, lag in zip(pairs, lags, strict=True):
        steps = phasors[:, lag:] * phasors[:, :-lag].conj()
        agreements = np.mean(steps * steps.sum(axis=1, keepdims=True).conj(), axis=0).real
        alike[:-lag] = agreements >= _AGREEMENT * np.median(agreements)
    return pairs


def phase_steps(responses: Channels, peaks: Array, pairs: Mask) -> Reals:
    """(snapshot, lag × (peak + 2)) in radians: at each peak, then over all by power and by squared power.

    `responses` is (snapshot, antenna, tap), and `peaks` (snapshot, peak) gives taps.
    """
    taps = (peaks[:, :, None] + [-1, 0, 1]).clip(0, responses.shape[2] - 1).reshape(len(peaks), 1, -1)
    around = np.take_along_axis(responses, taps, axis=2).astype(complex)
    around /= np.abs(around).max(axis=(1, 2), keepdims=True)
    columns = []
    for alike, lag in zip(pairs, lags_of(pairs.shape[1]), strict=True):
        first = np.flatnonzero(alike)
        products = around[:, first + lag] * around[:, first].conj()
        sums = products.sum(axis=1).reshape(*peaks.shape, 3).sum(axis=2)
        columns += [sums, sums.sum(axis=1), np.sum(sums * np.abs(sums), axis=1)]
    return np.angle(np.column_stack(columns))
