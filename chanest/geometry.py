"""Where a channel was sampled: the antenna array, the carrier and the spacings. Also steering vectors."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from chanest.errors import InvalidInputError
from chanest.types import Channels, Indices

AntennaOrder: TypeAlias = Literal["row-major", "column-major"]
SubcarrierOrder: TypeAlias = Literal["rising", "fft"]


def steering(positions: ArrayLike, frequencies: ArrayLike, *, single_precision: bool = False) -> Channels:
    """Plane waves exp(2πj · frequency · position), (wave, position).

    The same formula serves every axis of a channel:

    | Position | Frequency |
    |---|---|
    | an element's place, in wavelengths | the unit vector toward the source |
    | an element's (row, column) | cycles per element |
    | a subcarrier's offset, in Hz | minus the delay, in seconds |

    Args:
        positions: (position,), or (position, coordinate) for several coordinates.
        frequencies: (wave,) or (wave, coordinate), in cycles per unit of `positions`.
        single_precision: Give complex64, good to about 1e-7 and several times as fast.
    """
    positions, frequencies = (np.asarray(values, float) for values in (positions, frequencies))
    cycles = np.dot(frequencies.reshape(len(frequencies), -1), positions.reshape(len(positions), -1).T)
    if not single_precision:
        waves: Channels = np.exp(2j * np.pi * cycles)
        return waves
    cycles -= np.rint(cycles)  # still in double precision, since a long delay makes thousands of cycles
    phase_rad = np.multiply(cycles, 2 * np.pi, dtype=np.float32)
    waves = np.empty(phase_rad.shape, np.complex64)
    waves.real, waves.imag = np.cos(phase_rad), np.sin(phase_rad)
    return waves


@dataclass(frozen=True)
class ArrayLayout:
    """How a dataset lists its antennas: one planar panel after another. A linear array has one row.

    There is a panel for each polarisation, and those repeat for each antenna at the link's other end.

    Attributes:
        rows: The rows of all panels together.
        columns: The columns of one panel.
        order: How the elements of a panel are listed.
        polarizations: How many polarisations each element has, 1 or 2.
        terminal_antennas: The antennas at the other end.
    """

    rows: int
    columns: int
    order: AntennaOrder = "row-major"
    polarizations: int = 1
    terminal_antennas: int = 1

    @classmethod
    def parse(
        cls,
        array: str | None,
        antennas: int,
        order: AntennaOrder = "row-major",
        polarizations: int = 1,
        terminal_antennas: int = 1,
    ) -> Self:
        """The layout of `antennas` antennas.

        `array` is written "4x16", with the rows of one panel or of all panels together. If it is None, each
        panel is one row.
        """
        panels = polarizations * terminal_antennas
        if antennas % panels:
            raise InvalidInputError(
                f"polarizations and terminal_antennas make {panels} panels, which cannot share the data's "
                f"{antennas} antennas equally. Correct them, or axes.",
                fields=["polarizations", "terminal_antennas"],
            )
        if array is None:
            return cls(panels, antennas // panels, order, polarizations, terminal_antennas)
        match = re.fullmatch(r"\s*(\d{1,6})\s*[xX×*]\s*(\d{1,6})\s*", array)
        if match is None:
            raise InvalidInputError(
                f"array must be rows x columns, such as 4x16, not {array[:40]!r}.", fields=["array"]
            )
        rows, columns = int(match[1]), int(match[2])
        if rows * columns * panels == antennas:
            rows *= panels
        elif rows * columns != antennas or rows % panels:
            in_panels = f" in {panels} panels" if panels > 1 else ""
            raise InvalidInputError(
                f"array {rows}x{columns} has {rows * columns} antennas, but the data have {antennas}"
                f"{in_panels}. Correct array, or axes if the antennas lie along another axis.",
                fields=["array"],
            )
        return cls(rows, columns, order, polarizations, terminal_antennas)

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}"

    @property
    def antennas(self) -> int:
        return self.rows * self.columns

    @property
    def panels(self) -> int:
        return self.polarizations * self.terminal_antennas

    @property
    def shape(self) -> tuple[int, int, int]:
        """(panel, row, column): what a vector in row-major order can be reshaped to."""
        return self.panels, self.rows // self.panels, self.columns

    @property
    def row_major_indices(self) -> Indices:
        """`h[..., row_major_indices]` lists each panel's antennas row by row."""
        panels, rows, columns = self.shape
        indices = np.arange(self.antennas)
        return indices if self.order == "row-major" else indices.reshape(panels, columns, rows).mT.ravel()

    @property
    def coordinates(self) -> Indices:
        """Each antenna's (panel, row, column), in the dataset's order: (antenna, 3)."""
        return np.column_stack(np.unravel_index(np.argsort(self.row_major_indices), self.shape))


@dataclass(frozen=True)
class Geometry:
    """What a dataset and its models know of how the channels were sampled. None is unknown."""

    layout: ArrayLayout
    carrier_hz: float | None = None
    subcarrier_spacing_hz: float | None = None
    symbol_interval_s: float | None = None
    row_spacing_wavelengths: float = 0.5
    column_spacing_wavelengths: float = 0.5
    subcarrier_indices: tuple[int, ...] | None = None
    """Where each of the data's subcarriers lies, in spacings above the lowest. None if they are 0, 1, 2, …"""
    whole_layout: ArrayLayout | None = None
    """The array, if the data lack some of its antennas. `layout` then only counts the rest, as one row."""
    antenna_indices: tuple[int, ...] | None = None
    """With `whole_layout`: which of its antennas each of the data's is."""

    def __post_init__(self) -> None:
        for name, value in self._measures.items():
            if value is not None and not 0 < value < math.inf:
                raise InvalidInputError(f"{name} must be a positive number, not {value:g}.", fields=[name])

    @property
    def _measures(self) -> dict[str, float | None]:
        return {name: value for name, value in vars(self).items() if not name.endswith(("layout", "indices"))}

    @property
    def array(self) -> ArrayLayout:
        """The physical array, with any antennas that the data lack."""
        return self.whole_layout or self.layout

    @property
    def coordinates(self) -> Indices:
        """The (panel, row, column) in `array` of each of the data's antennas: (antenna, 3)."""
        return self.array.coordinates[list(self.antenna_indices) if self.antenna_indices else slice(None)]

    def on_array(self, channels: Channels) -> Channels:
        """Spread `channels` over all antennas of `array`, with zeros for those that the data lack."""
        if not self.antenna_indices:
            return channels
        whole = np.zeros((len(channels), self.array.antennas, *channels.shape[2:]), channels.dtype)
        whole[:, self.antenna_indices] = channels
        return whole

    def keeping(self, kept: Indices) -> Self:
        """The geometry of the rising indices `kept`, on the smallest and coarsest array that holds them."""
        array, (panel, *within) = self.array, self.coordinates[kept].T
        terminal, polarization = (
            np.unique(n, return_inverse=True)[1] for n in np.divmod(panel, array.polarizations)
        )
        steps = [max(int(np.gcd.reduce(each - each.min())), 1) for each in within]
        places = [
            terminal,
            polarization,
            *((n - n.min()) // step for n, step in zip(within, steps, strict=True)),
        ]
        terminals, polarizations, rows, columns = sizes = [int(each.max()) + 1 for each in places]
        layout = ArrayLayout(terminals * polarizations * rows, columns, array.order, polarizations, terminals)
        indices, is_whole = (
            layout.row_major_indices[np.ravel_multi_index(places, sizes)],
            len(kept) == layout.antennas,
        )
        return replace(
            self,
            layout=layout if is_whole else ArrayLayout(1, len(kept)),
            whole_layout=None if is_whole else layout,
            antenna_indices=None if is_whole else tuple(indices.tolist()),
            row_spacing_wavelengths=self.row_spacing_wavelengths * steps[0],
            column_spacing_wavelengths=self.column_spacing_wavelengths * steps[1],
        )

    def to_fields(self) -> dict[str, Any]:
        """JSON values, under the names of an upload's fields."""
        return {
            "array": str(self.array),
            "antenna_order": self.array.order,
            "polarizations": self.array.polarizations,
            "terminal_antennas": self.array.terminal_antennas,
            **self._measures,
            **({"subcarrier_indices": list(self.subcarrier_indices)} if self.subcarrier_indices else {}),
            **({"antenna_indices": list(self.antenna_indices)} if self.antenna_indices else {}),
        }

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any], antennas: int) -> Self:
        """The inverse of `to_fields`. A field that is missing or None takes its default."""
        given = {name: value for name, value in fields.items() if value is not None}
        kept = tuple(given.get("antenna_indices", ()))
        layout = ArrayLayout.parse(
            given.get("array"),
            math.prod(map(int, given["array"].split("x"))) if kept else antennas,
            given.get("antenna_order", "row-major"),
            given.get("polarizations", 1),
            given.get("terminal_antennas", 1),
        )
        measures = {name: given[name] for name in cls(layout)._measures if name in given}
        whole = cls(layout, **measures, subcarrier_indices=tuple(given.get("subcarrier_indices", ())) or None)
        return (
            replace(whole, layout=ArrayLayout(1, antennas), whole_layout=layout, antenna_indices=kept)
            if kept
            else whole
        )
