"""Leads a batch of slots through the receiver, block by block, and gives back what was asked for."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from chanest.array_library import Library, library_of, like, moved_to, on_host, single, squared_magnitudes
from chanest.estimation.mixture.backend import Backend
from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.observation import ObservationMatrix, along_antennas
from chanest.estimation.receiver.joint import Received
from chanest.estimation.receiver.link import Link, SitePrior
from chanest.estimation.receiver.noise import Noise
from chanest.estimation.receiver.plan import BLOCK, Windows, link_grids
from chanest.estimation.receiver.posterior import LinkPosterior, link_posterior, measured
from chanest.estimation.receiver.profiles import SiteDelays
from chanest.estimation.receiver.rounds import LEAST_NOISE, Round, from_pilots
from chanest.estimation.receiver.spectrum import weighed_aliases
from chanest.estimation.receiver.symbols import llrs
from chanest.estimation.receiver.with_data import DataRounds, Payload
from chanest.estimation.vectors.posterior import VectorPrior
from chanest.types import Array, Channels, Indices, Mask, Reals

MOST_DATA_ROUNDS = 10
"""Two or three usually settle. A fast channel with one pilot symbol needs the others."""
OFFSET_PRIOR, DELAY_PRIOR = 0.013, 0.13
"""The `scale` of `weighed_aliases`: for a frequency offset in cycles per symbol, which is 360 Hz at a spacing
of 30 kHz, and for a timing offset as a share of the pilots' alias period."""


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

    def of(self, samples: Indices) -> "Slots":
        pilots = self.pilots if len(self.pilots) == 1 else self.pilots[on_host(samples)]
        return replace(self, y=self.y[samples], pilots=pilots, stated=self.stated.of(samples))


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

    def on_pilots(self, slots: Slots, leaves_some: bool = False) -> tuple[Round, Noise, Indices, Windows]:
        """What `rounds.from_pilots` gives, and the windows of the band."""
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
        return *from_pilots(received, stated, self._prior, self._cache, leaves_some), windows

    def estimate(self, slots: Slots, include: tuple[str, ...]) -> dict[str, Array]:
        """`h`, `noise_variance`, `unexplained` and the arrays of `include`, each with the samples first."""
        xp, with_errors = self._xp, "error_variance" in include or slots.is_data is not None
        latest, noise, rest, windows = self.on_pilots(slots, leaves_some=True)
        posteriors = self._posteriors(latest, noise, with_errors)
        found = _gathered(latest, posteriors, noise, windows, slots, include)
        with_data = slots.is_data is not None and self._with_data(
            slots, latest, posteriors, noise, windows, include
        )
        _weigh_aliases(latest.links, found, self._prior.delays.mean, windows, in_time=True)
        if with_data:
            better, is_trusted = with_data
            _weigh_aliases(latest.links, better, self._prior.delays.mean, windows, in_time=False)
            found = {
                name: xp.where(is_trusted.reshape(-1, *[1] * (each.ndim - 1)), each, found[name])
                if name in found
                else each
                for name, each in better.items()
            }
        found |= {name: windows.joined(found[name]) for name in {"h", "error_variance"} & found.keys()}
        for name, values in self.estimate(slots.of(rest), include).items() if len(rest) else ():
            found[name][rest] = values
        return found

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

    def _with_data(
        self,
        slots: Slots,
        latest: Round,
        posteriors: list[LinkPosterior],
        noise: Noise,
        windows: Windows,
        include: tuple[str, ...],
    ) -> tuple[dict[str, Array], Mask]:
        """The same arrays after the rounds with data, and the samples whose data could be used."""
        assert slots.is_data is not None
        xp, is_data = self._xp, windows.spread(slots.is_data)
        pilots = np.zeros((len(slots.pilots), *is_data.shape), np.complex64)
        pilots[:, :, slots.pilot_rows] = windows.spread(slots.pilots)
        is_sent = is_data | (pilots[0] != 0)
        grids = link_grids(is_sent, None, slots.symbols, slots.count, windows.width, xp, self._cache)
        payload = Payload(
            windows.spread(slots.y),
            moved_to(xp, pilots),
            moved_to(xp, is_data[None]),
            slots.modulations,
            grids,
        )
        if noise.of_symbols is not None:  # the data symbols have yet to show their own bursts
            of_symbols = xp.ones((len(slots.y), len(slots.symbols)), xp.float32)
            of_symbols[:, moved_to(xp, slots.pilot_rows)] = noise.of_symbols
            noise = replace(noise, of_symbols=of_symbols)
        rounds = DataRounds(payload, latest, *self._as_seen(posteriors), noise)
        for _ in range(MOST_DATA_ROUNDS):
            latest = rounds.next_round(self._prior, self._cache)
            posteriors = self._posteriors(latest, rounds.noise, with_errors=True)
            if not bool(rounds.take(*self._as_seen(posteriors)).any()):
                break
        turns = rounds.turns[:, :, None, :, None]
        gains = squared_magnitudes(turns) * rounds.optimism[:, :, None, :, None]
        posteriors = [
            replace(each, h=each.h * turns[:, layer], error_variance=each.error_variance * gains[:, layer])
            for layer, each in enumerate(posteriors)
            if each.error_variance is not None
        ]
        found = _gathered(latest, posteriors, rounds.noise, windows, slots, include)
        if "llr" in include:
            ratios = llrs(rounds.detection.equalised, slots.modulations)
            found["llr"] = windows.joined(xp.moveaxis(ratios * rounds.is_data[..., None], 3, 4)).swapaxes(
                3, 4
            )
        return found, rounds.is_trusted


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


def _gathered(
    latest: Round,
    posteriors: list[LinkPosterior],
    noise: Noise,
    windows: Windows,
    slots: Slots,
    include: tuple[str, ...],
) -> dict[str, Array]:
    xp, (_, antennas, _, subcarriers) = library_of(noise.level), latest.received.y.shape

    def by_layer(values: list[Array]) -> Array:
        return values[0][:, None] if len(values) == 1 else xp.stack(values, axis=1)

    names = ["h", "unexplained", *({"error_variance", "responsibilities"} & set(include))]
    found = {name: by_layer([getattr(each, name) for each in posteriors]) for name in names}
    found["noise_variance"] = noise.mean_powers(latest.received.is_used.sum(axis=1) > 0)
    if "noise_covariance" in include:
        blocks = moved_to(xp, windows.places[::BLOCK] // BLOCK)
        found["noise_covariance"] = noise.covariances(antennas, subcarriers)[:, blocks]
    if "measurements" in include:
        layers = [measured(link, each.h) for link, each in zip(latest.links, posteriors, strict=True)]
        found |= {name: by_layer([each[name] for each in layers]) for name in layers[0]}
    return found


def _weigh_aliases(
    links: list[Link], found: dict[str, Array], site_delay: float, windows: Windows, in_time: bool
) -> None:
    """Between its pilots, each link's estimate becomes the mean over the aliases of its offsets.

    Data settle those `in_time`. An alias in delay turns whole subcarriers by a half or a quarter, which
    leaves a square constellation as it was.
    """
    xp = library_of(found["h"])
    for layer, link in enumerate(links):
        axis, comb = link.grid.symbols, link.grid.comb
        tones = (xp.arange(len(windows.columns)) % comb.width - int(comb.tones[0]))[None]
        cases = [(site_delay - link.in_band.mean_delay, 1 / comb.stride, DELAY_PRIOR / comb.stride, tones)]
        if in_time:
            cases += [
                (link.in_time.offset, axis.period, OFFSET_PRIOR, xp.arange(axis.count)[:, None] - axis.first)
            ]
        for offsets, period, scale, distances in cases:
            if period == 1 or not bool((abs(offsets) > period / 2 - 2 * scale).any()):
                continue
            factors, doubts = (
                each.reshape(len(offsets), 1, *distances.shape)
                for each in weighed_aliases(offsets, period, scale, distances.ravel())
            )
            if "error_variance" in found:
                found["error_variance"][:, layer] += doubts * squared_magnitudes(found["h"][:, layer])
            found["h"][:, layer] *= factors
