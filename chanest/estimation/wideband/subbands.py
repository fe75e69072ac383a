"""The baselines that estimate each pilot subcarrier alone, as the paper does, and interpolate the rest."""

from dataclasses import replace

import numpy as np

from chanest.estimation.gmm.model import GmmModel
from chanest.estimation.options import Estimate, EstimateOptions
from chanest.estimation.training import Indices
from chanest.types import Array, Channels, Reals

METHODS = {"subband-gmm": "gmm", "sample-lmmse": "sample-lmmse", "omp": "omp", "ls": "ls"}
"""Each wideband name, and the narrowband model's own."""


def interpolate(h: Channels, pilots: Indices, subcarriers: int) -> Channels:
    """Straight lines between the ascending `pilots` along the last axis; flat beyond the outer ones."""
    if len(pilots) == subcarriers:
        return h
    position = np.interp(np.arange(subcarriers), pilots, np.arange(len(pilots)))
    below = position.astype(np.intp)
    share = (position - below).astype(h.real.dtype)
    return h[..., below] * (1 - share) + h[..., np.minimum(below + 1, len(pilots) - 1)] * share


def estimate_subbands(
    model: GmmModel,
    band: Channels,
    pilots: Indices,
    subcarriers: int,
    variances: Reals | None,
    options: EstimateOptions,
) -> Estimate:
    """From `band` (sample, pilot, observation). Responsibilities are (sample, pilot, component)."""
    assert options.method is not None
    per_vector = variances if variances is None or len(variances) == 1 else np.repeat(variances, len(pilots))
    narrow = replace(
        options,
        method=METHODS[options.method],
        noise_variance=per_vector if options.noise_covariance is None else None,
        snr_db=None,
        observed_subcarriers=None,
    )
    result = model.estimate(band.reshape(-1, band.shape[2]), narrow)

    def by_sample(vectors: Array) -> Array:
        return vectors.reshape(len(band), len(pilots), -1)

    return Estimate(
        np.ascontiguousarray(interpolate(by_sample(result.h).mT, pilots, subcarriers)),
        variances,
        None if result.error_variance is None else np.ascontiguousarray(by_sample(result.error_variance).mT),
        None if result.responsibilities is None else by_sample(result.responsibilities),
    )
