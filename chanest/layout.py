"""The shape of an antenna array, and the order in which a dataset lists its antennas."""

import re
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from chanest.errors import InvalidInputError

AntennaOrder: TypeAlias = Literal["row-major", "column-major"]


@dataclass(frozen=True)
class ArrayLayout:
    """A planar array of `rows` x `columns` antennas. A linear array has one row."""

    rows: int
    columns: int
    order: AntennaOrder = "row-major"

    @classmethod
    def parse(cls, array: str | None, antennas: int, order: AntennaOrder = "row-major") -> Self:
        """The layout written as "4x16", checked against the data's antenna count. None is one row."""
        if array is None:
            return cls(1, antennas, order)
        match = re.fullmatch(r"\s*(\d{1,6})\s*[xX×*]\s*(\d{1,6})\s*", array)
        if match is None:
            raise InvalidInputError(f"array must be rows x columns, such as 4x16, not {array[:40]!r}.")
        layout = cls(int(match[1]), int(match[2]), order)
        if layout.antennas != antennas:
            raise InvalidInputError(
                f"array {layout} has {layout.antennas} antennas, but the data have {antennas}. "
                "Correct array, or axes if the antennas lie along another axis."
            )
        return layout

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}"

    @property
    def antennas(self) -> int:
        return self.rows * self.columns

    @property
    def grid(self) -> tuple[int, int]:
        """The shape that a vector in the dataset's own order takes when reshaped in C order."""
        return (self.rows, self.columns) if self.order == "row-major" else (self.columns, self.rows)

    @property
    def row_major_indices(self) -> NDArray[np.intp]:
        """`h[..., row_major_indices]` lists the antennas row by row."""
        indices = np.arange(self.antennas).reshape(self.grid)
        return (indices if self.order == "row-major" else indices.T).ravel()
