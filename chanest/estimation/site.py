"""All that a model has learned of its site, and how that is kept as plain arrays."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from chanest.estimation.mixture.basis import Basis
from chanest.estimation.mixture.mixture import Mixture
from chanest.estimation.mixture.sectors import sectors
from chanest.estimation.mixture.structures.toeplitz import Toeplitz
from chanest.estimation.scores import ScoreDistribution
from chanest.estimation.vectors.cnn import Cnn
from chanest.estimation.wideband.prior import BandPrior
from chanest.geometry import ArrayLayout, Geometry
from chanest.types import Array

_OVER_ANTENNAS, _IN_A_ROW = ("space", "pooled_space"), ("frequency", "pooled_frequency", "joint", "whole")
"""The mixtures of a `BandPrior`."""


@dataclass(frozen=True, eq=False)
class Site:
    """Mixtures and covariances describe channels of unit power, which `power` scales to the user's units.

    Attributes:
        geometry: Of the training data.
        channel_shape: Of one of their samples, (antenna[, symbol][, subcarrier]). A model without a band
            of its own has 0 subcarriers.
        power: Their mean power per entry.
        gaussian: The sample covariance over antennas.
        mixture: The paper's mixture over antennas. None for a CNN, and for a model that saw no channels.
        covariance: The name of its structure.
        oversampling: Of its grid, if it is Toeplitz.
        cnn: The networks, in place of a mixture.
        band: What is known over subcarriers. None for narrowband channels.
        scores: How `Model.log_likelihood` is distributed on held-out channels. None if none were seen.
    """

    geometry: Geometry
    channel_shape: tuple[int, ...]
    power: float
    gaussian: Mixture
    mixture: Mixture | None = None
    covariance: str = "full"
    oversampling: int = 4
    cnn: Cnn | None = None
    band: BandPrior | None = None
    scores: ScoreDistribution | None = None

    @classmethod
    def generic(cls, geometry: Geometry) -> Self:
        """From the geometry alone. One row of antennas may be an array of any shape."""
        layout = geometry.layout
        space = sectors(layout, is_shape_known=layout.shape[1] > 1)
        white = Mixture(
            Basis(layout), np.ones(1), None, np.ones((1, layout.antennas)), np.eye(layout.antennas)[None] + 0j
        )
        return cls(
            replace(geometry, subcarrier_indices=None),
            (layout.antennas, 0),
            1.0,
            white,
            band=BandPrior(space),
        )

    def to_arrays(self) -> dict[str, Array]:
        values = {
            "geometry": json.dumps(self.geometry.to_fields()),
            "channel_shape": self.channel_shape,
            "power": self.power,
            "covariance": self.covariance,
            "oversampling": self.oversampling,
            **self.gaussian.to_arrays("sample_"),
            **(vars(self.cnn) if self.cnn else {}),
            **(self.mixture.to_arrays() if self.mixture else {}),
            **{f"score_{name}": value for name, value in (vars(self.scores) if self.scores else {}).items()},
        }
        if "direction_powers" in values:  # the covariances follow from these
            del values["eigenvalues"], values["eigenvectors"]
        for field in fields(self.band) if self.band else ():
            value = getattr(self.band, field.name)
            values |= value.to_arrays(f"{field.name}_") if isinstance(value, Mixture) else {field.name: value}
        return {name: np.asarray(value) for name, value in values.items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        geometry = Geometry.from_fields(
            json.loads(arrays["geometry"].item()), arrays["sample_eigenvalues"].shape[1]
        )
        layout, oversampling = geometry.layout, int(arrays["oversampling"])
        if "direction_powers" in arrays:
            arrays = {
                **arrays,
                **Toeplitz(layout, oversampling).from_powers(arrays["direction_powers"])._asdict(),
            }
        return cls(
            geometry,
            tuple(arrays["channel_shape"].tolist()),
            float(arrays["power"]),
            Mixture.from_arrays(arrays, layout, "sample_"),
            Mixture.from_arrays(arrays, layout) if "weights" in arrays else None,
            arrays["covariance"].item(),
            oversampling,
            Cnn(arrays["networks"], arrays["sequence"]) if "networks" in arrays else None,
            _band_from(arrays, layout) if "space_weights" in arrays else None,
            ScoreDistribution(arrays["score_snr_db"], arrays["score_quantiles"], int(arrays["score_samples"]))
            if "score_samples" in arrays
            else None,
        )


def _band_from(arrays: Mapping[str, Array], layout: ArrayLayout) -> BandPrior:
    values: dict[str, Any] = {}
    for name in (field.name for field in fields(BandPrior)):
        if f"{name}_weights" in arrays and name in _OVER_ANTENNAS + _IN_A_ROW:
            own = layout if name in _OVER_ANTENNAS else ArrayLayout(1, arrays[f"{name}_eigenvalues"].shape[1])
            values[name] = Mixture.from_arrays(arrays, own, f"{name}_")
        elif name in arrays:
            values[name] = arrays[name] if arrays[name].ndim else arrays[name].item()
    return BandPrior(**values)
