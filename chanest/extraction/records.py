"""From the cells and weights of a fit to the records of a path set: seconds, radians, hertz and decibels."""

import numpy as np

from chanest.extraction.ends import End
from chanest.extraction.sage import Snapshot
from chanest.extraction.sounder import Sounder
from chanest.geometry import steering
from chanest.paths import PathSet, error_field, path_set
from chanest.types import Array, Channels, Reals

_DB_PER_NEPER = 20 / np.log(10)


def path_records(sounder: Sounder, snapshot: Snapshot, number: int, step_m: float | None) -> PathSet:
    """The snapshot's paths, strongest first, or one padding row if it has none."""
    place = {"snapshot": number} | ({"distance_m": number * step_m} if step_m else {})
    if fit := snapshot.fit:
        # An array's error is the same on every subcarrier, so it does not move a path's own delay.
        level, with_error = snapshot.background.level, snapshot.background.widened_level
        foreign = 1 - fit.energies() / snapshot.background.at_delay
        covariances = fit.covariances() * with_error[:, None, None]
        covariances[:, -1, -1] *= (level + foreign.clip(0) * (with_error - level)) / with_error
        columns = _columns(sounder, fit.cells, covariances, fit.weights * snapshot.scale)
        columns["power_error_db"] = _DB_PER_NEPER * np.sqrt(with_error * fit.amplitude_variances())
        return path_set(**place, **columns)[np.argsort(-columns["power_db"])]
    count = sounder.parameters
    ports = np.ones(
        (sounder.terminal.array.fields * sounder.base_station.array.fields, len(sounder.antenna_order)),
        complex,
    )
    names = _columns(sounder, np.zeros((1, count)), np.zeros((1, count, count)), ports)
    padding = dict.fromkeys([*names, "power_error_db"], 0.0) | {"delay_s": -1.0, "power_db": -np.inf}
    return path_set(**place, **padding)


def _columns(sounder: Sounder, cells: Reals, covariances: Reals, weights: Channels) -> dict[str, Array]:
    columns: dict[str, Array] = {}

    def add(field: str, values: Reals, errors: Reals) -> None:
        columns[field], columns[error_field(field)] = values, errors

    errors = np.sqrt(np.abs(np.diagonal(covariances, axis1=1, axis2=2)))
    add("delay_s", cells[:, -1] * sounder.cell_s, errors[:, -1] * sounder.cell_s)
    weights = weights.reshape(-1, len(cells), weights.shape[1])
    weights = weights * np.exp(2j * np.pi * sounder.band.middle * cells[:, -1:])  # at the carrier
    if clock := sounder.clock:
        add("doppler_hz", cells[:, -2] / clock.duration_s, errors[:, -2] / clock.duration_s)
        weights *= steering(clock.port_times_s, -columns["doppler_hz"])  # at time 0
    slants_rad = []
    for end, own in sounder.ends:
        angles_rad, errors_rad = _direction(end, cells[:, own], covariances[:, own, own])
        for index in np.flatnonzero(end.array.measures):
            add(end.fields[index], angles_rad[:, index], errors_rad[:, index])
        gains, turns_rad = end.array.pattern(angles_rad)
        weights /= gains[:, None]
        slants_rad.append(end.slants_rad + turns_rad[:, None])
    return columns | _weight_columns(sounder, weights, *slants_rad)


def _direction(end: End, cells: Reals, covariances: Reals) -> tuple[Reals, Reals]:
    """Each (path, 2): azimuth and elevation, and their standard errors.

    An error is half the change from one standard deviation below to one above. Unlike a slope, that stays
    finite along the array's plane.
    """
    variances, directions = np.linalg.eigh(covariances)
    squares = np.zeros((len(cells), 2))
    for step in np.moveaxis(directions * np.sqrt(np.abs(variances))[:, None], 2, 0):
        squares += (_wrapped(end.array.angles(cells + step) - end.array.angles(cells - step)) / 2) ** 2
    return _wrapped(end.array.angles(cells)), np.sqrt(squares)


def _weight_columns(
    sounder: Sounder, weights: Channels, terminal_rad: Reals, base_station_rad: Reals
) -> dict[str, Array]:
    """Power, phase and, for dual-polarised arrays, the weights between vertical and horizontal fields.

    `weights` are (wave, path, port). Power and phase are those that give the same channel in path-channels.
    There a path keeps its polarisation, so antennas slanted by ζ₁ and ζ₂, each (path, polarisation), couple
    by cos(ζ₁ + ζ₂).
    """
    terminal, base_station, count = sounder.terminal, sounder.base_station, weights.shape[1]
    fields = terminal.array.fields, base_station.array.fields
    ports = weights.reshape(*fields, count, -1, terminal.ports, base_station.ports).transpose(
        2, 3, 0, 4, 1, 5
    )
    ports = ports.reshape(count, -1, terminal_rad.shape[1], base_station_rad.shape[1])
    power = np.sum(np.abs(ports) ** 2, axis=(2, 3)).mean(axis=1) / min(ports.shape[2:])
    couplings = np.cos(terminal_rad[:, :, None] + base_station_rad[:, None]) + 1e-9
    phase_rad = np.angle(np.sum(couplings * ports[:, 0], axis=(1, 2)))
    columns = {"power_db": 10 * np.log10(power), "phase_rad": phase_rad}
    if ports[0, 0].size == 1:
        return columns
    matrices = _fields(terminal_rad) @ ports[:, 0] @ _fields(base_station_rad).mT
    letters = [_letters(sounder.terminal), _letters(sounder.base_station)]
    for at_terminal, at_base_station in np.ndindex(matrices.shape[1:]):
        name = letters[1][at_base_station] + letters[0][at_terminal]
        name = name if sounder.base_station.fields[0] == "aod_rad" else name[::-1]
        values = matrices[:, at_terminal, at_base_station]
        columns[f"weight_{name}_real"], columns[f"weight_{name}_imag"] = values.real, values.imag
    return columns


def _fields(slants_rad: Reals) -> Reals:
    """The matrices (path, field, polarisation) that turn two slanted antennas into vertical and horizontal.

    A single antenna is left as it is.
    """
    if slants_rad.shape[1] == 1:
        return np.ones((len(slants_rad), 1, 1))
    return np.stack([np.cos(slants_rad), np.sin(slants_rad)], axis=1)


def _letters(end: End) -> str:
    return "vh" if len(end.slants_rad) == 2 else "h" if end.slants_rad[0] else "v"


def _wrapped(angles_rad: Reals) -> Reals:
    return np.asarray((angles_rad + np.pi) % (2 * np.pi) - np.pi)
