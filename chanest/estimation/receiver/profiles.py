"""Where a link's delay profile starts: the posterior mean over a few shapes and every shift of each.

The shift is the timing offset. Power that stands out in the periodogram beyond what that mean foresees is
added, wherever it lies.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft
import scipy.special

from chanest.array_library import (
    library_of,
    moved_to,
    on_host,
    softmax,
    squared_magnitudes,
)
from chanest.estimation.receiver.comb import Comb
from chanest.estimation.receiver.looks import Looks
from chanest.types import Reals

SHAPES, USUAL_DECAY = 8, 0.015
"""So many exponential profiles need no training. Those that decay over more than this many cycles per
subcarrier, which is 500 ns at 30 kHz, grow rare."""
SITE_WEIGHT = 0.9
"""The prior weight of a site's own profiles, where it has any."""
GENERIC_TIMING, SITE_TIMING, LATE_SHARE = 0.008, 0.05, 0.1
"""The usual timing offset: in cycles per subcarrier for an exponential profile, and as a share of the pilots'
resolution for a site's. The given share of links may have any offset."""
FOREIGN_STRAY = 1 / 6
"""A synchronised link from elsewhere is as likely as one of the site's whose timing is off by this share of
the alias period. Without that choice, measured Wi-Fi from another receiver loses 20 dB on a comb."""
STRAY_NATS, LEAST_STRAY = 8.0, 3.5
"""The log-likelihood ratio at which a delay stands out, and the least ratio of powers. Uneven interference
makes lower peaks at any delay, and following them takes twice the time."""


@dataclass(frozen=True, eq=False)
class SiteDelays:
    """What a site knows of its links' delays.

    Attributes:
        mean: Their mean delay.
        delays, powers: Its delay profiles on a grid, (delay,) and (profile, delay). None if it has none.
        weights: How common each profile is.
        on_time: The mean delay of a link from elsewhere whose receiver is synchronised to it.
    """

    mean: float = 0.0
    delays: Reals | None = None
    powers: Reals | None = None
    weights: Reals | None = None
    on_time: float = 0.0

    def strays(self, delays: Reals, period: float) -> Reals:
        """How far each of the mean `delays` lies from a usual timing, for pilots with this alias `period`."""
        as_foreign = abs(delays - self.on_time) + FOREIGN_STRAY * period
        return library_of(delays).minimum(abs(delays - self.mean), as_foreign)  # type: ignore[no-any-return]


class Shapes:
    """The profiles from which a link's own starts, on the grid of `comb`: decaying ones, and the site's.

    Attributes:
        transforms: Their Fourier transforms, (shape, frequency).
        blurred: Their expected periodograms, (shape, delay).
        log_priors: Of each shape at each shift. Most links come within a small offset of their usual timing.
    """

    def __init__(self, comb: Comb, site: SiteDelays) -> None:
        grid, scale = scipy.fft.fftfreq(comb.points), comb.points * comb.stride
        decays = np.geomspace(min(0.03 / comb.span, 0.002), 0.3, SHAPES)
        shapes = np.exp(-(grid % 1) / decays[:, None]) + np.exp(-8 * (-grid % 1) / decays[:, None]) * (
            grid != 0
        )
        weights, widths = (
            1 / (1 + (decays / comb.stride / USUAL_DECAY) ** 2),
            np.full(SHAPES, GENERIC_TIMING * comb.stride),
        )
        weights /= weights.sum()
        if site.delays is not None and site.powers is not None and site.weights is not None:
            below, part = np.divmod(site.delays * scale, 1)
            places = np.r_[below, below + 1].astype(int) % comb.points
            own = [
                np.bincount(places, np.r_[(1 - part) * each, part * each], comb.points)
                for each in site.powers
            ]
            shapes, weights = (
                np.vstack([shapes, own]),
                np.r_[(1 - SITE_WEIGHT) * weights, SITE_WEIGHT * site.weights],
            )
            widths = np.r_[widths, np.full(len(own), SITE_TIMING / comb.span)]
        shifts = 1 / (1 + (grid / widths[:, None]) ** 2)
        shifts = (1 - LATE_SHARE) * shifts / shifts.sum(axis=1, keepdims=True) + LATE_SHARE / comb.points
        transforms = scipy.fft.rfft(shapes / shapes.sum(axis=1, keepdims=True))
        kernel = squared_magnitudes(scipy.fft.fft(np.bincount(comb.steps), comb.points)) / len(comb.tones)
        blurred = scipy.fft.irfft(transforms * scipy.fft.rfft(kernel), comb.points).clip(0)
        self.transforms, self.blurred, self.log_priors = (
            moved_to(comb.xp, each) for each in (transforms, blurred, np.log(weights[:, None] * shifts))
        )
        tapered = squared_magnitudes(scipy.fft.fft(np.bincount(comb.steps, on_host(comb.taper)), comb.points))
        self.taper_transform = moved_to(comb.xp, scipy.fft.rfft(tapered / len(comb.tones)))
        self.nbytes = 3 * blurred.nbytes


def starting_profiles(looks: Looks, comb: Comb, shapes: Shapes, is_allowed: Reals) -> tuple[Reals, Reals]:
    """The posterior mean, and the power at stray delays that it does not foresee, (sample, delay).

    The likelihood is Whittle's, for all shifts at once by FFT.
    """
    xp, tones, points = comb.xp, len(comb.tones), comb.points
    fft = scipy.fft if xp is np else xp.fft
    excess = (comb.periodogram(looks.values).sum(axis=1) - 1) * is_allowed
    power = xp.maximum(excess.mean(axis=1, keepdims=True), (tones * looks.count) ** -0.5)
    expected = power[:, :, None] * shapes.blurred + 1
    fits = fft.irfft(fft.rfft(1 / expected).conj() * fft.rfft(excess + 1)[:, None], points)
    scores = -(looks.count * tones / points)[:, :, None] * (
        fits + xp.log(expected).sum(axis=2, keepdims=True)
    )
    scores += shapes.log_priors + 1e30 * (is_allowed - 1)
    posterior = softmax(scores.reshape(len(scores), -1)).reshape(scores.shape)
    transform = power * (fft.rfft(posterior) * shapes.transforms).sum(axis=1)
    smooth, foreseen = fft.irfft(transform, points), fft.irfft(transform * shapes.taper_transform, points)

    strays = xp.maximum(looks.tapered - _threshold(looks.count) * (1 + xp.maximum(foreseen, 0)), 0) / points
    return xp.maximum(smooth, 0), strays


def _threshold(count: Reals) -> Reals:
    """Noise alone lifts a mean of `count` periodograms over this with a probability near exp(−STRAY_NATS)."""
    return (1 + (2 * STRAY_NATS / count) ** 0.5 + 0.8 * STRAY_NATS / count).clip(min=LEAST_STRAY)  # type: ignore[no-any-return]
