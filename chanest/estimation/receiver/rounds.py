"""The receiver's rounds: evidence for each link, the link's modes, their coefficients, and the noise.

In white noise on even pilots, one round is exact. Otherwise each round cleans the next one's evidence of the
other layers, the interference and the holes that the last one saw. `with_data` adds the data symbols.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from chanest.array_library import double, library_of, squared_magnitudes
from chanest.cache import Cache
from chanest.estimation.receiver.first_noise import first_noise
from chanest.estimation.receiver.joint import Received, solved
from chanest.estimation.receiver.link import Link, SitePrior
from chanest.estimation.receiver.looks import DIFFUSE_SHARE, FirstRound
from chanest.estimation.receiver.noise import Noise, measure
from chanest.types import Channels, Indices, Mask, Reals

MOST_ROUNDS = 7
"""The first round sees the other layers and the interference. Three usually settle."""
SETTLED_NOISE, SETTLED_ESTIMATE = 0.15, 1.0
"""The rounds end once the noise changes by less than the first, as the mean of |log(new / old)| over the
band, and the estimate by less than the second times its own error."""
LEAVING_SHARE = 0.3
"""Settled samples leave their block once they are this share of it, since each leaving costs an answer."""
LEAKED_SHARE = 3.0
"""Uneven pilots leak a link into every delay, so a floor of up to this many times its power may be its own.
Taken for interference, that floor costs a comb with a missing tone up to 19 dB."""
HOLE_DOUBT = 0.03
"""In a hole among the pilots, the evidence is the last estimate, and at first zero. So the first round
assumes noise of this share of y's power. Without it, a link at 50 dB SNR is fitted to those zeros."""
FASTEST_FALL = 0.3
"""After round n, the level falls by at most the n-th power of this. A round's own error may be as large as
the noise that it assumed, and once that error has been taken for interference, no later round mends it."""
UNSURE_SHARE = 0.5
"""Layers under a cover code may have more modes than there are values. The residual then still holds this
share of Σ gain · (1 − gain) values of noise. Counting none loses a whole layer on one resource block."""


@dataclass(frozen=True, eq=False)
class Round:
    """Each layer's link, the posterior mean of its coefficients, and the noise that both assume."""

    received: Received
    noise: Noise
    links: list[Link]
    coefficients: list[Channels]

    @property
    def is_plain(self) -> bool:
        """Whether the modes' coefficients are independent, so that no joint solution is needed."""
        return self.received.is_full and not self.received.is_shared and self.noise.is_white

    def at_pilots(self) -> list[Channels]:
        """Each layer's channel on its grid."""
        return [link.at_pilots(each) for link, each in zip(self.links, self.coefficients, strict=True)]


class Settled(NamedTuple):
    """A round after which some samples need no other.

    Attributes:
        latest: The round.
        noise: What its residual shows.
        samples: Which of the block's samples it holds.
        is_done: Which of those have settled. The others come again.
    """

    latest: Round
    noise: Noise
    samples: Indices
    is_done: Mask


def from_pilots(received: Received, stated: Noise, prior: SitePrior, cache: Cache) -> Iterator[Settled]:
    """Repeats the rounds, each on the samples that have not left. `stated` is the noise's floor."""
    xp, subcarriers = library_of(received.y), received.y.shape[3]
    has_holes = any(bool((x == 0).any()) for x in received.sent)
    is_even = not has_holes and all(grid.comb.is_even for grid in received.grids)
    own_share = DIFFUSE_SHARE if is_even else LEAKED_SHARE
    noise, channels, samples = first_noise(received, stated, own_share), None, xp.arange(len(received.y))
    doubt = HOLE_DOUBT * has_holes
    noise = replace(noise, level=xp.maximum(noise.level, doubt))
    # The first round's noise is a mean over the antennas. Away from an interferer there is less.
    least_noise = xp.maximum(stated.level, doubt) / noise.level
    if noise.of_symbols is not None:  # a burst that is scaled down looks quiet there, and the others are not
        least_noise = xp.where((noise.of_symbols < 1).any(axis=1), 1, least_noise)
    first = FirstRound(least_noise, own_share)
    for done in range(1, MOST_ROUNDS + 1):
        latest = next_round(received, noise, channels, prior, cache, first if done == 1 else None)
        lowest = xp.maximum(stated.level, FASTEST_FALL**done * noise.level)
        found = _noise_left(latest, replace(stated, level=lowest))
        change = abs(xp.log(found.precisions(subcarriers) / noise.precisions(subcarriers))).mean(axis=1)
        # A sample is done once its noise has settled, and its round was exact or moved it little.
        is_done, before, channels = change <= SETTLED_NOISE, channels, None
        is_exact = ~(noise.is_uneven() | found.is_uneven()) & (received.is_full and not received.is_shared)
        if not bool((is_done & is_exact).all()):
            channels = latest.at_pilots()
            is_done &= (
                is_exact
                if before is None
                else is_exact | (_moved(latest, before, channels) <= SETTLED_ESTIMATE)
            )
        is_done, noise = is_done | (done == MOST_ROUNDS), found
        if int(is_done.sum()) < LEAVING_SHARE * len(samples):
            continue
        yield Settled(latest, found, samples, is_done)
        if channels is None or not len(rest := xp.flatnonzero(~is_done)):
            return
        received, stated, noise = received.of(rest), stated.of(rest), noise.of(rest)
        samples, channels = samples[rest], [each[rest] for each in channels]


def next_round(
    received: Received,
    noise: Noise,
    channels: list[Channels] | None,
    prior: SitePrior,
    cache: Cache,
    first: FirstRound | None = None,
) -> Round:
    """From each layer's last estimate on its grid, or None in the first round.

    A layer's evidence is one step of Fisher scoring, ĥ + x̄ᴴ Q⁻¹ (y − Σ ĥ x̄) / precision, with one precision
    for each symbol. Nothing is ever divided by x.
    """
    xp = library_of(received.y)
    residual = received.y if channels is None else received.y - received.signal(channels)
    of_noise, links, coefficients = noise.precisions(received.y.shape[3])[:, None, None], [], []
    for layer, score in enumerate(received.scores(residual, noise)):
        grid, powers = received.grids[layer], squared_magnitudes(received.sent[layer])
        weights = of_noise[..., None] if of_noise.shape[3] == 1 else grid.at_tones(of_noise)
        precisions = (powers * weights).mean(axis=(1, 3, 4))
        if noise.of_symbols is not None:
            precisions = precisions * noise.of_symbols[:, grid.rows]
        precisions = xp.maximum(precisions, 1e-6 * xp.amax(precisions, axis=1, keepdims=True) + 1e-20)
        evidence = score * (1 / precisions)[:, None, :, None, None]
        evidence = evidence if channels is None else evidence + channels[layer]
        link, projection = Link.fit(evidence, double(precisions), first, grid, prior, cache)
        links.append(link)
        coefficients.append(projection * (link.snrs / (1 + link.snrs)))
    latest = Round(received, noise, links, coefficients)
    return (
        latest
        if latest.is_plain
        else replace(latest, coefficients=solved(received, noise, links, coefficients))
    )


def _moved(latest: Round, before: list[Channels], after: list[Channels]) -> Reals:
    """How far the channels have moved, over the error that the noise leaves in them, (sample,)."""
    moves = errors = 0 * latest.noise.level
    for link, old, new in zip(latest.links, before, after, strict=True):
        by_symbol = squared_magnitudes(new - old).mean(axis=(1, 3)).sum(axis=2)
        moves = moves + (by_symbol * link.precisions).sum(axis=1)
        errors = errors + (link.snrs / (1 + link.snrs)).sum(axis=(1, 2, 3, 4))
    return moves / errors


def _noise_left(latest: Round, stated: Noise) -> Noise:
    """Measured in the residual.

    A mode that is faint on each antenna may be strong in one beam, and would be taken for interference. So
    along the link's own beams, each mode is taken out as if all of its power lay there.
    """
    received, channels = latest.received, []
    xp, used, one = library_of(received.y), received.is_used.sum(axis=2), 1 / received.y.shape[1]
    taken, unsure = xp.zeros((len(received.y), used.shape[1]), xp.float32), 0.0
    for link, coefficients in zip(latest.links, latest.coefficients, strict=True):
        (antennas, windows), beams, snrs = coefficients.shape[3:], link.beams[:, None, None], link.snrs
        more = beams.conj().mT @ (beams @ coefficients) * ((1 - 1 / antennas) / (snrs + 1 / antennas))
        channels.append(link.at_pilots(coefficients + more))
        # With each mode goes some of the noise: all of one value, less the channel that stays behind.
        gains, share = snrs / (1 + snrs), squared_magnitudes(beams).sum(axis=(3, 4), keepdims=True) / antennas
        in_beams = 1 - (1 + snrs / share) / (1 + antennas * snrs) ** 2
        values = windows * (share * in_beams + (1 - share) * gains)
        # A beam was fitted to the same noise, and takes one more value where no strong mode has paid for it.
        values[:, -1:, -1:] += (
            antennas * share * (1 - share) * (1 - xp.amax(gains, axis=(1, 2), keepdims=True))
        )
        unsure += windows * (gains * (1 - gains)).sum(axis=(1, 2, 3))
        taken[:, link.grid.rows] += (values[..., 0] * link.symbol_shares).sum(axis=(1, 2))
    # The posterior mean of a variance counts one value less than it has.
    total = used.sum(axis=1, keepdims=True)
    least = xp.maximum(UNSURE_SHARE * unsure, one) / total
    kept = xp.maximum(1 - taken / xp.maximum(used, 1) - one / total, least.clip(0.02, 1))
    return measure(received.y - received.signal(channels), received.is_used, kept, stated)
