"""Leads a batch of slots through the receiver, block by block, and gives back what was asked for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from chanest.array_library import Library, library_of, like, moved_to, of_samples, single, squared_magnitudes
from chanest.estimation.mixture.backend import Backend
from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.observation import ObservationMatrix, along_antennas
from chanest.estimation.receiver.aliases import weigh_aliases
from chanest.estimation.receiver.answers import gathered, write
from chanest.estimation.receiver.first_noise import LEAST_NOISE
from chanest.estimation.receiver.joint import Received
from chanest.estimation.receiver.link import SitePrior
from chanest.estimation.receiver.noise import Noise
from chanest.estimation.receiver.plan import Windows, link_grids
from chanest.estimation.receiver.posterior import LinkPosterior, link_posterior
from chanest.estimation.receiver.profiles import SiteDelays
from chanest.estimation.receiver.rounds import LEAVING_SHARE, Round, Settled, from_pilots
from chanest.estimation.receiver.symbols import llrs
from chanest.estimation.receiver.with_data import DataRounds, Payload
from chanest.estimation.vectors.posterior import VectorPrior
from chanest.types import Array, Channels, Indices, Mask, Reals

MOST_DATA_ROUNDS = 10
"""One or two usually settle. A fast channel with one pilot symbol needs the others."""


@dataclass(frozen=True, eq=False)
class Slots:
    """Received grids whose layers have their pilots and their data in the same places.

    Attributes:
        y: (sample, observation, symbol, subcarrier), in single precision and at about unit power.
        symbols: Which of the slot's symbols `y` holds.
        count: How many the estimate covers.
        pilots: (sample or 1, layer, pilot symbol, subcarrier), on the host, at about unit power.
        pilot_rows: Which symbols of `y` those are.
        stated: The noise that is known to be there. Its level may be zero.
        bundle: The precoder may change after so many subcarriers.
        is_data: Where each layer sent data, (layer, symbol, subcarrier), on the host. None if unused.
        modulations: Of each layer's data.
    """

    y: Channels
    symbols: Indices
    count: int
    pilots: Channels
    pilot_rows: Indices
    stated: Noise
    bundle: int | None = None
    is_data: Mask | None = None
    modulations: tuple[str, ...] = ()


class Receiver:
    """For a site with the spatial `shapes` and these priors of its links, seen through `matrix`."""

    def __init__(
        self,
        shapes: Mixture,
        delays: SiteDelays,
        spread_weights: Reals,
        xp: Library,
        backend: Backend,
        matrix: ObservationMatrix | None = None,
    ) -> None:
        self._vectors, self._matrix = VectorPrior(shapes, backend, matrix), matrix
        covariance = backend.cache.get(
            ("pooled", self._vectors.observed.key), partial(_pooled, shapes, matrix)
        )
        self._prior = SitePrior(delays, moved_to(xp, spread_weights), moved_to(xp, covariance))
        self._xp, self._cache = xp, backend.cache

    def on_pilots(self, slots: Slots) -> tuple[Iterator[Settled], Windows]:
        """The rounds on the pilots alone, and the windows of the band."""
        xp, size = self._xp, slots.y.shape[3]
        cuts = size, slots.bundle
        windows = self._cache.get(("windows", *cuts), partial(Windows, *cuts))
        pilots, rows = windows.spread(slots.pilots), slots.pilot_rows
        is_sent = pilots[0] != 0
        grids = link_grids(
            is_sent, pilots[0], slots.symbols[rows], slots.count, windows.width, xp, self._cache
        )
        is_used, pilots = moved_to(xp, is_sent.any(axis=0)[None], xp.float32), moved_to(xp, pilots)
        y = windows.spread(slots.y if len(rows) == len(slots.symbols) else slots.y[:, :, moved_to(xp, rows)])
        sent = [grid.cut(pilots[:, layer, None]) for layer, grid in enumerate(grids)]
        received = Received(
            y * is_used[:, None], sent, grids, is_used, _is_full(sent), bool(is_sent.sum(axis=0).max() > 1)
        )
        stated = slots.stated.on_windows(windows)
        power = squared_magnitudes(received.y).sum(axis=2).mean(axis=1) * (
            1 if stated.weights is None else stated.weights
        )
        least = LEAST_NOISE * power.sum(axis=1) / is_used.sum() + 1e-30
        stated = replace(stated, level=xp.maximum(stated.level, least))
        return from_pilots(received, stated, self._prior, self._cache), windows

    def estimate(self, slots: Slots, include: tuple[str, ...]) -> dict[str, Array]:
        """`h`, `noise_variance`, `unexplained` and the arrays of `include`, each with the samples first."""
        rounds, windows = self.on_pilots(slots)
        whole: dict[str, Array] = {}
        for settled in rounds:
            latest, with_data = settled.latest, slots.is_data is not None
            posteriors = self._posteriors(latest, settled.noise, "error_variance" in include or with_data)
            found = gathered(latest, posteriors, settled.noise, windows, include)
            is_trusted = with_data and self._add_data(found, slots, settled, posteriors, windows, include)
            weigh_aliases(latest.links, found, self._prior.delays, windows, is_trusted)
            found |= {name: windows.joined(found[name]) for name in {"h", "error_variance"} & found.keys()}
            write(whole, settled.samples, found)
        return whole

    def _posteriors(self, latest: Round, noise: Noise, with_errors: bool) -> list[LinkPosterior]:
        return [
            link_posterior(latest, layer, noise, self._vectors, with_errors)
            for layer in range(len(latest.links))
        ]

    def _as_seen(self, posteriors: list[LinkPosterior]) -> tuple[Channels, Reals]:
        """The layers' channels as y holds them, and their errors averaged over the antennas."""
        matrix = None if self._matrix is None else like(self._matrix.values, posteriors[0].h)
        channels = [each.h if matrix is None else along_antennas(matrix, each.h) for each in posteriors]
        errors = [each.error_variance.mean(axis=1) for each in posteriors if each.error_variance is not None]
        return self._xp.stack(channels, axis=1), self._xp.stack(errors, axis=1)

    def _add_data(
        self,
        found: dict[str, Array],
        slots: Slots,
        settled: Settled,
        posteriors: list[LinkPosterior],
        windows: Windows,
        include: tuple[str, ...],
    ) -> Mask:
        """Puts what the rounds with data give into `found`. Returns whose data could be used, (sample,)."""
        xp, noise = self._xp, settled.noise
        if noise.of_symbols is not None:  # the data symbols have yet to show their own bursts
            of_symbols = xp.ones((len(noise.level), len(slots.symbols)), xp.float32)
            of_symbols[:, moved_to(xp, slots.pilot_rows)] = noise.of_symbols
            noise = replace(noise, of_symbols=of_symbols)
        payload = self._payload(slots, settled.samples, windows)
        rounds = DataRounds(payload, settled.latest, *self._as_seen(posteriors), noise)
        samples, better = xp.arange(len(noise.level)), dict[str, Array]()
        for done in range(1, MOST_DATA_ROUNDS + 1):
            latest = rounds.next_round(self._prior, self._cache)
            posteriors = self._posteriors(latest, rounds.noise, with_errors=True)
            is_moving = rounds.take(*self._as_seen(posteriors)) & settled.is_done[samples]
            rest = xp.flatnonzero(is_moving & (done < MOST_DATA_ROUNDS))
            if len(rest) > (1 - LEAVING_SHARE) * len(samples):
                continue
            part = gathered(latest, _turned(posteriors, rounds), rounds.noise, windows, include)
            if "llr" in include:
                ratios = llrs(rounds.equalised(), slots.modulations) * rounds.is_data[..., None]
                part["llr"] = windows.joined(xp.moveaxis(ratios, 3, 4)).swapaxes(3, 4)
            write(better, samples, part | {"is_trusted": rounds.is_trusted & rounds.has_gained()})
            if not len(rest):
                break
            samples = samples[rest]
            rounds.keep(rest)
        is_trusted = better.pop("is_trusted")
        for name, values in better.items():
            mask = is_trusted.reshape(-1, *[1] * (values.ndim - 1))
            found[name] = xp.where(mask, values, found[name]) if name in found else values
        return is_trusted

    def _payload(self, slots: Slots, samples: Indices, windows: Windows) -> Payload:
        assert slots.is_data is not None
        xp, is_data = self._xp, windows.spread(slots.is_data)
        pilots = np.zeros((len(slots.pilots), *is_data.shape), np.complex64)
        pilots[:, :, slots.pilot_rows] = windows.spread(slots.pilots)
        is_sent = is_data | (pilots[0] != 0)
        return Payload(
            windows.spread(of_samples(slots.y, samples)),
            of_samples(moved_to(xp, pilots), samples),
            moved_to(xp, is_data[None]),
            slots.modulations,
            link_grids(is_sent, None, slots.symbols, slots.count, windows.width, xp, self._cache),
        )


def _turned(posteriors: list[LinkPosterior], rounds: DataRounds) -> list[LinkPosterior]:
    """With each symbol's own phase and gain."""
    turns = rounds.turns[:, :, None, :, None]
    gains = squared_magnitudes(turns) * rounds.optimism[:, :, None, :, None]
    return [
        replace(each, h=each.h * turns[:, layer], error_variance=each.error_variance * gains[:, layer])
        for layer, each in enumerate(posteriors)
        if each.error_variance is not None
    ]


def _pooled(shapes: Mixture, matrix: ObservationMatrix | None) -> Channels:
    """The mixture's one covariance over the observations, at unit power."""
    pooled = sum(weight * shapes.antenna_covariance(k) for k, weight in enumerate(shapes.weights))
    pooled = pooled if matrix is None else matrix.values @ pooled @ matrix.values.conj().T
    return single(pooled / (np.mean(np.diagonal(pooled).real) + 1e-30))


def _is_full(sent: list[Channels]) -> bool:
    """Whether each layer has pilots of one power on each symbol of its grid."""
    xp = library_of(sent[0])
    powers = [squared_magnitudes(x) for x in sent]
    return all(bool((xp.amin(each, axis=(3, 4)) > 0.9 * xp.amax(each, axis=(3, 4))).all()) for each in powers)
