"""Finds out whether the steering vectors in a sounder's data change with frequency (beam squint).

They always do for a real array, though a narrow band hides it. In simulated data they often do not.
"""

from dataclasses import replace

import numpy as np

from chanest.extraction.sounder import Sounder
from chanest.extraction.trial import PATH_NATS, Trial
from chanest.types import Reals

_SPLIT_SHARE = 0.2  # paths near broadside do not split, so this is less than under a wrong response
_STEPS = 5
_STRETCH_STEP = 1e-4
_CARRIER_DOUBT = 2.5  # the factor by which a first estimate may miss a carrier that is known


def with_squint(trial: Trial) -> Trial:
    """`trial`, or a better one in which each subcarrier has the steering vectors of its own wavelength."""
    sounder = trial.sounder
    if not (sounder.radius_wavelengths and (trial.split_share > _SPLIT_SHARE or trial.has_dense)):
        return trial
    if sounder.band.form == "sinc":  # frequencies need an inverse DFT
        sounder = replace(sounder, band=replace(sounder.band, form="carrier first"))
    cells = trial.leaders()
    period_s, nats = _period_step(trial, sounder, cells, 0)
    if nats < PATH_NATS or not _is_possible(sounder, period_s):
        return trial
    notes = [*sounder.notes, "The steering vectors follow the frequency."]
    if not sounder.carrier_hz:
        for _ in range(_STEPS):
            guess = replace(sounder, carrier_hz=1 / period_s, follows_frequency=True)
            if not _is_possible(sounder, period_s := period_s + _period_step(trial, guess, cells, 2)[0]):
                return trial
        sounder = replace(sounder, carrier_hz=1 / period_s)
        notes[-1] += (
            f" The data put the carrier at {1e-9 / period_s:.3g} GHz. Give carrier_hz if you know it."
        )
    better = trial.of(replace(sounder, follows_frequency=True, notes=notes))
    return better if better.cost < trial.cost else trial


def _is_possible(sounder: Sounder, period_s: float) -> bool:
    if sounder.carrier_hz:
        return 1 / _CARRIER_DOUBT < period_s * sounder.carrier_hz < _CARRIER_DOUBT
    return bool(0 < period_s < 1 / np.abs(sounder.offsets_hz).max())


def _period_step(trial: Trial, sounder: Sounder, cells: dict[int, Reals], steps: int) -> tuple[float, float]:
    """One Gauss-Newton step in 1 / the carrier, and the log-likelihood that it gains, in nats.

    The paths at `cells` are first refined by `steps` steps.
    """
    slope = curvature = 0.0
    for number in cells:
        fit = trial.refitted(sounder, number, cells[number], steps, whiten=True)
        data, axis = fit.data, fit.model.delay_axis
        cells[number], left = fit.cells, fit.residual()
        beams = (fit.beams(1 + _STRETCH_STEP) - fit.beams()) / _STRETCH_STEP
        across = np.einsum("wpe,wpo->oep", beams, fit.weights.reshape(*beams.shape[:2], -1))
        change = across @ axis.responses(fit.cells[:, -1:])[0] * sounder.offsets_hz
        weighted, level = data.weigh(change), data.energy(left) / left.size + 1e-30
        slope += float(np.vdot(weighted, left).real) / level
        curvature += float(np.vdot(weighted, change).real) / level
    return (slope / curvature, slope**2 / curvature) if curvature else (0.0, 0.0)
