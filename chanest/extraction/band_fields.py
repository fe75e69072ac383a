"""The band as the user's fields and a dataset's geometry describe it. They must not contradict each other."""

from dataclasses import replace

import numpy as np

from chanest.errors import InvalidInputError, LimitExceededError
from chanest.extraction.band import Band, Form
from chanest.extraction.options import ExtractionOptions, Measurements
from chanest.geometry import Geometry
from chanest.types import Reals

_MOST_LOOSE_TONES = 1024  # which need a matrix where tones on a grid need an FFT
_SPARSEST_GRID = 16  # its bins for each tone
_OFF_GRID = 1e-4  # of a spacing, which turns the longest delay by −64 dB


def described_band(
    size: int, has_taps: bool, geometry: Geometry | None, options: ExtractionOptions, measured: Measurements
) -> tuple[Band, float]:
    """The band that the fields describe for data with `size` subcarriers or taps, and its width in Hz."""
    window = "none" if options.window == "auto" else options.window
    is_calibrated = measured.calibration is not None
    if has_taps and options.pulse == "sinc" and (window != "none" or is_calibrated):
        raise InvalidInputError(
            "pulse=sinc has no window and no calibration. Give pulse=periodic.",
            fields=["pulse", "calibration"],
        )
    is_sinc = options.pulse != "periodic" and window == "none" and not is_calibrated
    form: Form = "subcarriers" if not has_taps else "sinc" if is_sinc else "carrier first"
    band = Band(form, size, range(size), window)
    if has_taps:
        if options.frequencies_hz:
            raise InvalidInputError(
                "frequencies_hz is for subcarriers, but the data are impulse responses.",
                fields=["frequencies_hz"],
            )
        if not options.bandwidth_hz:
            raise InvalidInputError(
                "Delays need the taps' sampling rate. Give bandwidth_hz.", fields=["bandwidth_hz"]
            )
        return band, options.bandwidth_hz
    if options.subcarriers not in (None, size):
        raise InvalidInputError(
            f"subcarriers is {options.subcarriers}, but the data have {size}.", fields=["subcarriers"]
        )
    band, width_hz = _of_tones(band, options) if options.frequencies_hz else _of_grid(band, geometry, options)
    carrier_hz = options.carrier_hz or (geometry.carrier_hz if geometry else None)
    reach_hz = (abs(band.middle) + 0.5) * width_hz
    if carrier_hz and reach_hz > carrier_hz:
        raise InvalidInputError(
            f"The band reaches {reach_hz:g} Hz from a carrier of {carrier_hz:g} Hz. Correct carrier_hz, or "
            "the band's fields. frequencies_hz count from the carrier.",
            fields=["carrier_hz", "frequencies_hz"],
        )
    return band, width_hz


def _of_grid(band: Band, geometry: Geometry | None, options: ExtractionOptions) -> tuple[Band, float]:
    if geometry and (places := geometry.subcarrier_indices):
        if len(places) != band.size:
            raise InvalidInputError(f"geometry has {len(places)} subcarriers, but the data have {band.size}.")
        band = _at_places(band, places)
    spacing_hz = options.subcarrier_spacing_hz or (geometry.subcarrier_spacing_hz if geometry else None)
    if not spacing_hz:
        if not options.bandwidth_hz:
            raise InvalidInputError(
                "Delays need the band. Give subcarrier_spacing_hz or bandwidth_hz.",
                fields=["subcarrier_spacing_hz", "bandwidth_hz"],
            )
        return band, options.bandwidth_hz
    # A network analyser's span is one spacing less than the subcarriers' width.
    if options.bandwidth_hz and abs(options.bandwidth_hz / spacing_hz - band.size) > 1 + 1e-3 * band.size:
        raise InvalidInputError(
            f"{band.size:,} subcarriers at a subcarrier_spacing_hz of {spacing_hz:g} span "
            f"{band.size * spacing_hz:g} Hz, but bandwidth_hz is {options.bandwidth_hz:g}. Give the right "
            "subcarrier_spacing_hz, and leave bandwidth_hz out.",
            fields=["subcarrier_spacing_hz", "bandwidth_hz"],
        )
    return band, band.size * spacing_hz


def _at_places(band: Band, places: tuple[int, ...]) -> Band:
    return replace(band, size=max(places) + 1, occupied=range(max(places) + 1), places=places)


def _of_tones(band: Band, options: ExtractionOptions) -> tuple[Band, float]:
    offsets_hz = np.array(options.frequencies_hz)
    _check_tones(offsets_hz, band.size, options)
    rising_hz, span_hz = np.sort(offsets_hz), float(np.ptp(offsets_hz))
    # The spacing of a common grid is the least gap, or a whole part of it.
    for parts in (1, 2, 3, 4):
        steps = round(parts * span_hz / np.diff(rising_hz).min())
        places = (offsets_hz - rising_hz[0]) / span_hz * steps
        if steps < _SPARSEST_GRID * band.size and np.abs(places - np.rint(places)).max() < _OFF_GRID:
            band, spacing_hz = _at_places(band, tuple(np.rint(places).astype(int).tolist())), span_hz / steps
            return replace(band, shift=rising_hz[0] / spacing_hz + band.size // 2), band.size * spacing_hz
    if band.size > _MOST_LOOSE_TONES:
        raise LimitExceededError(
            f"frequencies_hz has {band.size:,} tones on no common grid, over the limit of "
            f"{_MOST_LOOSE_TONES:,}. Give them with all their digits, or use a part of them.",
            fields=["frequencies_hz"],
        )
    width_hz, middle_hz = span_hz * band.size / (band.size - 1), rising_hz[0] + span_hz / 2
    band = _at_places(band, tuple(np.argsort(np.argsort(offsets_hz)).tolist()))
    tones = tuple(((rising_hz - middle_hz) / width_hz).tolist())
    return replace(band, shift=middle_hz / width_hz * band.size, tones=tones), width_hz


def _check_tones(offsets_hz: Reals, size: int, options: ExtractionOptions) -> None:
    if len(offsets_hz) != size or len(np.unique(offsets_hz)) != size:
        raise InvalidInputError(
            f"frequencies_hz has {len(np.unique(offsets_hz))} different entries, but the data have {size} "
            "subcarriers.",
            fields=["frequencies_hz"],
        )
    if (span_hz := np.ptp(offsets_hz)) < 1e3:
        raise InvalidInputError(
            f"frequencies_hz spans only {span_hz:g} Hz. Give hertz, not tone numbers.",
            fields=["frequencies_hz"],
        )
    if options.bandwidth_hz and not 0.5 < span_hz / options.bandwidth_hz < 1.001:
        raise InvalidInputError(
            f"frequencies_hz spans {span_hz:g} Hz, but bandwidth_hz is {options.bandwidth_hz:g}. Leave one "
            "out.",
            fields=["frequencies_hz", "bandwidth_hz"],
        )
    if spacing_hz := options.subcarrier_spacing_hz:
        steps = np.diff(offsets_hz) / spacing_hz
        if np.abs(steps - np.rint(steps)).max() > 0.01:
            raise InvalidInputError(
                f"frequencies_hz do not lie on a subcarrier_spacing_hz of {spacing_hz:g}. Leave one out.",
                fields=["frequencies_hz", "subcarrier_spacing_hz"],
            )
