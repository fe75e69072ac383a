"""The model's parameter tables, read from the package's data and evaluated at a carrier."""

import math
import tomllib
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import resources
from typing import Any, Literal, TypeAlias

import numpy as np

from chanest.types import Reals

Scenario: TypeAlias = Literal["InH", "UMa", "UMi", "RMa"]
Model: TypeAlias = Literal["A", "B"]
State: TypeAlias = Literal["LOS", "NLOS", "O2I"]

SPEED_OF_LIGHT_MPS = 299_792_458.0
MODEL_A_TOP_HZ = 6e9
"""Above this carrier, model A takes model B's tables and losses."""
LARGE_SCALE_ORDER = ("SF", "K", "DS", "ASD", "ASA", "ZSD", "ZSA")
SPREADS = ("DS", "ASD", "ZSD", "ASA", "ZSA")
"""The names of the spreads: that of the delay, and then those of the angles in the order of their axis."""


@cache
def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((resources.files(__package__) / "data" / f"{name}.toml").read_text("utf-8"))


COMMON = _read("common")


@dataclass(frozen=True)
class ZenithTable:
    """How the zenith spread of departure, and the offset of its centre, follow from a link's geometry."""

    lg_zsd_base: float
    lg_zsd_std: float
    lg_zsd_floor: float = -math.inf
    lg_zsd_per_km: float = 0
    lg_zsd_per_m: float = 0
    height: Literal["above-street", "from-mast", "above-mast"] = "above-street"
    offset: Literal["none", "power", "arctan"] = "none"
    offset_deg: float = 0
    offset_slope: float = 0
    offset_intercept: float = 0
    offset_per_m: float = 0
    offset_from_m: float = 0


@dataclass(frozen=True, eq=False)
class FadingTable:
    """The statistics of links in one state. Vectors and matrices follow `LARGE_SCALE_ORDER`."""

    state: State
    zenith: tuple[ZenithTable, ZenithTable]
    """For a terminal, or its building, with and without line of sight."""
    correlation: Reals
    correlation_distances_m: tuple[float, ...]
    cluster_distance_m: float
    mirror_distance_m: float
    laplacian_azimuth: bool
    los_zenith_correction: tuple[float, ...]
    lg_ds_mean: float
    lg_ds_std: float
    lg_asd_mean: float
    lg_asd_std: float
    lg_asa_mean: float
    lg_asa_std: float
    lg_zsa_mean: float
    lg_zsa_std: float
    shadowing_db: float
    xpr_mean_db: float
    xpr_std_db: float
    clusters: int
    delay_scaling: float
    cluster_shadowing_db: float
    cluster_ds_ns: float
    cluster_asd_deg: float
    cluster_asa_deg: float
    cluster_zsa_deg: float
    azimuth_scaling: float
    zenith_scaling: float
    far_shadowing_db: float | None = None
    k_mean_db: float = -math.inf
    k_std_db: float = 0
    cluster_zsd_deg: float | None = None
    """The zenith spread of departure within a cluster. None takes the standard's share of the mean ZSD."""
    exact_spreads: tuple[str, ...] = ()
    """Those of `SPREADS` that each link's rays must have as they were drawn."""


def los_distance_m(scenario: Scenario) -> float:
    """The correlation distance of the LOS state."""
    return float(_read(scenario.lower())["los_distance_m"])


@lru_cache(maxsize=64)
def fading_table(scenario: Scenario, model: Model, carrier_hz: float, state: State) -> FadingTable:
    file = _read(scenario.lower())
    own_values = model == "A" and carrier_hz <= MODEL_A_TOP_HZ
    lg_carrier = math.log10(file["frequency_offset_ghz"] + max(carrier_hz / 1e9, file["frequency_floor_ghz"]))

    def column(section: str, of_model_a: bool = own_values) -> dict[str, Any]:
        lines = file["B"][section] | (file["A"].get(section, {}) if of_model_a else {})
        cells = {name: line[state] for name, line in lines.items() if state in line}
        return {name: x[0] + x[1] * lg_carrier if isinstance(x, list) else x for name, x in cells.items()}

    def zenith(outdoors: State) -> ZenithTable:
        return (
            ZenithTable(**column("zenith"))
            if column("zenith")
            else fading_table(scenario, model, carrier_hz, outdoors).zenith[0]
        )

    correlation = np.eye(len(LARGE_SCALE_ORDER))
    for pair, value in column("correlation").items():
        first, second = map(LARGE_SCALE_ORDER.index, pair.split("-"))
        correlation[first, second] = correlation[second, first] = value
    distances_m = column("distance_m")
    # Model A keeps its two zenith constants at every carrier.
    fading = column("fading") | {"zenith_scaling": column("fading", model == "A")["zenith_scaling"]}
    return FadingTable(
        state=state,
        zenith=(zenith("LOS"), zenith("NLOS")),
        correlation=correlation,
        correlation_distances_m=tuple(distances_m.get(name, math.inf) for name in LARGE_SCALE_ORDER),
        mirror_distance_m=file["mirror_distance_m"],
        laplacian_azimuth=own_values and scenario == "InH",
        los_zenith_correction=tuple(COMMON["los_correction"][f"zenith_{model}"]),
        **fading,
    )
