"""Looks at a few snapshots of a route, to settle what the fields leave open about the sounder.

Every part of a long route reads the same snapshots, so that all parts arrive at the same sounder.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from chanest.errors import InvalidInputError
from chanest.extraction.band import possible_bands
from chanest.extraction.band_choice import best_band
from chanest.extraction.band_response import with_common_response
from chanest.extraction.misfit import refuse_misfit
from chanest.extraction.options import ExtractionOptions
from chanest.extraction.sage import Sage
from chanest.extraction.sounder import Sounder
from chanest.extraction.squint import with_squint
from chanest.extraction.trial import Trial
from chanest.types import Array

_SPECTRUM_SNAPSHOTS, _SPECTRUM_ENTRIES = 32, 2**23
_TRIAL_SNAPSHOTS, _TRIAL_ENTRIES = 3, 2**20
_PARTING_GAP = 4.0
"""The paths are taken to lie on both sides of delay 0 if some gap between their delays is this many times as
wide as the gap at the start of the range."""


def finite_sample(responses: Array, number: int) -> Array:
    if not np.isfinite(sample := responses[number]).all():
        raise InvalidInputError(f"Snapshot {number} holds NaN or infinity. Correct it, or leave it out.")
    return np.asarray(sample)


def survey(
    sounder: Sounder, responses: Array, options: ExtractionOptions, check_in: Callable[[], object]
) -> Trial:
    """The sounder that fits `responses`, (sample, ...), best, with notes on what was found."""
    count = int(np.clip(_SPECTRUM_ENTRIES // responses[0].size, _TRIAL_SNAPSHOTS, _SPECTRUM_SNAPSHOTS))
    # At random, so that a sounder that hops between subcarriers shows all of them.
    numbers = np.sort(np.random.default_rng(0).permutation(len(responses))[:count]).tolist()
    samples = [finite_sample(responses, number) for number in numbers]
    notes = [] if responses.dtype.kind == "c" else [_note_on_real_data(samples)]
    trials = int(np.clip(_TRIAL_ENTRIES // responses[0].size, 1, _TRIAL_SNAPSHOTS))
    tried = {numbers[at]: samples[at] for at in np.linspace(0, len(numbers) - 1, trials).astype(int)}
    bands = list(possible_bands(sounder.band, samples, options))
    band = best_band(sounder, bands, list(tried.values()))
    sounder = replace(sounder, band=band, notes=[*sounder.notes, *notes])

    sage = Sage(sounder, options.max_paths)
    refuse_misfit(sage, tried.values())
    trial = _with_delay_range(Trial(sage, tried, check_in))
    if options.window != "none":
        trial = with_common_response(trial)
    trial = with_squint(trial)
    band = trial.sounder.band
    trial.sounder.notes.extend(band.notes())
    if band.window == "none" and band.estimate is None and any(each.window != "none" for each in bands):
        trial.sounder.notes.append(
            "The power falls steeply towards the band's ends, but no known window fits. If a window or "
            "the sounder's filter is the cause, give calibration, or each path splits into several."
        )
    return trial


def _note_on_real_data(samples: Sequence[Array]) -> str:
    """Refuses magnitudes and levels in dB, which have one sign throughout."""
    lowest, highest = min(each.min() for each in samples), max(each.max() for each in samples)
    if lowest < highest and (lowest >= 0 or highest <= 0):
        raise InvalidInputError(
            "The data are magnitudes or powers, but paths need their phases. Give the complex responses."
        )
    return "The data are real. If they had imaginary parts, the paths are wrong."


def _with_delay_range(trial: Trial) -> Trial:
    """Start the range of delays earlier if its usual start would wrap some paths to the far end."""
    if not trial.fits or trial.sounder.band.form == "sinc" or trial.sounder.band.tones:
        return trial
    axis = next(iter(trial.fits.values())).model.delay_axis
    delays = np.sort(np.concatenate([fit.cells[:, -1] for fit in trial.fits.values()]))
    gaps = np.diff(delays, prepend=delays[-1] - axis.period)
    widest = int(gaps.argmax())
    if gaps[widest] < max(_PARTING_GAP * gaps[0], axis.period / 4):
        return trial
    earliest = float(delays[widest] - axis.period - gaps[widest] / 4)
    earliest_ns = 1e9 * earliest * trial.sounder.cell_s
    note = f"The paths lie on both sides of delay 0, so delays count from {earliest_ns:.4g} ns."
    band = replace(trial.sounder.band, earliest=earliest)
    return trial.of(replace(trial.sounder, band=band, notes=[*trial.sounder.notes, note]))
