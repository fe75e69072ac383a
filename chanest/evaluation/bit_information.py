"""What soft bits are worth to a decoder, measured without one.

The generalised mutual information of bit-interleaved coded modulation, per coded bit, is

    I = max over s > 0 of 1 − E[log₂(1 + exp(−s · m))],

where the margin m is the LLR, with a positive sign if it points to the bit that was sent. A code of a rate
below I can be decoded from these LLRs. The best scale s forgives LLRs that are all too sure or too doubtful.
"""

import numpy as np
from scipy.optimize import minimize_scalar

from chanest.evaluation.traffic import Payload
from chanest.types import Reals

_STEP, _SIDE = 0.01, 2000
"""Margins m are counted in a histogram of asinh(m): the width of a bin, and the bins on each side of zero."""
_MARGINS = np.sinh(_STEP * np.arange(-_SIDE, _SIDE + 1))
_LOG_SCALES = (-15.0, 5.0)


class BitInformation:
    """Gathers soft bits batch by batch, in bounded memory."""

    def __init__(self) -> None:
        self._counts = np.zeros(len(_MARGINS))

    def add(self, llrs: Reals, sent: Payload) -> None:
        """`llrs` are log P(1) / P(0), (grid, layer, symbol, subcarrier, bit)."""
        of_data = llrs[:, :, sent.has_data]
        bins = np.rint(np.arcsinh(np.where(sent.bits, of_data, -of_data)) / _STEP).clip(-_SIDE, _SIDE)
        self._counts += np.bincount(bins.astype(int).ravel() + _SIDE, minlength=len(_MARGINS))

    def per_bit(self) -> float:
        """The mutual information per coded bit, from 0 to 1."""
        shares = self._counts / self._counts.sum()

        def lost(log_scale: float) -> float:
            return float(shares @ np.logaddexp(0, -np.exp(log_scale) * _MARGINS) / np.log(2))

        grid = np.linspace(*_LOG_SCALES, 41)
        best = min(grid, key=lost)
        return max(1 - float(minimize_scalar(lost, bounds=(best - 0.5, best + 0.5)).fun), 0.0)
