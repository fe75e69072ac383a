"""The response of an uncalibrated sounder, estimated as what all paths have in common over the band.

    y(f) = g(f) · Σ paths,    log g = Σ cₙ Pₙ(f) + steps

Pₙ are Legendre's polynomials, for a filter. Steps are where a sounder joins sub-bands, as Wi-Fi does. g and
the paths are fitted in turn. g has a mean power of 1 and, apart from its steps, no delay.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from chanest.errors import InvalidInputError
from chanest.extraction.sounder import Sounder
from chanest.extraction.trial import PATH_NATS, Trial
from chanest.types import Channels, Reals

_LEAST_TONES = 16
_HIGHEST_ORDER, _MOST_STEPS = 24, 8
_ROUNDS, _PASSES = 5, 2
_TERM_PATHS = 0.5
"""How many paths each term of g must save. Without this price, a few close paths in one beam would be taken
for one path and a response g."""
_LONE_SHARE = 0.1
_LONE_EXCESS = 0.5  # a g that one path alone shows must halve what that path leaves
_AGREEMENT = 0.5  # the least correlation between what the strongest path and the others show of g
_DEEPEST_DB = 30.0  # below its mean. A response with such notches is rather the channel's
_ROUGH_SHARE = (
    0.01  # of the power: what only a g without any smoothness explains, before the data are refused
)


@dataclass(frozen=True)
class _Deviation:
    """The residual on each subcarrier, relative to the fitted paths.

    Arrays are (2, subcarrier): first for the strongest path, then for all others together.
    """

    sums: Channels
    """Σ paths* · residual, over antennas and snapshots."""
    weights: Reals
    """Σ |paths|²"""
    power: float
    excess: float
    """The residual's mean power, and the part of it beyond noise."""

    @classmethod
    def of(cls, trial: Trial, sounder: Sounder, cells: dict[int, Reals], steps: int) -> "_Deviation":
        """Measure it after refining the paths at `cells` by `steps` steps. `cells` is updated in place."""
        sums, weights, powers = [], [], []
        for number in cells:
            trial.check_in()
            fit = trial.refitted(sounder, number, cells[number], steps)
            cells[number], is_strongest = fit.cells, np.arange(len(fit)) == fit.energies().argmax()
            parts = np.stack([fit.response(is_strongest), fit.response(~is_strongest)])
            residual = fit.data.y - parts.sum(axis=0)
            sums.append(np.sum(parts.conj() * residual, axis=(1, 2)))
            weights.append(np.sum(np.abs(parts) ** 2, axis=(1, 2)))
            powers.append(np.vdot(residual, residual).real / residual.size)
        power, noise = (
            float(np.mean(powers)),
            float(np.mean([trial.found[each].residual.floor for each in cells])),
        )
        return cls(np.sum(sums, axis=0), np.sum(weights, axis=0), power, max(power - noise, 0))

    @property
    def is_lone(self) -> bool:
        """Whether the other paths are too weak to bear out what the strongest shows."""
        return bool(self.weights[1].sum() < _LONE_SHARE * self.weights.sum())

    @cached_property
    def shared_power(self) -> float:
        """The power of the deviation that the strongest path and the others share.

        It is 0 unless they correlate.
        """
        own, others = self.sums / (self.weights + 0.01 * self.weights.mean(axis=1, keepdims=True) + 1e-300)
        shared, least = float(np.vdot(own, others).real), max(_AGREEMENT, 4 / len(own) ** 0.5)
        return shared / len(own) if shared > least * np.linalg.norm(own) * np.linalg.norm(others) else 0.0

    def smoothed(self, sounder: Sounder) -> tuple[Channels, int]:
        """The next estimate of g, starting from that of `sounder`, and its number of terms."""
        band, weights = sounder.band, self.weights.sum(axis=0)
        measured = (1 if band.estimate is None else band.estimate) * (
            1 + self.sums.sum(axis=0) / (weights + 1e-300)
        )
        return _smoothed(measured, weights / max(self.power, 1e-9), 2 * band.axis.positions)


def with_common_response(trial: Trial) -> Trial:
    """`trial`, or a better one with an estimated response. Refuses a common response that is not smooth."""
    sounder = trial.sounder
    if sounder.band.calibration is not None or len(sounder.band.occupied) < _LEAST_TONES:
        return trial
    if not (trial.split_share > 0.5 or trial.has_dense):
        return trial
    if sounder.band.form == "sinc":  # frequencies need an inverse DFT
        sounder = replace(sounder, band=replace(sounder.band, form="carrier first"))
    best, least, cells = trial, trial.cost, trial.leaders()
    left = first = _Deviation.of(trial, sounder, cells, steps=0)
    if not (first.is_lone or first.shared_power):
        return trial
    for _ in range(_PASSES):
        for _ in range(_ROUNDS):
            response, terms = left.smoothed(sounder)
            sounder = replace(sounder, band=replace(sounder.band, estimate=response))
            left = _Deviation.of(trial, sounder, cells, steps=3)
        is_telling = not first.is_lone or left.excess < _LONE_EXCESS * first.excess
        if not (terms and is_telling) or np.abs(response).min() < 10 ** (-_DEEPEST_DB / 20):
            break
        better = trial.of(sounder)
        if (cost := better.cost + 1 + _TERM_PATHS * terms) >= least:
            break
        best, least, cells = better, cost, {number: fit.cells for number, fit in better.fits.items()}
        left = _Deviation.of(trial, sounder, cells, steps=0)
    if left.shared_power > _ROUGH_SHARE:
        raise InvalidInputError(
            f"All paths share a response over the band that is not smooth, and holds {left.shared_power:.0%} "
            "of their power. Give the sounder's back-to-back response as calibration, or frequencies_hz if "
            "the subcarriers are uneven.",
            fields=["calibration", "frequencies_hz"],
        )
    return best


def _smoothed(measured: Channels, weights: Reals, places: Reals) -> tuple[Channels, int]:
    """Fit a smooth g to `measured`, (subcarrier,), and return it with its number of terms.

    The relative variance of `measured` is 1 / `weights`.
    """
    heard = weights > 0
    logs = np.zeros(len(measured), complex)
    logs[heard] = np.log(np.abs(measured[heard]) + 1e-30) + 1j * np.unwrap(np.angle(measured[heard]))
    roots, price = np.sqrt(weights), _TERM_PATHS * PATH_NATS
    polynomials = np.polynomial.legendre.legvander(places, min(_HIGHEST_ORDER, int(heard.sum()) // 4 + 1))
    steps, best = np.zeros((len(logs), 0)), (np.inf, polynomials[:, :2])
    for count in range(_MOST_STEPS + 1):
        # One QR gives the misfit of every order. The constant and the delay, which the paths have, are free.
        terms = np.c_[polynomials[:, :2], steps, polynomials[:, 2:]]
        basis = np.linalg.qr(terms * roots[:, None])[0]
        parts = basis.T @ (logs * roots)
        misfits = np.sum(np.abs(logs * roots) ** 2) - np.cumsum(np.abs(parts) ** 2)
        costs = misfits + price * (np.arange(len(parts)) + count)
        size = 2 + count + int(costs[1 + count :].argmin())
        best = min(best, (costs[size - 1], terms[:, :size]), key=lambda each: each[0])
        # The next step goes where it gains most over a few polynomials. Many would imitate it.
        basis = basis[:, : 4 + count]
        left = logs * roots - basis @ (basis.T @ (logs * roots))
        norms = np.cumsum(weights) - np.sum(np.cumsum(basis * roots[:, None], axis=0) ** 2, axis=1)
        gains = np.abs(np.cumsum(left * roots)) ** 2 / np.maximum(norms, 1e-9 * weights.sum())
        if gains.max() < 2 * price or len(parts) + 2 > heard.sum():
            break
        steps = np.c_[steps, np.arange(len(logs)) <= gains.argmax()]
    terms = best[1]
    factors = np.linalg.lstsq(terms * roots[:, None], logs * roots)[0]
    smooth = np.exp(terms @ factors - 1j * factors[1].imag * terms[:, 1] - 1j * factors[0].imag)
    smooth = np.interp(np.arange(len(smooth)), np.flatnonzero(heard), smooth[heard])
    is_sloping = factors[1].real ** 2 * (weights @ places**2) > price
    return smooth / np.sqrt(np.mean(np.abs(smooth) ** 2)), terms.shape[1] - 2 + int(is_sloping)
