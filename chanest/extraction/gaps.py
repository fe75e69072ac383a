"""An array that lacks some of its antennas: the rest keep their places."""

from dataclasses import replace

import numpy as np

from chanest.errors import InvalidInputError
from chanest.extraction.options import ExtractionOptions
from chanest.geometry import Geometry
from chanest.simulation.tables import SPEED_OF_LIGHT_MPS

_NARROWBAND_CARRIER_HZ = 1e13
"""Stands in for an unknown carrier. It only scales the positions, and is so high that any band is narrow."""


def placed(geometry: Geometry, options: ExtractionOptions) -> tuple[Geometry, ExtractionOptions]:
    """An array with gaps becomes a list of positions, unless the options describe the array themselves."""
    if not geometry.antenna_indices or options.bs_positions_m or options.bs_columns:
        return geometry, options
    array, coordinates = geometry.array, geometry.coordinates
    panels = [coordinates[coordinates[:, 0] == panel, 1:] for panel in range(array.panels)]
    if any(not np.array_equal(each, panels[0]) for each in panels):
        raise InvalidInputError(
            "The upload left out different antennas of each panel, but paths need the same elements in all. "
            "Upload it again, and drop those elements from every polarisation and terminal antenna."
        )
    carrier_hz = options.carrier_hz or geometry.carrier_hz or _NARROWBAND_CARRIER_HZ
    down = panels[0][:, 0] * (options.bs_row_spacing_wavelengths or geometry.row_spacing_wavelengths)
    across = panels[0][:, 1] * (options.bs_column_spacing_wavelengths or geometry.column_spacing_wavelengths)
    tilt_rad = np.radians(options.bs_tilt_deg)
    wavelengths = np.column_stack([-down * np.sin(tilt_rad), across, -down * np.cos(tilt_rad)])
    positions_m = (wavelengths * SPEED_OF_LIGHT_MPS / carrier_hz).tolist()
    in_rows = replace(array, rows=array.panels, columns=len(positions_m))
    return (
        replace(geometry, layout=in_rows, whole_layout=None, antenna_indices=None),
        options.model_copy(
            update={"bs_positions_m": positions_m, "bs_tilt_deg": 0, "carrier_hz": carrier_hz}
        ),
    )
