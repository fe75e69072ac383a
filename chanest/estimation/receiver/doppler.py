"""A Doppler spectrum for each of a link's frequency modes, and its eigenmodes over the symbols.

Nobody gives a speed. For each link:

1. Weigh spectra of many spreads, each at every frequency offset, by how well they explain the link and by how
   common the site has them.
2. Fit the mean of those spectra to each frequency mode, whose few clusters have shifts of their own.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from chanest.array_library import Library, library_of, moved_to, single, softmax, squared_magnitudes
from chanest.estimation.receiver.spectrum import covariances, factor_of, refined
from chanest.estimation.receiver.whitening import whitening
from chanest.geometry import steering
from chanest.types import Channels, Indices, Reals

SPREADS = 1e-4 * 2 ** (np.arange(25) / 2)
"""The root-mean-square Doppler spreads among which a prior has its weights, up to 0.41."""
USUAL_SPREAD = 0.003
"""Where no training slots say otherwise, larger spreads grow rare. This is 25 km/h at 2.6 GHz and 15 kHz."""
TAIL_SHARE, TAIL_WIDTH = 0.001, 2.0
"""A spectrum is flat, with this share of its power in a wider Gaussian, since a weak cluster may lie far out.
Without it, the error variance is up to 3 dB too low."""
COVERED_REACH, COVERED_SPREAD = 0.12, 0.01
"""Under a cover code over time: a link's largest Doppler shift, and the spread that the other layer is taken
to have."""
OFFSET_LAWS = ((0.8, 0.001), (0.1, 0.02), (0.1, 0.3))
"""The weights and the scales of the prior over the frequency offset: most terminals are locked, some are
not, and some captures lack NR's phase compensation. Without the second, an offset of 0.03 costs 5 dB."""
MOST_LOOKS = 8.0
"""A link's looks are capped softly at this many for each pilot symbol after the first. Its modes and beams
come from the same few clusters, so they are not independent."""
STRONG_SHARE = 0.1
"""Modes over this share of the strongest are judged apart from the others, in whose noise their small changes
would drown. That gains 0.2 dB on Sionna Bench's task, and up to 20 dB with one double-symbol DMRS."""
SHARPNESS = 7.0
"""The posterior of the spreads is raised to this power, since unlikely fast ones would inflate the error
variance, by over 1 dB."""
STEPS, MODE_LOOKS = 2, 3.0
"""Of `spectrum.refined` for each mode, and what each of its beams counts for there. Without the steps, a link
at 120 km/h loses 2.2 dB."""
WEAKEST_MODE, LEAST_SNR = 0.01, 0.02
"""Relative to the noise. A weaker time mode is left out, and no frequency mode is fitted as weaker."""


def usual_spread_weights() -> Reals:
    weights = 1 / (1 + (SPREADS / USUAL_SPREAD) ** 2)
    return np.asarray(weights / weights.sum())


def spread_spectra(symbols: int) -> tuple[Reals, Reals]:
    """A grid of shifts for a slot of so many symbols, and the spectrum of each of `SPREADS` on it.

    The grid runs from −½ to ½: in steps of 40 % near zero, for slow links, and of ⅓ cycle per slot beyond.
    """
    points = [0.0]
    while points[-1] < 0.5:
        points.append(points[-1] + min(max(0.4 * points[-1], 0.004 / symbols), 1 / (3 * symbols)))
    shifts = np.concatenate([-np.array(points[-2:0:-1]), points[:-1]])
    edges = np.concatenate([[-np.inf], (shifts[1:] + shifts[:-1]) / 2, [np.inf]]) / SPREADS[:, None]
    # A flat spectrum of spread s is √12 s wide. Each point takes its share of that, and of the tail.
    below = (1 - TAIL_SHARE) * np.clip(edges / 12**0.5, -0.5, 0.5) + TAIL_SHARE * ndtr(edges / TAIL_WIDTH)
    return shifts, np.diff(below) + 1e-12


@dataclass(frozen=True, eq=False)
class TimeModes:
    """Of each frequency mode, weakest first.

    Attributes:
        snrs: The power along each, over that of the noise, (sample, frequency mode, time mode).
        in_slot: Each on every symbol, (sample, frequency mode, time mode, symbol). At the observed symbols,
            weighted by their precisions, they are orthonormal.
        missed: The power that none of them carries, (sample, frequency mode, symbol).
        offset, spread: The mean and the standard deviation of the link's Doppler spectrum, (sample,).
        measured_offset: The mean advance of the phase at the observed symbols, (sample,).
        spread_weights: The posterior of `SPREADS`, (sample, spread).
    """

    snrs: Reals
    in_slot: Channels
    missed: Reals
    offset: Reals
    measured_offset: Reals
    spread: Reals
    spread_weights: Reals


class Symbols:
    """The `observed` symbols of a slot of `count`, on which a link's evidence lies.

    Under a cover code over time, another layer looks like a Doppler shift of ½. So each keeps to small ones,
    and what alternates from symbol to symbol says nothing of its speed.
    A layer that hops never has two symbols on the same subcarriers, and so shows nothing of its speed.
    """

    def __init__(self, observed: Indices, count: int, has_cover_code: bool, hops: bool, xp: Library) -> None:
        self.xp, self.count, self.indices = xp, count, moved_to(xp, observed)
        self._hops, self.has_cover_code = hops, has_cover_code
        self.first, self.period = int(observed[0]), 1 / max(int(np.gcd.reduce(np.diff(observed))), 1)
        shifts, spectra = spread_spectra(count)
        is_allowed = abs(shifts) <= (COVERED_REACH if has_cover_code else 1)
        shifts, spectra = (
            shifts[is_allowed],
            spectra[:, is_allowed] / spectra[:, is_allowed].sum(axis=1, keepdims=True),
        )
        waves = steering(np.arange(count), shifts).T
        # Offsets are sought over one alias period, in steps that are fine near zero.
        reach, points = (
            min(self.period / 2, shifts[-1] / 2 if has_cover_code else 1) * (len(observed) > 1),
            min(24 * round(self.period * np.ptp(observed)), 1024) + 48,
        )
        evenly = np.arange(-points, points + 1) / (points + 1)
        offsets = reach * evenly * (0.2 + 0.8 * abs(evenly))
        widths = np.gradient(offsets) + 1e-30
        log_priors = np.log(
            sum(share / scale * (1 + (offsets / scale) ** 2) ** -1.5 for share, scale in OFFSET_LAWS) * widths
        )
        at_pilots = waves[observed]
        self._shifts, self._spectra, self._waves, self._at_pilots, self._offsets, self._log_priors = (
            moved_to(xp, each) for each in (shifts, spectra, waves, at_pilots, offsets, log_priors)
        )
        self._shapes = moved_to(xp, covariances(spectra, at_pilots).real.copy())
        lags = np.subtract.outer(observed, observed).ravel()
        signs = has_cover_code * (-1.0) ** np.arange(len(observed))
        likeness = np.exp(-2 * (np.pi * COVERED_SPREAD * lags) ** 2).reshape(len(signs), -1)
        self._other_layer = moved_to(xp, np.outer(signs, signs) * likeness)
        distinct, counts = np.unique(lags, return_counts=True)
        self._by_lag, self._lag_ends = moved_to(xp, lags.argsort()), moved_to(xp, counts.cumsum() - 1)
        self._lag_waves = moved_to(xp, steering(distinct, -offsets).T.copy())
        self.nbytes = self._shapes.nbytes + self._by_lag.nbytes + self._lag_waves.nbytes + 3 * waves.nbytes

    def modes(
        self,
        scatters: Channels,
        looks: Reals,
        powers: Reals,
        precisions: Reals,
        spread_weights: Reals,
    ) -> TimeModes:
        """Fit the Doppler spectra.

        Args:
            scatters: Of each frequency mode over the observed symbols, signal and noise, (sample, mode,
                symbol, symbol).
            looks: How many independent looks each is worth, (sample, 1).
            powers: The power that each frequency mode is expected to have on one antenna, (sample, mode).
            precisions: The inverse of the noise variance on each observed symbol, (sample, symbol).
            spread_weights: The site's prior of `SPREADS`.
        """
        xp, size = self.xp, precisions.shape[1]
        noise, mean_precision = xp.eye(size) / precisions[:, None], precisions.mean(axis=1, keepdims=True)
        energies = (xp.einsum("smtt->smt", scatters).real * precisions[:, None]).mean(axis=2)
        snrs = xp.maximum(energies - 1, LEAST_SNR)
        offsets, posterior = xp.zeros(len(snrs)), xp.broadcast_to(spread_weights, (len(snrs), len(SPREADS)))
        if can_fit := size > 1 and not self._hops:
            offsets, posterior = self._offsets_and_spreads(
                scatters, snrs * (powers > 0), looks, precisions, spread_weights
            )
        turns = xp.exp(2j * np.pi * offsets[:, None] * xp.arange(self.count))
        back = turns[:, self.indices].conj()
        spectra = (posterior @ self._spectra)[:, None] * (snrs / mean_precision)[:, :, None]
        drift = 0 * offsets
        if can_fit:
            centred = scatters * (back[:, :, None] * back[:, None].conj())[:, None]
            # The prior has pulled the offset toward zero. What is reported follows the pilots alone.
            pooled = (centred * (snrs / (1 + snrs))[:, :, None, None]).sum(axis=1) * (
                precisions[:, None] * precisions[:, :, None]
            )
            lags = self.indices[:, None] - self.indices
            drift = (pooled.imag * lags).sum(axis=(1, 2)) / (
                (abs(pooled) * lags**2).sum(axis=(1, 2)) * (2 * np.pi) + 1e-300
            )
            own_looks = MODE_LOOKS * xp.minimum(looks, 3)[:, None] * (1 - 0.7 / (size - 1))
            noise = noise[:, None] + spectra.sum(axis=2)[..., None, None] * self._other_layer
            spectra = refined(spectra, self._at_pilots, noise, factor_of(centred), own_looks, STEPS)
        spectra = spectra * (powers / spectra.sum(axis=2))[:, :, None]

        weighted = self._at_pilots.conj() * xp.sqrt(precisions)[:, None, :, None]
        cross = (weighted * spectra[:, :, None]) @ self._waves.T  # (sample, mode, observed symbol, symbol)
        mode_snrs, vectors = xp.linalg.eigh(
            (cross[..., self.indices] * xp.sqrt(precisions)[:, None, None]).mT
        )
        rank = max(int((mode_snrs > WEAKEST_MODE).sum(axis=2).max()), 1)
        mode_snrs, vectors = xp.maximum(mode_snrs[..., -rank:], 1e-9), vectors[..., -rank:]
        is_kept = mode_snrs > WEAKEST_MODE
        in_slot = (vectors.mT @ cross) * (is_kept / mode_snrs)[..., None] * turns[:, None, None]
        carried = (mode_snrs[..., None] * squared_magnitudes(in_slot)).sum(axis=2)
        if size == 1:  # nothing tells the speed, so the value is held while it still correlates by a half
            correlation = (in_slot * vectors.conj() * xp.sqrt(precisions)[:, None, None]).real
            gains = xp.minimum(xp.maximum(2 * correlation, 0), 1)
            in_slot = gains * precisions[:, None, None] ** -0.5 + 0j
            carried = powers[:, :, None] * (gains * (2 * correlation - gains))[:, :, 0]
        overall = spectra.sum(axis=1) / (powers.sum(axis=1, keepdims=True) + 1e-300)
        centre = overall @ self._shifts
        return TimeModes(
            single(mode_snrs),
            single(in_slot),
            single(xp.maximum(powers[:, :, None] - carried, 0)),
            offsets + centre,
            offsets + drift,
            xp.sqrt(xp.maximum(overall @ self._shifts**2 - centre**2, 0)),
            posterior,
        )

    def _offsets_and_spreads(
        self, scatters: Channels, snrs: Reals, looks: Reals, precisions: Reals, spread_weights: Reals
    ) -> tuple[Reals, Reals]:
        """Each link's frequency offset, and the posterior of `SPREADS` around it."""
        xp, noise = self.xp, self.xp.eye(precisions.shape[1]) / precisions[:, None]
        pooled, counts = _pooled(scatters, snrs, looks)
        snrs = (xp.einsum("sgtt->sgt", pooled).real * precisions[:, None]).mean(axis=2) - 1
        powers = xp.maximum(snrs, LEAST_SNR) / precisions.mean(axis=1, keepdims=True)

        # Each group's misfit is tr(C⁻¹ S) + log det C, for every spread and, lag by lag, every offset.
        rows = whitening(
            powers[:, :, None, None, None] * (self._shapes + self._other_layer) + noise[:, None, None]
        )
        products = (rows.mT @ rows * (pooled * counts[:, :, None, None])[:, :, None]).sum(axis=1)
        sums = products.reshape(len(snrs), len(SPREADS), -1)[..., self._by_lag].cumsum(axis=2)[
            ..., self._lag_ends
        ]
        of_lags = xp.concatenate([sums[..., :1], sums[..., 1:] - sums[..., :-1]], axis=2)
        volumes = -2 * counts[:, None] @ xp.log(xp.einsum("sgktt->sgkt", rows)).sum(axis=3)
        misfits = (of_lags @ self._lag_waves).real + volumes.mT
        scores = xp.log(spread_weights)[:, None] + self._log_priors - misfits
        scores = SHARPNESS * scores.reshape(len(snrs), -1)
        posterior = softmax(scores).reshape(misfits.shape)
        turn = (posterior.sum(axis=1) + 0j) @ xp.exp(2j * np.pi / self.period * self._offsets)
        return xp.angle(turn) * (self.period / (2 * np.pi)), posterior.sum(axis=2)


def _pooled(scatters: Channels, snrs: Reals, looks: Reals) -> tuple[Channels, Reals]:
    """The mean scatter of a link's strong modes and of its others, and the looks that each is worth.

    Returns:
        (sample, group, symbol, symbol) and (sample, group).
    """
    xp, size = library_of(snrs), scatters.shape[3]
    weights = snrs**1.25 / (1 + snrs) ** 2  # modes that stand over the noise count nearly alike
    strong = snrs**2 / (snrs**2 + (STRONG_SHARE * xp.amax(snrs, axis=1, keepdims=True)) ** 2)
    weights = xp.stack([weights * strong, weights * (1 - strong)], axis=1) + 1e-30
    shares = weights * snrs[:, None]
    shares /= shares.sum(axis=(1, 2), keepdims=True)
    inverse_count = (shares.sum(axis=1) ** 2).sum(axis=1, keepdims=True) / looks + 1 / (
        MOST_LOOKS * (size - 1)
    )
    pooled = (weights / weights.sum(axis=2, keepdims=True) + 0j) @ scatters.reshape(*snrs.shape, -1)
    return pooled.reshape(-1, 2, size, size), shares.sum(axis=2) / inverse_count
