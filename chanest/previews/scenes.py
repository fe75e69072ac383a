"""The estimate request of a trial: made from stored channels, or taken from a stored received slot."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import Field

from chanest.errors import InvalidInputError
from chanest.estimation.model import Model
from chanest.estimation.receiver.plan import BLOCK
from chanest.evaluation.conditions import Conditions, ConditionSettings
from chanest.evaluation.pilots import PilotSettings
from chanest.evaluation.samples import check_model, first_symbols, has_seen_channels, require_an_even_band
from chanest.evaluation.traffic import Payload
from chanest.geometry import Geometry
from chanest.metrics import energy, ratio_db
from chanest.previews.pictures import Preview
from chanest.types import Array, Channels

USUAL_SNR_DB = 10
MAX_SYMBOLS, MAX_ENTRIES = 32, 2**18
"""A trial takes as many of a slot's first symbols as both allow, and at least one."""
LEAST_ALLOCATION = 4 * BLOCK
"""With DMRS, it takes the first 32 symbols, and as many resource blocks as the entries allow: at least 4."""


class TrialSettings(PilotSettings):
    snr_db: float | None = Field(
        default=None,
        ge=-100,
        le=100,
        description=f"{USUAL_SNR_DB} if it is left out. It is relative to the model's training power or, "
        "for a model that was not fitted to channels, to the power of the channels that are tried.",
    )
    seed: int = Field(default=0, ge=0, lt=2**63, description="Of the noise, the data and the interference.")

    @property
    def pilot_fields(self) -> dict[str, Any]:
        """Those of `PilotSettings` that were given."""
        return {
            name: value for name, value in self if name in PilotSettings.model_fields and value is not None
        }


@dataclass(frozen=True, eq=False)
class Scene:
    """A request, and what only a genie knows of it.

    Attributes:
        y: (1, antenna[[, symbol], subcarrier]).
        options: The rest of the request, as `Model.estimate` takes it.
        truth: The channels, (layer, antenna, symbol, subcarrier). None for a received slot.
        payload: The data that were sent, if they are known.
        facts: What a reader of the result must know of how the request was made.
    """

    y: Channels
    options: dict[str, Any]
    truth: Channels | None = None
    payload: Payload | None = None
    facts: Preview = field(default_factory=dict)


def check_trial(
    subject: str, model: Mapping[str, Any], shape: tuple[int, ...], geometry: Geometry, is_received: bool
) -> None:
    """Refuse a model, given by its `describe()`, that cannot be tried on a dataset of this `shape`."""
    # A received slot is an allocation, which may have any number of subcarriers.
    check_model(subject, {**model, "subcarriers": None} if is_received else model, shape, geometry.layout)
    if is_received and "subcarriers" not in model:
        raise InvalidInputError(f"{subject} is narrowband, but received slots need a wideband model.")
    if not has_seen_channels(model):
        require_an_even_band(subject, geometry)


def simulated_scene(model: Model, channels: Channels, geometry: Geometry, settings: TrialSettings) -> Scene:
    """What is received through `channels` (layer, antenna[[, symbol], subcarrier]), as in a sweep.

    Of wideband channels, a narrowband model gets one vector: in the first symbol that is not empty, the
    subcarrier nearest to the middle that is not empty. A symbol in which a layer's channel is all zeros was
    not recorded. It is listed among the facts' `empty_symbols`, and gets no pilots unless they are asked for.
    """
    facts: Preview = {}
    if len(model.channel_shape) == 1:
        if given := list(settings.pilot_fields):
            raise InvalidInputError(
                f"{given[0]} needs a wideband model, and this one is narrowband.", fields=given[:1]
            )
        if channels.ndim > 2:
            snapshot = first_symbols(as_slots(channels))[0]
            used = np.flatnonzero(snapshot.any(axis=0))
            facts["subcarrier"] = int(used[np.abs(used - snapshot.shape[1] // 2).argmin()])
            channels = snapshot[None, :, facts["subcarrier"]]
    channels = _bounded(channels, settings).astype(np.complex128)
    is_held = as_slots(channels).any(axis=(1, 3)).all(axis=0)
    if not is_held.any():
        raise InvalidInputError(
            f"The part of this row that a trial takes, of shape {channels.shape[1:]}, holds only zeros.",
            fields=["row"],
        )
    pilots = ConditionSettings(**settings.pilot_fields)
    if not (is_held.all() or pilots.dmrs or pilots.observed_symbols is not None):
        pilots.observed_symbols = np.flatnonzero(is_held).tolist()
    conditions = Conditions.check(pilots, channels.shape)
    is_trained = has_seen_channels(model.describe())
    if not is_trained and conditions.subcarriers is not None:  # its band ends with the last pilot
        channels = channels[..., : conditions.subcarriers[-1] + 1]
    own_power = energy(channels) / as_slots(channels)[:, :, is_held].size
    snr_db = USUAL_SNR_DB if settings.snr_db is None else settings.snr_db
    noise_variance = (model.power if is_trained else own_power) * 10 ** (-snr_db / 10)
    received = conditions.observe(channels, noise_variance, np.random.default_rng(settings.seed))
    options = {**conditions.options(noise_variance), "modulation": settings.modulation}
    if channels.ndim == 4 and not settings.dmrs:
        options["symbols"] = channels.shape[2]
    facts |= pilots.in_words() | {
        "empty_symbols": np.flatnonzero(~is_held).tolist(),
        "noise_variance": noise_variance,
        "snr_refers_to": "training" if is_trained else "channel",
        "channel_snr_db": ratio_db(own_power, noise_variance),
    }
    return Scene(
        received.y, _completed(options, model, geometry), as_slots(channels), received.payload, facts
    )


def received_scene(
    model: Model, y: Channels, pilots: Channels, geometry: Geometry, settings: TrialSettings
) -> Scene:
    """As it was received: `y` is (antenna, symbol, subcarrier), `pilots` (layer, symbol, subcarrier)."""
    own = TrialSettings.model_fields
    given = [name for name in own if getattr(settings, name) != own[name].default]
    if unusable := [name for name in given if name != "modulation"]:
        raise InvalidInputError(
            f"{unusable[0]} is for a trial on channels. A received slot brings its own pilots, noise and "
            "interference, so give only its modulation.",
            fields=unusable[:1],
        )
    options = {"pilots": pilots[pilots.any(axis=(1, 2))], "modulation": settings.modulation}
    facts = settings.in_words() | {"pilots": "the slot's own"}
    return Scene(y[None], _completed(options, model, geometry), facts=facts)


def as_slots(channels: Array) -> Array:
    """(layer, antenna[[, symbol], subcarrier]) with all four axes."""
    return channels.reshape(*channels.shape[:2], -1, channels.shape[-1] if channels.ndim > 2 else 1)


def _bounded(channels: Channels, settings: TrialSettings) -> Channels:
    if channels.ndim < 4:
        return channels
    slots = channels[:, :, :MAX_SYMBOLS]
    if settings.dmrs:
        return slots[..., : max(MAX_ENTRIES // slots[..., 0].size // BLOCK * BLOCK, LEAST_ALLOCATION)]
    if settings.observed_symbols is not None:
        return slots
    return slots[:, :, : max(MAX_ENTRIES // slots[:, :, 0].size, 1)]


def _completed(options: Mapping[str, Any], model: Model, geometry: Geometry) -> dict[str, Any]:
    """Those that are set, and the dataset's spacings where the model has others or none."""
    spacings = {
        name: getattr(geometry, name)
        for name in ("subcarrier_spacing_hz", "symbol_interval_s")
        if len(model.channel_shape) > 1 and getattr(geometry, name) != getattr(model.geometry, name)
    }
    return {name: value for name, value in {**options, **spacings}.items() if value is not None}
