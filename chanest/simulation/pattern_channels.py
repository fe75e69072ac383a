"""Channels of rays on arrays that are known by their measured patterns."""

import numpy as np

from chanest.geometry import steering
from chanest.patterns import Pattern
from chanest.simulation.antennas import panel, panels
from chanest.simulation.coefficients import frequency_response, subcarrier_offsets_hz
from chanest.simulation.config import Radio
from chanest.simulation.kernel import sum_rays
from chanest.simulation.rays import Rays
from chanest.types import Channels, Reals


def pattern_channels(
    radio: Radio, patterns: tuple[Pattern | None, Pattern | None], rays: Rays, doppler_hz: Reals | None
) -> Channels:
    """(link, antenna, symbol, subcarrier). `patterns` are the base station's and the terminal's.

    Each ray's vertical and horizontal field is found at a patterned end, and then weighed by the pattern.
    """
    probe = panel(polarization="vertical-horizontal")
    ends = [probe if pattern else array for pattern, array in zip(patterns, panels(radio), strict=True)]
    count, links = rays.amplitude.shape
    taps = sum_rays(rays, ends[0], ends[1], np.arange(count)).reshape(links, ends[1].antennas, -1, count)
    if patterns[0]:
        gains = _gains(patterns[0], rays.angles_rad[:2], radio.bs_bearing_deg)
        taps = np.einsum("lufr,frlb->lubr", taps[:, :, : len(gains)], gains)
    if patterns[1]:
        gains = _gains(patterns[1], rays.angles_rad[2:], radio.ut_bearing_deg)
        taps = np.einsum("lfbr,frlu->lubr", taps[:, : len(gains)], gains)
    taps = taps.reshape(links, -1, 1, count)
    if doppler_hz is not None:
        turns = steering(
            np.arange(radio.symbols) * radio.interval_s, doppler_hz.T.ravel(), single_precision=True
        )
        taps = taps * turns.reshape(links, 1, count, -1).mT
    responses = frequency_response(taps.reshape(links, -1, count), rays.delay_s, subcarrier_offsets_hz(radio))
    return responses.reshape(links, -1, radio.symbols, radio.subcarriers)


def _gains(pattern: Pattern, angles_rad: Reals, bearing_deg: float) -> Channels:
    """(field, ray, link, antenna) for azimuths and zeniths, (2, ray, link). It is 0 outside the pattern."""
    local_rad = np.column_stack(
        [angles_rad[0].ravel() - np.radians(bearing_deg), np.pi / 2 - angles_rad[1].ravel()]
    )
    gains = pattern.at(local_rad.astype(float)) * pattern.covers(local_rad)[:, None]
    return np.asarray(gains.astype(np.complex64).reshape(pattern.fields, *angles_rad.shape[1:], -1))
