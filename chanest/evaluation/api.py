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
        """The geometry of the test channels.

        Fields that are left out come from the first model with as many antennas.
        """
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
        h: The test channels, which are taken as the truth: complex (sample, antenna[[, symbol], subcarrier]).
            It may be a memory map. Samples that are all zero or hold a NaN are left out. Keep them apart from
            the training channels: unlike the job, this call cannot see an overlap.
        estimators: One `Model`, which is then compared with LMMSE and LS, or a list of up to 24. An entry of
            the list is a `Model`, the name of a method that needs no model ("generic", "smoother", "ls",
            "omp" or "omp-noise-stopped"), or a dict as in the sweep job, whose `model` is a `Model`.
        **keywords: The sweep job's other fields in docs/fields.md, such as `snr_db`. Matrices may be
            NumPy arrays. `axes`, `array`, `antenna_order`, `polarizations`, `terminal_antennas`,
            `subcarrier_spacing_hz` and `symbol_interval_s` describe `h` as they do for `chanest.fit`. All but
            `axes` default to the first model's.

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
    samples = Samples(channels, geometry, fields.samples, fields.seed, usable_rows(channels), fields.layers)
    return report_sweep(
        samples, [(each, named[each.model] if each.model else None) for each in entries], fields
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
