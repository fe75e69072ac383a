"""What a sweep's receiver observes: y = A h + n on some resource elements, or several layers' pilots."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from chanest.dmrs import dmrs
from chanest.errors import InvalidInputError, LimitExceededError
from chanest.estimation.options import Options
from chanest.estimation.receiver.plan import BLOCK
from chanest.estimation.receiver.symbols import llrs_with_known_channel
from chanest.estimation.request import checks
from chanest.estimation.request.grid import MAX_OBSERVED_SYMBOLS
from chanest.estimation.request.request import read_request
from chanest.evaluation.pilots import PilotSettings, listed
from chanest.evaluation.samples import require_a_whole_grid
from chanest.evaluation.traffic import Interference, Modulation, Payload
from chanest.metrics import complex_noise
from chanest.types import Channels, Indices, Reals


def _ascending(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError("a value is repeated; list each once")
    return sorted(values)


Ascending = AfterValidator(_ascending)
SnrDb = Annotated[float, Field(ge=-60, le=100)]
SnrGrid = Annotated[list[SnrDb], Field(min_length=1, max_length=101), Ascending]


class Matrix(BaseModel):
    """A complex matrix, as lists of rows."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    real: list[list[float]] = Field(description="The real part.")
    imag: list[list[float]] | None = Field(default=None, description="The imaginary part, if there is one.")

    def array(self, field: str) -> Channels:
        real = checks.complex_matrix(self.real, field)
        imaginary = np.zeros_like(real) if self.imag is None else checks.complex_matrix(self.imag, field)
        if real.shape != imaginary.shape:
            raise InvalidInputError(
                f"{field} has real of shape {real.shape}, but imag of {imaginary.shape}.", fields=[field]
            )
        return real + 1j * imaginary


class ConditionSettings(PilotSettings):
    observed: list[int] | None = Field(
        default=None,
        description="Zero-based indices of the observed antennas. The error covers all antennas.",
    )
    observation_matrix: Matrix | None = Field(
        default=None, description="In place of observed: any matrix A in y = A h + n, (observation, antenna)."
    )
    noise_covariance: Matrix | None = Field(
        default=None,
        description="The covariance of coloured noise, (observation, observation). At each SNR it is scaled "
        "so that its diagonal has a mean of σ².",
    )

    def _pilot_places(self) -> list[str]:
        antennas = [] if self.observed is None else [listed("antenna", self.observed)]
        if self.observation_matrix is not None:
            antennas = [f"the {len(self.observation_matrix.real)} outputs of the observation matrix"]
        return super()._pilot_places() + antennas


@dataclass(frozen=True, eq=False)
class Reception:
    """Some received grids, with the truth about them that no real receiver has."""

    y: Channels
    payload: Payload | None = None
    noise_covariance: Channels | None = None

    def of(self, grids: slice) -> "Reception":
        if self.payload is None or self.noise_covariance is None:
            return Reception(self.y[grids])
        payload = replace(self.payload, symbols=self.payload.symbols[grids], bits=self.payload.bits[grids])
        return Reception(self.y[grids], payload, self.noise_covariance[grids])

    def llrs_given(self, h: Channels) -> Reals:
        """The LLRs of a detector that takes `h` for the true channel, and knows the true noise covariance."""
        assert self.payload is not None and self.noise_covariance is not None
        layers = h.reshape(len(self.y), -1, *h.shape[1:])
        modulations = (self.payload.modulation,) * layers.shape[1]
        return llrs_with_known_channel(self.y, layers, self.noise_covariance, modulations)


@dataclass(frozen=True, eq=False)
class Conditions:
    """Checked settings. Antennas are in the order of the channels that `observe` is given.

    Attributes:
        observed: The indices of the observed antennas, (observation,). None if all are, or A is given.
        subcarriers: The ascending indices of the observed subcarriers, (pilot,). None if all are.
        matrix: A, (observation, antenna).
        noise_colour: The noise covariance over σ², (observation, observation). None for white noise.
        symbols: The ascending indices of the symbols that y holds. None unless the channels are slots.
        pilots: What each layer sends, (layer, symbol, subcarrier). None if each sample is observed alone.
        modulation: Of the data that go with the pilots. None if there are none.
        interference: The neighbour that interferes. None if there is none.
        has_band: Whether the channels have subcarriers.
    """

    observed: Indices | None = None
    subcarriers: Indices | None = None
    matrix: Channels | None = None
    noise_colour: Channels | None = None
    symbols: Indices | None = None
    pilots: Channels | None = None
    modulation: Modulation | None = None
    interference: Interference | None = None
    has_band: bool = False

    @classmethod
    def check(cls, settings: ConditionSettings, shape: tuple[int, ...]) -> Self:
        """Check `settings` for channels of `shape`, by the same rules as the options of an estimate."""
        observed = subcarriers = matrix = colour = None
        width = shape[1]
        if settings.observed is not None:
            observed = checks.indices(settings.observed, "observed", shape[1])
            width = len(observed)
        if settings.observation_matrix is not None:
            matrix = settings.observation_matrix.array("observation_matrix")
            width = len(matrix)
            if width > 4 * shape[1] + 64:
                raise InvalidInputError(
                    f"observation_matrix has {width:,} rows, over the {4 * shape[1] + 64:,} that a sweep "
                    f"takes for {shape[1]} antennas. Average repeated pilots first.",
                    fields=["observation_matrix"],
                )
        if settings.observed_subcarriers is not None:
            if len(shape) < 3:
                raise InvalidInputError(
                    "observed_subcarriers needs a dataset with a subcarrier axis.",
                    fields=["observed_subcarriers"],
                )
            subcarriers = np.sort(
                checks.indices(settings.observed_subcarriers, "observed_subcarriers", shape[-1])
            )
        if settings.noise_covariance is not None:
            colour = settings.noise_covariance.array("noise_covariance")
        options = Options(observed=observed, observation_matrix=matrix, noise_covariance=colour)
        # The colour is scaled below, so no size of it is too large.
        read_request(np.zeros((1, width), np.complex128), options, shape[1:2], power=1e100)
        if colour is not None:
            colour = (colour + colour.conj().T) / (2 * colour.diagonal().real.mean())
        symbols, pilots = _slot_pattern(settings, shape)
        _check_traffic(settings, pilots)
        traffic = settings.modulation, settings.interference
        return cls(observed, subcarriers, matrix, colour, symbols, pilots, *traffic, has_band=len(shape) > 2)

    @property
    def layers(self) -> int:
        return 1 if self.pilots is None else len(self.pilots)

    @property
    def sees_every_antenna(self) -> bool:
        return self.observed is None and self.matrix is None

    def observe(self, channels: Channels, noise_variance: float, rng: np.random.Generator) -> Reception:
        """Make the received grids. Each group of `layers` consecutive channels shares one grid."""
        payload = None
        signal = channels if self.subcarriers is None else channels[..., self.subcarriers]
        if self.pilots is not None:
            layers, sent = channels.reshape(-1, self.layers, *channels.shape[1:]), self.pilots
            if self.modulation:
                payload = Payload.draw(self.modulation, self.pilots, len(layers), rng)
                sent = sent + payload.symbols
            signal = (layers * sent[..., None, :, :]).sum(axis=1)
        elif self.symbols is not None:
            signal = signal[:, :, self.symbols]
        signal = signal if self.observed is None else signal[:, self.observed]
        signal = signal if self.matrix is None else _along_antennas(self.matrix, signal)
        noise = complex_noise(signal.shape, 1.0, rng).astype(channels.dtype, copy=False)
        if self.noise_colour is not None:
            noise = _along_antennas(np.linalg.cholesky(self.noise_colour), noise)
        covariance: Any = 0
        if self.interference:
            neighbour, covariance = self.interference.draw(signal.shape, noise_variance, rng)
            signal = signal + neighbour
        y = np.asarray(signal + noise_variance**0.5 * noise, channels.dtype)
        if payload is None:
            return Reception(y)
        colour = np.eye(y.shape[1]) if self.noise_colour is None else self.noise_colour
        in_blocks = np.tile(noise_variance * colour, (len(y), -(-y.shape[-1] // BLOCK), 1, 1))
        return Reception(y, payload, np.asarray(in_blocks + covariance, y.dtype))

    def reordered(self, order: Indices) -> "Conditions":
        """The same conditions for `channels[:, order]`. A full observation becomes `y[:, order]`."""
        if self.sees_every_antenna:
            colour = None if self.noise_colour is None else self.noise_colour[np.ix_(order, order)]
            return replace(self, noise_colour=colour)
        observed = None if self.observed is None else np.argsort(order)[self.observed]
        matrix = None if self.matrix is None else self.matrix[:, order]
        return replace(self, observed=observed, matrix=matrix)

    def options(self, noise_variance: float | None) -> Options:
        """These conditions as the options of an estimate. With None, they say nothing of the noise."""
        covariance = None
        if self.noise_colour is not None and noise_variance is not None:
            covariance, noise_variance = noise_variance * self.noise_colour, None
        return Options(
            noise_variance=noise_variance,
            noise_covariance=covariance,
            observed=self.observed,
            observed_subcarriers=self.subcarriers,
            observed_symbols=self.symbols if self.pilots is None else None,
            pilots=self.pilots,
            observation_matrix=self.matrix,
        )


def _slot_pattern(
    settings: ConditionSettings, shape: tuple[int, ...]
) -> tuple[Indices | None, Channels | None]:
    """The `symbols` and `pilots` of `Conditions`."""
    if len(shape) < 4:
        if settings.dmrs or settings.observed_symbols is not None:
            name = "dmrs" if settings.dmrs else "observed_symbols"
            raise InvalidInputError(
                f"{name} needs a dataset of slots, and this one has no symbol axis.", fields=[name]
            )
        return None, None
    samples, _, slot_symbols, subcarriers = shape
    symbols, pilots = np.arange(slot_symbols), None
    if settings.dmrs:
        if settings.observed_symbols is not None or settings.observed_subcarriers is not None:
            raise InvalidInputError(
                "dmrs says where the pilots are. Leave out observed_symbols and observed_subcarriers.",
                fields=["dmrs", "observed_symbols", "observed_subcarriers"],
            )
        pattern = settings.dmrs.model_dump()
        try:
            pilots = dmrs(subcarriers, slot_symbols=slot_symbols, **pattern)
        except InvalidInputError as error:
            error.fields = [f"dmrs.{name}" if name in pattern else "dmrs" for name in error.fields]
            raise
        require_a_whole_grid(samples, len(pilots))
    elif settings.observed_symbols is not None:
        symbols = np.sort(checks.indices(settings.observed_symbols, "observed_symbols", slot_symbols))
    observed = len(symbols) if pilots is None else np.count_nonzero(pilots.any(axis=(0, 2)))
    if observed > MAX_OBSERVED_SYMBOLS:
        raise LimitExceededError(
            f"{observed:,} symbols of each slot would be observed, over the limit of {MAX_OBSERVED_SYMBOLS}. "
            "Use shorter slots, or sweep with fewer pilot symbols.",
            fields=["dmrs" if settings.dmrs else "observed_symbols"],
        )
    return symbols, pilots


def _check_traffic(settings: ConditionSettings, pilots: Channels | None) -> None:
    for name in ("modulation", "interference"):
        if getattr(settings, name) is None:
            continue
        if pilots is None:
            raise InvalidInputError(f"{name} needs dmrs, on a dataset of slots.", fields=[name, "dmrs"])
        if settings.observed is not None or settings.observation_matrix is not None:
            raise InvalidInputError(
                f"{name} needs every antenna. Leave out observed and observation_matrix.",
                fields=[name, "observed" if settings.observed else "observation_matrix"],
            )
    if settings.modulation and pilots is not None and pilots.any(axis=(0, 2)).all():
        raise InvalidInputError("dmrs leaves no symbol for the data.", fields=["dmrs", "modulation"])


def _along_antennas(matrix: Channels, values: Channels) -> Channels:
    """`matrix` times each sample's vector on each pilot."""
    if values.ndim == 2:
        return values @ matrix.T
    return (matrix @ values.reshape(*values.shape[:2], -1)).reshape(len(values), -1, *values.shape[2:])
