"""A site's own values in place of a scenario's, such as the table that `chanest.track` measures."""

import math
from dataclasses import replace
from itertools import permutations
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from chanest.errors import InvalidInputError
from chanest.simulation.tables import LARGE_SCALE_ORDER, SPREADS, FadingTable
from chanest.types import Reals

if TYPE_CHECKING:
    Name = str
    Pair = str
else:
    Name = Literal[LARGE_SCALE_ORDER]
    Pair = Literal[tuple(map("-".join, permutations(LARGE_SCALE_ORDER, 2)))]
_LgAngle: TypeAlias = Annotated[float, Field(ge=-4, le=2.1)]
_LgDeviation: TypeAlias = Annotated[float, Field(ge=0, le=3)]
_Angle: TypeAlias = Annotated[float, Field(ge=0, le=104)]
_LEAST_EIGENVALUE = 1e-3


class Parameters(BaseModel):
    """A site's statistics, as in TR 38.901's table 7.5-6. A value that is left out stays the scenario's."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    line_of_sight: Literal["los", "nlos"] | None = None
    """The state in which the values hold. It replaces the preset's line_of_sight."""
    lg_ds_mean: Annotated[float, Field(ge=-13, le=-3)] | None = None
    """Mean of log₁₀ of the RMS delay spread in s."""
    lg_ds_std: _LgDeviation | None = None
    """Standard deviation of log₁₀ of the RMS delay spread in s."""
    lg_asd_mean: _LgAngle | None = None
    """Mean of log₁₀ of the azimuth spread of departure in degrees."""
    lg_asd_std: _LgDeviation | None = None
    """Standard deviation of log₁₀ of the azimuth spread of departure in degrees."""
    lg_asa_mean: _LgAngle | None = None
    """Mean of log₁₀ of the azimuth spread of arrival in degrees."""
    lg_asa_std: _LgDeviation | None = None
    """Standard deviation of log₁₀ of the azimuth spread of arrival in degrees."""
    lg_zsd_mean: _LgAngle | None = None
    """Mean of log₁₀ of the zenith spread of departure in degrees."""
    lg_zsd_std: _LgDeviation | None = None
    """Standard deviation of log₁₀ of the zenith spread of departure in degrees."""
    lg_zsa_mean: _LgAngle | None = None
    """Mean of log₁₀ of the zenith spread of arrival in degrees."""
    lg_zsa_std: _LgDeviation | None = None
    """Standard deviation of log₁₀ of the zenith spread of arrival in degrees."""
    k_mean_db: Annotated[float, Field(ge=-30, le=80)] | None = None
    """Mean of the K factor of LOS links, in dB."""
    k_std_db: Annotated[float, Field(ge=0, le=30)] | None = None
    """Standard deviation of the K factor, in dB."""
    path_loss_exponent: Annotated[float, Field(ge=-20, le=20)] | None = None
    """The exponent n of the path loss, which is path_loss_1m_db + 10 n log₁₀(range in m)."""
    path_loss_1m_db: Annotated[float, Field(ge=-400, le=400)] | None = None
    """The path loss at 1 m, in dB. It needs path_loss_exponent. Left out, it is that of free space."""
    shadowing_db: Annotated[float, Field(ge=0, le=40)] | None = None
    """Standard deviation of the shadow fading, in dB."""
    correlation: dict[Pair, Annotated[float, Field(ge=-1, le=1)]] | None = None
    """Correlations between pairs of shadow fading (SF), K, DS, ASD, ASA, ZSD and ZSA: {"DS-ASA": 0.6}."""
    distance_m: dict[Name, Annotated[float, Field(ge=1e-9, le=1e12)]] | None = None
    """The distance in m over which the autocorrelation of each of those falls to 1/e: {"DS": 20}."""
    clusters: Annotated[float, Field(gt=0, le=200)] | None = None
    """The number of clusters. It is rounded, and at least 2 are used."""
    cluster_ds_ns: Annotated[float, Field(ge=0, le=1e4)] | None = None
    """RMS delay spread within a cluster, in ns."""
    cluster_asd_deg: _Angle | None = None
    """Azimuth spread of departure within a cluster, in degrees."""
    cluster_asa_deg: _Angle | None = None
    """Azimuth spread of arrival within a cluster, in degrees."""
    cluster_zsd_deg: _Angle | None = None
    """Zenith spread of departure within a cluster, in degrees."""
    cluster_zsa_deg: _Angle | None = None
    """Zenith spread of arrival within a cluster, in degrees."""

    @model_validator(mode="before")
    @classmethod
    def _take_a_whole_table(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        if fields.get("path_loss_1m_db") is not None and fields.get("path_loss_exponent") is None:
            raise InvalidInputError("path_loss_1m_db needs path_loss_exponent.", fields=["parameters"])
        return {name: value for name, value in fields.items() if name not in ("intervals", "left_out")}

    @property
    def cluster_count(self) -> int | None:
        return None if self.clusters is None else max(round(self.clusters), 2)

    def applied(self, table: FadingTable) -> FadingTable:
        """`table` with these values."""
        given = self.model_dump(exclude_none=True)
        own = {name: value for name, value in given.items() if hasattr(table, name)}
        if table.state != "LOS":
            own = {name: value for name, value in own.items() if not name.startswith("k_")}
        if self.shadowing_db is not None:
            own["far_shadowing_db"] = None
        zenith: dict[str, Any] = {} if self.lg_zsd_std is None else {"lg_zsd_std": self.lg_zsd_std}
        if self.lg_zsd_mean is not None:
            zenith |= {"lg_zsd_base": self.lg_zsd_mean, "lg_zsd_floor": -math.inf}
            zenith |= {"lg_zsd_per_km": 0, "lg_zsd_per_m": 0}
        distances_m = dict(zip(LARGE_SCALE_ORDER, table.correlation_distances_m, strict=True))
        own |= {
            "zenith": tuple(replace(each, **zenith) for each in table.zenith),
            "correlation": self._correlation(table.correlation),
            "correlation_distances_m": tuple((distances_m | (self.distance_m or {})).values()),
            "clusters": self.cluster_count or table.clusters,
            # The standard's scaling holds for its own number of clusters only.
            "exact_spreads": tuple(
                name
                for name in SPREADS
                if self.clusters or any(f"lg_{name.lower()}_" in key for key in given)
            ),
        }
        return replace(table, **own)

    def _correlation(self, scenario: Reals) -> Reals:
        """Values from two sources may not make a correlation matrix. The scenario's then give way first."""
        own, is_own = np.eye(len(scenario)), np.eye(len(scenario), dtype=bool)
        for pair, value in (self.correlation or {}).items():
            first, second = map(LARGE_SCALE_ORDER.index, pair.split("-"))
            own[first, second] = own[second, first] = value
            is_own[first, second] = is_own[second, first] = True
        for share in np.linspace(1, 0, 11):
            values, vectors = np.linalg.eigh(matrix := np.where(is_own, own, share * scenario))
            if values[0] > 0:
                return matrix
        matrix = vectors * np.maximum(values, _LEAST_EIGENVALUE) @ vectors.T
        return np.asarray(matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal())))
