"""A downloaded model, which answers in this process as its server would."""

import os
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

from numpy.typing import ArrayLike

from chanest import model_file
from chanest.client.options import Options, given_options, numbers, prediction_inputs
from chanest.errors import InvalidInputError
from chanest.estimation.options import Estimate, EstimateOptions
from chanest.types import Array, Channels


class LocalModel:
    """Has the methods of `Client` that estimate and predict, without their first argument."""

    def __init__(self, model: Any) -> None:
        self.model = model
        """The library's own object, such as a `GmmModel`."""

    def __repr__(self) -> str:
        return f"<LocalModel {self.model.kind} {self.model.describe()}>"

    def estimate(self, y: ArrayLike, **options: Unpack[Options]) -> Channels:
        given_options(options)
        return self.estimate_in_full(y, **options).h

    def estimate_in_full(
        self, y: ArrayLike, *, include: str | Iterable[str] = (), **options: Unpack[Options]
    ) -> Estimate:
        from chanest.formats.arrays import as_complex

        if not hasattr(self.model, "estimate"):
            raise InvalidInputError(f"This model is a {self.model.kind}, which estimates no channels.")
        observations = as_complex(numbers(y, "y"), "y")
        estimate: Estimate = self.model.estimate(
            observations, EstimateOptions(**given_options(options, include))
        )
        return estimate

    def predict(
        self,
        responses: ArrayLike | None = None,
        *,
        delay_s: ArrayLike | None = None,
        power_db: ArrayLike | None = None,
    ) -> dict[str, Array]:
        if not hasattr(self.model, "predict"):
            raise InvalidInputError(f"This model is a {self.model.kind}, which predicts no clusters.")
        inputs = prediction_inputs(responses, delay_s, power_db)
        return dict((self.model.predict if "responses" in inputs else self.model.predict_paths)(**inputs))

    def parameters(self) -> dict[str, Array]:
        return dict(self.model.parameters())


def load_model(file: str | os.PathLike[str]) -> LocalModel:
    """Open what `Client.download_model` or `chanest models download` saved."""
    path = Path(file).expanduser()
    try:
        with zipfile.ZipFile(path):
            return LocalModel(model_file.load_model(path))
    except zipfile.BadZipFile:
        raise InvalidInputError(f"{path} is cut off, or is not a model file. Download it again.") from None
