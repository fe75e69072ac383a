"""Fill values that no attribute declares, such as −9999, among channels."""

import numpy as np

from chanest.types import Array, Channels

LEAST_FILL_VALUE = 999
_USUAL_FILL_VALUES = [*(10.0**digits - 1 for digits in range(3, 10)), 32767, 32768, 65535]
_HUGE = 1e30
"""netCDF's default, 9.97e36, and the 9.91e37 of instruments lie above this."""
_STANDS_OUT = 10
"""A fill value must be this many times the RMS of its sample's other entries. A measured 999 among 16-bit
integers is not."""


def is_fill_value(block: Channels) -> Array:
    """For each entry of (sample, ...), whether it stands for a value that was never measured.

    It does in a sample that is one large value throughout, and where a usual fill value stands out.
    Either may be written as the real part or as both parts.
    """
    entries = block.reshape(len(block), -1)
    is_fill: Array = np.abs(entries.real) >= LEAST_FILL_VALUE
    if is_fill.any():
        is_fill &= ((entries.imag == 0) | (entries.imag == entries.real)) & np.isfinite(entries)
        rows = np.flatnonzero(is_fill.any(axis=1))
        is_fill[rows] &= _is_constant(entries[rows]) | _stands_out(entries[rows], is_fill[rows])
    return is_fill.reshape(block.shape)


def _is_constant(entries: Channels) -> Array:
    """Whether each sample has one value throughout, (sample, 1)."""
    return np.asarray((entries == entries[:, :1]).all(axis=1, keepdims=True) & (entries.shape[1] > 1))


def _stands_out(entries: Channels, is_suspect: Array) -> Array:
    size = np.abs(entries.real).astype(float)
    is_usual = is_suspect & (np.isin(size, _USUAL_FILL_VALUES) | (size > _HUGE))
    if not is_usual.any():
        return np.asarray(is_usual)
    others = np.where(is_usual | ~np.isfinite(entries), 0, np.abs(entries))
    counts = np.maximum(np.count_nonzero(others, axis=1, keepdims=True), 1)
    rms = np.hypot.reduce(others.astype(float), axis=1, keepdims=True) / np.sqrt(counts)
    return np.asarray(is_usual & (size > _STANDS_OUT * rms))
