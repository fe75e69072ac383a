"""A whole sweep, from its fields to its tables and figures. The job and `chanest.sweep` share it."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from chanest.estimation.api import generic_model
from chanest.estimation.model import Model
from chanest.evaluation.conditions import Conditions
from chanest.evaluation.estimators import EstimatorFields, SweptEstimator
from chanest.evaluation.methods import GENERIC_METHODS, GENIE_OMP, MODEL_FREE_METHODS, default_label
from chanest.evaluation.samples import MAX_SAMPLES, NOTABLE_OVERLAP, Samples, model_notes
from chanest.evaluation.sweep import SweepSettings, measure_curves
from chanest.formats.csv_writer import write_csv
from chanest.types import Progress, ignore_progress

if TYPE_CHECKING:
    import pandas as pd

MAX_ESTIMATORS = 24


class SweepFields(SweepSettings):
    """The fields of a sweep, apart from its channels and its estimators."""

    samples: int | None = Field(
        default=None,
        ge=1,
        le=MAX_SAMPLES,
        description="The most test samples, drawn at random. Left out: 10,000, or fewer if wideband.",
    )


@dataclass(frozen=True, eq=False)
class NamedModel:
    """A model, and what a report says of it.

    Attributes:
        name: As the user wrote it, such as site@live. None keeps it out of the labels.
        version: What that name meant on a server, such as site@3.
        seen_share: The share of the test samples that it was trained on, as far as that is known.
    """

    model: Model
    name: str | None = None
    version: str | None = None
    seen_share: float = 0.0


@dataclass(frozen=True, eq=False)
class SweepReport:
    """What a sweep measured. `nmse_db` and `table` give it as pandas tables.

    Attributes:
        samples: How many test channels were used.
        mean_power: The mean power per complex entry of the test channels. At each SNR, σ² is this divided by
            the SNR.
        conditions: In words, the `pilots` that were observed, and any `modulation` and `interference`.
            Each is also a column of `table`.
        notes: Sentences that a reader of the figures must know, such as a test set of another power.
        rows: A dict for each estimator and SNR. The seed determines them. They hold:
            label, model, method, version: Which estimator it is. On a server, `version` is the version that
                `model` stood for, such as site@3.
            nmse_db: Σ‖ĥ − h‖² / Σ‖h‖². Its 95 % interval, `nmse_low_db` to `nmse_high_db`, comes from 40
                contiguous groups of samples.
            spectral_efficiency: The mean of log₂(1 + |ĥᴴh|² / (σ²‖ĥ‖²)), for each layer alone.
                `perfect_spectral_efficiency` is the same with ĥ = h.
            bit_information: With `modulation`, the mutual information of the soft bits, from 0 to 1: the
                highest code rate that they can carry. `perfect_bit_information` is the same with ĥ = h.
            estimated_snr_db, predicted_nmse_db: What the estimator itself believes. The first needs
                `estimate_noise`, and the second `predict_error`.
            trained_on_test_data: In a job, whether 1 % or more of the test samples were trained on. If the
                training set has been deleted, only an exact copy of it is recognised.
        timings: The `time_per_vector_s` of each row.
        responsibilities: For each mixture, at the SNR nearest 10 dB. `mean` lists each component's mean
            probability p(k | y), largest first. `components_in_use` is exp of their entropy.
    """

    samples: int
    mean_power: float
    conditions: dict[str, str]
    notes: list[str]
    rows: list[dict[str, Any]] = field(repr=False)
    timings: list[dict[str, Any]] = field(repr=False)
    responsibilities: list[dict[str, Any]] = field(repr=False)

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each estimator and SNR, with the columns of the job's sweep.csv."""
        import pandas as pd

        return pd.DataFrame(self._timed_rows())

    @property
    def nmse_db(self) -> "pd.DataFrame":
        """Σ‖ĥ − h‖² / Σ‖h‖² in dB, with a row for each estimator's label and a column for each SNR."""
        return self.table.pivot_table("nmse_db", "label", "snr_db", sort=False)

    def summary(self) -> dict[str, Any]:
        """The job's result, as JSON values."""
        return dict(vars(self))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the job's tables and figures into `folder`, which is made if it is not there."""
        from chanest.figures.sweep import save_sweep_figures

        folder = Path(folder).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "sweep.json").write_text(json.dumps(self.summary(), indent=1))
        write_csv(self._timed_rows(), folder / "sweep.csv")
        shares = [
            {"label": entry["label"], "snr_db": entry["snr_db"], "rank": rank, "mean_responsibility": share}
            for entry in self.responsibilities
            for rank, share in enumerate(entry["mean"], start=1)
        ]
        if shares:
            write_csv(shares, folder / "responsibilities.csv")
        save_sweep_figures(self.summary(), folder)

    def _timed_rows(self) -> list[dict[str, Any]]:
        return [row | timing | self.conditions for row, timing in zip(self.rows, self.timings, strict=True)]


def report_sweep(
    samples: Samples,
    entries: Sequence[tuple[EstimatorFields, NamedModel | None]],
    settings: SweepSettings,
    progress: Progress = ignore_progress,
) -> SweepReport:
    """Test each of the `entries`, an estimator and its model if it has one, on `samples`."""

    @cache
    def generic() -> Model:
        return generic_model(antennas=samples.shape[1], **samples.geometry.to_fields())

    conditions = Conditions.check(settings, samples.shape)
    estimators = _labelled(entries, conditions, generic)
    curves = measure_curves(samples, estimators, settings, progress)
    notes = _pilot_notes(conditions, samples.shape)
    rows, timings, responsibilities = [], [], []
    for (_, named), estimator, curve in zip(entries, estimators, curves, strict=True):
        names = {"label": estimator.label, "model": named.name if named else None, "method": estimator.method}
        used = None if estimator.method in (*MODEL_FREE_METHODS, *GENERIC_METHODS) else named
        facts = {
            "version": used.version if used else None,
            "trained_on_test_data": used is not None and used.seen_share >= NOTABLE_OVERLAP,
            "genie_aided": estimator.method == GENIE_OMP,
        }
        if used:
            subject = used.version or used.name or "the model"
            notes += model_notes(subject, used.model.describe(), samples, used.seen_share)
        for point, seconds in zip(curve.points, curve.seconds_per_vector, strict=True):
            rows.append(names | point | facts)
            timings.append(names | {"snr_db": point["snr_db"], "time_per_vector_s": seconds})
        if curve.responsibilities:
            responsibilities.append(names | curve.responsibilities)
    notes = list(dict.fromkeys(notes))
    return SweepReport(
        samples.shape[0], samples.power, settings.in_words(), notes, rows, timings, responsibilities
    )


def _pilot_notes(conditions: Conditions, shape: tuple[int, ...]) -> list[str]:
    """A warning if slots are observed on every resource element."""
    if conditions.symbols is None or conditions.pilots is not None or shape[2] == 1:
        return []
    subcarriers = shape[3] if conditions.subcarriers is None else len(conditions.subcarriers)
    if (len(conditions.symbols), subcarriers) != shape[2:]:
        return []
    return [
        "This sweep observed every resource element of the slots. A receiver has only pilots, so its NMSE is "
        "higher. To send NR's pilots, set dmrs to {} in a job or in Python, add --dmrs-ports 0 to the "
        "command, or tick DMRS in the console."
    ]


def _labelled(
    entries: Sequence[tuple[EstimatorFields, NamedModel | None]],
    conditions: Conditions,
    generic: Callable[[], Model],
) -> list[SweptEstimator]:
    """Each entry with its method chosen, and a label that no other has."""
    estimators: list[SweptEstimator] = []
    for fields, named in entries:
        model, name = (named.model, named.name) if named else (None, None)
        facts = model.describe() if model else None
        method = fields.checked_method(facts, conditions)
        label = fields.label or default_label(method, name, facts or {}, fields.estimate_noise)
        while any(label == earlier.label for earlier in estimators):
            label += f" #{len(estimators) + 1}"
        if method in GENERIC_METHODS and not (model and method in model.methods):
            model = generic()
        estimators.append(SweptEstimator(label, method, model, fields.estimate_noise))
    return estimators
