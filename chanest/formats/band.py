"""Where each of a file's subcarriers lies in the band, and each of its taps in delay."""

import numpy as np

from chanest.errors import InvalidInputError, Suggestion, concerning
from chanest.formats.indices import as_ranges
from chanest.geometry import SubcarrierOrder
from chanest.types import Array, Indices

_ROUNDING = 0.35
"""How many spacings rounding may move a frequency off an even grid. A gap in mid-band moves it by ½."""
_TAP_ROUNDING = 0.04
_LARGEST_NUMBER = 2**16
"""Whole numbers below this count subcarriers. Larger ones are frequencies, which may be rounded."""


def subcarrier_places(kept: Indices, count: int, order: SubcarrierOrder, labels: Array | None) -> Indices:
    """The place of each kept subcarrier, in spacings above the lowest of them.

    Args:
        kept: Indices into the file's `count` subcarriers.
        labels: The number or frequency that the file gives each of its subcarriers, (count,), or None.
    """
    places = np.arange(count)
    if labels is not None and count > 1:
        places = _on_grid(np.asarray(labels, float), kept, order)
    elif order == "fft":
        places = np.fft.ifftshift(places)
    return np.asarray(places[kept] - places[kept].min())


def tap_places(delays: Array) -> Indices:
    """The place of each tap on the coarsest even grid that holds all their `delays`."""
    # Delays such as 0, 30, 70 ns share a step that is none of their differences.
    whole = [
        delays * 10.0**digits for digits in range(13) if _are_numbers(np.round(delays * 10.0**digits, 6))
    ]
    places = _whole_steps(delays, False, _TAP_ROUNDING)
    if places is None and (not whole or (places := _whole_steps(np.round(whole[0]), True)) is None):
        raise InvalidInputError(
            "The taps' delays do not lie on an even grid. Interpolate them, or upload them as paths.",
            fields=["kind"],
        )
    return places


def _are_numbers(labels: Array) -> bool:
    return bool((labels == np.round(labels)).all() and 0 < np.abs(labels).max() < _LARGEST_NUMBER)


def refuse_fft_order(kept: Indices, live: Indices, count: int) -> None:
    """Refuse a band that was declared to rise, but has its carrier first and its guards in the middle.

    `live` are those of `kept` that are not always zero. Both index the file's `count` subcarriers.
    """
    nulls = np.setdiff1d(np.arange(count), live)
    middle = count // 2
    if count >= 16 and {0, middle - 1, middle, middle + 1} <= {*nulls.tolist()} and live[-1] == count - 1:
        raise InvalidInputError(
            f"The subcarriers {as_ranges(nulls)[:200]} are zero or dropped, as the carrier and the guard "
            "band are in FFT order.",
            suggestions=[
                Suggestion("subcarrier_order", "fft", "if the carrier comes first"),
                Suggestion("keep_subcarriers", as_ranges(kept), "if the subcarriers rise"),
            ],
        )


@concerning("keep_subcarriers")
def _on_grid(labels: Array, kept: Indices, order: SubcarrierOrder) -> Indices:
    """Each label's place on the even grid that holds the kept ones, (count,)."""
    are_numbers = _are_numbers(labels)
    places = _whole_steps(labels, are_numbers)
    if places is None:
        places = np.zeros(len(labels), int)
        if (of_kept := _whole_steps(labels[kept], are_numbers)) is None:
            raise InvalidInputError(
                "The file's frequencies do not lie on an even grid. Give an evenly spaced part of them as "
                "keep_subcarriers, or interpolate the sweep."
            )
        places[kept] = of_kept
    # Signed numbers and frequencies tell the order themselves. An FFT's bins count on through the lower half.
    if order == "fft" and are_numbers and labels.min() >= 0 and (np.diff(labels) > 0).all():
        has_gaps = places.max() >= len(places)
        size = 2 ** int(np.ceil(np.log2(labels.max()))) if has_gaps else len(places)
        places = ((labels.astype(int) if has_gaps else places) + size // 2) % size
    return places


def _whole_steps(labels: Array, are_numbers: bool, rounding: float = _ROUNDING) -> Indices | None:
    """How many steps each label lies above the lowest, or None if they share no step."""
    rising, rank = np.unique(labels, return_inverse=True)
    if len(rising) < len(labels) or not np.isfinite(rising).all():
        return None
    if len(rising) < 3:
        return rank
    if are_numbers:
        above = (labels - rising[0]).astype(int)
        return np.asarray(above // np.gcd.reduce(above))
    steps = np.diff(rising)
    if np.abs(rising - np.linspace(rising[0], rising[-1], len(rising))).max() < rounding * steps.mean():
        return rank
    ratios = steps / steps.min()
    if np.abs(ratios - np.round(ratios)).max() > min(rounding, 0.1) or ratios.sum() > _LARGEST_NUMBER:
        return None
    return np.asarray(np.cumsum([0, *np.round(ratios).astype(int)])[rank])
