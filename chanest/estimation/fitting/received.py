"""Learns a site from received slots and their pilots, with no clean channel and no known noise."""

import math
from dataclasses import dataclass, replace

import numpy as np

from chanest.errors import InvalidInputError
from chanest.estimation.backends.devices import backend_on
from chanest.estimation.fitting.mixture import check_array
from chanest.estimation.fitting.mode_vectors import Seen, refined_mixture
from chanest.estimation.fitting.training import held_out_mask
from chanest.estimation.model import Model
from chanest.estimation.options import Options
from chanest.estimation.settings import FitSettings
from chanest.estimation.site import Site
from chanest.estimation.wideband.estimator import WidebandEstimator
from chanest.estimation.wideband.frequency_order import on_band, places_in_band
from chanest.geometry import Geometry
from chanest.metrics import ratio_db
from chanest.threads import row_blocks, single_threaded_blas
from chanest.types import (
    Channels,
    Indices,
    Progress,
    Reals,
    evenly,
    ignore_progress,
    never_falling,
    progress_within,
)

READ_ENTRIES, CACHE_BYTES = 2**23, 2**27
MOST_SLOTS, MOST_VECTOR_ENTRIES = 4096, 2**20
"""Of a larger dataset, evenly spaced slots are read, and evenly spaced vectors of theirs are kept."""
PRIOR_LINKS = 20
"""The starting model's speeds count as so many links."""
LEAST_CLEAR_SHARE = 1 / 3
"""Of the links. With wrong pilots about a tenth seem clear by chance, and more in one resource block."""
ENOUGH_SURE_SLOTS, LEAST_SURE_SHARE = 20, 0.03
"""So many slots that surely hold a link make up for the silent ones, if they are also this share of all."""
SURE_SNR, SURE_PILOTS = 100.0, 12
"""Such a slot's strongest mode has this SNR over all antennas, and gathers the power of so many pilots."""


@dataclass
class _Evidence:
    """Counts what tells slots with links from those with noise or wrong pilots.

    Attributes:
        slots: Those that were read.
        links: Their layers that have pilots.
        clear_links: Those that stand out of the noise.
        sure_slots: Those whose strongest mode gathers the power of `SURE_PILOTS` pilots, or of half of all.
            Wrong pilots spread the power evenly over the modes.
    """

    slots: int = 0
    links: int = 0
    clear_links: float = 0.0
    sure_slots: int = 0

    def add(self, seen: Seen, rows: Indices, pilots: Channels) -> None:
        """`seen` is of the rising samples `rows`. `pilots` is (sample or 1, layer, symbol, subcarrier)."""
        counts = np.broadcast_to(np.count_nonzero(pilots, axis=(2, 3)), (len(rows), pilots.shape[1]))
        slot_of, strongest = np.searchsorted(rows, seen.samples), np.zeros(len(rows))
        np.maximum.at(strongest, slot_of, seen.snrs)
        needed = np.minimum(SURE_PILOTS / counts.sum(axis=1), 0.5) * np.bincount(
            slot_of, seen.snrs, len(rows)
        )
        self.slots += len(rows)
        self.links += int(np.count_nonzero(counts))
        self.clear_links += float(seen.spread_weights.sum())  # each clear link's weights sum to one
        self.sure_slots += int(np.sum(strongest > np.maximum(needed, SURE_SNR / seen.y.shape[1])))

    def require_links(self) -> None:
        if not self.slots:
            raise InvalidInputError(
                "The slots hold nothing to learn from: each is zero, not finite or without pilots."
            )
        has_enough = self.sure_slots >= max(ENOUGH_SURE_SLOTS, LEAST_SURE_SHARE * self.slots)
        if self.clear_links < LEAST_CLEAR_SHARE * self.links and not has_enough:
            raise InvalidInputError(
                f"Only {self.clear_links:,.0f} of the {self.links:,} links in these slots stand out of the "
                "noise, which is too few to learn from. Either the pilots are not those that were sent, or "
                "the SNR is too low. Check the pilots' scrambling identity, slot number and ports."
            )


def fit_received(
    y: Channels,
    pilots: Channels,
    geometry: Geometry,
    settings: FitSettings,
    start_from: Model | None = None,
    progress: Progress = ignore_progress,
    device: str = "cpu",
    noise_variances: Reals | None = None,
) -> Model:
    """Go on from `start_from`, or else from the generic model.

    Args:
        y: (sample, antenna, symbol, subcarrier). It and `pilots` may be memory maps.
        pilots: ([sample,] layer, symbol, subcarrier), zero where a layer sent none.
        geometry: Of the array. What it leaves unknown is taken from `start_from`.
        settings: Its `noise_variance` is a floor under the noise that is found.
        start_from: A wideband model for as many antennas.
        progress: Told the finished share.
        device: Where the new model estimates.
        noise_variances: Each sample's, in place of the one in `settings`.
    """
    start = _starting_site(y, pilots, geometry, settings, start_from)
    assert start.band is not None
    check_array(settings, start.geometry)
    backend, progress = backend_on("cpu", CACHE_BYTES), never_falling(progress)
    reader, estimator = (
        Model(replace(start, power=1.0)),
        WidebandEstimator(start.band, start.geometry, 1.0, backend),
    )
    chosen, parts, places = evenly(len(y), MOST_SLOTS), [], places_in_band(start.geometry)
    stated = settings.noise_variance if noise_variances is None else noise_variances
    spacings = {name: getattr(geometry, name) for name in ("subcarrier_spacing_hz", "symbol_interval_s")}
    blocks = row_blocks(len(chosen), max(READ_ENTRIES // math.prod(y.shape[1:]), 1))
    evidence = _Evidence()
    with single_threaded_blas():
        for block in blocks:
            rows = chosen[block]
            grids, sent = (
                np.asarray(y[rows]),
                np.asarray(pilots[rows] if pilots.ndim == 4 and len(pilots) > 1 else pilots),
            )
            sent = sent.reshape(-1, *sent.shape[-3:])
            is_usable = (
                np.isfinite(grids).all(axis=(1, 2, 3)) & grids.any(axis=(1, 2, 3)) & sent.any(axis=(1, 2, 3))
            )
            if is_usable.any():
                rows, sent = rows[is_usable], sent[is_usable] if len(sent) > 1 else sent
                options = Options(pilots=sent[:, sent.any(axis=(0, 2, 3))], **spacings)  # type: ignore[typeddict-item]
                options["noise_variance"] = (
                    None if stated is None else np.broadcast_to(stated, len(y))[rows, None]
                )
                ((_, observation, _),) = reader.read(grids[is_usable], options).observations()
                seen = Seen.of(
                    estimator, observation if places is None else on_band(observation, places), rows
                )
                evidence.add(seen, rows, sent)
                parts.append(
                    seen.vectors(evenly(len(seen.y), MOST_VECTOR_ENTRIES // y.shape[1] // len(blocks) + 1))
                )
            progress(0.4 * block.stop / len(chosen))
        evidence.require_links()
        seen = Seen.joined(parts)
        is_held_out = held_out_mask(len(y), len(y))[seen.samples]
        refined = refined_mixture(
            start.band.space, seen, is_held_out, settings, backend, progress_within(progress, 0.4, 1)
        )
    speeds = seen.spread_weights + PRIOR_LINKS * start.band.doppler_weights
    band = replace(start.band, space=refined.mixture, doppler_weights=speeds / speeds.sum())
    power = start.power if start.mixture else float(seen.powers.mean())
    site = replace(start, band=band, power=power, scores=None, covariance=settings.covariance)
    snr_db = round(ratio_db(float(np.mean(seen.snrs)) if len(seen.y) else 0.0, 1), 1)
    rows_of = zip(("starting-model", "gmm"), refined.nmse_db or (), strict=False)
    report = {
        "samples": len(chosen),
        "links": len(seen.powers),
        "held_out_samples": len(np.unique(seen.samples[is_held_out])),
        "components": refined.mixture.components,
        "covariance": settings.covariance,
        "held_out": [
            {"method": method, "snr_db": snr_db, "nmse_db": round(nmse, 3)} for method, nmse in rows_of
        ],
        "gain_db": round(refined.nmse_db[0] - refined.nmse_db[1], 3) if refined.nmse_db else 0.0,
    }
    is_kept = refined.report["iterations"] == 0
    report |= {"kept_starting_mixture": is_kept} | ({} if is_kept else refined.report)
    progress(1.0)
    return Model(site, report, device)


def _starting_site(
    y: Channels, pilots: Channels, geometry: Geometry, settings: FitSettings, start_from: Model | None
) -> Site:
    if settings.estimator != "gmm" or settings.zero_mean is False:
        name = "estimator" if settings.estimator != "gmm" else "zero_mean"
        raise InvalidInputError(
            f"Received slots teach a mixture with zero means. Leave {name} out.", fields=[name]
        )
    if (
        y.ndim != 4
        or pilots.shape[-2:] != y.shape[2:]
        or pilots.shape[:-3] not in ((), (1,), y.shape[:1])
        or pilots.ndim < 3
    ):
        raise InvalidInputError(
            f"y has shape {y.shape} and pilots {pilots.shape}. They must be (sample, antenna, symbol, "
            "subcarrier), and (layer, symbol, subcarrier) for all samples or for each.",
            fields=["pilots"],
        )
    if start_from is None:
        return Site.generic(geometry)
    if (
        not isinstance(start_from, Model)
        or start_from.site.band is None
        or start_from.layout.antennas != y.shape[1]
    ):
        raise InvalidInputError(
            f"start_from must be a wideband model of {y.shape[1]} antennas, as the slots have, "
            f"not {start_from!r:.80}.",
            fields=["start_from"],
        )
    own = start_from.geometry
    if own.subcarrier_spacing_hz is None and own.symbol_interval_s is None:
        own = replace(
            own,
            subcarrier_spacing_hz=geometry.subcarrier_spacing_hz,
            symbol_interval_s=geometry.symbol_interval_s,
        )
    return replace(start_from.site, geometry=own)
