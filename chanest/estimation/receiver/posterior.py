"""From a round's coefficients to each link's channel and error variance, by the spatial mixture."""

from dataclasses import dataclass

import numpy as np

from chanest.array_library import double, library_of, moved_to, single, softmax, squared_magnitudes
from chanest.estimation.receiver.link import Link
from chanest.estimation.receiver.noise import Noise
from chanest.estimation.receiver.plan import BLOCK
from chanest.estimation.receiver.rounds import Round
from chanest.estimation.receiver.spectrum import column_energies
from chanest.estimation.receiver.whitening import whitening
from chanest.estimation.vectors.posterior import UNEXPLAINED_ODDS, VectorPrior
from chanest.estimation.vectors.sums import Beliefs
from chanest.estimation.vectors.tables import SNRS_DB, level_of
from chanest.types import Channels, Indices, Reals

WEAKEST_VECTOR = 0.03
"""Relative to the noise. A weaker mode's vector would get a gain of about this, and is left at zero."""
GAIN_SPREAD_DB = 3.0
"""How far a mode's power may lie from what its link's spectra say, by Student's law of four degrees."""
UNSEEN_SHARE = 0.4
"""The error that uneven noise adds is raised by this share, for the paths that the noise hid from the link's
profile, and again as far as no direction is free of it. Without that, the error variance under a neighbour or
a jammer is 1.3 to 2.5 dB further below the true error."""
MOST_DIRECTIONS = 3
"""The error variance follows so many interferers in a block, and takes any others together."""
_LOG_PRIORS = single(
    np.log(softmax(-2.5 * np.log1p(((SNRS_DB - SNRS_DB[:, None]) / GAIN_SPREAD_DB) ** 2 / 4)))
)


@dataclass(frozen=True, eq=False)
class ModeVectors:
    """A link's vectors of antennas, each in white noise of unit variance.

    Attributes:
        y: (vector, antenna).
        snrs: What its link's spectra expect of each, (vector,).
        places: Each one's sample, frequency mode, time mode and window.
    """

    y: Channels
    snrs: Reals
    places: tuple[Indices, ...]

    @classmethod
    def of(cls, link: Link, coefficients: Channels, scales: Reals) -> "ModeVectors":
        """`scales` (sample,) is the noise that the link assumed over the noise that was found."""
        xp, snrs = library_of(coefficients), link.snrs[..., 0] * scales[:, None, None, None]
        is_kept = snrs >= xp.minimum(xp.amax(snrs, axis=(1, 2, 3), keepdims=True), WEAKEST_VECTOR)
        places = xp.nonzero(xp.broadcast_to(is_kept, (*snrs.shape[:3], coefficients.shape[4])))
        own = snrs[*places[:3], 0]
        # Undoing the Wiener gain gives back the evidence, now free of other layers and interference.
        factors = (1 + scales[places[0]] / own) * scales[places[0]] ** 0.5
        return cls(coefficients.mT[places] * factors[:, None], own, places)


def mode_beliefs(snrs: Reals) -> Beliefs:
    """For vectors in known noise, of which their links' spectra expect these `snrs`."""
    xp = library_of(snrs)
    ones = xp.ones(len(snrs), xp.float32)
    return Beliefs(moved_to(xp, _LOG_PRIORS), level_of(snrs), ones, -30 * ones, UNEXPLAINED_ODDS)


@dataclass(frozen=True, eq=False)
class LinkPosterior:
    """One layer's estimate. Grids are (sample, antenna, symbol, subcarrier of all windows).

    Attributes:
        h, error_variance: The latter is None if it was not asked for.
        responsibilities: Of the mixture, averaged over the modes by their power, (sample, component).
        unexplained: The share of each link's power whose direction the mixture did not explain, (sample,).
    """

    h: Channels
    error_variance: Reals | None
    responsibilities: Reals
    unexplained: Reals


def link_posterior(
    latest: Round, layer: int, found: Noise, prior: VectorPrior, with_errors: bool
) -> LinkPosterior:
    """Of one layer of the `latest` round, whose residual showed the noise `found`."""
    link, coefficients = latest.links[layer], latest.coefficients[layer]
    xp, scales = library_of(coefficients), latest.noise.level / found.level
    vectors = ModeVectors.of(link, coefficients, scales)
    posterior = prior.posterior(vectors.y, mode_beliefs(vectors.snrs), with_errors)
    shape, back = (
        (*coefficients.shape[:3], coefficients.shape[4], posterior.h.shape[1]),
        1 / scales[vectors.places[0]],
    )
    means = xp.zeros(shape, xp.complex64)
    means[vectors.places] = posterior.h * back[:, None] ** 0.5
    h, errors = link.everywhere(means.mT), None
    if posterior.error_variance is not None:
        variances = link.snrs + xp.zeros(shape, xp.float32)
        variances[vectors.places] = posterior.error_variance * back[:, None]
        errors = link.errors(variances.mT).reshape(*h.shape[:3], -1)
        if not (latest.noise.is_white and latest.received.is_full):
            errors *= unevenness(latest, layer)[:, None, None]
    weights = (vectors.places[0] == xp.arange(len(h))[:, None]) * vectors.snrs
    weights /= weights.sum(axis=1, keepdims=True)
    return LinkPosterior(
        h.reshape(*h.shape[:3], -1),
        errors,
        weights @ posterior.responsibilities,
        weights @ posterior.unexplained,
    )


def measured(link: Link, h: Channels) -> dict[str, Reals]:
    """Of the estimate `h` (sample, antenna, symbol, subcarrier) from the link's first tone to its last.

    Offsets are the mean advance of its phase, in cycles, and spreads are those of the link's spectra.
    """
    xp, comb = library_of(h), link.grid.comb
    own = h.reshape(*h.shape[:3], -1, comb.width)[..., int(comb.tones[0]) : int(comb.tones[-1]) + 1]

    is_whole = len(link.grid.symbols.indices) == link.grid.symbols.count

    def cycles(later: Channels, earlier: Channels) -> Reals:
        return xp.angle((later * earlier.conj()).sum(axis=(1, 2, 3, 4))) / (2 * np.pi)  # type: ignore[no-any-return]

    return {
        "rsrp": squared_magnitudes(own).mean(axis=(1, 2, 3, 4)),
        "timing_offset": -cycles(own[..., 1:], own[..., :-1]),
        "frequency_offset": cycles(own[:, :, 1:], own[:, :, :-1])
        if is_whole
        else link.in_time.measured_offset,
        "delay_spread": link.in_band.delay_spread,
        "doppler_spread": link.in_time.spread,
    }


def unevenness(latest: Round, layer: int) -> Reals:
    """How much the error on each subcarrier exceeds that in even noise, (sample, subcarrier).

    With the frequency modes U of SNRs Λ, and the evidence's relative precisions W at the tones, the modes'
    errors have the covariance (Λ⁻¹ + Uᴴ W U)⁻¹. Each direction over the antennas has a W of its own, and an
    interferer is taken to keep its direction.
    """
    link, received, noise = latest.links[layer], latest.received, latest.noise
    xp, grid, (samples, antennas, _, subcarriers) = library_of(received.y), link.grid, received.y.shape
    over_time = 1 if noise.of_symbols is None else noise.of_symbols[:, None, grid.rows, None, None]
    # (sample, direction, window, tone)
    weights = (squared_magnitudes(received.sent[layer]) * over_time).mean(axis=2)
    weights = weights / (noise.level * single(link.precisions.mean(axis=1)))[:, None, None, None]
    shares = xp.ones(1, xp.float32)
    if noise.weights is not None:
        weights = weights * grid.at_tones(noise.weights)[:, None]
    if noise.whitening is not None:
        along = xp.maximum(xp.linalg.eigvalsh(noise.whitening.conj().mT @ noise.whitening), 0)
        own = min(antennas - 1, MOST_DIRECTIONS)  # the others count as one
        along = xp.concatenate([along[..., :own], along[..., own:].mean(axis=2, keepdims=True)], axis=2)
        weights = weights * grid.at_tones(along.mT[..., xp.arange(subcarriers) // BLOCK])
        shares = xp.asarray([*[1 / antennas] * own, 1 - own / antennas], xp.float32)
    snrs = xp.amax(link.in_time.snrs, axis=2)
    modes = (link.in_band.in_band * snrs[:, :, None] ** 0.5)[:, None, None]
    at_tones = modes[..., grid.comb.indices]
    grams = (at_tones.conj() * weights[..., None, :]) @ at_tones.mT
    identity = xp.eye(snrs.shape[1])
    grams = double(grams) * (1 + 1e-5 * identity) + identity  # rounding must not make it indefinite
    errors = column_energies(single(whitening(grams)) @ modes.conj())
    even = (squared_magnitudes(modes[:, 0]) / (1 + snrs[:, None, :, None])).sum(axis=2) + 1e-30
    ratios = (errors * shares[:, None, None]).sum(axis=1) / even
    ratios += UNSEEN_SHARE * xp.maximum(ratios + errors[:, -1] / even - 2, 0)  # the last is the quietest
    return xp.maximum(ratios, 0.1).reshape(samples, -1)  # type: ignore[no-any-return]
