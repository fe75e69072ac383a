"""What goes with an estimate request, and what comes back."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from chanest.types import Channels, Reals

EXTRAS = ("error_variance", "responsibilities")


@dataclass(frozen=True, eq=False)
class EstimateOptions:
    """The options as the user gave them. The model that receives them checks them.

    Values may come as a .mat file holds them: a number as 1 x 1, a vector as 1 x n or n x 1,
    indices as floats.
    """

    noise_variance: ArrayLike | None = None
    """σ² per complex entry, in the units of y: one number, or one per sample."""
    snr_db: ArrayLike | None = None
    """Instead: σ² = P / 10^(snr/10), P being the mean power per entry of the training data."""
    method: str | None = None
    include: tuple[str, ...] = ()
    """Any of `EXTRAS`."""
    observed: ArrayLike | None = None
    """Zero-based indices of the antennas that y holds."""
    observed_subcarriers: ArrayLike | None = None
    observation_matrix: ArrayLike | None = None
    """A in y = A h + n, (observation, antenna)."""
    noise_covariance: ArrayLike | None = None
    """E[n nᴴ], (observation, observation)."""


NO_OPTIONS = EstimateOptions()


@dataclass(frozen=True, eq=False)
class Estimate:
    """Every array has a leading sample axis if y had one, and y's precision."""

    h: Channels
    noise_variance: float | Reals | None
    """As given or estimated; the mean diagonal of a noise covariance; None if `ls` needed none."""
    error_variance: Reals | None = None
    """E[|h − ĥ|² | y] of every coefficient, shaped like h."""
    responsibilities: Reals | None = None
    """p(k | y), (sample, component)."""
