"""A whole fit: check it, learn the site, and test on held-out channels what was learned without them."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from chanest.array_library import unless_memory_runs_out
from chanest.checkpoint import NO_CHECKPOINT, Checkpoint
from chanest.errors import InvalidInputError, concerning
from chanest.estimation.backends.devices import backend_on
from chanest.estimation.fitting.mixture import check_array, check_mixture_settings
from chanest.estimation.fitting.narrowband import learn_narrowband
from chanest.estimation.fitting.selection import Validation
from chanest.estimation.fitting.slots import snapshots_of, with_time
from chanest.estimation.fitting.training import TrainingData
from chanest.estimation.fitting.wideband import learn_wideband
from chanest.estimation.methods import Methods, methods_of
from chanest.estimation.mixture.backend import Backend
from chanest.estimation.model import Model
from chanest.estimation.observation import Observation, Sampling
from chanest.estimation.scores import ScoreDistribution
from chanest.estimation.settings import FitSettings
from chanest.estimation.site import Site
from chanest.estimation.wideband.frequency_order import places_in_band
from chanest.geometry import Geometry
from chanest.limits import Limits
from chanest.metrics import ratio_db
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

CACHE_BYTES = 2**28
REPORTED_SNRS_DB = (-10, 0, 10, 20)
MAX_SCORED_SAMPLES, MAX_SCORED_ENTRIES = 2048, 2**20
_CNN_SETTINGS = {"estimator", "max_iterations", "seed"}


def model_kind(shape: tuple[int, ...], settings: FitSettings) -> str:
    """The `Model.kind` that a fit to channels of `shape` gives."""
    return "wideband-gmm" if settings.estimator == "gmm" and len(shape) > 2 else settings.estimator


def check_fit(shape: tuple[int, ...], settings: FitSettings, limits: Limits) -> None:
    """Refuse a fit that can be known to be wrong from the `shape` (sample, antenna[, subcarrier]) alone."""
    if settings.estimator == "cnn":
        if len(shape) > 2:
            raise InvalidInputError(
                f"The channels have shape {shape}, but the CNN needs (sample, antenna). Fit a GMM.",
                fields=["estimator"],
            )
        if settings.noise_variance:
            raise InvalidInputError(
                "The CNN learns from clean channels. With noise_variance, fit a GMM.",
                fields=["estimator", "noise_variance"],
            )
        for name, field in FitSettings.model_fields.items():
            if name not in _CNN_SETTINGS and getattr(settings, name) not in (field.default, None, 0):
                raise InvalidInputError(
                    f"{name} is a setting of the GMM. Leave it out to fit the CNN.",
                    fields=["estimator", name],
                )
    limits.require("max_subcarriers", shape[-1] if len(shape) > 2 else 1, "The number of subcarriers")
    check_mixture_settings(settings, shape[0] * (shape[-1] if len(shape) > 2 else 1), "rows")
    if settings.components != "auto":
        what = f"The size in bytes of {settings.components} components of {shape[1]} antennas"
        with concerning("components"):
            limits.require("max_components", settings.components, "components")
            limits.require("max_model_bytes", 16 * settings.components * shape[1] ** 2, what)


def fit_model(
    channels: Channels,
    geometry: Geometry,
    settings: FitSettings,
    progress: Progress = ignore_progress,
    checkpoint: Checkpoint = NO_CHECKPOINT,
    device: str = "cpu",
) -> Model:
    """Learn a site from `channels` (sample, antenna[[, symbol], subcarrier]), which passed `check_fit`.

    If the device runs out of memory, the processor takes over from the last checkpoint.
    """
    check_array(settings, geometry)
    backend = backend_on(device, CACHE_BYTES)
    fit_on = partial(_fitted, channels, geometry, settings, never_falling(progress), checkpoint)
    if backend.xp is not np:
        with suppress(MemoryError), unless_memory_runs_out():
            return Model(*fit_on(backend), device)
        backend = backend_on("cpu", CACHE_BYTES)
    return Model(*fit_on(backend), device)


def _fitted(
    channels: Channels,
    geometry: Geometry,
    settings: FitSettings,
    progress: Progress,
    checkpoint: Checkpoint,
    backend: Backend,
) -> tuple[Site, dict[str, Any]]:
    """The site, and the report."""
    reading, learning, testing = (progress_within(progress, *span) for span in pairwise((0, 0.02, 0.95, 1)))
    with backend.at_work():
        places = places_in_band(geometry)
        data = TrainingData(snapshots_of(channels, places), geometry.layout, settings.noise_variance, reading)
        learn = learn_wideband if channels.ndim > 2 else learn_narrowband
        learned = learn(data, settings, backend, learning, checkpoint)
        site_of = partial(Site, covariance=settings.covariance, oversampling=settings.oversampling)
        as_learned = site_of(Geometry(data.layout), data.channels.shape[1:], 1.0, **learned.without_held_out)
        methods, has_symbols = methods_of(as_learned, backend), channels.ndim == 4
        held_out, scores = _assess(methods, data, places, has_symbols, settings.seed, testing)
        site = site_of(geometry, channels.shape[1:], data.power, **learned.fields, scores=scores)
        if channels.ndim == 4 and site.band is not None:
            site = replace(site, band=with_time(site.band, channels, settings.noise_variance or 0.0, testing))
    counts = {
        "samples": len(data.distinct),
        "duplicate_samples": len(data.copies),
        "held_out_samples": len(data.distinct) - len(data.fitted),
        "path_loss_removed": data.has_path_loss,
    }
    progress(1.0)
    # A single distinct channel is both fitted and tested, which gives no figure to go by.
    held_out = held_out if counts["held_out_samples"] else []
    return site, counts | learned.report | {"held_out": held_out}


def _assess(
    methods: Methods,
    data: TrainingData,
    places: Indices | None,
    has_symbols: bool,
    seed: int,
    progress: Progress,
) -> tuple[list[dict[str, Any]], ScoreDistribution]:
    """The NMSE of the default and its baselines on the held-out channels, and how those channels score.

    Joint LMMSE has no symbol axis, so a model of channels with symbols lacks that baseline.
    """
    validation, names, rows = Validation(data, seed), list(methods.by_name), []
    for method in (
        *names[: names.index("subband-gmm" if "subband-gmm" in names else "sample-lmmse") + 1],
        *(["joint-lmmse"] if "joint-lmmse" in names and not has_symbols else []),
        "ls",
    ):
        for test in validation.tests(REPORTED_SNRS_DB):
            nmse_db = round(validation.nmse_db(methods.by_name[method], test), 3)
            rows.append(
                {"method": method, "snr_db": round(ratio_db(1, test.noise_variance), 1), "nmse_db": nmse_db}
            )
            progress(0.0)

    def log_likelihood(y: Channels, noise_variance: float) -> Reals:
        progress(0.5)
        observation = Observation.of(y, noise_variance)
        if places is not None:  # requests lack the gaps
            band = Sampling(np.sort(places[places < y.shape[2]]), y.shape[2])
            observation = replace(observation, y=observation.y.take(band.pilots, axis=3), subcarriers=band)
        return methods.log_likelihood(observation)

    most = int(np.clip(MAX_SCORED_ENTRIES // data.entries, 48, MAX_SCORED_SAMPLES))
    scored = data.load(data.held_out[evenly(len(data.held_out), most)], keeps_path_loss=True)
    return rows, ScoreDistribution.measure(log_likelihood, scored, seed, data.noise_variance)
