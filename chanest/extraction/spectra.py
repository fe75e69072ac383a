"""A snapshot's delay profile and angular spectra, before and after its paths are taken out.

Each is scaled so that a lone path peaks at its power per entry of the data, the elements' gain included.
"""

import math
from dataclasses import dataclass

import numpy as np

from chanest.extraction.axes import Axis
from chanest.extraction.ends import End
from chanest.extraction.sage import Snapshot
from chanest.extraction.sounder import Sounder
from chanest.types import Channels, Reals

_ANGLE_POINTS = (181, 61)


@dataclass(frozen=True)
class Spectrum:
    places: Reals
    """(point,), in seconds or radians."""
    measured: Reals
    residual: Reals
    paths: Reals
    """(path,): their places."""


@dataclass(frozen=True)
class Spectra:
    snapshot: int
    explained_share: float
    by_field: dict[str, Spectrum]
    path_powers: Reals

    @classmethod
    def of(cls, sounder: Sounder, found: Snapshot, number: int) -> "Spectra":
        fit, axis, y, cells = found.fit, found.data.model.delay_axis, found.data.y, found.cells
        both: Channels = np.stack([y, found.residual.values])
        both *= found.scale / math.sqrt(y.size)
        delays = axis.unambiguous(axis.grid)[:, 0]
        order = np.argsort(delays)
        profiles = np.sum(np.abs(axis.correlate(both)) ** 2, axis=(1, 2))[:, order]
        by_field = {
            "delay_s": Spectrum(
                delays[order] * sounder.cell_s, profiles[0], profiles[1], cells[:, -1] * sounder.cell_s
            )
        }
        by_end = both.reshape(
            2, len(y), sounder.terminal.array.elements, sounder.base_station.array.elements, -1
        )
        for position, (end, own) in enumerate(sounder.ends, start=2):
            if end.array.axes:
                by_field |= _angular(end, np.moveaxis(by_end, position, 1), cells[:, own])
        powers = fit.plain_energies() * found.scale**2 / y.size if fit else np.zeros(0)
        return cls(number, found.explained_share, by_field, powers)


def _angular(end: End, both: Channels, path_cells: Reals) -> dict[str, Spectrum]:
    """Bartlett's spectrum of `both`, (2, element, ...), along each angle, maximised over the other."""
    array = end.array
    azimuths, elevations = (
        np.linspace(-half, half, points) if is_measured else np.zeros(1)
        for half, points, is_measured in zip(
            (array.half_view_rad, np.pi / 2), _ANGLE_POINTS, array.measures, strict=True
        )
    )
    azimuths = azimuths + array.bearing_rad
    vectors = both.reshape(2, array.elements, -1).astype(np.complex64)
    if vectors.shape[2] > array.elements:  # the same covariance from fewer columns
        vectors = np.asarray(np.linalg.qr(vectors.mT, "r")).mT
    powers = np.empty((2, len(azimuths), len(elevations)))
    for index, elevation in enumerate(elevations):
        beams = _unit_responses(
            array.axes, array.cells(np.column_stack([azimuths, 0 * azimuths + elevation]))
        )
        by_field = np.sum(np.abs(beams.conj() @ vectors) ** 2, axis=2).reshape(2, -1, len(azimuths))
        powers[:, :, index] = by_field.max(axis=1)
    paths = array.angles(path_cells)
    paths[:, 0] = (paths[:, 0] - array.bearing_rad + np.pi) % (2 * np.pi) - np.pi + array.bearing_rad
    return {
        end.fields[index]: Spectrum(places, highest[0], highest[1], paths[:, index])
        for index, (places, highest) in enumerate(
            [(azimuths, powers.max(axis=2)), (elevations, powers.max(axis=1))]
        )
        if array.measures[index]
    }


def _unit_responses(axes: list[Axis], cells: Reals) -> Channels:
    """(field × direction, element). Two axes have one parameter each."""
    if len(axes) == 1:
        responses = axes[0].responses(cells)[0]
    else:
        rows, columns = (axis.responses(own[:, None])[0] for axis, own in zip(axes, cells.T, strict=True))
        responses = (rows[:, :, None] * columns[:, None]).reshape(len(cells), -1)
    return np.asarray(responses / (np.linalg.norm(responses, axis=1, keepdims=True) + 1e-300), np.complex64)
