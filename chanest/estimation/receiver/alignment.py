"""What the data's constellation settles and the pilots cannot: aliases in time, phase errors and a boost.

Moments of the equalised symbols propose each correction. It is taken only if it makes the constellation
clearly likelier, so that faint or foreign symbols change nothing.
"""

import numpy as np

from chanest.array_library import library_of, like, phasors, single, squared_magnitudes, stacked
from chanest.estimation.receiver.doppler import Symbols
from chanest.estimation.receiver.symbols import BITS, log_likelihoods
from chanest.types import Channels, Mask, Reals, evenly

MOST_ELEMENTS = 96
"""Of a symbol, so many are enough to judge it."""
CLEAR_NATS = 6.0
"""What a correction must gain, and what a symbol may lose to another explanation and still be used."""
LEAST_VARIANCE = 0.002
"""Added to the noise, so that the small errors that the later rounds mend do not decide anything here."""
LEAST_GAIN = 0.45
"""Of the data's amplitude, over what the pilots say, and the inverse of the most. NR boosts its pilots by
up to 4.77 dB."""
SLACK, MOST_SLACK = 0.6, 0.02
"""A symbol also fits with this much more noise, over its number of points: a fast channel's estimate may be
worse than it knows."""
MOST_OFFSET = 0.125
"""In cycles per symbol. A square constellation looks the same after a quarter turn."""


class Constellations:
    """Some of one layer's equalised data, (sample, symbol, subcarrier), which should be `name`.

    `is_pilot` (symbol,) marks the symbols that hold its pilots.
    """

    def __init__(self, z: Channels, variance: Reals, is_data: Mask, name: str, is_pilot: Mask) -> None:
        xp, self._name = library_of(z), name
        weights = is_data / (1 + 3 * variance) ** 4
        squares, totals = z * z, weights.sum(axis=2) + 1e-20
        self._fourth_powers = -(weights * squares * squares).sum(axis=2)  # a square's corners lie at 45°
        powers = (weights * (squared_magnitudes(z) - variance)).sum(axis=2) / totals
        # The data's power is taken beside the pilots, since an estimate that has aged shrinks the symbols. It
        # leaves out empty symbols, and those that a burst has lifted over the others.
        steps, is_filled = xp.arange(len(is_pilot)), powers > LEAST_GAIN**2 / 2
        distances = xp.where(is_filled, xp.amin(abs(steps[:, None] - steps[is_pilot]), axis=1), len(steps))
        is_filled &= distances <= xp.amin(distances, axis=1, keepdims=True) + 1
        quartile = xp.take_along_axis(
            xp.sort(xp.where(is_filled, powers, 1e30)), is_filled.sum(axis=1)[:, None] // 4, 1
        )
        totals = totals * (is_filled & (powers < 1.25 * quartile)) + 1e-30
        self._powers = xp.maximum(powers, 0)
        self._power = (totals * powers).sum(axis=1) / totals.sum(axis=1)
        some = xp.argsort(~is_data.any(axis=(0, 1)), stable=True)
        some = some[xp.asarray(evenly(max(int(is_data.any(axis=(0, 1)).sum()), 1), MOST_ELEMENTS))]
        self._z, self._variance, self._is_data = (
            z[..., some],
            variance[..., some] + LEAST_VARIANCE,
            is_data[..., some],
        )

    def _fit(self, turns: Channels, name: str | None = None, more_noise: float = 0.0) -> Reals:
        """Each symbol's log-likelihood if its channel is `turns` times the estimate, (sample, symbol)."""
        gains = squared_magnitudes(turns)[..., None]
        own = log_likelihoods(
            self._z / turns[..., None], self._variance / gains + more_noise, name or self._name
        )
        return ((own - library_of(own).log(gains)) * self._is_data).sum(axis=2)  # type: ignore[no-any-return]

    def _as_gaussian(self, power: Reals | float) -> Reals:
        """The same if the symbols are Gaussian, of this `power`."""
        variance = self._variance + power
        densities = -squared_magnitudes(self._z) / variance - library_of(variance).log(variance)
        return (densities * self._is_data).sum(axis=2)  # type: ignore[no-any-return]

    def aligned(self, axis: Symbols, offsets: Reals) -> tuple[Channels, Reals]:
        """The corrections for links whose pilots on `axis` showed these frequency `offsets`.

        Returns:
            The factor on each symbol's channel, (sample, symbol), and the gain by which the data are weaker
            than the pilots said, which is not part of that factor.
        """
        xp, distances = library_of(offsets), library_of(offsets).arange(axis.count) - axis.first
        step = axis.period if len(axis.indices) > 1 else 1 / (16 * axis.count)
        shifts = like(step * np.arange(-(reach := int(2 * MOST_OFFSET / step)), reach + 1), offsets)
        matches = (self._fourth_powers @ phasors(-4 * distances[:, None] * shifts)).real
        shift = shifts[
            (matches - 1e30 * (abs(offsets[:, None] + shifts) > MOST_OFFSET) * (shifts != 0)).argmax(axis=1)
        ]
        gain = xp.where((self._power > LEAST_GAIN**2) & (self._power < LEAST_GAIN**-2), self._power, 1) ** 0.5

        ones = xp.ones(self._fourth_powers.shape, xp.complex64)
        shifted, scaled = phasors(shift[:, None] * distances), gain[:, None] * ones
        # No symbol has more than a limited say, since it may be empty, or under a burst.
        otherwise = xp.maximum(self._as_gaussian(1.0), self._as_gaussian(self._powers[..., None]))
        fits = xp.maximum(
            stacked([self._fit(each) for each in (ones, shifted, scaled, shifted * scaled)]), otherwise - 100
        )
        of_shift = CLEAR_NATS + np.log(len(shifts))  # the best of many fits well by chance
        costs = np.array([[0], [of_shift], [CLEAR_NATS], [of_shift + CLEAR_NATS]])
        best = (fits.sum(axis=2) - like(costs, fits)).argmax(axis=0)
        shift, gain = xp.where(best % 2 == 1, shift, 0), xp.where(best > 1, gain, 1)
        turns = phasors(shift[:, None] * distances)
        turned = turns * phasors(xp.angle(self._fourth_powers * turns.conj() ** 4) / (8 * np.pi))
        is_better = (
            self._fit(turned * gain[:, None])
            > xp.maximum(fits[best, xp.arange(len(best))], otherwise) + CLEAR_NATS
        )
        return xp.where(is_better, turned, turns), single(gain)

    def verdicts(self, turns: Channels) -> tuple[Mask, Mask, Mask]:
        """Which symbols are empty, which may hold the constellation, and which clearly do."""
        xp, bits = library_of(turns), BITS[self._name]
        fits = {name: self._fit(turns, name) for name in BITS if BITS[name] <= bits or name == "256qam"}
        stated = xp.maximum(fits[self._name], self._fit(turns, more_noise=min(SLACK / 2**bits, MOST_SLACK)))
        as_any = xp.maximum(self._as_gaussian(squared_magnitudes(turns)[..., None]), fits["256qam"])
        as_empty = self._as_gaussian(0.0)
        is_empty = as_empty > xp.maximum(stated, as_any) + CLEAR_NATS
        is_fitting = (stated > as_any - CLEAR_NATS) & (stated >= as_empty)
        for name in (name for name in fits if BITS[name] < bits):  # its points may lie close to some of ours
            is_fitting &= (((fits[name] - stated) * is_fitting).sum(axis=1) < 2 * CLEAR_NATS)[:, None]
        return is_empty, is_fitting, stated > as_any + CLEAR_NATS


def common_errors(errors: Channels, precisions: Reals) -> Channels:
    """The share of each symbol's measured relative error that is its own phase or gain, (..., symbol).

    A channel changes smoothly, and an oscillator's phase does not. So the prior variance of the phase, and
    that of the gain, is what their second differences have beyond their measuring noise.
    """
    xp, noise = library_of(errors), 0.5 / (precisions + 1e-6)
    if errors.shape[-1] < 4:
        return 0 * errors
    parts = stacked([errors.real, errors.imag])
    rough = (parts[..., 2:] - 2 * parts[..., 1:-1] + parts[..., :-2]) ** 2 / 6
    expected = (noise[..., 2:] + 4 * noise[..., 1:-1] + noise[..., :-2]) / 6
    weights = 1 / (expected + 1e-3) ** 2
    prior = xp.maximum((weights * (rough - 2.5 * expected)).sum(axis=-1) / (weights.sum(axis=-1) + 1e-30), 0)[
        ..., None
    ]
    shrunk = parts * prior / (prior + noise)
    return shrunk[0] + 1j * shrunk[1]  # type: ignore[no-any-return]
