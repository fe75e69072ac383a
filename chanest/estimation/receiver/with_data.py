"""Further rounds of the receiver, in which the detected data symbols are evidence too.

Each round detects the symbols with the last estimate, and takes their means for pilots. What is still in
doubt about them enters through their covariance over the layers, as in EM. A symbol whose constellation is
not there gives no evidence.
"""

from dataclasses import dataclass, replace
from functools import partial

from chanest.array_library import library_of, of_samples, phasors, single, squared_magnitudes
from chanest.cache import Cache
from chanest.estimation.receiver.alignment import Constellations, common_errors
from chanest.estimation.receiver.data_noise import DataNoise
from chanest.estimation.receiver.joint import Received
from chanest.estimation.receiver.link import SitePrior
from chanest.estimation.receiver.noise import Noise, measure
from chanest.estimation.receiver.plan import LinkGrid
from chanest.estimation.receiver.rounds import Round, next_round
from chanest.estimation.receiver.symbols import Detection, Detector, Equalised, detector_in, doubts
from chanest.types import Channels, Indices, Mask, Reals

MOST_STRAY, COMMON_ERROR = 5.0, 0.01
"""Wrong decisions can confirm each other. A slot whose estimate moves by this many times the pilots' error
variance goes back to their estimate. That variance lacks each symbol's own phase error, of this power."""
MOST_POWER = 2.0
"""So does one that predicts this many times the power that the pilots showed, with its error. Unsure symbols
can run away."""
LEAST_SURENESS = 0.02
"""Even symbols that look Gaussian count this much. Without a bound, a step can overshoot without end."""
MOST_DOUBT = 0.1
"""A symbol is left out while its error, once the antennas are combined, is over this share of the link,
unless it clearly holds the constellation. Its decisions would confirm that error, and on one antenna at −5 dB
lose up to 2 dB."""
SURE_ENOUGH = 0.7
"""A symbol with more noise than the others is left out too, unless its decisions are this sure. They would
follow an interferer, or lock a fast channel to a wrong course."""
LOUDER = 2.0
"""Data with this many times the pilots' noise have a neighbour that misses the pilots, as on another comb."""
SETTLED_SYMBOLS, SETTLED_CHANNEL = 0.02, 0.5
"""The rounds end once one moves the symbols' means, and each symbol's channel, by less than these shares of
the noise. Sure symbols on a slow channel take a single round."""


@dataclass(frozen=True, eq=False)
class Payload:
    """A whole slot, with the windows of its band laid end to end.

    Attributes:
        y: (sample, antenna, symbol, subcarrier).
        pilots: (sample or 1, layer, symbol, subcarrier).
        is_data: Likewise.
        modulations: One for each layer.
        grids: Each layer's, over its pilots and its data.
    """

    y: Channels
    pilots: Channels
    is_data: Mask
    modulations: tuple[str, ...]
    grids: list[LinkGrid]


class DataRounds:
    """Holds what the data have settled so far.

    Args:
        payload: The slots.
        first: The last round on their pilots.
        h, errors: Its estimate as the antennas see it, (sample, layer, antenna, symbol, subcarrier), and its
            error variance averaged over the antennas.
        noise: What it found, which is a floor from here on.

    Attributes:
        turns: Each symbol's own factor on the links' smooth channel, (sample, layer, symbol).
        optimism: The factor by which the last round's error variance is too low along h, shaped likewise.
        detection: Of the data, with the present estimate.
        is_trusted: Whether the data of any symbol fit, (sample,).
    """

    def __init__(self, payload: Payload, first: Round, h: Channels, errors: Reals, noise: Noise) -> None:
        xp, self._payload, (layers, antennas) = library_of(h), payload, h.shape[1:3]
        self._first, self._floor = (h, errors), Noise(noise.level, noise.weights)
        # Each layer needs an antenna, and so does an interferer. With fewer, decisions are not to be trusted.
        precisions = noise.precisions(h.shape[4]) if noise.whitening is not None else noise.level[:, None]
        is_interfered = xp.amax(precisions, axis=1) > 1.5 * xp.amin(precisions, axis=1)
        self._is_refuted = 1 * is_interfered + layers > antennas
        self._pilots_noise = replace(noise, of_symbols=None).mean_powers(
            (payload.pilots != 0).any(axis=(1, 2))
        )
        self._is_pilot = (payload.pilots != 0).any(axis=3)
        self.noise, self._is_data, self._boosts = noise, payload.is_data, xp.ones(h.shape[:2], xp.float32)
        self.optimism = xp.copy(self._boosts)[..., None]
        self._smooth, self._errors = h, errors
        self.turns = xp.ones((*h.shape[:2], h.shape[3]), xp.complex64)
        offsets = xp.stack([link.in_time.offset for link in first.links], axis=1)
        constellations = self._constellations()
        for layer, (link, symbols) in enumerate(zip(first.links, constellations, strict=True)):
            turns, gain = symbols.aligned(link.grid.symbols, link.in_time.offset)
            self.turns[:, layer], self._boosts[:, layer] = turns * gain[:, None], 1 / gain
        self._is_used = self._is_heard = xp.zeros(h.shape[::3], xp.bool)
        self.is_trusted = xp.zeros(len(h), xp.bool)
        self._judge(constellations, self.turns)
        self._is_refuted = self._is_refuted | ~self.is_trusted
        # The turns take over the whole frequency offset, which leaves the links' spectra around zero.
        ramps = phasors(offsets[:, :, None] * xp.arange(h.shape[3]))
        self.turns, self._smooth = self.turns * ramps, h * ramps.conj()[:, :, None, :, None]
        self.detection = self._detector(self.noise).detected(payload.modulations)

    def keep(self, samples: Indices) -> None:
        """Go on with only these samples."""
        own = partial(of_samples, samples=samples)
        for name in ("turns", "optimism", "is_trusted", "_smooth", "_errors", "_boosts", "_pilots_noise"):
            setattr(self, name, getattr(self, name)[samples])
        self._is_used, self._is_refuted = self._is_used[samples], self._is_refuted[samples]
        self._is_data, self._is_pilot = own(self._is_data), own(self._is_pilot)
        self._first = self._first[0][samples], self._first[1][samples]
        self.noise, self._floor = self.noise.of(samples), self._floor.of(samples)
        self._payload = replace(self._payload, y=self._payload.y[samples], pilots=own(self._payload.pilots))
        (z, variance), mean, covariance = self.detection
        self.detection = Detection(
            Equalised(z[samples], variance[samples]), mean[samples], covariance[samples]
        )

    def _constellations(self) -> list[Constellations]:
        """In the noise without its bursts, so that a symbol that one has hit does not fit."""
        z, variance = self._detector(replace(self.noise, of_symbols=None)).equalised()
        names = enumerate(self._payload.modulations)
        return [
            Constellations(z[:, at], variance[:, at], self._is_data[:, at], name, self._is_pilot[0, at])
            for at, name in names
        ]

    def _judge(self, layers: list[Constellations], turns: Channels) -> None:
        """Drop the symbols that are empty, and use those on which every layer's constellation fits."""
        xp, verdicts = library_of(turns), [each.verdicts(turns[:, at]) for at, each in enumerate(layers)]
        is_empty, is_fitting, is_clear = (xp.stack(each, axis=1) for each in zip(*verdicts, strict=True))
        self._is_data = self._is_data & ~is_empty[..., None]
        has_data = self._is_data.any(axis=3)
        most_errors = MOST_DOUBT * squared_magnitudes(self._smooth).sum(axis=2)
        is_foreseen = ((most_errors - self._errors) * self._is_data).sum(axis=(1, 3)) >= 0
        is_foreseen = is_foreseen | (is_clear | ~has_data).all(axis=1)
        self._is_used = is_foreseen & (
            self._is_used | (is_fitting | ~has_data).all(axis=1)
        )  # (sample, symbol)
        self._is_used = self._is_used & ~(self._is_refuted[:, None] & has_data.any(axis=1))
        self.is_trusted = (self._is_used & has_data.any(axis=1)).any(axis=1)

    @property
    def is_data(self) -> Mask:
        """Without the symbols that are empty."""
        return self._is_data

    def _channels(self) -> tuple[Channels, Channels]:
        """The estimate with its turns, and the pilots with their boost."""
        h = self._smooth * self.turns[:, :, None, :, None]
        return h, self._payload.pilots * self._boosts[:, :, None, None]

    def _on_data(self) -> tuple[Channels, Channels, Reals]:
        """y without the pilots, the estimate where there are data, and the noise that its error adds."""
        h, pilots = self._channels()
        y = self._payload.y - (h * pilots[:, :, None]).sum(axis=1)
        powers = (self._is_data + squared_magnitudes(pilots)) * squared_magnitudes(self.turns)[..., None]
        return y, h * self._is_data[:, :, None], (self._errors * powers).sum(axis=1)

    def _detector(self, noise: Noise) -> Detector:
        return detector_in(noise, *self._on_data())

    def equalised(self) -> Equalised:
        """The data for the soft bits, with the interference that they show themselves."""
        xp, own, is_data = library_of(self.turns), self.detection.equalised, self._is_data.any(axis=1)
        is_hit = ((self._bursts() > 0) | self._is_louder_than_pilots()[:, None])[..., None] & is_data
        is_coloured = replace(self.noise, weights=None, of_symbols=None).is_uneven()[:, None, None]
        is_coloured = is_coloured & is_data & ~is_hit
        if not bool((is_hit | is_coloured).any()):
            return own
        data = DataNoise(*self._on_data(), self._floor, self._payload.modulations)

        def with_others(others: Equalised, where: Mask) -> Equalised:
            return Equalised(*(xp.where(where[:, None], *pair) for pair in zip(others, own, strict=True)))

        if bool(is_coloured.any()):
            own = with_others(data.sharpened(is_coloured, self.noise, self.detection), is_coloured)
        return with_others(data.blind(is_hit), is_hit) if bool(is_hit.any()) else own

    def next_round(self, prior: SitePrior, cache: Cache) -> Round:
        """Detect, and fit the links again. `take` must then be given their estimate."""
        payload, xp = self._payload, library_of(self.turns)
        h, pilots = self._channels()
        detection = self.detection
        # Symbols that give no evidence still show their noise, which their soft bits must know.
        x, is_sent = pilots + detection.mean * self._is_data, ((pilots != 0) | self._is_data).any(axis=1)
        residual = (payload.y - (h * x[:, :, None]).sum(axis=1)) * is_sent[:, None]
        self.noise = measure(residual, single(is_sent), xp.ones((len(x), 1), xp.float32), self._floor)
        # Along h itself, a symbol in doubt hides a share of an error: its variance over that of its noise.
        hidden = xp.einsum("slltf->sltf", detection.covariance).real / detection.equalised.variance
        sureness = 1 - (hidden * self._is_data).sum(axis=3) / (self._is_data.sum(axis=3) + 1e-9)
        self._is_heard = self._is_used & ~((self._bursts() > 0) & (sureness < SURE_ENOUGH).any(axis=1))
        is_known = self._is_data & self._is_heard[:, None, :, None]
        is_used = single(((pilots != 0) | is_known).any(axis=1) & ~(self._is_data & ~is_known).any(axis=1))
        x, residual = x * is_used[:, None], residual * is_used[:, None]
        pulls = residual[:, None] * x.conj()[:, :, None]
        pulls -= doubts(h, detection.covariance * (is_known[:, :, None] & is_known[:, None]))

        # Across h, doubt hides nothing. The link takes the geometric mean of the two informations.
        matched = xp.stack([self.noise.solve(h[:, layer]) for layer in range(h.shape[1])], axis=1).conj()
        along, snrs = (matched * pulls).sum(axis=2), (matched * h).real.sum(axis=2)
        shares = single(xp.where(self._is_heard[:, None], xp.maximum(sureness, LEAST_SURENESS), 1) ** 0.5)
        self.optimism, shares = 1 / shares, xp.where(is_known, shares[..., None], 1)
        nominal = snrs * squared_magnitudes(x)
        pulls = shares[:, :, None] * pulls + h * ((1 - shares) * along / (snrs + 1e-20))[:, :, None]
        moves = self._follow_common_errors(along.sum(axis=3), (nominal * shares).sum(axis=3))
        pulls -= h * (moves[..., None] * shares * squared_magnitudes(x))[:, :, None]

        sent, grids = x * shares**0.5 * self.turns[..., None], list(enumerate(payload.grids))
        pulls *= self.turns.conj()[:, :, None, :, None]
        received = Received(
            (self._smooth * sent[:, :, None]).sum(axis=1),
            [grid.cut(sent[:, layer, None]) for layer, grid in grids],
            payload.grids,
            is_used,
            is_full=True,
            is_shared=False,
            pulls=[pulls[:, layer] for layer, _ in grids],
        )
        channels = [grid.cut(self._smooth[:, layer]) for layer, grid in grids]
        return next_round(received, self.noise, channels, prior, cache)

    def _bursts(self) -> Reals:
        """The noise that each symbol shows beyond the level, (sample, symbol or 1)."""
        level, of_symbols = self.noise.level[:, None], self.noise.of_symbols
        return 0 * level if of_symbols is None else level * (1 / of_symbols - 1)

    def take(self, h: Channels, errors: Reals) -> Mask:
        """Go on from this estimate. Tells whether each sample has still to settle."""
        moves = squared_magnitudes(h - self._smooth).mean(axis=(1, 2, 4)) / self.noise.level[:, None]
        # What a symbol that does not fit shows beyond the noise may be error, as far as the pilots left any.
        xp, unfit = library_of(h), (self._bursts() * ~self._is_heard)[:, None]
        least_errors = xp.minimum(unfit, self._first[1].mean(axis=3))
        self.optimism = xp.maximum(least_errors / (errors.mean(axis=3) + 1e-30), self.optimism)
        self._smooth, self._errors, before = h, errors, self._is_used
        if bool((is_refuted := self._is_refuted | self._strays_from_pilots() | self._runs_away()).any()):
            rows = xp.flatnonzero(is_refuted)
            self._smooth, self._is_refuted = xp.copy(h), is_refuted
            self.is_trusted = self.is_trusted & ~is_refuted
            self._smooth[rows], self._errors[rows] = self._first[0][rows], self._first[1][rows]
            self.turns[rows], self._boosts[rows], self._is_used = 1, 1, self._is_used & ~is_refuted[:, None]
            self._is_used = self._is_used | ~self._is_data.any(axis=(1, 3))
        # A fast channel is followed symbol by symbol.
        if not bool((before | ~self.is_trusted[:, None]).all()):
            self._judge(self._constellations(), 1 + 0 * self.turns)
        last, self.detection = self.detection, self._detector(self.noise).detected(self._payload.modulations)
        changes = squared_magnitudes(self.detection.mean - last.mean) / self.detection.equalised.variance
        changed = (changes * self._is_data).mean(axis=(1, 2, 3))
        is_moving: Mask = (changed > SETTLED_SYMBOLS) | (moves > SETTLED_CHANNEL).any(axis=1)
        is_moving |= (self._is_used != before).any(axis=1)
        is_moving &= self.is_trusted
        return is_moving

    def _is_louder_than_pilots(self) -> Mask:
        """Whether most data symbols show far more noise than the pilots did, (sample,)."""
        is_used = (self._is_data | (self._payload.pilots != 0)).any(axis=(1, 2))
        return replace(self.noise, of_symbols=None).mean_powers(is_used) > LOUDER * self._pilots_noise

    def has_gained(self) -> Mask:
        """False where louder data have only raised the error variance over that from the pilots alone."""
        is_better = self._errors.sum(axis=(1, 2, 3)) < self._first[1].sum(axis=(1, 2, 3))
        return is_better | ~self._is_louder_than_pilots()  # type: ignore[no-any-return]

    def _strays_from_pilots(self) -> Mask:
        """Whether the estimate has left the pilots' own, on their elements, by more than its error."""
        (first, errors), is_pilot = self._first, self._payload.pilots != 0
        h = self._smooth * (self.turns * self._boosts[..., None])[:, :, None, :, None]
        allowed = errors + COMMON_ERROR * squared_magnitudes(first).mean(axis=2) + 1e-30
        ratios = squared_magnitudes(h - first).mean(axis=2) / allowed * is_pilot
        return ~(ratios.sum(axis=(2, 3)) < MOST_STRAY * is_pilot.sum(axis=(2, 3))).all(axis=1)  # type: ignore[no-any-return]

    def _runs_away(self) -> Mask:
        """Whether the estimate has far more power than the pilots allow."""
        gains = squared_magnitudes(self.turns * self._boosts[..., None])[..., None]
        powers = squared_magnitudes(self._smooth).mean(axis=2) * gains
        allowed = MOST_POWER * (squared_magnitudes(self._first[0]).mean(axis=2) + self._first[1])
        return ~(((allowed - powers) * self._is_data).sum(axis=(1, 2, 3)) >= 0)  # type: ignore[no-any-return]

    def _follow_common_errors(self, scores: Channels, information: Reals) -> Channels:
        """One scoring step on each symbol's turn, which it returns. A gain of the pilots alone is a boost."""
        xp = library_of(scores)
        errors = common_errors(scores / xp.maximum(information + 1, 3 * abs(scores)), information)
        of_pilots, of_data = information * self._is_pilot, information * ~self._is_pilot
        boost = sum(
            sign * (errors.real * each).sum(axis=2) / (each.sum(axis=2) + 1e-20)
            for sign, each in ((1, of_pilots), (-1, of_data))
        )
        boost = boost * (of_data.sum(axis=2) > 0)
        self.turns = self.turns * xp.exp(errors - boost[..., None] * self._is_pilot)
        self._boosts = self._boosts * xp.exp(boost)
        return errors
