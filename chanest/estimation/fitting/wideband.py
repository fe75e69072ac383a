"""Learns a wideband prior from channels: choose its design on held-out ones, then learn from those too."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from chanest.checkpoint import Checkpoint
from chanest.estimation.baselines.lmmse import JointLmmse, SeparableLmmse
from chanest.estimation.fitting.band_learner import BandDesign, BandLearner, VectorMixtures
from chanest.estimation.fitting.selection import Search, Validation
from chanest.estimation.fitting.training import Learned, TrainingData
from chanest.estimation.mixture.backend import Backend
from chanest.estimation.settings import FitSettings
from chanest.estimation.wideband.estimator import WidebandEstimator
from chanest.geometry import Geometry
from chanest.metrics import energy
from chanest.types import Indices, Progress, evenly, progress_within

# A large dataset is fitted on evenly spaced channels, within these bounds.
MIN_CHANNELS, MAX_CHANNELS, MAX_ENTRIES = 64, 2**14, 2**25
REFIT_SHARE = 0.15
"""If the held-out channels are more than this share, the chosen design is fitted again with them."""

SELECTION_SNRS_DB = (-10, 0, 10, 20, 30)
COMB_SNRS_DB, COMB_SPACING = (-10, 10), 4
MARGIN_DB, FIXED_PART_MARGIN_DB = 0.01, 0.1
"""A fixed part ties a model to its band, and must gain more."""
WHITE_POWERS = (0.0, 3e-3, 3e-2, 0.3)
MIN_MEAN_CHANNELS, MEAN_SHARE = 4, 0.05
"""The training mean is kept if it explains this share of the power of at least so many held-out channels."""
WHOLE_VECTOR_REACH_DB = 1.5
"""A mixture over the whole vector is fitted only if its one Gaussian, joint LMMSE, comes this near to the
receiver with one Gaussian over the antennas."""


def learn_wideband(
    data: TrainingData, settings: FitSettings, backend: Backend, progress: Progress, checkpoint: Checkpoint
) -> Learned:
    """`progress` must ignore a share below one that it was told before."""
    mixtures, validation, tick = (
        VectorMixtures(backend, checkpoint),
        Validation(data, settings.seed),
        partial(progress, 0.0),
    )
    most = int(np.clip(MAX_ENTRIES // data.entries, MIN_CHANNELS, MAX_CHANNELS))
    has_mean = _has_mean(data, validation, settings, most)

    def learner_of(rows: Indices, name: str, like: str | None = None) -> BandLearner:
        band = data.load(rows[evenly(len(rows), most)])
        return BandLearner(band, data, has_mean, settings, mixtures, backend, name, like)

    refits = 1 - len(data.fitted) / len(data.distinct) > REFIT_SHARE and len(data.fitted) < most
    learner = learner_of(data.fitted, "fitted")
    tests = validation.tests(SELECTION_SNRS_DB)
    if data.channels.shape[2] >= 2 * COMB_SPACING:
        tests += validation.tests(COMB_SNRS_DB, COMB_SPACING)
    search: Search[BandDesign] = Search(
        validation,
        tests,
        lambda design: WidebandEstimator(learner.prior(design), Geometry(data.layout), 1.0, backend),
        tick,
        baseline=SeparableLmmse(learner.space, learner.prior(BandDesign()), 1.0, backend),
    )
    design = _chosen(learner, search, settings, backend, progress_within(progress, 0, 0.7 if refits else 1))
    without_held_out, em_report = learner.site_fields(design), learner.em_report(design)
    if refits:
        learner = learner_of(data.distinct, "all", like="fitted")
        learner.fit_subcarriers(progress_within(progress, 0.7, 0.8))
        if design.space == "modes":
            learner.fit_modes(design, progress_within(progress, 0.8, 0.95))
        if design.whole_vector:
            learner.fit_whole(progress_within(progress, 0.95, 1))
    fields = learner.site_fields(
        design if design.space in learner.fitted else replace(design, space="pooled")
    )
    prior = fields["band"]
    report: dict[str, Any] = {
        "components": prior.space.components,
        "covariance": settings.covariance,
        "spatial_mixture_of": design.space,
        "frequency_covariance": "full" if design.has_ripple else "toeplitz",
        "white_share": design.white_power,
        "whole_vector_components": prior.whole.components if prior.whole else 0,
        "zero_mean": prior.mean is None and prior.space.means is None,
        "fitted_samples": len(learner.band),
        "refitted_with_held_out": refits,
        "candidates": [
            asdict(each) | {"nmse_db": round(float(errors.mean()), 3)}
            for each, errors in search.tried.items()
        ],
    }
    return Learned(fields, without_held_out, report | em_report)


def _chosen(
    learner: BandLearner,
    search: Search[BandDesign],
    settings: FitSettings,
    backend: Backend,
    progress: Progress,
) -> BandDesign:
    """The fixed parts, judged with one spatial Gaussian; then the spatial mixture; then a whole vector."""
    learner.fit_subcarriers(progress_within(progress, 0, 0.4))
    design = BandDesign()
    if learner.band.shape[2] > 2:
        design = search.best(design, replace(design, has_ripple=True), margin_db=FIXED_PART_MARGIN_DB)
    if not learner.noise_variance:  # in noisy channels, a white part cannot be told from their noise
        design = search.climb(design, "white_power", WHITE_POWERS, FIXED_PART_MARGIN_DB / 2)
    learner.fit_modes(design, progress_within(progress, 0.5, 0.85))
    # A user who chose K or a structure meant the spatial mixture, and gets no other.
    is_free = settings.components in ("auto", 1) and settings.covariance == "full"
    designs = [replace(design, space=name) for name in ("modes", "subcarriers") if name in learner.fitted]
    design = search.best(*designs, *[design] * is_free, margin_db=MARGIN_DB)
    if learner.joint is None or not is_free or settings.components == 1:
        return design
    joint = JointLmmse(learner.joint, learner.band.shape[2], 1.0, backend)
    search.cost_db(pooled := replace(design, space="pooled"))
    if np.median(search.errors_db(joint) - search.tried[pooled]) > WHOLE_VECTOR_REACH_DB:
        return design
    learner.fit_whole(progress_within(progress, 0.9, 1))
    return search.best(design, replace(design, whole_vector=True), margin_db=FIXED_PART_MARGIN_DB)


def _has_mean(data: TrainingData, validation: Validation, settings: FitSettings, most: int) -> bool:
    """Whether the channels have a fixed part, as a static link with a phase reference does."""
    held_out = validation.channels
    if settings.zero_mean is not None or len(held_out) < MIN_MEAN_CHANNELS:
        return settings.zero_mean is False
    mean = data.load(data.fitted[evenly(len(data.fitted), min(most, 1024))]).mean(axis=0, dtype=np.complex128)
    signal = energy(held_out) - validation.own_variance * held_out.size
    return energy(held_out) - energy(held_out - mean) > MEAN_SHARE * abs(signal)
