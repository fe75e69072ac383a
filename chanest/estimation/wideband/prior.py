"""What a site's training says of a link's antennas, subcarriers and symbols together."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.receiver.doppler import usual_spread_weights
from chanest.estimation.receiver.profiles import SiteDelays
from chanest.types import Channels, Reals


@dataclass(frozen=True, eq=False)
class BandPrior:
    """All that a wideband model adds to a narrowband one. Each part describes channels of unit power.

    The receiver needs only the first two. The others are learned from channels over one band, and are None in
    the generic model and in one that was learned from received slots.

    Attributes:
        space: The mixture over antennas, from which each mode's vector is drawn.
        doppler_weights: How common each of `doppler.SPREADS` is.
        pooled_frequency: The sample covariance over subcarriers.
        pooled_time: The sample covariance over symbols, if the training data had any.
        joint: The sample covariance over all pairs of an antenna and a subcarrier, where those are few.
        has_ripple: Whether every link passes one filter, such as a sounder's own.
        white_power: Of a part without any structure, such as a sounder's own noise.
        mean: The fixed part of a static link with a phase reference, (antenna, subcarrier).
        centred_power: What is left around that mean.
        whole: A mixture over the pairs of `joint`, for a small static link.
        frequency: A mixture of covariances over subcarriers around the mean, by which `likelihood` scores.
        pooled_space: Likewise the one covariance over antennas.
        power_spread: Likewise the training powers' standard deviation over their mean.
    """

    space: Mixture
    doppler_weights: Reals = field(default_factory=usual_spread_weights)
    pooled_frequency: Mixture | None = None
    pooled_time: Channels | None = None
    joint: Mixture | None = None
    has_ripple: bool = False
    white_power: float = 0.0
    mean: Channels | None = None
    centred_power: float = 1.0
    whole: Mixture | None = None
    frequency: Mixture | None = None
    pooled_space: Mixture | None = None
    power_spread: float = 0.0

    @property
    def subcarriers(self) -> int:
        """Of the band that it was learned on, or of one window of that. Zero if there is none."""
        return 0 if self.pooled_frequency is None else int(self.pooled_frequency.eigenvalues.shape[1])

    @cached_property
    def _neighbours(self) -> tuple[Reals, Channels]:
        """E|h(f)|² and E[h(f + 1) h̄(f)] over the band."""
        factor = (
            np.ones((1, 2), complex) if self.pooled_frequency is None else self.pooled_frequency.factor(0)
        )
        return (np.abs(factor) ** 2).sum(axis=0), (factor[:, 1:] * factor[:, :-1].conj()).sum(axis=0)

    @cached_property
    def ripple(self) -> Channels | None:
        """The filter's response, which takes in the site's mean delay, (subcarrier,)."""
        powers, steps = self._neighbours
        phases = np.cumsum(np.r_[0, np.angle(steps)])
        return np.sqrt(powers / powers.mean() + 1e-6) * np.exp(1j * phases) if self.has_ripple else None

    def delays(self, stretch: float, without_ripple: bool = False) -> SiteDelays:
        """In cycles per subcarrier, for a spacing `stretch` times the site's.

        The ripple holds their mean, so channels that are `without_ripple` come earlier by that much.
        """
        frequency = self.frequency
        if without_ripple:
            return SiteDelays(on_time=-self._mean_delay)
        if self.has_ripple or frequency is None or frequency.direction_powers is None:
            return SiteDelays(stretch * self._mean_delay)
        # A wave of positive frequency over the subcarriers has a negative delay.
        delays = (-np.fft.fftfreq(frequency.direction_powers.shape[1]) - self._mean_delay + 0.3) % 1 - 0.3
        return SiteDelays(
            stretch * self._mean_delay,
            stretch * (delays + self._mean_delay),
            frequency.direction_powers,
            frequency.weights,
        )

    @cached_property
    def _mean_delay(self) -> float:
        return float(-np.angle(self._neighbours[1].sum()) / (2 * np.pi))
