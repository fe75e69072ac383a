"""From a round's coefficients to each link's channel and error variance, by the site's mixture over antennas."""

from dataclasses import dataclass

import numpy as np

from chanest.array_library import library_of, moved_to, single, softmax, squared_magnitudes
from chanest.estimation.receiver.link import Link
from chanest.estimation.receiver.noise import Noise, by_block
from chanest.estimation.receiver.plan import BLOCK
from chanest.estimation.receiver.rounds import Round
from chanest.estimation.vectors.posterior import VectorPrior, level_of
from chanest.estimation.vectors.sums import Beliefs
from chanest.estimation.vectors.tables import SNRS_DB
from chanest.types import Channels, Indices, Reals

WEAKEST_VECTOR = 0.03
"""Relative to the noise. A weaker mode's vector would get a gain of about this, and is left at zero."""
GAIN_SPREAD_DB, GAIN_BIAS_DB = 3.0, 0.0
"""How far a mode's power may lie from what its link's spectra say."""
UNEXPLAINED_ODDS = -9.0
_LOG_PRIORS = single(
    np.log(softmax(-2.5 * np.log1p(((SNRS_DB - SNRS_DB[:, None] - GAIN_BIAS_DB) / GAIN_SPREAD_DB) ** 2 / 4)))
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
        if not latest.is_plain:
            errors *= unevenness(latest, layer)[:, None, None]
    weights = (vectors.places[0] == xp.arange(len(h))[:, None]) * vectors.snrs
    weights /= weights.sum(axis=1, keepdims=True)
    return LinkPosterior(
        h.reshape(*h.shape[:3], -1),
        errors,
        weights @ posterior.responsibilities,
        weights @ posterior.unexplained,
    )


def unevenness(latest: Round, layer: int) -> Reals:
    """How much the error on each subcarrier exceeds that in even noise, (sample, subcarrier).

    The precision of the evidence is averaged over the link's coherence bandwidth. Along each eigenvector of
    that average, a mode of SNR λ with p times the usual precision has the error λ / (1 + pλ).
    """
    link, received, noise = latest.links[layer], latest.received, latest.noise
    xp, grid, subcarriers = library_of(received.y), link.grid, received.y.shape[3]
    powers = xp.zeros((len(received.sent[layer]), 1, *received.y.shape[2:]), xp.float32)
    tones = xp.zeros(received.y.shape[2:], xp.float32)
    grid.add_to(powers, squared_magnitudes(received.sent[layer]))
    grid.add_to(tones, 1)
    weights = 1 if noise.weights is None else noise.weights
    usual = noise.level[:, None] * single(link.precisions.mean(axis=1, keepdims=True))
    precisions = (by_block(powers.sum(axis=(1, 2)) * weights).sum(axis=-1) / usual)[:, :, None, None]
    if noise.whitening is not None:
        precisions = precisions * (noise.whitening.conj().mT @ noise.whitening)
    snrs, counts = link.snrs.reshape(len(usual), -1), by_block(tones.sum(axis=0)).sum(axis=-1)
    width = (
        grid.comb.span
        * grid.comb.stride
        / BLOCK
        / xp.maximum((snrs[:, None] / (1 + snrs[:, None])).sum(axis=2), 1)
    )
    blocks = xp.asarray(xp.arange(len(counts)), xp.float32)
    distances = (blocks[:, None] - blocks) / (0.3 * width * len(link.precisions[0]) ** 0.3)[:, :, None]
    kernel = softmax(-0.5 * distances**2 - 1e30 * (counts == 0))
    smoothed = xp.asarray(kernel, precisions.dtype) @ precisions.reshape(*precisions.shape[:2], -1)
    smoothed = smoothed.reshape(precisions.shape) / (kernel @ counts)[:, :, None, None]
    along = xp.maximum(xp.linalg.eigvalsh(smoothed), 0)[..., None]
    errors = (snrs[:, None, None] / (1 + along * snrs[:, None, None])).sum(axis=3).mean(axis=2)
    factors = errors / (snrs / (1 + snrs)).sum(axis=1, keepdims=True)
    return factors[:, xp.arange(subcarriers) // BLOCK]  # type: ignore[no-any-return]
