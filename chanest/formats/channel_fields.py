"""What a user declares of channels, in an upload or in `chanest.fit`, and the arrangement that follows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator

from chanest.errors import InvalidInputError, refusal
from chanest.formats.axes import Axes
from chanest.formats.band import subcarrier_places
from chanest.formats.indices import as_ranges, kept_indices
from chanest.formats.left_out import LeftOut
from chanest.geometry import AntennaOrder, Geometry, SubcarrierOrder
from chanest.limits import Limits
from chanest.quantities import in_si_units
from chanest.types import Array, Indices


def _as_text(value: object) -> object:
    return value if isinstance(value, str | None) else ",".join(map(str, np.ravel(np.asarray(value))))


_Listed = Annotated[str | None, BeforeValidator(_as_text)]


class GeometryFields(BaseModel):
    """The fields from which a `Geometry` is made."""

    array: str | None = None
    antenna_order: AntennaOrder = "row-major"
    polarizations: int = Field(default=1, ge=1, le=2)
    terminal_antennas: int = Field(default=1, ge=1)
    row_spacing_wavelengths: float | None = None
    column_spacing_wavelengths: float | None = None
    carrier_hz: float | None = None
    subcarrier_spacing_hz: float | None = None
    symbol_interval_s: float | None = None


class ChannelFields(GeometryFields):
    model_config = ConfigDict(extra="forbid")

    axes: str | None = None
    subcarrier_order: SubcarrierOrder = "rising"
    keep_antennas: _Listed = None
    drop_antennas: _Listed = None
    keep_subcarriers: _Listed = None
    drop_subcarriers: _Listed = None

    @field_validator("carrier_hz", "subcarrier_spacing_hz", "symbol_interval_s", mode="before")
    @classmethod
    def _in_si_units(cls, given: object, info: ValidationInfo) -> float | None:
        return in_si_units(str(info.field_name), given)


@dataclass(frozen=True, eq=False)
class Arrangement:
    """How the user's array becomes the stored one.

    Attributes:
        axes: The axes of the user's array.
        kept: For "antenna" and "subcarrier", the indices that stay, in the user's order.
        geometry: The geometry of the antennas and subcarriers that stay.
    """

    axes: Axes
    kept: dict[str, Indices]
    geometry: Geometry

    @classmethod
    def of(
        cls,
        fields: ChannelFields,
        shape: tuple[int, ...],
        limits: Limits,
        names: Sequence[str] = (),
        label: str = "The array",
        subcarriers: Array | None = None,
        unit_hz: float | None = None,
    ) -> Self:
        """Arrange an array of `shape`.

        Its file may give the axes' `names`, and `subcarriers` in units of `unit_hz`.
        """
        axes = Axes.parse(fields.axes, shape, names, label)
        if "subcarrier" not in axes.names:
            for name in ("subcarrier_order", "keep_subcarriers", "drop_subcarriers"):
                if getattr(fields, name) not in (None, "", "rising"):
                    raise InvalidInputError(
                        f"{name} needs a subcarrier axis, but the axes are {axes}.", fields=[name]
                    )
        kept = {}
        for axis in ("antenna", "symbol", "subcarrier"):
            keep, drop = getattr(fields, f"keep_{axis}s", None), getattr(fields, f"drop_{axis}s", None)
            count = axes.size(axis)
            if axis != "symbol" and (keep or drop or count <= getattr(limits, f"max_{axis}s")):
                kept[axis] = kept_indices(axis, count, keep, drop)
                count = len(kept[axis])
            limits.require(f"max_{axis}s", count, f"With the axes {axes}, the {axis} count")
        geometry = _array_geometry(fields, axes, kept["antenna"])
        count = axes.size("subcarrier")
        labels = subcarriers if subcarriers is not None and len(subcarriers) == count else None
        places = subcarrier_places(kept["subcarrier"], count, fields.subcarrier_order, labels)
        if labels is not None and unit_hz and len(places) > 1:
            steps = subcarrier_places(kept["subcarrier"], count, "rising", labels).max()
            geometry = _with_spacing(geometry, float(np.ptp(labels[kept["subcarrier"]]) * unit_hz / steps))
        return cls(axes, kept, _with_band(geometry, places))

    def select(self, channels: Array) -> Array:
        """`channels`, in the stored order, with only the antennas and subcarriers that stay."""
        for name, axis in (("antenna", 1), ("subcarrier", -1)):
            if len(self.kept[name]) < self.axes.size(name):
                channels = channels.take(self.kept[name], axis)
        return channels

    def account(self, left_out: LeftOut) -> None:
        for name, kept in self.kept.items():
            dropped = np.setdiff1d(np.arange(self.axes.size(name)), kept)
            left_out.add(f"{name}s", len(dropped), "as asked", as_ranges(dropped)[:200])


def _array_geometry(fields: ChannelFields, axes: Axes, kept: Indices) -> Geometry:
    """The geometry of the `kept` antennas.

    The fields describe the file's whole array. They may describe the kept antennas instead, if the whole
    array follows from that.
    """
    count, panels = axes.size("antenna"), fields.polarizations * fields.terminal_antennas
    try:
        array = fields.array or axes.default_array(fields.antenna_order, panels)
        whole = Geometry.from_fields(dict(fields) | {"array": array}, count)
        return whole if len(kept) == count else whole.keeping(kept)
    except InvalidInputError:
        if len(kept) == count:
            raise
    own = Geometry.from_fields(dict(fields) | {"array": fields.array or None}, len(kept))
    rows, columns = own.layout.rows, own.layout.columns
    for layout in (replace(own.layout, columns=count // rows), replace(own.layout, rows=count // columns)):
        if layout.antennas == count and not layout.rows % panels:
            found = replace(own, layout=layout).keeping(kept)
            if found.layout == own.layout:  # a spacing that was given is then that of the kept ones too
                is_given = {own.row_spacing_wavelengths, own.column_spacing_wavelengths} != {0.5}
                return own if is_given and not found.antenna_indices else found
    if np.ptp(kept) < len(kept):
        return own
    reason = f"array must describe the file's {count} antennas, so that those that stay keep their places."
    raise refusal(
        reason, "array", {"ROWSxCOLUMNS": "to say so"}, "For ROWS and COLUMNS put the whole array's."
    )


def _with_spacing(geometry: Geometry, spacing_hz: float) -> Geometry:
    if (declared := geometry.subcarrier_spacing_hz) and abs(declared / spacing_hz - 1) > 0.05:
        reason = (
            f"subcarrier_spacing_hz is {declared:g}, but the file's frequencies are {spacing_hz:g} Hz apart."
        )
        raise refusal(reason, "subcarrier_spacing_hz", {f"{spacing_hz:.12g}Hz": "to take the file's"})
    return replace(geometry, subcarrier_spacing_hz=declared or float(f"{spacing_hz:.12g}"))


def _with_band(geometry: Geometry, places: Indices) -> Geometry:
    """Put the subcarriers on the coarsest even grid that holds all their `places`."""
    step = max(int(np.gcd.reduce(places)), 1)
    is_plain = np.array_equal(places // step, np.arange(len(places)))
    return replace(
        geometry,
        subcarrier_spacing_hz=geometry.subcarrier_spacing_hz and geometry.subcarrier_spacing_hz * step,
        subcarrier_indices=None if is_plain else tuple((places // step).tolist()),
    )
