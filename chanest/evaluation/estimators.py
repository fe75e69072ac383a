"""The estimators of a sweep behind one call, whatever their model's antenna order and bandwidth."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

from chanest.errors import InvalidInputError
from chanest.estimation.answer import answer
from chanest.estimation.baselines.least_squares import LeastSquares
from chanest.estimation.baselines.omp import GenieOmp, Omp
from chanest.estimation.model import Model
from chanest.estimation.options import Estimate, Options
from chanest.estimation.request import checks
from chanest.estimation.request.request import Request, read_request
from chanest.estimation.vectors.cnn import NEEDS_PLAIN_OBSERVATIONS
from chanest.evaluation.conditions import Conditions
from chanest.evaluation.methods import GENERIC_METHODS, GENIE_OMP, MODEL_FREE_METHODS, STOPPED_OMP
from chanest.evaluation.samples import Samples, antenna_order
from chanest.geometry import Geometry
from chanest.types import Array, Channels


class EstimatorFields(BaseModel):
    """An entry of a sweep's `estimators`. The job and `chanest.sweep` each add their own field `model`."""

    model_config = ConfigDict(extra="forbid")

    method: str | None = Field(
        default=None,
        description="One of the model's methods, such as plain-gmm or sample-lmmse. Left out, it is the "
        "model's default. Five methods need no model: generic (the estimator without training), smoother (a "
        "short average over the pilots), ls, omp (which stops where the true error is least) and "
        "omp-noise-stopped (which stops at the noise level).",
    )
    estimate_noise: bool = Field(default=False, description="Do not tell this estimator the noise level.")
    label: str | None = Field(
        default=None, min_length=1, max_length=60, description="Its name in tables and figures."
    )

    @field_validator("label")
    @classmethod
    def _is_one_line(cls, label: str | None) -> str | None:
        if any(character < " " for character in label or ""):
            raise InvalidInputError("A label is one line of text, without tabs or control characters.")
        return label

    def checked_method(self, model: Mapping[str, Any] | None, conditions: Conditions) -> str:
        """The method to run: as given, or else the default of the model with this `describe()`."""
        offered = list(
            dict.fromkeys([*(model["methods"] if model else ()), *MODEL_FREE_METHODS, *GENERIC_METHODS])
        )
        if self.method is None and model is None:
            raise InvalidInputError("Each estimator needs a model, a method or both.")
        method = offered[0] if self.method is None else self.method
        if method not in offered:
            others = "" if model else " Other methods need a model."
            raise InvalidInputError(f"method {method[:40]!r} is not one of {', '.join(offered)}.{others}")
        if method in GENERIC_METHODS and not conditions.has_band:
            raise InvalidInputError(f"{method} needs channels with subcarriers, and these have none.")
        if method == "cnn" and not (conditions.sees_every_antenna and conditions.noise_colour is None):
            raise InvalidInputError(NEEDS_PLAIN_OBSERVATIONS)
        if method == "joint-lmmse" and conditions.symbols is not None:
            raise InvalidInputError("joint-lmmse has no symbol axis. For slots, use separable-lmmse.")
        if method == GENIE_OMP and conditions.pilots is not None:
            raise InvalidInputError(
                f"The genie-aided omp takes one layer at a time, and no dmrs. Use {STOPPED_OMP}."
            )
        if self.estimate_noise and method in MODEL_FREE_METHODS:
            raise InvalidInputError(f"estimate_noise is for the methods of a model, not for {method}.")
        is_own = model is not None and method not in GENERIC_METHODS
        if self.estimate_noise and model and is_own and _values_per_sample(model, conditions) == 1:
            raise InvalidInputError(
                "estimate_noise needs more than one observed value in a sample, where noise looks the same "
                "as a stronger channel. Observe more, or leave estimate_noise out."
            )
        return method


def _values_per_sample(model: Mapping[str, Any], conditions: Conditions) -> int:
    """How many values the model sees at once. A narrowband one takes each resource element alone."""
    rows = conditions.observed if conditions.matrix is None else conditions.matrix
    width: int = model["antennas"] if rows is None else len(rows)
    if "subcarriers" not in model:
        return width
    own = model["subcarriers"] or 2  # a model without a band of its own takes the test channels'
    subcarriers = own if conditions.subcarriers is None else len(conditions.subcarriers)
    return width * subcarriers * (1 if conditions.symbols is None else len(conditions.symbols))


@dataclass(frozen=True, eq=False)
class SweptEstimator:
    """The estimator of one curve.

    Attributes:
        label: Its name in tables and figures.
        method: One of the model's `methods`, of `GENERIC_METHODS`, or of `MODEL_FREE_METHODS`.
        model: None for `MODEL_FREE_METHODS`.
        estimates_noise: It is told neither the noise's level nor its colour.
    """

    label: str
    method: str
    model: Model | None = None
    estimates_noise: bool = False


class Receiver:
    """An estimator at work on one test set. Arrays go in and come out in the test set's antenna order."""

    def __init__(self, estimator: SweptEstimator, samples: Samples, conditions: Conditions) -> None:
        layout, model = samples.layout, estimator.model
        self._estimator, self._channel_shape = estimator, samples.shape[1:]
        self._model = None if estimator.method in MODEL_FREE_METHODS else model
        self._power = self._model.power if self._model else samples.power
        # A test set that declares no planar array borrows the model's, for OMP's dictionary.
        self._omp_array = model.geometry if model and layout.rows == 1 else Geometry(layout)
        order = antenna_order(self._model.layout if self._model else layout, layout)
        self._order = None if (order == np.arange(len(order))).all() else order
        self._conditions = conditions.reordered(order)
        self._method = GENERIC_METHODS.get(estimator.method, estimator.method)
        is_wideband = model is not None and len(model.channel_shape) > 1
        self.uses_data = conditions.modulation is not None and self._method == "gmm" and is_wideband
        """Whether it is told the modulation, and gives soft bits of its own."""
        self._spacings = Options()
        if is_wideband:  # the test channels' may differ from the model's
            self._spacings["subcarrier_spacing_hz"] = samples.geometry.subcarrier_spacing_hz
            self._spacings["symbol_interval_s"] = samples.geometry.symbol_interval_s

    def estimate(
        self, y: Channels, noise_variance: float, truth: Channels, include: tuple[str, ...] = ()
    ) -> Estimate:
        """Estimate a batch.

        Args:
            y: From `Conditions.observe`, with a grid for each sample or for each group of layers.
            noise_variance: The true σ², which an estimator that estimates the noise is not told.
            truth: (sample, antenna[[, symbol], subcarrier]). Only the genie looks at its values.
            include: The extras to compute.

        Returns:
            `h` and `error_variance` shaped like `truth`.
        """
        if self._order is not None and self._conditions.sees_every_antenna:
            y = y.take(self._order, axis=1)
        options = self._conditions.options(None if self._estimator.estimates_noise else noise_variance)
        options.update(self._spacings)
        if self.uses_data:
            options["modulation"] = (str(self._conditions.modulation),)
        y = checks.complex_samples(y, self._power)
        result = self._answer(read_request(y, options, self._channel_shape, self._power, include), truth)

        def like_truth(values: Array) -> Array:
            values = values.reshape(truth.shape)
            return values if self._order is None else values[:, np.argsort(self._order)]

        errors = None if result.error_variance is None else like_truth(result.error_variance)
        return replace(result, h=like_truth(result.h), error_variance=errors)

    def _answer(self, request: Request, truth: Channels) -> Estimate:
        method, grid = self._method, request.grid
        if self._model is not None:
            return self._model.answer(request, method)
        if method == GENIE_OMP:
            slots = truth.reshape(*truth.shape[:2], grid.symbols.size, grid.subcarriers.size)
            return answer(
                request,
                GenieOmp(self._omp_array, slots[:, :, grid.symbols.pilots][..., grid.subcarriers.pilots]),
            )
        return answer(request, Omp(self._omp_array) if method == STOPPED_OMP else LeastSquares())
