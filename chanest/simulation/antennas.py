"""Planar arrays: how their elements are placed, turned and polarised."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chanest.simulation.config import SLANTS_DEG, Element, Polarization, Radio


class Panel(NamedTuple):
    """Elements in the local y–z plane, centred on the array's position and looking along local +x.

    Antenna index = (polarisation × rows + row) × columns + column, with row 0 on top and column 0 at −y.
    """

    rows: int
    columns: int
    row_spacing_wavelengths: float
    column_spacing_wavelengths: float
    sector: bool
    axes: NDArray[np.float32]
    """(3, 3): the local x, y and z axes, each in global coordinates."""
    slants: NDArray[np.float32]
    """(polarisation, 2): cosine and sine of the slant from the vertical."""
    directional: bool
    """False if the response is the same for every direction, so that no angles are needed."""

    @property
    def antennas(self) -> int:
        return len(self.slants) * self.rows * self.columns


def panel(
    rows: int = 1,
    columns: int = 1,
    polarization: Polarization = "vertical",
    element: Element = "isotropic",
    row_spacing_wavelengths: float = 0.5,
    column_spacing_wavelengths: float = 0.5,
    bearing_deg: float = 0,
    tilt_deg: float = 0,
) -> Panel:
    bearing, tilt, slants = (
        np.radians(bearing_deg),
        np.radians(tilt_deg),
        np.radians(SLANTS_DEG[polarization]),
    )
    boresight = np.array([np.cos(bearing) * np.cos(tilt), np.sin(bearing) * np.cos(tilt), -np.sin(tilt)])
    left = np.array([-np.sin(bearing), np.cos(bearing), 0])
    return Panel(
        rows,
        columns,
        float(row_spacing_wavelengths),
        float(column_spacing_wavelengths),
        sector=element == "sector",
        axes=np.array([boresight, left, np.cross(boresight, left)], np.float32),
        slants=np.stack([np.cos(slants), np.sin(slants)], axis=1).astype(np.float32),
        directional=rows * columns > 1 or element == "sector" or tilt_deg != 0,
    )


def panels(radio: Radio) -> tuple[Panel, Panel]:
    """The base station's and the terminal's."""
    names = ["rows", "columns", "polarization", "element", "bearing_deg", "tilt_deg"]
    names += ["row_spacing_wavelengths", "column_spacing_wavelengths"]
    base_station, terminal = (
        panel(**{name: getattr(radio, f"{end}_{name}") for name in names}) for end in ("bs", "ut")
    )
    return base_station, terminal
