"""Power against delay, of channels and of a wideband model, drawn in one way so that they can be compared."""

from collections.abc import Sequence

import numpy as np
import scipy.fft

from chanest.estimation.wideband.prior import BandPrior
from chanest.geometry import Geometry
from chanest.previews.pictures import LOWEST_POWER, Preview, decibels, pooled
from chanest.threads import row_blocks
from chanest.types import Channels, Reals

MAX_DELAYS = 512
MAX_PROFILES = 5
"""Of a model's frequency components."""
_BLOCK_ENTRIES = 2**18


def channels_profile(channels: Channels, geometry: Geometry) -> Preview:
    """The mean over `channels` (sample, antenna, subcarrier), relative to its peak."""
    power = _delay_power(channels.reshape(-1, channels.shape[-1]), geometry.subcarrier_indices)
    return _picture(power[None], geometry.subcarrier_spacing_hz)[0]


def model_profiles(link: BandPrior, geometry: Geometry, subcarriers: int) -> Preview:
    """The site's mean profile, and under `components` those of its heaviest frequency components.

    Each holds the fixed part of a static link. All are relative to the peak of the first.
    """
    assert link.frequency is not None
    frequency, width = link.frequency, link.frequency.eigenvalues.shape[1]
    indices = geometry.subcarrier_indices if width == subcarriers else None  # else it is one window's prior
    with_white = frequency.plus_white(link.white_power).scaled(link.centred_power)
    powers = np.array([_delay_power(with_white.factor(k), indices) for k in range(frequency.components)])
    if link.mean is not None:
        powers += _delay_power(link.mean, indices) / len(link.mean)
    shown = np.argsort(-frequency.weights, kind="stable")[: MAX_PROFILES if len(powers) > 1 else 0]
    profile, levels_db = _picture(
        np.vstack([frequency.weights @ powers, powers[shown]]), geometry.subcarrier_spacing_hz
    )
    components = [
        {"index": int(k), "weight": float(frequency.weights[k]), "power_db": level_db}
        for k, level_db in zip(shown, levels_db[1:], strict=True)
    ]
    stretch = subcarriers / width  # into taps of the whole band
    in_taps = {"tap": profile["tap"] * stretch, "tap_s": profile["tap_s"] and profile["tap_s"] / stretch}
    return profile | in_taps | {"count": len(powers), "components": components}


def _delay_power(vectors: Channels, subcarrier_indices: Sequence[int] | None) -> Reals:
    """Σ |IDFT|² over `vectors` (vector, subcarrier) under a Hann window, at half taps around delay zero."""
    order = np.arange(vectors.shape[1])
    if subcarrier_indices:  # put in rising order, with the gaps bridged by the subcarrier above
        places, order = np.unique(subcarrier_indices, return_index=True)
        order = order[np.searchsorted(places, np.arange(min(places[-1] + 1, 4 * len(places))))]
    window, power = np.hanning(len(order) + 2)[1:-1], np.zeros(2 * len(order))
    for block in row_blocks(len(vectors), _BLOCK_ENTRIES // len(power) + 1):
        power += np.sum(np.abs(scipy.fft.ifft(vectors[block][:, order] * window, len(power))) ** 2, axis=0)
    return np.fft.fftshift(power)


def _picture(powers: Reals, spacing_hz: float | None) -> tuple[Preview, Reals]:
    """Of `powers` (profile, half tap): the first as a preview, and the levels in dB of all.

    A tap is 1 / bandwidth, which is `tap_s` if the subcarriers' spacing is known.
    """
    subcarriers = powers.shape[1] // 2
    powers, kept = pooled(powers, 1, MAX_DELAYS)
    levels_db = decibels(powers / max(powers[0].max(), LOWEST_POWER))
    tap_s = spacing_hz and 1 / (subcarriers * spacing_hz)
    return {"tap": (kept - subcarriers) / 2, "tap_s": tap_s, "power_db": levels_db[0]}, levels_db
