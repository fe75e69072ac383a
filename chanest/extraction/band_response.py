"""The response of an uncalibrated sounder, estimated as what all paths have in common over the band.

    y(f) = g(f) · Σ paths,    log g = Σ cₙ Pₙ(f) + steps

Pₙ are Legendre's polynomials, for a filter. Steps are where a sounder joins sub-bands, as Wi-Fi does. g and
the paths are fitted in turn. g has a mean power of 1 and, apart from its steps, no delay.
"""

from dataclasses import dataclass, replace

import numpy as np

from chanest.errors import InvalidInputError
from chanest.extraction.fit import Data, Fit, refine
from chanest.extraction.model import Model
from chanest.extraction.sounder import Sounder
from chanest.extraction.trial import PATH_NATS, Trial
from chanest.types import Channels, Reals

_LEAST_TONES = 16
_HIGHEST_ORDER, _MOST_STEPS = 24, 8
_ROUNDS, _PASSES = 6, 2
_TERM_PATHS = 0.5
"""What each term of g must save, in paths. A few close paths in one beam look like one path and some g."""
_LEAST_GAIN = 0.2  # see `_Estimate.gained`. Of dense multipath, a smooth g explains about a tenth
_DEEPEST_DB = 30.0  # below its mean. A response with such notches is rather the channel's
_ROUGH_SHARE = (
    0.01  # of the power: what only a g without any smoothness explains, before the data are refused
)


@dataclass(frozen=True)
class _Estimate:
    response: Channels
    terms: int
    gained: float = 0.0
    """The part that it explains of what the same paths leave without it, beyond noise."""
    rough_share: float = 0.0
    """The part of the power that a free g on every subcarrier would explain beyond this one and chance."""


def with_common_response(trial: Trial) -> Trial:
    """`trial`, or a better one with an estimated response. Refuses a common response that is not smooth."""
    sounder = trial.sounder
    if sounder.band.calibration is not None or len(sounder.band.occupied) < _LEAST_TONES:
        return trial
    if not (_is_split(trial) or any(trial.found[number].dense for number in trial.fits)):
        return trial
    if sounder.band.form == "sinc":  # frequencies need an inverse DFT
        sounder = replace(sounder, band=replace(sounder.band, form="carrier first"))
    cells = {number: fit.cells[~trial.twins[number].any(axis=0)] for number, fit in trial.fits.items()}
    best, least, leaders = trial, trial.cost, min(map(len, cells.values()))
    for _ in range(_PASSES):
        estimate = _fitted(trial, sounder, cells)
        if estimate.gained < _LEAST_GAIN * (best is trial) or np.abs(estimate.response).min() < 10 ** (
            -_DEEPEST_DB / 20
        ):
            break
        sounder = _with_response(sounder, estimate.response)
        better = trial.of(sounder)
        if (cost := better.cost + 1 + _TERM_PATHS * estimate.terms) >= least:
            break
        best, least, cells = better, cost, {number: fit.cells for number, fit in better.fits.items()}
    if estimate.rough_share > _ROUGH_SHARE and leaders >= 3:
        raise InvalidInputError(
            "All paths share a response over the band that is not smooth, and holds "
            f"{estimate.rough_share:.0%} of their power. Give the sounder's back-to-back response as "
            "calibration, or frequencies_hz if the subcarriers are uneven.",
            fields=["calibration", "frequencies_hz"],
        )
    return best


def _is_split(trial: Trial) -> bool:
    """Whether most of the power is in paths that have a twin, as all strong ones have under a wrong g."""
    split = whole = 0.0
    for number, twins in trial.twins.items():
        if twins.any():
            energies = trial.fits[number].plain_energies()
            split += energies[twins.any(axis=0) | twins.any(axis=1)].sum() / energies.sum()
        whole += 1
    return split > whole / 2


def _with_response(sounder: Sounder, response: Channels) -> Sounder:
    return replace(sounder, band=replace(sounder.band, estimate=response))


def _fitted(trial: Trial, sounder: Sounder, cells: dict[int, Reals]) -> _Estimate:
    """The response that best serves the paths at `cells`, which move with it."""
    count = len(sounder.band.occupied)
    response = np.ones(count, complex) if sounder.band.estimate is None else sounder.band.estimate
    lefts = []
    for done in range(_ROUNDS):
        trial.check_in()
        sounder = _with_response(sounder, response)
        sums, weights, left, floor, entries = np.zeros(count, complex), np.zeros(count), 0.0, 0.0, 0
        for number in cells:
            found, (y, axis) = trial.found[number], sounder.arrange(trial.samples[number])
            data = Data(Model(sounder.beam_axes, axis, sounder.squint), y / found.scale)
            fit = refine(Fit(data, cells[number]), found.residual.floor, 3)
            cells[number], paths = fit.cells, data.y - fit.residual()
            sums += np.sum(paths.conj() * data.y, axis=(0, 1))
            weights += np.sum(np.abs(paths) ** 2, axis=(0, 1))
            left, entries = left + data.y.size - fit.explained, entries + data.y.size
            floor += found.residual.floor * data.y.size
        noise = max(left / entries, 1e-9)
        measured = response * np.divide(sums, weights, out=np.ones(count, complex), where=weights > 0)
        estimate = _smoothed(measured, weights / noise, 2 * sounder.band.axis.positions, noise / entries)
        response = estimate.response
        lefts.append(max(left - floor, 1e-30))
        if (gained := 1 - lefts[-1] / lefts[0]) < _LEAST_GAIN / 2 and done:
            break
    return replace(estimate, gained=gained)


def _smoothed(measured: Channels, weights: Reals, places: Reals, share_per_nat: float) -> _Estimate:
    """The fewest terms that explain `measured`, (subcarrier,), whose relative variance is 1 / `weights`."""
    heard = weights > 0
    logs = np.zeros(len(measured), complex)
    logs[heard] = np.log(np.abs(measured[heard]) + 1e-30) + 1j * np.unwrap(np.angle(measured[heard]))
    roots, price = np.sqrt(weights), _TERM_PATHS * PATH_NATS
    polynomials = np.polynomial.legendre.legvander(places, min(_HIGHEST_ORDER, int(heard.sum()) // 4 + 1))
    steps, best = np.zeros((len(logs), 0)), (np.inf, polynomials[:, :2], 0.0)
    for count in range(_MOST_STEPS + 1):
        # One QR gives the misfit of every order. The constant and the delay, which the paths have, are free.
        terms = np.c_[polynomials[:, :2], steps, polynomials[:, 2:]]
        basis = np.linalg.qr(terms * roots[:, None])[0]
        parts = basis.T @ (logs * roots)
        misfits = np.sum(np.abs(logs * roots) ** 2) - np.cumsum(np.abs(parts) ** 2)
        costs = misfits + price * (np.arange(len(parts)) + count)
        size = 2 + count + int(costs[1 + count :].argmin())
        best = min(best, (costs[size - 1], terms[:, :size], misfits[size - 1]), key=lambda each: each[0])
        # The next step goes where it gains most over a few polynomials. Many would imitate it.
        basis = basis[:, : 4 + count]
        left = logs * roots - basis @ (basis.T @ (logs * roots))
        norms = np.cumsum(weights) - np.sum(np.cumsum(basis * roots[:, None], axis=0) ** 2, axis=1)
        gains = np.abs(np.cumsum(left * roots)) ** 2 / np.maximum(norms, 1e-9 * weights.sum())
        if gains.max() < 2 * price or len(parts) + 2 > heard.sum():
            break
        steps = np.c_[steps, np.arange(len(logs)) <= gains.argmax()]
    _, terms, misfit = best
    factors = np.linalg.lstsq(terms * roots[:, None], logs * roots)[0]
    smooth = np.exp(terms @ factors - 1j * factors[1].imag * terms[:, 1] - 1j * factors[0].imag)
    smooth = np.interp(np.arange(len(smooth)), np.flatnonzero(heard), smooth[heard])
    is_sloping = factors[1].real ** 2 * (weights @ places**2) > price
    rough_share = max(misfit - 3 * heard.sum(), 0) * share_per_nat
    return _Estimate(
        smooth / np.sqrt(np.mean(np.abs(smooth) ** 2)), terms.shape[1] - 2 + is_sloping, 0.0, rough_share
    )
