"""The data symbols of one slot after equalisation, as a receiver's constellation display shows them."""

import numpy as np

from chanest.estimation.receiver.plan import BLOCK
from chanest.estimation.receiver.symbols import Detector
from chanest.previews.pictures import Preview
from chanest.types import Channels, evenly

MAX_POINTS = 1500


def equalised(y: Channels, h: Channels, noise_covariance: Channels) -> Channels:
    """The output of the unbiased linear MMSE equaliser that rejects the interference (MMSE-IRC).

    Args:
        y: (antenna, symbol, subcarrier).
        h: An estimate, which is taken as true: (layer, antenna, symbol, subcarrier).
        noise_covariance: Of noise and interference, (block of 12 subcarriers, antenna, antenna).

    Returns:
        (layer, symbol, subcarrier).
    """
    whitenings = np.linalg.inv(np.linalg.cholesky(noise_covariance.astype(np.complex128)))
    blocks = np.split(np.concatenate([y[None], h]), range(BLOCK, y.shape[2], BLOCK), axis=3)
    white = np.concatenate(
        [np.einsum("ab,lbtf->latf", *pair) for pair in zip(whitenings, blocks, strict=True)], axis=3
    )
    symbols: Channels = Detector(white[:1], white[None, 1:], np.ones((1, *y.shape[1:]))).equalised().z[0]
    return symbols


def points(symbols: Channels) -> Preview:
    """The `real` and `imag` parts of up to `MAX_POINTS` of `symbols` (element,), evenly spaced."""
    shown = symbols[evenly(len(symbols), MAX_POINTS)]
    return {"real": shown.real.round(3), "imag": shown.imag.round(3)}
