"""Gives a baseline what it expects: the least-squares values of one layer, in noise of a known profile."""

from dataclasses import replace

import numpy as np

from chanest.array_library import squared_magnitudes
from chanest.errors import InvalidInputError
from chanest.estimation.estimator import Estimator, interpolate
from chanest.estimation.observation import Observation, Sampling
from chanest.estimation.options import Estimate
from chanest.estimation.receiver.plan import BLOCK
from chanest.estimation.request.despreading import Despreader, despreaders
from chanest.estimation.request.noise import distinct_rows
from chanest.types import Array, Reals


def estimate_by_layer(baseline: Estimator, observation: Observation) -> Estimate:
    """With a layer axis after the samples, if the observation has pilots."""
    slot, profiles = observation.slot, observation.profiles
    if slot and slot.modulations:
        raise InvalidInputError(
            "Only the default method uses the data. Leave modulation out.", fields=["modulation"]
        )
    if observation.block_factors is not None:
        powers = squared_magnitudes(observation.block_factors).sum(axis=3).mean(axis=2)
        profiles = powers[:, observation.subcarriers.pilots // BLOCK]
    if slot is None and profiles is None:
        return baseline.estimate(observation)
    samples = len(observation.y)
    profiles = np.ones((1, observation.y.shape[3])) if profiles is None else profiles
    # Samples with the same pilots and the same profile share their filters.
    keys = [np.log(profiles)] + ([] if slot is None else [slot.pilots.reshape(len(slot.pilots), -1)])
    rows = np.hstack([np.broadcast_to(key, (max(map(len, keys)), key.shape[1])) for key in keys])
    first, group_of = distinct_rows(rows, "pilots or noise profiles", ["pilots", "noise_variance"])
    arrays: dict[str, Array] = {}
    for group, sample in enumerate(first):
        members = np.flatnonzero(np.broadcast_to(group_of, samples) == group)
        own, profile = observation[members], profiles[sample % len(profiles)]
        layers, count = {0: own.with_uneven_noise(profile)}, 1
        if own.slot is not None:  # a layer that these samples did not send stays zero
            pilots = own.slot.pilots[0]
            sent, count = np.flatnonzero(pilots.any(axis=(1, 2))), len(pilots)
            each = despreaders(pilots[sent], own.symbols.pilots) if len(sent) else []
            layers = {at: _despread(own, one, profile) for at, one in zip(sent.tolist(), each, strict=True)}
        for layer, seen in layers.items():
            part = baseline.estimate(replace(seen, profiles=None, block_factors=None))
            for name in ("h", *observation.include):
                values = getattr(part, name)
                if name not in arrays:
                    arrays[name] = np.zeros((samples, count, *values.shape[1:]), values.dtype)
                arrays[name][members, layer] = values
    arrays = {name: values[:, 0] if slot is None else values for name, values in arrays.items()}
    return Estimate(**arrays)  # type: ignore[arg-type]


def _despread(observation: Observation, despreader: Despreader, profile: Reals) -> Observation:
    """One layer's values on the rectangle of its pilots. Within a symbol, straight lines fill its holes."""
    values, noise = despreader.despread(observation.y), despreader.noise(profile)
    rows, (tones, tone_of) = (
        np.unique(despreader.symbols),
        np.unique(despreader.subcarriers, return_inverse=True),
    )
    by_symbol = []
    for row in rows:
        own = np.flatnonzero(despreader.symbols == row)
        own = own[np.argsort(tone_of[own])]
        by_symbol.append(interpolate(values[:, :, own], Sampling(tone_of[own], len(tones)), axis=2))
    despread = replace(
        observation,
        y=np.stack(by_symbol, axis=2),
        symbols=Sampling(observation.symbols.pilots[rows], observation.symbols.size),
        subcarriers=Sampling(tones, observation.subcarriers.size),
        slot=None,
    )
    return despread.with_uneven_noise(np.bincount(tone_of, noise) / np.bincount(tone_of))
