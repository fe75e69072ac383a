"""The default estimator for bands and slots: brings a request to the `receiver`, block by block."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from chanest.array_library import double, library_of, like, moved_to, single, squared_magnitudes
from chanest.errors import InvalidInputError
from chanest.estimation.estimator import Estimator
from chanest.estimation.mixture.backend import Backend
from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.observation import Numerology, Observation, Sent
from chanest.estimation.options import EXTRAS, Estimate
from chanest.estimation.receiver.doppler import SPREADS
from chanest.estimation.receiver.estimator import Receiver, Slots
from chanest.estimation.receiver.noise import Noise
from chanest.estimation.request.despreading import despreaders
from chanest.estimation.vectors.estimator import AdaptiveMixture
from chanest.estimation.vectors.noise import require_measurable
from chanest.estimation.vectors.posterior import shapes_of
from chanest.estimation.wideband.fixed_parts import fitted_mean, with_white_part
from chanest.estimation.wideband.prior import BandPrior
from chanest.estimation.wideband.whole_vector import with_whole_vector
from chanest.geometry import Geometry
from chanest.threads import CORES, parallel_map, row_blocks
from chanest.types import Array, Channels, Indices, Reals

BLOCK_ENTRIES, DEVICE_BLOCK_ENTRIES = 2**20, 2**27
"""Of the answer, for the samples that are worked on together."""
SYMBOL_OVER_USEFUL = 15 / 14
"""With NR's normal cyclic prefix, the symbol interval is this over the subcarrier spacing."""


class WidebandEstimator(Estimator):
    """Responsibilities are the spatial mixture's, averaged over a link's modes by their power."""

    extras = EXTRAS
    is_adaptive = takes_tensors = True

    def __init__(self, prior: BandPrior, geometry: Geometry, power: float, backend: Backend) -> None:
        self._prior, self._geometry, self._backend, self._whole = prior, geometry, backend, None
        self._power = power
        self._delays = lru_cache(maxsize=16)(prior.delays)
        if prior.whole is not None and prior.joint is not None:
            self._whole = AdaptiveMixture(prior.whole, power, backend)

    @cached_property
    def _shapes(self) -> Mixture:
        return shapes_of(self._prior.space)

    @cached_property
    def _without_ripple(self) -> Estimator | None:
        plain = replace(self._prior, has_ripple=False, whole=None)
        return (
            WidebandEstimator(plain, self._geometry, self._power, self._backend)
            if self._prior.has_ripple
            else None
        )

    def estimate(self, observation: Observation) -> Estimate:
        if observation.slot is not None:
            return self._by_receiver(observation)
        prior, is_own = self._prior, self._is_own_band(observation)
        has_whole = (
            self._whole is not None
            and is_own
            and observation.symbols.size == 1
            and observation.is_noise_white
        )
        if has_whole or (is_own and prior.mean is not None):
            observation = replace(observation.moved_to(np), include=(*observation.include, "error_variance"))
        if is_own and prior.mean is not None:
            mean = fitted_mean(prior, self._power, observation)
            seen = observation.seen(mean)[..., observation.subcarriers.pilots]
            estimate = self._by_receiver(replace(observation, y=observation.y - seen))
            estimate = replace(estimate, h=estimate.h + mean)
        else:
            estimate = self._by_receiver(observation)
        if observation.matrix is None and observation.is_noise_white:
            estimate = with_white_part(estimate, observation, prior, self._power)
        if self._whole is not None and has_whole:
            estimate = with_whole_vector(estimate, observation, self._whole, prior, self._without_ripple)
        return estimate

    def noise_variances(self, observation: Observation) -> Reals:
        """For the baselines."""
        return np.asarray(self._by_receiver(replace(observation, include=())).noise_variance)

    def _is_own_band(self, observation: Observation) -> bool:
        whole = observation.subcarriers.size == self._prior.subcarriers
        return (
            whole
            and observation.numerology.first_subcarrier == 0
            and self._stretches(observation.numerology)[0] == 1
        )

    def receiver(self, observation: Observation) -> Receiver:
        """With the site's delay and speeds in the units of the request's numerology."""
        in_band, in_time = self._stretches(observation.numerology)
        weights = self._prior.doppler_weights
        if in_time != 1:
            weights = np.interp(np.log(SPREADS / in_time), np.log(SPREADS), weights)
        priors = (
            self._shapes,
            self._delays(in_band, self._ripple(observation) is not None),
            weights / weights.sum(),
        )
        return Receiver(*priors, library_of(observation.y), self._backend, observation.matrix)

    def blocks(self, observation: Observation) -> Iterator[tuple[Indices, Indices, Observation]]:
        """Samples whose layers have their pilots and data in the same places, and those layers."""
        slot, (samples, antennas) = observation.slot, observation.y.shape[:2]
        groups = [np.arange(samples)]
        if slot and (len(slot.pilots) > 1 or (slot.is_data is not None and len(slot.is_data) > 1)):
            masks = np.broadcast_arrays(slot.pilots != 0, *([] if slot.is_data is None else [slot.is_data]))
            patterns: dict[bytes, list[int]] = {}
            for sample, key in enumerate(np.packbits(np.stack(masks, axis=1).reshape(samples, -1), axis=1)):
                patterns.setdefault(key.tobytes(), []).append(sample)
            groups = [np.array(members) for members in patterns.values()]
        for members in groups:
            pilots = None if slot is None else slot[members[:1]].pilots[0]
            layers = np.arange(1) if pilots is None else np.flatnonzero(pilots.any(axis=(1, 2)))
            if pilots is not None and len(layers) > 1 and ((pilots != 0).sum(axis=0) > 1).any():
                self._require_separable(pilots[layers], observation.symbols.pilots)
            entries = len(layers) * antennas * max(observation.symbols.size, 8) * observation.subcarriers.size
            is_on_host = library_of(observation.y) is np
            most = max((BLOCK_ENTRIES if is_on_host else DEVICE_BLOCK_ENTRIES) // max(entries, 1), 1)
            if is_on_host and len(members) * entries > BLOCK_ENTRIES // 4:  # an equal share for every core
                most = math.ceil(len(members) / (CORES * math.ceil(len(members) / most / CORES)))
            for part in row_blocks(len(members), most) if len(layers) else ():
                yield (
                    members[part],
                    layers,
                    observation if len(members[part]) == samples else observation[members[part]],
                )

    def _require_separable(self, pilots: Channels, symbols: Indices) -> None:
        """What matters is how the layers' pilots differ from each other, which scrambling does not change."""
        codes = (pilots * pilots[np.argmax(pilots != 0, axis=0), *np.indices(pilots.shape[1:])].conj()).round(
            3
        ) + 0
        self._backend.cache.get(
            ("separable", codes.shape, codes.tobytes()), lambda: np.array(len(despreaders(pilots, symbols)))
        )

    def slots(self, observation: Observation, layers: Indices) -> tuple[Slots, Reals, float]:
        """One block at unit power, with each sample's amplitude and that of the pilots, now divided out."""
        xp, y, band = library_of(observation.y), observation.y, observation.subcarriers
        slot, profiles = observation.slot, observation.profiles
        if slot is None:
            slot = Sent(np.zeros((1, 1, y.shape[2], band.size), np.complex64))
            slot.pilots[..., band.pilots] = 1
        pilots = slot.pilots if len(layers) == slot.pilots.shape[1] else slot.pilots[:, layers]
        rows = np.flatnonzero(pilots[0].any(axis=(0, 2)))
        pilots = pilots if len(rows) == pilots.shape[2] else pilots[:, :, rows]
        sent_powers = squared_magnitudes(pilots[0]).sum(axis=0)
        sent_power = float(sent_powers.sum() / np.count_nonzero(sent_powers))
        gain = 1.0 if slot.modulations else sent_power**0.5  # data have unit power
        if (ripple := self._ripple(observation)) is not None:
            pilots = pilots * ripple

        weights = (sent_powers > 0)[:, band.pilots] / (1.0 if profiles is None else profiles[:, None])
        weights = like(weights / weights.sum(axis=(-2, -1), keepdims=True), y.real)
        on_pilots = y if len(rows) == y.shape[2] else xp.take(y, rows, axis=2)
        powers = double((squared_magnitudes(on_pilots).mean(axis=1) * weights).sum(axis=(1, 2)))
        stated = observation.noise_variance if observation.is_noise_known else 0 * powers
        if (
            observation.signal_power is not None
        ):  # the slot shows the level, above either that the SNR may mean
            own = powers * stated / (sent_power * observation.signal_power + stated)
            stated = xp.where(own < stated / 4, own / 4, xp.minimum(stated, own))
        powers = xp.maximum(powers, 1e-3 * stated) + 1e-300
        y = single(y * like(xp.where(powers > 1e-290, powers, 1) ** -0.5, y.real)[:, None, None, None])
        noise = Noise(single(stated / powers))
        if not band.is_whole:
            y, filled = xp.zeros((*y.shape[:3], band.size), y.dtype), y
            y[..., moved_to(xp, band.pilots)] = filled
        if profiles is not None:
            inverses = np.ones((len(y), band.size), np.float32)
            inverses[:, band.pilots] = np.maximum(1 / profiles, 1e-20)
            noise = replace(noise, weights=moved_to(xp, inverses))
        if observation.block_factors is not None:
            noise = replace(noise, whitening=moved_to(xp, single(np.linalg.inv(observation.block_factors))))
        slots = Slots(
            *(y, observation.symbols.pilots, observation.symbols.size, single(pilots / gain), rows, noise),
            observation.numerology.bundle_subcarriers,
            None if slot.is_data is None else slot.is_data[0, layers],
            tuple(slot.modulations[layer] for layer in layers if slot.modulations),
        )
        return slots, powers**0.5, gain

    def _ripple(self, observation: Observation) -> Channels | None:
        """Where it is known. The data's rounds do without."""
        ripple, first = self._prior.ripple, observation.numerology.first_subcarrier
        if ripple is None or (observation.slot and observation.slot.modulations):
            return None
        own = ripple[first : first + observation.subcarriers.size]
        return (
            own
            if len(own) == observation.subcarriers.size and self._stretches(observation.numerology)[0] == 1
            else None
        )

    def _by_receiver(self, observation: Observation) -> Estimate:
        xp, samples, receiver = library_of(observation.y), len(observation.y), self.receiver(observation)
        layer_count, include = (
            1 if observation.slot is None else observation.slot.pilots.shape[1],
            observation.include,
        )
        spacings = self._spacings(observation.numerology) if "measurements" in include else None
        ripple = self._ripple(observation)

        def work(block: tuple[Indices, Indices, Observation]) -> dict[str, Array]:
            slots, amplitudes, gain = self.slots(block[2], block[1])
            found = receiver.estimate(slots, include)
            if ripple is not None:
                found["h"] = found["h"] * like(ripple, found["h"])
                if "error_variance" in found:
                    found["error_variance"] *= like(np.abs(ripple) ** 2, found["h"].real)
            return _in_users_units(found, like(amplitudes, observation.y.real), gain)

        blocks = list(self.blocks(observation))
        parts = parallel_map(work, blocks) if xp is np else [work(block) for block in blocks]
        found = _assembled(blocks, parts, samples, layer_count)
        if observation.slot is None:
            if not observation.is_noise_known:  # a received slot may be silent, and then has no channel
                require_measurable(math.prod(observation.y.shape[1:]), float(found["noise_variance"].max()))
            found |= {
                name: found[name][:, 0]
                for name in ("h", "error_variance", "responsibilities")
                if name in found
            }
        fields: dict[str, Any] = {name: found[name] for name in include if name != "measurements"}
        return Estimate(
            found["h"],
            double(found["noise_variance"]),
            unexplained_share=float((found["unexplained"] > 0.5).sum()) / (samples * layer_count),
            measurements=spacings and _measurements(found, *spacings),
            **fields,
        )

    def _stretches(self, numerology: Numerology) -> tuple[float, float]:
        """The request's subcarrier spacing and symbol interval over the model's, where both are known."""
        own_hz, own_s = self._geometry.subcarrier_spacing_hz, self._geometry.symbol_interval_s
        in_band = (
            numerology.subcarrier_spacing_hz / own_hz if own_hz and numerology.subcarrier_spacing_hz else 1.0
        )
        own_s = own_s or (own_hz and SYMBOL_OVER_USEFUL / own_hz)
        return (
            in_band,
            numerology.symbol_interval_s / own_s if own_s and numerology.symbol_interval_s else 1 / in_band,
        )

    def _spacings(self, numerology: Numerology) -> tuple[float, float]:
        """The request's, in Hz and in seconds."""
        spacing_hz, own_s = (
            numerology.subcarrier_spacing_hz or self._geometry.subcarrier_spacing_hz,
            self._geometry.symbol_interval_s,
        )
        if spacing_hz is None:
            raise InvalidInputError(
                "include asks for measurements, whose seconds and hertz need subcarrier_spacing_hz.",
                fields=["subcarrier_spacing_hz"],
            )
        usual_s = own_s * self._stretches(numerology)[1] if own_s else SYMBOL_OVER_USEFUL / spacing_hz
        return spacing_hz, numerology.symbol_interval_s or usual_s


def _in_users_units(found: dict[str, Array], amplitudes: Reals, gain: float) -> dict[str, Array]:
    factors = dict.fromkeys(("noise_variance", "noise_covariance"), amplitudes**2)
    factors |= {"h": amplitudes / gain} | dict.fromkeys(("error_variance", "rsrp"), (amplitudes / gain) ** 2)
    for name in factors.keys() & found.keys():
        found[name] = like(found[name], amplitudes)
        found[name] *= factors[name].reshape(-1, *[1] * (found[name].ndim - 1))
    return found


def _assembled(
    blocks: list[tuple[Indices, Indices, Observation]],
    parts: list[dict[str, Array]],
    samples: int,
    layers: int,
) -> dict[str, Array]:
    """The blocks' arrays for the whole batch. A layer that a sample did not send stays zero."""
    if len(parts) == 1 and len(blocks[0][0]) == samples and len(blocks[0][1]) == layers:
        return parts[0]
    whole = {}
    for name, first in parts[0].items():
        xp, has_layers = library_of(first), not name.startswith("noise")
        shape = (
            (layers, *np.max([part[name].shape for part in parts], axis=0)[2:])
            if has_layers
            else first.shape[1:]
        )
        whole[name] = xp.zeros((samples, *map(int, shape)), first.dtype)
        for (rows, own, _), part in zip(blocks, parts, strict=True):
            place: Any = (
                slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else moved_to(xp, rows)
            )
            if has_layers and len(own) < layers:
                place = moved_to(xp, rows[:, None]), moved_to(xp, own)
            whole[name][..., : part[name].shape[-1] if name == "llr" else None][place] = part[name]
    return whole


def _measurements(found: dict[str, Array], spacing_hz: float, interval_s: float) -> dict[str, Reals]:
    rsrp = found["rsrp"]
    return {
        "rsrp": rsrp,
        "sinr_db": 10 * library_of(rsrp).log10(rsrp / (found["noise_variance"][:, None] + 1e-37) + 1e-30),
        "timing_offset_s": found["timing_offset"] / spacing_hz,
        "frequency_offset_hz": found["frequency_offset"] / interval_s,
        "delay_spread_s": found["delay_spread"] / spacing_hz,
        "doppler_spread_hz": found["doppler_spread"] / interval_s,
    }
