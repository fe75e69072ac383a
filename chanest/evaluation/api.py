"""`chanest.sweep`: what the sweep job measures, in memory and without a server."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, InstanceOf

from chanest.errors import InvalidInputError
from chanest.estimation.api import in_stored_order
from chanest.estimation.model import Model
from chanest.estimation.request import checks
from chanest.evaluation.conditions import Conditions
from chanest.evaluation.estimators import EstimatorFields
from chanest.evaluation.methods import default_baselines
from chanest.evaluation.report import MAX_ESTIMATORS, NamedModel, SweepFields, SweepReport, report_sweep
from chanest.evaluation.samples import Samples, check_model, usable_rows
from chanest.geometry import AntennaOrder, ArrayLayout, Geometry
from chanest.keywords import checked

EstimatorLike: TypeAlias = Model | str | Mapping[str, object]


class _Entry(EstimatorFields):
    model: InstanceOf[Model] | None = None


class _Keywords(SweepFields):
    axes: str | None = None
    array: str | None = None
    antenna_order: AntennaOrder | None = None
    polarizations: int | None = Field(default=None, ge=1, le=2)
    terminal_antennas: int | None = Field(default=None, ge=1)
    subcarrier_spacing_hz: float | None = None
    symbol_interval_s: float | None = None

    def geometry(self, antennas: int, models: Sequence[Model]) -> Geometry:
        """Of the test channels. What is left out is as in the first model that has as many antennas."""
        like = next((model.geometry for model in models if model.layout.antennas == antennas), None)
        usual = like or Geometry(ArrayLayout(1, antennas))
        layout = ArrayLayout.parse(
            self.array or (str(like.layout) if like else None),
            antennas,
            self.antenna_order or usual.layout.order,
            self.polarizations or usual.layout.polarizations,
            self.terminal_antennas or usual.layout.terminal_antennas,
        )
        spacings = self.model_dump(include={"subcarrier_spacing_hz", "symbol_interval_s"}, exclude_none=True)
        return replace(usual, layout=layout, **spacings)


def sweep(h: ArrayLike, estimators: Model | Sequence[EstimatorLike], **keywords: object) -> SweepReport:
    """Compare estimators over a range of SNRs, all on the same channels and the same noise.

    At each SNR they observe y = A h + n, where σ² is the mean power per entry of `h` over the SNR.

    Args:
        h: The test channels, taken as the truth: complex (sample, antenna[[, symbol], subcarrier]).
            It may be a memory map. Samples that are all zero or hold a NaN are left out. Keep them apart
            from the training channels: unlike the job, this call cannot see an overlap.
        estimators: One `Model`, to compare with LMMSE and LS. Or a list of up to 24, each a `Model`, a
            method that needs none ("generic" for the generic model, "smoother", "ls", the genie-aided "omp",
            "omp-noise-stopped"), or a dict of:
            model: A `Model`.
            method: One of its `methods`, by default the first.
            estimate_noise: Keep the noise level from this estimator.
            label: Its name in tables and figures.
        snr_db: Up to 101 values, from −60 to 100. The default is −15 to 20 in steps of 5.
        samples: The most test samples, drawn at random. The default is 10,000, or fewer if wideband.
        observed: Zero-based indices of the antennas that are observed. The error covers all.
        observation_matrix: Instead, any A, (observation, antenna).
        observed_subcarriers: Zero-based indices of the pilot subcarriers.
        observed_symbols: Zero-based indices of the pilot symbols, if `h` holds slots.
        dmrs: Instead of those two, a dict of `type`, `ports`, `symbols` and `length`, as `chanest.dmrs` takes
            them. Consecutive test slots are then the layers of one received grid, one for each port.
            The SNR is that of one layer on one pilot.
        modulation: With `dmrs`, "qpsk", "16qam", "64qam" or "256qam". Every layer then sends data in the
            other symbols, which the default method uses, and each row gains `bit_information`.
        interference: With `dmrs`, a dict of `inr_db` (10) and `band_share` (0.5): a neighbour's terminal on
            the lowest resource blocks, of which no estimator is told.
        noise_covariance: The noise's colour, (observation, observation). It is scaled to each SNR.
        predict_error: Also give `predicted_nmse_db`, from each estimator's own `error_variance`.
        batch_size: The most samples in one call, which matters for the time and for `estimate_noise`.
        seed: The same seed gives the same rows, here and in a job.
        axes: The axes of `h`, if they are in another order: "antenna,sample".
        array: With `antenna_order`, `polarizations` and `terminal_antennas`, the array of `h` as
            `chanest.fit` takes it. Each is by default that of the first model, as are
            `subcarrier_spacing_hz` and `symbol_interval_s`, which only the generic model needs.

    Returns:
        A `SweepReport`. Its `nmse_db` is a pandas table of estimators by SNRs, its `table` holds all that
        was measured, and its `save(folder)` writes the job's figures.

    Raises:
        InvalidInputError: Naming the argument that cannot be used.

    Example:
        >>> h = chanest.simulate("umi-4x16", count=500, seed=2).channels
        >>> report = chanest.sweep(h, model, snr_db=[0, 10])
        >>> report.nmse_db.index.tolist()
        ['GMM', 'sample LMMSE', 'LS']
        >>> round(report.nmse_db.loc["LS", 10])
        -10
        >>> paper = {"model": model, "method": "plain-gmm"}
        >>> chanest.sweep(h, [model, paper, "omp"], snr_db=10, observed=range(32)).nmse_db.shape
        (3, 1)
    """
    fields = checked(_Keywords, {name: _as_in_a_job(name, value) for name, value in keywords.items()})
    channels = in_stored_order(h, fields.axes)
    entries = _entries(estimators, on_slots=channels.ndim == 4)
    models = list(dict.fromkeys(entry.model for entry in entries if entry.model))
    geometry = fields.geometry(channels.shape[1], models)
    layout, conditions = geometry.layout, Conditions.check(fields, channels.shape)
    for index, entry in enumerate(entries):
        try:
            facts = entry.model.describe() if entry.model else None
            if facts:
                check_model("The model", facts, channels.shape, layout)
            entry.checked_method(facts, conditions)
        except InvalidInputError as error:
            raise InvalidInputError(f"estimators[{index}]: {error}") from None
    named = {
        model: NamedModel(model, f"model {number}" if len(models) > 1 else None)
        for number, model in enumerate(models, start=1)
    }
    samples = Samples(channels, layout, fields.samples, fields.seed, usable_rows(channels), fields.layers)
    return report_sweep(
        samples, geometry, [(each, named[each.model] if each.model else None) for each in entries], fields
    )


def _entries(estimators: Model | Sequence[EstimatorLike], on_slots: bool) -> list[_Entry]:
    if isinstance(estimators, Model):
        methods = [estimators.methods[0], *default_baselines(estimators.methods, on_slots)]
        return [_Entry(model=estimators, method=method) for method in methods]
    if not isinstance(estimators, list | tuple) or not 1 <= len(estimators) <= MAX_ESTIMATORS:
        raise InvalidInputError(f"estimators must be a Model, or a list of 1 to {MAX_ESTIMATORS} estimators.")
    entries = []
    for index, given in enumerate(estimators):
        if not isinstance(given, Mapping):
            given = {"method" if isinstance(given, str) else "model": given}
        try:
            entries.append(checked(_Entry, given))
        except InvalidInputError as error:
            raise InvalidInputError(f"estimators[{index}]: {error}") from None
    return entries


def _as_in_a_job(name: str, value: Any) -> object:
    """A keyword's value as JSON would hold it, so that it may be a range, a NumPy value or a lone SNR."""
    if name in ("observation_matrix", "noise_covariance") and not isinstance(value, Mapping | None):
        matrix = checks.complex_matrix(value, name)
        return {"real": matrix.real.tolist(), "imag": matrix.imag.tolist()}
    if name in ("dmrs", "interference") and isinstance(value, Mapping):
        return {key: _as_in_a_job(key, each) for key, each in value.items()}
    if isinstance(value, np.ndarray | np.generic | range):
        value = np.asarray(value).tolist()
    return [value] if name == "snr_db" and isinstance(value, int | float) else value
